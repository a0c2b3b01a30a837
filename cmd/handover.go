package cmd

import (
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/glob"
	"github.com/gym-prepare/gym/prepare"
)

// commandLine is the arguments of eval run, sorted by who reads them.
type commandLine struct {
	// ours are the flags that we know, and words the target and the overrides.
	ours, words []string
	// gyms is the whole line in order, less our own flags and the selection.
	gyms      []string
	hasTarget bool
}

func splitCommandLine(flags *pflag.FlagSet, args []string) commandLine {
	var line commandLine
	// The words that follow a flag that we do not know may be its values.
	afterUnknown := false
	for len(args) > 0 {
		word, taken := args[0], args[:1]
		name, _, joined := strings.Cut(word, "=")
		flag := lookupFlag(flags, name)
		joined = joined || flag != nil && !strings.HasPrefix(word, "--") && len(word) > len("-a")
		takesValue := flag != nil && flag.NoOptDefVal == "" || slices.Contains([]string{"--limit", "--concurrency", "--output", "-o", "--model-type"}, name)
		if takesValue && !joined {
			taken = args[:min(2, len(args))]
		}
		switch {
		case flag != nil:
			line.ours, afterUnknown = append(line.ours, taken...), false
		case deployment.IsOverride(word):
			line.words, afterUnknown = append(line.words, word), false
		case strings.HasPrefix(word, "-"):
			afterUnknown = !takesValue && !joined
		case !afterUnknown: // the target, or a mistake that must not reach Gym unchecked
			line.words, line.hasTarget = append(line.words, word), true
		}
		if flag == nil || !slices.Contains(append(settingNames(), "only-tasks", "exclude-tasks"), flag.Name) {
			line.gyms = append(line.gyms, taken...)
		}
		args = args[len(taken):]
	}
	return line
}

func lookupFlag(flags *pflag.FlagSet, word string) *pflag.Flag {
	if name, long := strings.CutPrefix(word, "--"); long {
		return flags.Lookup(name)
	}
	if len(word) < 2 || word[0] != '-' {
		return nil
	}
	// A letter that takes a value may have it attached, as in -aoracle.
	if flag := flags.ShorthandLookup(word[1:2]); len(word) == 2 || flag != nil && flag.NoOptDefVal == "" {
		return flag
	}
	return nil
}

// forGym returns the arguments with which Gym runs exactly the ready tasks.
// Gym does not read skipped.json, and would run those that only we refuse.
func (l commandLine) forGym(f *runFlags, tasks []prepare.Task, env []string) ([]string, error) {
	only, exclude := glob.Split(f.OnlyTasks), glob.Split(f.ExcludeTasks)
	if f.Shards > 1 { // Gym knows no shards
		only = nil
	}
	for _, task := range tasks {
		list := &exclude
		if task.Status == prepare.Ready {
			list = &only
		}
		if task.Status == prepare.Ready && f.Shards <= 1 {
			continue
		}
		if strings.Contains(task.ID, ",") {
			return nil, fmt.Errorf("the task %q has a comma in its id, so no list can name it to Gym; rename its folder", task.ID)
		}
		*list = append(*list, glob.Escape(task.ID))
	}
	args := []string{"eval", "run"}
	if !l.hasTarget {
		args = append(args, ".")
	}
	end := slices.Index(append(slices.Clip(l.gyms), "--"), "--")
	args = append(args, l.gyms[:end]...)
	for i, list := range []glob.Set{only, exclude} {
		if len(list) > 0 {
			args = append(args, []string{"--only-tasks", "--exclude-tasks"}[i], strings.Join(list, ","))
		}
	}
	if args = append(args, l.gyms[end:]...); !fitsCommandLine(slices.Concat(args, env)) {
		return nil, errors.New("the list of tasks is too long for a command line; select fewer with --only-tasks or --shard, or move the tasks that are left out")
	}
	return args, nil
}

func fitsCommandLine(words []string) bool {
	// Linux bounds each word, and both systems the whole, to at least these sizes.
	const maxWord, maxLine = 128 << 10, 1 << 20
	total := 0
	for _, word := range words {
		if total += len(word) + 1; len(word) >= maxWord && runtime.GOOS == "linux" {
			return false
		}
	}
	return total < maxLine
}

var (
	// secretName matches a setting that may hold a credential.
	secretName = regexp.MustCompile(`(?i)key|token|secret|passw|credential|auth|bearer`)
	// harmless matches what such a setting holds when it is none: a count, a switch or a reference.
	harmless   = regexp.MustCompile(`^(\d{1,6}|true|false|null|\$\{[\w.:]+\})$`)
	loginInURL = regexp.MustCompile(`://[^/@\s]+@`)
)

// shownCommand returns arguments as a user can paste them, less the values that may be credentials.
func shownCommand(args []string) string {
	shown := make([]string, len(args))
	for i, word := range args {
		key, value, joined := strings.Cut(word, "=")
		isSetting := deployment.IsOverride(word) || strings.HasPrefix(word, "-")
		// The keys of a mapping are in its value.
		names := key
		if strings.ContainsAny(value, "{[") {
			names = word
		}
		switch previous := args[max(i-1, 0)]; {
		case isSetting && joined && secretName.MatchString(names) && !harmless.MatchString(value):
			word = key + "=<hidden>"
		case !isSetting && strings.HasPrefix(previous, "--") && !strings.Contains(previous, "=") && secretName.MatchString(previous) && !harmless.MatchString(word):
			word = "<hidden>"
		}
		shown[i] = finding.Printable(shellWord(loginInURL.ReplaceAllString(word, "://<hidden>@")))
	}
	return strings.Join(shown, " ")
}
