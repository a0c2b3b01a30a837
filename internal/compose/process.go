package compose

import (
	"cmp"
	"slices"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/glob"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/masked"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// Process is the process environment. Checks read all of it, as Gym does, and each value is marked with where it may not be sent.
type Process struct {
	Env environ.Env
	// Allow is --env-allow, and Configured holds the names that the user's own config has. Both offer a variable.
	Allow      glob.Set
	Configured map[string]bool
	// IsServers is set if Gym's server is known to have this environment.
	IsServers bool
}

func (p Process) get(name string) Value {
	text, set := p.Env[name]
	if !set {
		return Value{}
	}
	allowed := p.Allow.Match(name)
	return Known(masked.Limited(name, text, masked.Limits{
		Secret:   !allowed && masked.LooksSecret(name),
		Withheld: !allowed && !p.Configured[name] && text != "",
	}))
}

// HowToSet returns the fix for a variable that is not set: the usual one, unless its name is a mistyped operator.
func HowToSet(name, usually string) string {
	if valid := nameAt(name); valid != name {
		return display.Sprintf(`in task.toml the only operator is ":-", so all of %q is read as a name; write ${%s:-default}`, name, cmp.Or(valid, "NAME"))
	}
	return usually
}

// wholeReference knows only the operator ":-". Anything else before a colon is part of the name, so ${V-x} names V-x.
var wholeReference = lazyregexp.New(`^\$\{([^}:]+)(?::-(.*))?\}$`)

// Resolve reads an env table of task.toml. A value that is entirely ${NAME} or
// ${NAME:-default} comes from the process, and any other is literal. The names that it seeks are added to asked.
func (p Process) Resolve(table []syntax.Pair, asked *Names) []episode.Variable {
	var variables []episode.Variable
	for _, pair := range table {
		variable := episode.Variable{Name: pair.Key, Value: episode.TextOf(pair.Value)}
		text := variable.Value.Value
		if match := wholeReference.Compiled().FindStringSubmatchIndex(text); match != nil {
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

// Use is a place that takes the value of a variable which the user has not offered.
type Use struct {
	Name string
	Pos  source.Pos
}

// Uses holds the first use of each such variable.
type Uses []Use

// Add notes the withheld variables that a text at pos draws on.
func (u *Uses) Add(text masked.Text, pos source.Pos) {
	for _, name := range text.Withheld() {
		if !slices.ContainsFunc(*u, func(use Use) bool { return use.Name == name }) {
			*u = append(*u, Use{name, pos})
		}
	}
}

// Names lists variables' names, each once.
type Names []string

// maxNames bounds the list, which is only shown to the user.
const maxNames = 200

func (n *Names) add(name string) {
	if len(*n) < maxNames && !slices.Contains(*n, name) {
		*n = append(*n, name)
	}
}
