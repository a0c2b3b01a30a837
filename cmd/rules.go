package cmd

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/report"
	"github.com/gym-prepare/gym/internal/suggest"
	"github.com/gym-prepare/gym/internal/wrap"
)

func newRulesCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "rules [ID]",
		Short: "List the rules, or explain one with a bad and a good example",
		Long: `List the rules, or explain one with a bad and a good example. A finding ends
with the ID of its rule, in brackets.

The list gives each rule's severity, and whether the task or the deployment must
change. An error leaves its task out, and unchecked means that we could not
tell. A warning fails a run only with --strict, and a note never does.`,
		Example:   a.named("  gym rules\n  gym rules port-published"),
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: finding.IDs(),
		RunE: func(_ *cobra.Command, ids []string) error {
			if len(ids) == 0 {
				return a.print(wrap.Text(a.named(report.RuleList()), a.helpWidth()))
			}
			rule := finding.Lookup(ids[0])
			if rule == nil {
				return fmt.Errorf("there is no rule %q%s", ids[0], cmp.Or(suggest.Hint(ids[0], finding.IDs()), "; `gym rules` lists them"))
			}
			return a.print(wrap.Text(a.named(report.RuleText(rule)), a.helpWidth()))
		},
	}
}
