package report

import (
	"bufio"
	"encoding/xml"
	"io"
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

// junitCases encodes a test case for each task, one at a time, and one more if the dataset as a whole fails.
type junitCases struct{ view View }

func (c junitCases) MarshalXML(encoder *xml.Encoder, start xml.StartElement) error {
	for i := range c.view.Summary.Found {
		if err := encoder.EncodeElement(c.view.junitCase(c.view.TaskAt(i)), start); err != nil {
			return err
		}
	}
	if !slices.ContainsFunc(c.view.Findings, c.view.Fails) {
		return nil
	}
	whole := c.view.WholeRun()
	whole.ID = "(the dataset)"
	return encoder.EncodeElement(c.view.junitCase(whole), start)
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
	t := v.tally()
	suite := junitSuite{
		Name:     display.Printable(v.Dataset),
		Tests:    v.Summary.Found,
		Failures: t.failing,
		Skipped:  t.excused,
		Cases:    junitCases{view: v},
		Output:   v.lines(v.WholeRun()) + v.pins(len(v.Pins)),
	}
	if slices.ContainsFunc(v.Findings, v.Fails) {
		suite.Tests++
		suite.Failures++
	}

	_, _ = out.WriteString(xml.Header) // errors stay with the buffer until it is flushed
	// Given a *bufio.Writer, the encoder would flush it after each test case. The wrapper hides that type.
	encoder := xml.NewEncoder(struct{ io.Writer }{out})
	encoder.Indent("", "  ")
	if err := encoder.Encode(junitSuites{Suite: suite}); err != nil {
		return err
	}
	return out.WriteByte('\n')
}

// junitCase fails a task that fails the run. A task that is not ready for a known or unchecked reason is skipped.
func (v View) junitCase(task prepare.StoredTask) junitCase {
	each := junitCase{Name: display.Printable(task.ID), Class: display.Printable(v.Dataset)}
	lines := v.lines(task)
	failing := slices.IndexFunc(task.Findings, v.Fails)
	if failing >= 0 {
		first := task.Findings[failing]
		each.Failure = &junitVerdict{Message: first.Message, Type: first.Rule, Text: lines}
		return each
	}
	each.Output = lines
	if task.Status != prepare.Ready {
		each.Skipped = &junitVerdict{Message: whyNotReady(task.Task)}
	}
	return each
}

// lines returns a task's findings as plain text, one to a line.
func (v View) lines(task prepare.StoredTask) string {
	var lines strings.Builder
	for _, f := range task.Findings {
		if v.lists(kindOf(f)) {
			lines.WriteString(v.Line(f) + quoted(f.Detail) + v.logLine(located{Finding: f, task: task}) + "\n")
		}
	}
	return lines.String()
}
