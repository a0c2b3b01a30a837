package report

import (
	"bufio"
	"fmt"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/finding"
)

// renderGitHub writes workflow commands, gravest first, since GitHub shows only the first few.
func renderGitHub(out *bufio.Writer, v View) error {
	data := strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A")
	property := strings.NewReplacer("%", "%25", ":", "%3A", ",", "%2C")
	shown := v.distinct(v.shows)
	slices.SortStableFunc(shown, func(a, b located) int { return gravity(a.Severity) - gravity(b.Severity) })
	p := printer{v, out}
	for _, f := range shown {
		var place string
		if f.File != "" {
			place = "file=" + property.Replace(finding.Printable(v.path(f.File))) + ","
		}
		if f.Line > 0 {
			place += fmt.Sprintf("line=%d,col=%d,", f.Line, max(f.Column, 1))
		}
		p.line("::%s %stitle=%s::%s", []string{"error", "warning", "warning", "notice"}[gravity(f.Severity)], place, f.Rule, data.Replace(f.Message+"\nfix: "+f.Fix))
	}
	p.line("%s%s", v.pins(len(v.Pins)), v.totals())
	return nil
}
