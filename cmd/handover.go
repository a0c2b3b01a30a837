package cmd

import (
	"errors"
	"fmt"
	"iter"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/glob"
	"github.com/gym-prepare/gym/internal/shell"
	"github.com/gym-prepare/gym/internal/syntax/masked"
	"github.com/gym-prepare/gym/prepare"
)

// commandLine is the arguments of eval run, sorted by who reads them.
type commandLine struct {
	// ours are the flags that we know, with their values.
	ours []string
	// words are the target and the overrides.
	words []string
	// gyms is the whole line in order, less our own flags and the selection.
	gyms []string
	// unknown holds the names of the flags that neither we nor, as far as we know, Gym have.
	unknown   []string
	hasTarget bool
}

func splitCommandLine(flags *pflag.FlagSet, args []string) commandLine {
	var line commandLine
	// The words that follow a flag that we do not know may be its values.
	afterUnknown := false
	for len(args) > 0 {
		word := args[0]
		name, _, hasValue := strings.Cut(word, "=")
		flag := lookupFlag(flags, name)
		if flag != nil && !strings.HasPrefix(word, "--") && len(word) > len("-a") {
			hasValue = true // it is attached to the letter, as in -aoracle
		}
		takesValue := flag != nil && flag.NoOptDefVal == "" || gymFlagTakesValue(name)
		taken := args[:1]
		if takesValue && !hasValue {
			taken = args[:min(2, len(args))]
		}
		args = args[len(taken):]

		switch {
		case flag != nil:
			line.ours = append(line.ours, taken...)
			afterUnknown = false
		case deployment.IsOverride(word):
			line.words = append(line.words, word)
			afterUnknown = false
		case strings.HasPrefix(word, "-"):
			afterUnknown = !takesValue && !hasValue
			if !takesValue {
				line.unknown = append(line.unknown, name)
			}
		case !afterUnknown: // the target, or a mistake that must not reach Gym unchecked
			line.words = append(line.words, word)
			line.hasTarget = true
		}
		if flag == nil || isPassedOn(flag) {
			line.gyms = append(line.gyms, taken...)
		}
	}
	return line
}

// gymFlagTakesValue reports whether a flag that only Gym reads is known to take exactly one value.
func gymFlagTakesValue(name string) bool {
	return slices.Contains([]string{"--limit", "--concurrency", "--output", "-o", "--model-type"}, name)
}

// isPassedOn reports whether Gym gets one of our flags as it was typed.
// It does not know our settings, and its selection is written anew.
func isPassedOn(flag *pflag.Flag) bool {
	return !slices.Contains(settingNames(), flag.Name) && flag.Name != "only-tasks" && flag.Name != "exclude-tasks"
}

func lookupFlag(flags *pflag.FlagSet, word string) *pflag.Flag {
	if name, long := strings.CutPrefix(word, "--"); long {
		return flags.Lookup(name)
	}
	if len(word) < 2 || word[0] != '-' {
		return nil
	}
	// A letter that takes a value may have it attached, as in -aoracle.
	flag := flags.ShorthandLookup(word[1:2])
	if len(word) == 2 || flag != nil && flag.NoOptDefVal == "" {
		return flag
	}
	return nil
}

// forGym returns the arguments with which Gym runs exactly the tasks that passed the gate.
// Gym does not read skipped.json, and would run those that only we refuse.
func (l commandLine) forGym(f *runFlags, tasks iter.Seq[prepare.Task], env []string) ([]string, error) {
	selection, err := selectionFlags(f, tasks)
	if err != nil {
		return nil, err
	}
	command := []string{"eval", "run"}
	if !l.hasTarget {
		command = append(command, ".")
	}
	// What follows "--" is no longer read as flags, so the selection goes before it.
	end := slices.Index(l.gyms, "--")
	if end < 0 {
		end = len(l.gyms)
	}
	args := slices.Concat(command, l.gyms[:end], selection, l.gyms[end:])
	if !fitsCommandLine(slices.Concat(args, env)) {
		return nil, errors.New("the list of tasks is too long for a command line; " +
			"select fewer with --only-tasks or --shard, or move the tasks that are left out")
	}
	return args, nil
}

// selectionFlags returns the --only-tasks and --exclude-tasks that select those tasks.
func selectionFlags(f *runFlags, tasks iter.Seq[prepare.Task]) ([]string, error) {
	only := glob.Split(f.OnlyTasks)
	exclude := glob.Split(f.ExcludeTasks)
	// Gym knows neither shards nor git, so it must be told each task that they select.
	nameEach := f.Shards > 1 || f.ChangedSince != ""
	if nameEach {
		only = nil
	}
	for task := range tasks {
		evaluated := isEvaluated(task)
		switch {
		case evaluated && !nameEach:
		case strings.Contains(task.ID, ","):
			return nil, fmt.Errorf("the task %q has a comma in its id, so no list can name it to Gym; rename its folder", task.ID)
		case evaluated:
			only = append(only, glob.Escape(task.ID))
		default:
			exclude = append(exclude, glob.Escape(task.ID))
		}
	}
	var flags []string
	if len(only) > 0 {
		flags = append(flags, "--only-tasks", strings.Join(only, ","))
	}
	if len(exclude) > 0 {
		flags = append(flags, "--exclude-tasks", strings.Join(exclude, ","))
	}
	return flags, nil
}

func fitsCommandLine(words []string) bool {
	// Linux bounds each word, and both systems the whole, to at least these sizes.
	const maxWord, maxLine = 128 << 10, 1 << 20
	total := 0
	for _, word := range words {
		total += len(word) + 1
		if len(word) >= maxWord && runtime.GOOS == "linux" {
			return false
		}
	}
	return total < maxLine
}

// hiddenValue stands for a credential in a command that is shown.
const hiddenValue = "<hidden>"

// harmless matches a value that is no credential, whatever its name: a count, a switch or a reference.
var harmless = regexp.MustCompile(`^(\d{1,6}|true|false|null|\$\{[\w.:]+\})$`)

// shownCommand returns arguments as a user can paste them, less the values that may be credentials.
func shownCommand(args []string) string {
	shown := make([]string, len(args))
	previous := ""
	for i, word := range args {
		shown[i] = shell.Word(withoutSecret(previous, word))
		previous = word
	}
	return strings.Join(shown, " ")
}

// withoutSecret hides what may be a credential in a word, which may be the value of the word before it.
func withoutSecret(previous, word string) string {
	if deployment.IsOverride(word) || strings.HasPrefix(word, "-") {
		key, value, hasValue := strings.Cut(word, "=")
		names := key
		if strings.ContainsAny(value, "{[") { // the keys of a mapping are in its value
			names = word
		}
		if hasValue && masked.LooksSecret(names) && !harmless.MatchString(value) {
			word = key + "=" + hiddenValue
		}
	} else {
		isValue := strings.HasPrefix(previous, "--") && !strings.Contains(previous, "=")
		if isValue && masked.LooksSecret(previous) && !harmless.MatchString(word) {
			word = hiddenValue
		}
	}
	for rest := word; masked.Login(rest) != ""; {
		login := "://" + masked.Login(rest) + "@"
		word = strings.ReplaceAll(word, login, "://"+hiddenValue+"@")
		_, rest, _ = strings.Cut(rest, login)
	}
	return word
}
