// Package report renders a run's report in each format, and writes the output folder.
package report

import (
	"bufio"
	"cmp"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/trial"
	"github.com/gym-prepare/gym/prepare"
)

// View is a report, with the options for showing it.
type View struct {
	*prepare.Report
	// Root is the absolute path of the dataset's root, where the report's paths start.
	Root string
	// TemplateDir is the folder of the template that the tasks were rendered from, if that is not Root.
	TemplateDir string
	// WorkDir is the absolute path from which files are named.
	WorkDir string
	// Program is the name that the user ran, and Version its version.
	Program, Version string
	// Arguments is the target as a shell word, for commands that a hint suggests.
	Arguments string
	// Verbose shows notes and known findings, and folds nothing away.
	Verbose bool
	// Strict makes a warning fail the run.
	Strict bool
	// Colour allows terminal styles.
	Colour bool
	// Width is the number of columns to which text is wrapped, or 0 for no wrapping.
	Width int
	// Written lists the files to point the reader to.
	Written []string
	// Trials holds what the report leaves out of the trials, sorted by task.
	Trials []trial.Record
	// Out is the run's output folder, where the paths of its logs start. It may be empty.
	Out string
	// Wanted holds the rules whose findings are shown even without Verbose.
	Wanted []string

	// inOut is set for a file of the output folder, whose links to logs then start there.
	inOut bool
	// tally is set while the view is rendered. The files of an output folder share one.
	tally func() *tally
}

func (v View) withTally() View {
	if v.tally == nil {
		counted := v
		v.tally = sync.OnceValue(func() *tally { return newTally(counted) })
	}
	return v
}

// Format is a way to render a report.
type Format struct {
	Name string
	// File is its name in an output folder, or empty if it is only ever printed.
	File   string
	render func(*bufio.Writer, View) error
}

// The names of the formats in an output folder, besides prepare.ReportFile.
const (
	textFile     = "report.txt"
	junitFile    = "junit.xml"
	sarifFile    = "report.sarif"
	githubFile   = "annotations.txt"
	markdownFile = "summary.md"
	htmlFile     = "report.html"
)

// Formats lists the formats, the default first.
func Formats() []Format {
	return []Format{
		{"text", textFile, renderText},
		{"json", prepare.ReportFile, renderJSON},
		{"junit", junitFile, renderJUnit},
		{"sarif", sarifFile, renderSARIF},
		{"github", githubFile, renderGitHub},
		{"markdown", markdownFile, renderMarkdown},
		{"html", htmlFile, renderHTML},
		{"tsv", "", renderTSV},
		{"ids", "", renderIDs},
	}
}

// FormatNames lists the names of Formats.
func FormatNames() (names []string) {
	for _, format := range Formats() {
		names = append(names, format.Name)
	}
	return names
}

// Render writes the view in this format.
func (f Format) Render(to io.Writer, v View) error {
	buffered := bufio.NewWriterSize(to, 64<<10)
	if err := cmp.Or(f.render(buffered, v.withTally()), v.Err()); err != nil {
		return err
	}
	return buffered.Flush()
}

// path returns the file of a finding's Place from the working directory.
func (v View) path(f prepare.Finding) string {
	file := f.Place().File
	root := v.Root
	if f.Template != nil && v.TemplateDir != "" {
		root = v.TemplateDir
	}
	if strings.HasPrefix(file, "override +") { // a place on the command line
		return file
	}
	return v.Relative(filepath.Join(root, file))
}

// Relative returns an absolute path from the working directory.
func (v View) Relative(path string) string {
	if rel, err := filepath.Rel(v.WorkDir, path); err == nil {
		return rel
	}
	return path
}

// logPath returns the path of a task's log from the working directory, or "" if there is none.
func (v View) logPath(task prepare.StoredTask, log string) string {
	out := v.Out
	if task.Saved != "" {
		out = filepath.Dir(task.Saved)
	}
	if out == "" || !filepath.IsLocal(log) {
		return ""
	}
	return filepath.Join(out, log)
}

// trialOf returns the record of a task's trial.
func (v View) trialOf(id string) (record trial.Record, found bool) {
	index, found := slices.BinarySearchFunc(v.Trials, id, func(each trial.Record, id string) int { return strings.Compare(each.Task, id) })
	if !found {
		return record, false
	}
	return v.Trials[index], true
}

// lists reports whether a kind of finding belongs in a list of all that is wrong. Notes do only on request.
func (v View) lists(k kind) bool {
	return v.Verbose || k.severity != finding.Note || slices.Contains(v.Wanted, k.rule)
}

// shows reports whether a finding is put before people. They need not read what
// the baseline already has, and the summary counts what they told us not to look at.
func (v View) shows(k kind, known bool) bool {
	return v.Verbose || slices.Contains(v.Wanted, k.rule) || v.lists(k) && !known && !k.isPassedOver()
}

// Fails reports whether a finding makes the run fail.
func (v View) Fails(f prepare.Finding) bool {
	return !f.Known && (f.Severity == finding.Error || v.Strict && f.Severity == finding.Warning)
}

// All yields every finding with its task's id, which is empty for those of the whole run.
func (v View) All(yield func(task string, f prepare.Finding) bool) {
	for index := int32(wholeRun); int(index) < v.Summary.Found; index++ {
		task := v.task(index)
		for _, f := range task.Findings {
			if !yield(task.ID, f) {
				return
			}
		}
	}
}
