package report

import (
	"bufio"
	"fmt"
	"strings"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
)

// annotationsShown is how many annotations of each level GitHub shows for a step.
// A fault that more tasks share is annotated once, or it would crowd out all others.
const annotationsShown = 10

// renderGitHub writes workflow commands, gravest first.
func renderGitHub(out *bufio.Writer, v View) error {
	data := strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A")
	property := strings.NewReplacer("%", "%25", ":", "%3A", ",", "%2C")
	p := printer{v, out}
	for _, a := range v.alerts(v.shows, annotationsShown) {
		var place string
		if a.File != "" {
			place = "file=" + property.Replace(display.Printable(v.path(a.File))) + ","
		}
		if a.Line > 0 {
			place += fmt.Sprintf("line=%d,col=%d,", a.Line, max(a.Column, 1))
		}
		text := a.message() + quoted(a.Detail) + "\nfix: " + a.Fix
		p.line("::%s %stitle=%s::%s", annotationLevel(a.Severity), place, a.Rule, data.Replace(text))
	}
	p.line("%s%s", v.pins(len(v.Pins)), v.totals())
	for _, line := range v.coverage() {
		p.line("%s", line)
	}
	return nil
}

func annotationLevel(severity finding.Severity) string {
	switch severity {
	case finding.Error:
		return "error"
	case finding.Note:
		return "notice"
	}
	return "warning"
}
