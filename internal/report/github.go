package report

import (
	"bufio"
	"fmt"
	"strings"

	"github.com/gym-prepare/gym/internal/display"
)

// annotationsShown is how many annotations of each level GitHub shows for a step.
// A fault that more tasks share is annotated once, or it would crowd out all others.
const annotationsShown = 10

// renderGitHub writes workflow commands, gravest first.
func renderGitHub(out *bufio.Writer, v View) error {
	data := strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A")
	property := strings.NewReplacer("%", "%25", ":", "%3A", ",", "%2C")
	p := printer{v, out}
	t := v.tally()
	for a := range v.alerts(t.shown, annotationsShown) {
		f := v.at(a.ref)
		at := f.Place()
		var place string
		if at.File != "" {
			place = "file=" + property.Replace(display.Printable(v.path(f.Finding))) + ","
		}
		if at.Line > 0 {
			place += fmt.Sprintf("line=%d,col=%d,", at.Line, max(at.Column, 1))
		}
		text := f.Message + v.sharedBy(a) + quoted(f.Detail) + "\nfix: " + f.Fix + v.logLine(f)
		fmt.Fprintf(out, "::%s %stitle=%s::%s\n", alertLevel(f.Severity, "notice"), place, f.Rule, data.Replace(text))
	}
	p.line("%s%s", v.pins(len(v.Pins)), v.totals())
	for _, line := range v.coverage(t) {
		p.line("%s", line)
	}
	if line := v.notOffered(t); line != "" {
		p.line("%s", line)
	}
	return nil
}
