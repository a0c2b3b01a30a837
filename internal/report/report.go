// Package report renders a run's report in each format, and writes the output folder.
package report

import (
	"bufio"
	"io"
	"path/filepath"
	"strings"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/trial"
	"github.com/gym-prepare/gym/prepare"
)

// View is a report with what it takes to show it.
type View struct {
	*prepare.Report
	// Root is the absolute path of the dataset's root, where the report's paths start.
	Root string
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
	// Trials holds what the report leaves out of the trials, by task.
	Trials []trial.Record
}

// Format is a way to render a report.
type Format struct {
	Name string
	// File is its name in an output folder, or empty if it is only ever printed.
	File   string
	render func(*bufio.Writer, View) error
}

// JSONFile is the name of the report that a baseline is read from.
const JSONFile = "report.json"

// Formats lists the formats, the default first.
func Formats() []Format {
	return []Format{
		{"text", "report.txt", renderText},
		{"json", JSONFile, renderJSON},
		{"junit", "junit.xml", renderJUnit},
		{"sarif", "report.sarif", renderSARIF},
		{"github", "annotations.txt", renderGitHub},
		{"markdown", "summary.md", renderMarkdown},
		{"tsv", "", renderTSV},
	}
}

// Render writes the view in this format.
func (f Format) Render(to io.Writer, v View) error {
	buffered := bufio.NewWriterSize(to, 64<<10)
	if err := f.render(buffered, v); err != nil {
		return err
	}
	return buffered.Flush()
}

// path returns a file of the report as seen from the working directory.
func (v View) path(file string) string {
	if strings.HasPrefix(file, "override +") { // a place on the command line
		return file
	}
	return v.Relative(filepath.Join(v.Root, file))
}

// Relative returns an absolute path from the working directory.
func (v View) Relative(path string) string {
	if rel, err := filepath.Rel(v.WorkDir, path); err == nil {
		return rel
	}
	return path
}

// lists reports whether a finding belongs in a list of all that is wrong. Notes do only on request.
func (v View) lists(f prepare.Finding) bool {
	return v.Verbose || f.Severity != finding.Note
}

// shows reports whether a finding is put before people. They need not read what
// the baseline already has, and the summary counts what they told us not to look at.
func (v View) shows(f prepare.Finding) bool {
	return v.Verbose || v.lists(f) && !f.Known && !isNotAsked(f)
}

// Fails reports whether a finding makes the run fail.
func (v View) Fails(f prepare.Finding) bool {
	return !f.Known && (f.Severity == finding.Error || v.Strict && f.Severity == finding.Warning)
}

// All yields every finding with its task's id, which is empty for those of the whole run.
func (v View) All(yield func(task string, f prepare.Finding) bool) {
	for f := range v.located {
		if !yield(f.task, *f.Finding) {
			return
		}
	}
}

// located yields the findings of the whole run, and then those of each task.
func (v View) located(yield func(located) bool) {
	for i := range v.Findings {
		if !yield(located{"", &v.Findings[i]}) {
			return
		}
	}
	for _, task := range v.Tasks {
		for i := range task.Findings {
			if !yield(located{task.ID, &task.Findings[i]}) {
				return
			}
		}
	}
}

// located is a finding with its task.
type located struct {
	task string
	*prepare.Finding
}
