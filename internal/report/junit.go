package report

import (
	"bufio"
	"encoding/xml"
	"iter"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/prepare"
)

type junitSuites struct {
	XMLName xml.Name `xml:"testsuites"`
	Suite   junitSuite
}

type junitSuite struct {
	XMLName  xml.Name   `xml:"testsuite"`
	Name     string     `xml:"name,attr"`
	Tests    int        `xml:"tests,attr"`
	Failures int        `xml:"failures,attr"`
	Errors   int        `xml:"errors,attr"`
	Skipped  int        `xml:"skipped,attr"`
	Cases    junitCases `xml:"testcase"`
	// Output holds the findings of the whole run.
	Output string `xml:"system-out,omitempty"`
}

// junitCases encodes a test case for each task, one at a time.
type junitCases struct {
	view  View
	tasks iter.Seq[prepare.Task]
}

func (c junitCases) MarshalXML(encoder *xml.Encoder, start xml.StartElement) error {
	for task := range c.tasks {
		if err := encoder.EncodeElement(c.view.junitCase(task), start); err != nil {
			return err
		}
	}
	return nil
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Failure *junitVerdict `xml:"failure"`
	Skipped *junitVerdict `xml:"skipped"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitVerdict struct {
	Message string `xml:"message,attr"`
	Type    string `xml:"type,attr,omitempty"`
	Text    string `xml:",chardata"`
}

// renderJUnit gives a test case for each task.
func renderJUnit(out *bufio.Writer, v View) error {
	tasks := func(yield func(prepare.Task) bool) {
		for task := range v.EachTask {
			if !yield(task) {
				return
			}
		}
		if slices.ContainsFunc(v.Findings, v.Fails) {
			yield(prepare.Task{ID: "(the dataset)", Findings: v.Findings})
		}
	}
	suite := junitSuite{
		Name:   display.Printable(v.Dataset),
		Cases:  junitCases{view: v, tasks: tasks},
		Output: v.lines(v.Findings) + v.pins(len(v.Pins)),
	}
	for task := range tasks {
		suite.Tests++
		if slices.ContainsFunc(task.Findings, v.Fails) {
			suite.Failures++
		} else if task.Status != prepare.Ready {
			suite.Skipped++
		}
	}

	_, _ = out.WriteString(xml.Header) // errors stay with the buffer until it is flushed
	encoder := xml.NewEncoder(out)
	encoder.Indent("", "  ")
	if err := encoder.Encode(junitSuites{Suite: suite}); err != nil {
		return err
	}
	return out.WriteByte('\n')
}

// junitCase fails a task that fails the run. A task that is not ready for a known or unchecked reason is skipped.
func (v View) junitCase(task prepare.Task) junitCase {
	each := junitCase{Name: display.Printable(task.ID), Class: display.Printable(v.Dataset)}
	lines := v.lines(task.Findings)
	failing := slices.IndexFunc(task.Findings, v.Fails)
	if failing >= 0 {
		first := task.Findings[failing]
		each.Failure = &junitVerdict{Message: first.Message, Type: first.Rule, Text: lines}
		return each
	}
	each.Output = lines
	if task.Status != prepare.Ready {
		each.Skipped = &junitVerdict{Message: gravest(task)}
	}
	return each
}

// lines returns the findings as plain text, one to a line.
func (v View) lines(findings []prepare.Finding) string {
	var lines strings.Builder
	for _, f := range findings {
		if v.lists(f) {
			lines.WriteString(v.Line(f) + quoted(f.Detail) + "\n")
		}
	}
	return lines.String()
}
