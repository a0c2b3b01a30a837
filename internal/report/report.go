// Package report renders a run's report in each format, and writes the output folder.
package report

import (
	"bufio"
	"io"
	"path/filepath"
	"strings"

	"github.com/gym-prepare/gym/prepare"
)

// View is a report with what it takes to show it.
type View struct {
	*prepare.Report
	// WorkDir is the absolute path from which files are named.
	WorkDir string
	// Program is the name that the user ran, and Version its version.
	Program, Version string
	// Arguments are the target and the config flags, for commands that a hint suggests.
	Arguments string
	// Verbose shows notes and known findings, and folds nothing away.
	Verbose, Strict, Colour bool
	// Written lists the files to point the reader to.
	Written []string
}

// Format is a way to render a report.
type Format struct {
	Name string
	// File is its name in an output folder.
	File   string
	render func(*bufio.Writer, View) error
}

// JSONFile is the name of the report that a baseline is read from.
const JSONFile = "report.json"

// Formats lists the formats, the default first.
func Formats() []Format {
	return []Format{
		{"text", "report.txt", renderText}, {"json", JSONFile, renderJSON}, {"junit", "junit.xml", renderJUnit},
		{"sarif", "report.sarif", renderSARIF}, {"github", "annotations.txt", renderGitHub}, {"markdown", "summary.md", renderMarkdown},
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

// shows reports whether a finding is put before people.
func (v View) shows(f prepare.Finding) bool {
	return v.Verbose || f.Severity != prepare.SeverityNote && !f.Known
}

// Fails reports whether a finding makes the run fail.
func (v View) Fails(f prepare.Finding) bool {
	return !f.Known && (f.Severity == prepare.SeverityError || v.Strict && f.Severity == prepare.SeverityWarning)
}

// All yields every finding with its task's id, which is empty for those of the whole run.
func (v View) All(yield func(task string, f prepare.Finding) bool) {
	for _, f := range v.Findings {
		if !yield("", f) {
			return
		}
	}
	for _, task := range v.Tasks {
		for _, f := range task.Findings {
			if !yield(task.ID, f) {
				return
			}
		}
	}
}

// distinct returns the findings that match, with those that many tasks share, as in an overlay, once.
func (v View) distinct(match func(prepare.Finding) bool) (found []located) {
	seen := map[prepare.Finding]bool{}
	for task, f := range v.All {
		if match(f) && !seen[f] {
			seen[f], found = true, append(found, located{task, f})
		}
	}
	return found
}

// located is a finding with its task.
type located struct {
	task string
	prepare.Finding
}
