package finding

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/glob"
	"github.com/gym-prepare/gym/internal/suggest"
)

// Policy is what --ignore and --deny make of findings. In its methods, the empty id stands for the run as a whole.
type Policy struct {
	ignored scopes
	denied  scopes
}

// scopes maps a rule to globs on the ids of the tasks that a flag names for it.
type scopes map[*Rule]glob.Set

const everyTask = "*"

// ParsePolicy reads the values of the two flags, each of the form RULE or RULE:GLOB.
func ParsePolicy(ignore, deny []string) (Policy, error) {
	ignored, ignoreErr := parseScopes("--ignore", ignore)
	denied, denyErr := parseScopes("--deny", deny)
	return Policy{ignored: ignored, denied: denied}, cmp.Or(ignoreErr, denyErr)
}

func parseScopes(flag string, values []string) (scopes, error) {
	parsed := scopes{}
	for _, value := range values {
		id, pattern, narrowed := strings.Cut(value, ":")
		rule := Lookup(id)
		if rule == nil {
			return nil, fmt.Errorf("%s: there is no rule %q%s", flag, id, cmp.Or(suggest.Hint(id, IDs()), "; `gym rules` lists them"))
		}
		tasks := glob.Set{everyTask}
		if narrowed {
			tasks = glob.Split([]string{pattern})
		}
		if len(tasks) == 0 {
			return nil, fmt.Errorf("%s %s: names no task; write %[2]s alone, or %[2]s:GLOB", flag, id)
		}
		parsed[rule] = append(parsed[rule], tasks...)
	}
	return parsed, nil
}

// match is how closely a flag names a task.
type match uint8

const (
	notNamed match = iota
	withAllTasks
	byItsID
)

func (s scopes) match(rule *Rule, task string) match {
	namesTask := func(pattern string) bool { return pattern != everyTask && glob.Set{pattern}.Match(task) }
	switch {
	case task != "" && slices.ContainsFunc(s[rule], namesTask):
		return byItsID
	case slices.Contains(s[rule], everyTask):
		return withAllTasks
	}
	return notNamed
}

// Ignores reports whether a rule is ignored for a task. Where both flags
// name it, one with a glob wins over one without, and otherwise --deny wins.
func (p Policy) Ignores(rule *Rule, task string) bool {
	return p.ignored.match(rule, task) > p.denied.match(rule, task)
}

// Dropped is the severity of a finding that a policy silences.
const Dropped Severity = ""

// Severity returns what the policy makes of a task's finding. Denied warnings and notes become errors, ignored ones
// are Dropped, and ignored errors become warnings. An error for which Gym's prepare would leave the task out stands.
func (p Policy) Severity(task string, rule *Rule, severity Severity) Severity {
	isMild := severity == Warning || severity == Note
	switch ignored := p.Ignores(rule, task); {
	case ignored && isMild:
		return Dropped
	case ignored && severity == Error && rule.Stage != AtPrepare:
		return Warning
	case isMild && p.denied.match(rule, task) != notNamed:
		return Error
	}
	return severity
}

// Apply returns a task's findings with the severities that the policy gives them.
func (p Policy) Apply(task string, findings List) List {
	if len(p.ignored) == 0 && len(p.denied) == 0 {
		return findings
	}
	var kept List
	for _, f := range findings {
		switch severity := p.Severity(task, f.Rule, f.Severity); severity {
		case Dropped:
		case f.Severity:
			kept = append(kept, f)
		default:
			changed := *f
			changed.BaseSeverity = f.Severity
			kept = append(kept, changed.WithSeverity(severity))
		}
	}
	return kept
}
