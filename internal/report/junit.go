package report

import (
	"bufio"
	"encoding/xml"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/prepare"
)

type junitSuite struct {
	XMLName  xml.Name    `xml:"testsuite"`
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Cases    []junitCase `xml:"testcase"`
	// Output holds the findings of the whole run.
	Output string `xml:"system-out,omitempty"`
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

// renderJUnit gives a test case for each task. One that is not ready for a known or unchecked reason is skipped.
func renderJUnit(out *bufio.Writer, v View) error {
	suite := junitSuite{Name: finding.Printable(v.Dataset), Output: v.lines(v.Findings) + v.pins(len(v.Pins))}
	tasks := v.Tasks
	if slices.ContainsFunc(v.Findings, v.Fails) {
		tasks = append(slices.Clip(tasks), prepare.Task{ID: "(the dataset)", Findings: v.Findings})
	}
	for _, task := range tasks {
		each := junitCase{Name: finding.Printable(task.ID), Class: suite.Name}
		if i := slices.IndexFunc(task.Findings, v.Fails); i >= 0 {
			each.Failure = &junitVerdict{task.Findings[i].Message, task.Findings[i].Rule, v.lines(task.Findings)}
			suite.Failures++
		} else if each.Output = v.lines(task.Findings); task.Status != prepare.Ready {
			gravest := slices.MinFunc(task.Findings, func(a, b prepare.Finding) int { return gravity(a.Severity) - gravity(b.Severity) })
			each.Skipped = &junitVerdict{Message: gravest.Message}
			suite.Skipped++
		}
		suite.Cases = append(suite.Cases, each)
	}
	suite.Tests = len(suite.Cases)
	_, _ = out.WriteString(xml.Header)
	encoder := xml.NewEncoder(out)
	encoder.Indent("", "  ")
	if err := encoder.Encode(struct {
		XMLName xml.Name `xml:"testsuites"`
		Suite   junitSuite
	}{Suite: suite}); err != nil {
		return err
	}
	return out.WriteByte('\n')
}

func (v View) lines(findings []prepare.Finding) string {
	var lines strings.Builder
	for _, f := range findings {
		if v.Verbose || f.Severity != prepare.SeverityNote {
			lines.WriteString(v.Line(f) + "\n")
		}
	}
	return lines.String()
}
