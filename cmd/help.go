package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gym-prepare/gym/internal/suggest"
)

// This file fits the help to the terminal, and says what a mistyped command or flag was probably meant to be.

// maxHelpWidth keeps the lines of help short enough to read on a wide terminal.
const maxHelpWidth = 100

// The headings under which help lists flags. A flag without one is particular to its command, and comes first.
const (
	ownFlags        = "Flags"
	deploymentFlags = "The deployment"
	taskFlags       = "Which tasks"
	depthFlags      = "Deeper checks"
	verdictFlags    = "What fails the run"
	trustFlags      = "What the dataset may reach"
	imageFlags      = "Registries and builds"
	outputFlags     = "Output"
)

// headingKey is the annotation that holds a flag's heading.
const headingKey = "heading"

// addFlags adds the flags that define creates to a command, whose help lists them under the heading.
func addFlags(command *cobra.Command, heading string, define func(*pflag.FlagSet)) {
	flags := pflag.NewFlagSet(heading, pflag.ContinueOnError)
	define(flags)
	flags.VisitAll(func(flag *pflag.Flag) {
		flag.Annotations = map[string][]string{headingKey: {heading}}
		command.Flags().AddFlag(flag)
	})
}

// groupHelp makes the help of root, and of all commands below it, list flags by heading and within a width.
func groupHelp(root *cobra.Command, width int) {
	const plainList = "Flags:\n{{.LocalFlags.FlagUsages | trimTrailingWhitespaces}}"
	template, usage := root.UsageTemplate(), root.UsageFunc()
	root.SetUsageFunc(func(command *cobra.Command) error {
		grouped := "{{" + strconv.Quote(listFlags(command, width)) + "}}"
		command.SetUsageTemplate(strings.Replace(template, plainList, grouped, 1))
		return usage(command)
	})
}

func listFlags(command *cobra.Command, width int) string {
	var sections []string
	for _, heading := range []string{ownFlags, deploymentFlags, taskFlags, depthFlags, verdictFlags, trustFlags, imageFlags, outputFlags} {
		flags := pflag.NewFlagSet(heading, pflag.ContinueOnError)
		command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			if cmp.Or(strings.Join(flag.Annotations[headingKey], ""), ownFlags) == heading {
				flags.AddFlag(flag)
			}
		})
		if flags.HasAvailableFlags() {
			sections = append(sections, heading+":\n"+strings.TrimRight(flags.FlagUsagesWrapped(width), "\n"))
		}
	}
	return strings.Join(sections, "\n\n")
}

// setUpGroup sets up a command that only has subcommands. Run without one, it prints its help.
// Left to cobra, a misspelt command below the root would also print help, and exit with 0.
func setUpGroup(parent *cobra.Command) {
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
