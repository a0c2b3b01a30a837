package cmd

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/gym-prepare/gym/internal/finding"
)

func TestHelpAndRulesFit100Columns(t *testing.T) {
	lines := [][]string{{"gym", "--help"}, {"gym", "rules"}}
	root := newRootCommand(&app{name: "gym"})
	for _, command := range commandsBelow(root) {
		lines = append(lines, strings.Fields(command.CommandPath()+" --help"))
	}
	for _, id := range finding.IDs() {
		lines = append(lines, []string{"gym", "rules", id})
	}
	for _, args := range lines {
		var out strings.Builder
		status := Run(t.Context(), Process{Args: args, Stdout: &out, Stderr: &out})
		if status != 0 || out.Len() == 0 {
			t.Errorf("%s: exit %d: %s", args, status, &out)
		}
		for line := range strings.SplitSeq(out.String(), "\n") {
			if utf8.RuneCountInString(line) > 100 {
				t.Errorf("%s has a line that is too long:\n%s", args, line)
			}
		}
	}
}

func TestCommandsThatJudgeNoTaskDoNotOfferDeny(t *testing.T) {
	for _, command := range []string{"images", "fix", "requirements"} {
		if _, help := run(t, "gym dataset "+command+" --help"); strings.Contains(help, "--deny") {
			t.Errorf("the help of %s offers --deny, which has no effect there", command)
		}
	}
}
