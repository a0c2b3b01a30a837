package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/glob"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/shell"
	"github.com/gym-prepare/gym/internal/syntax/masked"
	"github.com/gym-prepare/gym/prepare"
)

// commandLine is the arguments of eval run, divided between this program and Gym.
type commandLine struct {
	// known holds the flags that we know, with their values.
	known []string
	// words are the target and the overrides.
	words []string
	// forGym is the whole line in order, without the flags that only we know, --only-tasks and --exclude-tasks.
	forGym []string
	// unknown holds the names of the flags that neither we nor, as far as we know, Gym have.
	unknown []string
	// targetAt is the target's index in forGym, or -1 if none was typed.
	targetAt int
}

func splitCommandLine(flags *pflag.FlagSet, args []string) commandLine {
	line := commandLine{targetAt: -1}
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
			line.known = append(line.known, taken...)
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
			line.targetAt = len(line.forGym)
		}
		if flag == nil || isForwarded(flag) {
			line.forGym = append(line.forGym, taken...)
		}
	}
	return line
}

// gymFlagTakesValue reports whether a flag that only Gym reads is known to take exactly one value.
func gymFlagTakesValue(name string) bool {
	return slices.Contains([]string{"--limit", "--concurrency", "--output", "-o", "--model-type"}, name)
}

// isForwarded reports whether Gym gets one of our flags as it was typed.
// Gym does not know our settings, and selectionFlags writes --only-tasks and --exclude-tasks for it.
func isForwarded(flag *pflag.Flag) bool {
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

// handover builds the command line with which Gym evaluates the tasks that a run has checked.
type handover struct {
	line commandLine
	// folder, if set, takes the place of the target as it was typed.
	folder string
	// only and exclude are the user's selection, as globs.
	only    glob.Set
	exclude glob.Set
	// excluded holds the ids of an @FILE of exclusions.
	excluded []string
	// listEveryTask is set if the selection uses --shard, --changed-since or an @FILE of tasks, none of which Gym knows.
	listEveryTask bool
}

// readJob takes the target and the selection from a job.
func (h *handover) readJob(job *prepare.Job) error {
	only, exclude := job.Selections()
	h.folder = job.Target().StandsFor
	h.only = only.Globs
	h.exclude = exclude.Globs
	h.listEveryTask = h.listEveryTask || len(only.Lists) > 0
	if !h.listEveryTask {
		h.excluded, _ = exclude.Listed(job.Target().Dataset)
	}
	return nil
}

// args returns the arguments with which Gym runs exactly the tasks that passed the gate.
// Gym does not read skipped.json, and would run those that only we refuse.
func (h *handover) args(tasks iter.Seq[prepare.Task], env []string) ([]string, error) {
	selection, err := h.selectionFlags(tasks)
	if err != nil {
		return nil, err
	}
	words := slices.Clone(h.line.forGym)
	if h.line.targetAt < 0 {
		words = slices.Insert(words, 0, cmp.Or(h.folder, "."))
	} else if h.folder != "" {
		words[h.line.targetAt] = h.folder
	}
	// What follows "--" is no longer read as flags, so the selection goes before it.
	end := slices.Index(words, "--")
	if end < 0 {
		end = len(words)
	}
	args := slices.Concat([]string{"eval", "run"}, words[:end], selection, words[end:])
	if !fitsCommandLine(slices.Concat(args, env)) {
		return nil, errors.New("the list of tasks is too long for Gym's command line; " + exportAdvice)
	}
	return args, nil
}

const exportAdvice = "write the tasks that pass to a folder, with `gym dataset export TARGET --to DIR` and the same flags, and evaluate that"

// selectionFlags returns the --only-tasks and --exclude-tasks with which Gym selects the tasks that passed the gate.
func (h *handover) selectionFlags(tasks iter.Seq[prepare.Task]) ([]string, error) {
	var named []string
	leftOut := slices.Clone(h.excluded)
	for task := range tasks {
		if !isEvaluated(task) {
			leftOut = append(leftOut, task.ID)
		} else if h.listEveryTask {
			named = append(named, task.ID)
		}
	}
	only := h.only
	if h.listEveryTask {
		only = nil
		// An id with a comma cannot go in a list, and need not: --only-tasks already leaves that task out.
		leftOut = slices.DeleteFunc(leftOut, hasComma)
	}
	ids := slices.Concat(named, leftOut)
	if i := slices.IndexFunc(ids, hasComma); i >= 0 {
		return nil, fmt.Errorf("the task %q has a comma in its id, so no list can name it to Gym; rename its folder, or %s", ids[i], exportAdvice)
	}
	return slices.Concat(listFlag("--only-tasks", only, named), listFlag("--exclude-tasks", h.exclude, leftOut)), nil
}

func hasComma(id string) bool { return strings.Contains(id, ",") }

// listFlag returns a flag with a value that matches the globs and the ids, or nothing if there are none.
func listFlag(name string, globs glob.Set, ids []string) []string {
	items := slices.Clone(globs)
	for _, id := range ids {
		items = append(items, glob.Escape(id))
	}
	if len(items) == 0 {
		return nil
	}
	return []string{name, strings.Join(items, ",")}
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
var harmless = lazyregexp.New(`^(\d{1,6}|true|false|null|\$\{[\w.:]+\})$`)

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

// withoutSecret hides what may be a credential in an argument. It needs the previous one for the form "--token VALUE".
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
