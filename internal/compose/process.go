package compose

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/glob"
	"github.com/gym-prepare/gym/internal/mode"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/masked"
)

// Process is the process environment, as far as tasks may see it.
type Process struct {
	Env environ.Env
	// Allow is --env-allow. If it is empty, tasks see every variable.
	Allow glob.Set
	Mode  mode.Mode
}

func (p Process) get(name string) Value {
	text, set := p.Env[name]
	switch {
	case !set || len(p.Allow) > 0 && !p.Allow.Match(name):
		return Value{}
	case len(p.Allow) == 0 && masked.LooksSecret(name):
		return Known(masked.Secret(name, text))
	}
	return Known(masked.Hidden(name, text))
}

// withholds reports whether the process has a variable that tasks may not see.
func (p Process) withholds(name string) bool {
	_, set := p.Env[name]
	return set && !p.get(name).Set
}

// ServerLacks reports whether the server is sure to lack a variable that tasks do not see here.
func (p Process) ServerLacks(name string) bool {
	return p.Mode.AtSeed || p.Mode.Handover && !p.withholds(name)
}

// HowToSet returns the fix for a variable that tasks do not see: the usual one, unless --env-allow is the cause.
func (p Process) HowToSet(name, usually string) string {
	if p.withholds(name) {
		return "add --env-allow " + name
	}
	if valid := nameAt(name); valid != name {
		return display.Sprintf(`in task.toml the only operator is ":-", so all of %q is read as a name; write ${%s:-default}`, name, cmp.Or(valid, "NAME"))
	}
	return usually
}

// wholeReference knows only the operator ":-". Anything else before a colon is part of the name, so ${V-x} names V-x.
var wholeReference = regexp.MustCompile(`^\$\{([^}:]+)(?::-(.*))?\}$`)

// Resolve reads an env table of task.toml. A value that is entirely ${NAME} or
// ${NAME:-default} comes from the process, and any other is literal. The names that it seeks are added to asked.
func (p Process) Resolve(table []syntax.Pair, asked *Names) []episode.Variable {
	var variables []episode.Variable
	for _, pair := range table {
		variable := episode.Variable{Name: pair.Key, Value: episode.TextOf(pair.Value)}
		text := variable.Value.Value
		if match := wholeReference.FindStringSubmatchIndex(text); match != nil {
			name := text[match[2]:match[3]]
			asked.add(name)
			value := p.get(name)
			switch {
			case value.Set:
				variable.Value.Text = value.Text
			case match[4] >= 0:
				variable.Value.Text = masked.Plain(text[match[4]:match[5]])
			default:
				variable.Value = episode.Text{Pos: pair.Value.Pos, Unknown: true}
				variable.Lacks = name
			}
		}
		variables = append(variables, variable)
	}
	return variables
}

// Names lists variables' names, each once.
type Names []string

// maxNames is more than a list for people can use.
const maxNames = 200

func (n *Names) add(name string) {
	if len(*n) < maxNames && !slices.Contains(*n, name) {
		*n = append(*n, name)
	}
}
