package report

import (
	"fmt"
	"slices"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
)

// hints name the commands that help next. None of them runs the dataset's code, which the user may not trust.
func (v View) hints(causes []*cause, t *tally) []string {
	var hints []string
	hint := func(format string, args ...any) { hints = append(hints, fmt.Sprintf(format, args...)) }
	command := func(name string) string { return v.Program + " dataset " + name + " " + v.Arguments }

	if line := v.notOffered(t); line != "" {
		hint("%s", line)
	}
	if t.repairable > 0 {
		hint("%s can be repaired by `%s`.", display.Count(t.repairable, "task"), command("fix"))
	} else if t.partlyRepairable > 0 {
		hint("Some findings of %s can be repaired by `%s`.", display.Count(t.partlyRepairable, "task"), command("fix"))
	}
	if slices.ContainsFunc(causes, func(c *cause) bool { return ruleOf(c.kind).LacksSetting }) {
		hint("`%s` prints the settings that this dataset needs; save them, and pass the file as --config.",
			command("requirements"))
	}
	// With --inspect, it may be the layers that --offline kept us from reading, and no record stands in for those.
	if t.passedOver[finding.ImageUnreachable.ID] > 0 && !v.wentTo(finding.DepthImages) {
		hint("`%s --no-build` records the images, and runs none of the dataset's code.", command("validate"))
	}
	return hints
}
