package finding

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/glob"
	"github.com/gym-prepare/gym/internal/suggest"
)

// Ignores is the values of --ignore. It maps a rule to globs on the ids of the tasks for which it is ignored.
type Ignores map[*Rule]glob.Set

const everyTask = "*"

// ParseIgnores reads values of the form RULE or RULE:GLOB.
func ParseIgnores(values []string) (Ignores, error) {
	ignores := Ignores{}
	for _, value := range values {
		id, pattern, narrowed := strings.Cut(value, ":")
		rule := Lookup(id)
		if rule == nil {
			return nil, fmt.Errorf("--ignore: there is no rule %q%s", id, cmp.Or(suggest.Hint(id, IDs()), "; `gym rules` lists them"))
		}
		tasks := glob.Set{everyTask}
		if narrowed {
			tasks = glob.Split([]string{pattern})
		}
		if len(tasks) == 0 {
			return nil, fmt.Errorf("--ignore %s: names no task; write %[1]s alone, or %[1]s:GLOB", id)
		}
		ignores[rule] = append(ignores[rule], tasks...)
	}
	return ignores, nil
}

// Covers reports whether a rule is ignored for a task. The empty id stands for the run as a whole.
func (i Ignores) Covers(rule *Rule, task string) bool {
	if task == "" {
		return slices.Contains(i[rule], everyTask)
	}
	return i[rule].Match(task)
}

// Apply drops a task's ignored warnings and notes, and turns its ignored errors
// into warnings. An error for which Gym's prepare would leave the task out stands.
func (i Ignores) Apply(task string, findings List) List {
	if len(i) == 0 {
		return findings
	}
	var kept List
	for _, f := range findings {
		switch {
		case !i.Covers(f.Rule, task):
			kept = append(kept, f)
		case f.Severity == Warning || f.Severity == Note:
		case f.Severity == Error && f.Rule.Stage != AtPrepare:
			lowered := *f
			kept = append(kept, lowered.WithSeverity(Warning))
		default:
			kept = append(kept, f)
		}
	}
	return kept
}
