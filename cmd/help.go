package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gym-prepare/gym/internal/suggest"
)

// This file fits the help to the terminal, and says what a mistyped command or flag was probably meant to be.

// maxHelpWidth keeps the lines of help short enough to read on a wide terminal.
const maxHelpWidth = 100

// fitHelp wraps the descriptions of flags, in the help of root and of all commands below it.
func fitHelp(root *cobra.Command, width int) {
	wrapped := fmt.Sprintf(".FlagUsagesWrapped %d", width)
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages", wrapped))
}

// holdsCommands sets up a command that only leads to others. Alone it prints its help.
// Left to cobra, a misspelt command below the root would also print help, and exit with 0.
func holdsCommands(parent *cobra.Command) {
	parent.RunE = func(command *cobra.Command, _ []string) error { return command.Help() }
	parent.Args = func(command *cobra.Command, words []string) error {
		if len(words) == 0 {
			return nil
		}
		return unknownCommand(command, words[0])
	}
}

func unknownCommand(parent *cobra.Command, word string) error {
	// All commands are candidates, so that `gym validate` leads to `gym dataset validate`.
	paths := map[string]string{}
	for _, command := range append(commandsBelow(parent.Root()), parent.Commands()...) {
		if command.IsAvailableCommand() {
			paths[command.Name()] = command.CommandPath()
		}
	}
	meant := cmp.Or(paths[word], paths[suggest.Nearest(word, slices.Collect(maps.Keys(paths)))])
	if meant == "" {
		return fmt.Errorf("unknown command %q; `%s --help` lists the commands", word, parent.CommandPath())
	}
	return fmt.Errorf("unknown command %q. Did you mean `%s`?", word, meant)
}

func commandsBelow(parent *cobra.Command) []*cobra.Command {
	var all []*cobra.Command
	for _, command := range parent.Commands() {
		all = append(all, command)
		all = append(all, commandsBelow(command)...)
	}
	return all
}

// explainFlagError adds to an error of the flag parser what the user can do about it.
func explainFlagError(command *cobra.Command, err error) error {
	// The flags of a misspelt command are unknown to its parent, and are not the real mistake.
	words := command.Flags().Args()
	if command.HasSubCommands() && len(words) > 0 {
		return unknownCommand(command, words[0])
	}
	hint := ""
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		// Several letters after one dash are most often a long flag that lacks its second.
		name, _, _ := strings.Cut(cmp.Or(unknown.GetSpecifiedShortnames(), unknown.GetSpecifiedName()), "=")
		hint = suggest.Hint(name, longFlags(command.Flags()))
	}
	return fmt.Errorf("%w%s", err, cmp.Or(hint, "; see `"+command.CommandPath()+" --help`"))
}

// longFlags returns each flag as it is typed, such as --offline.
func longFlags(flags *pflag.FlagSet) []string {
	var names []string
	flags.VisitAll(func(flag *pflag.Flag) { names = append(names, "--"+flag.Name) })
	return names
}
