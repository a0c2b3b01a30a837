package cmd

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// bindGymTrialFlags adds the flags with which Gym's own `dataset validate` shapes its episodes.
func (f *runFlags) bindGymTrialFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.IntVar(&f.Trial.Limit, "limit", 0, "try only the first `N` tasks that can be tried")
	flags.Int("concurrency", 0, "Gym's name for --trial-jobs")
}

// applyGymTrialFlags lets --concurrency and +num_repeats= stand for our own flags, unless those were typed too.
func (f *runFlags) applyGymTrialFlags(a *app, flags *pflag.FlagSet) error {
	used := flags.Changed("limit") || flags.Changed("concurrency")
	if flags.Changed("limit") && f.Trial.Limit < 1 {
		return fmt.Errorf("--limit takes a number of tasks from 1, not %d", f.Trial.Limit)
	}
	if flags.Changed("concurrency") && !flags.Changed("trial-jobs") {
		f.Trial.Jobs, _ = flags.GetInt("concurrency") // it is defined as such
	}
	for _, override := range f.Config.Overrides {
		value, ok := strings.CutPrefix(strings.TrimLeft(override, "+"), "num_repeats=")
		if !ok {
			continue
		}
		used = true
		repeats, err := strconv.Atoi(value)
		if err != nil || repeats < 1 {
			return fmt.Errorf("+num_repeats= takes a whole number from 1, not %q", value)
		}
		if !flags.Changed("trial-repeats") {
			f.Trial.Repeats = repeats
		}
	}
	if f.Trial.On == "" && (used || f.format == "tsv") {
		a.console.say("No solution is run without --trial local or --trial cluster.")
	}
	return nil
}
