package cmd

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/glob"
)

// completeTaskFlags lets the shell complete task ids, in every command below root that selects tasks.
func completeTaskFlags(env environ.Env, root *cobra.Command) {
	completion := func(_ *cobra.Command, words []string, typed string) ([]string, cobra.ShellCompDirective) {
		return completeTaskIDs(env, words, typed)
	}
	for _, command := range commandsBelow(root) {
		for _, name := range []string{"only-tasks", "exclude-tasks"} {
			if command.Flags().Lookup(name) != nil {
				_ = command.RegisterFlagCompletionFunc(name, completion) // the flag exists, and has none yet
			}
		}
	}
}

// completeTaskIDs offers the ids of the target's tasks for the last item of a comma-separated list.
func completeTaskIDs(env environ.Env, words []string, typed string) ([]string, cobra.ShellCompDirective) {
	target := "."
	if i := slices.IndexFunc(words, func(word string) bool { return !deployment.IsOverride(word) }); i >= 0 {
		target, _ = env.ExpandHome(words[i])
	}
	found, err := dataset.Discover(target)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	earlier := typed[:strings.LastIndexByte(typed, ',')+1]
	var offers []string
	for _, task := range found.Entries {
		offer := earlier + glob.Escape(task.ID)
		if strings.HasPrefix(offer, typed) && isSafeToOffer(task.ID) {
			offers = append(offers, offer)
		}
	}
	return offers, cobra.ShellCompDirectiveNoFileComp
}

// isSafeToOffer reports whether an id has no comma, and no character that is special to a shell.
// Completion scripts evaluate what they are offered, and the dataset chooses its ids.
func isSafeToOffer(id string) bool {
	return display.Printable(id) == id && !strings.ContainsAny(id, ",$`\\\"'!&|;<>(){}~#")
}

// completeUnparsed completes a flag's value for a command that parses its own flags, where cobra does not.
func completeUnparsed(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	name, value, joined := strings.Cut(typed, "=")
	if !joined && len(args) > 0 {
		name = args[len(args)-1]
		value = typed
	}
	complete, found := command.GetFlagCompletionFunc(strings.TrimPrefix(name, "--"))
	if !found || !strings.HasPrefix(name, "--") {
		return nil, cobra.ShellCompDirectiveDefault
	}
	return complete(command, splitCommandLine(command.Flags(), args).words, value)
}
