package compose

import (
	"regexp"
	"slices"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/glob"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/masked"
)

// Value is what a variable holds. The zero value is an unset variable.
type Value struct {
	Text masked.Text
	Set  bool
	// Unknown marks a value that cannot be worked out, for a reason already reported.
	Unknown bool
	// Doubtful marks a stand-in for a value that only the server has.
	Doubtful bool
}

// Known returns the value of a variable that is set.
func Known(text masked.Text) Value { return Value{Text: text, Set: true} }

// Process is the process environment, as far as tasks may see it.
type Process struct {
	Env   environ.Env
	Allow glob.Set
}

// withholds reports whether the process has a variable that tasks may not see.
func (p Process) withholds(name string) bool {
	_, set := p.Env[name]
	return set && !p.get(name).Set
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

// Sources holds the variables of one task that are the same in every view of it.
type Sources struct {
	// Asked lists the names that were sought in the process environment.
	Asked []string

	process Process
	own     map[string]Value
	dotEnv  []envEntry
	// incomplete is set if task.toml or .env is broken, and so may define any name.
	incomplete bool
}

var wholeReference = regexp.MustCompile(`^\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-(.*))?\}$`)

// ReadSources resolves [environment].env.
func ReadSources(t *dataset.Task, process Process) *Sources {
	s := &Sources{process: process, incomplete: t.Settings == nil}
	if t.Settings != nil && len(t.Settings.Environment.Env) > 0 {
		s.own = map[string]Value{}
		for _, pair := range t.Settings.Environment.Env {
			s.own[pair.Key] = s.ownValue(pair, &t.Findings)
		}
	}
	return s
}

// WithDotEnv returns the sources for a Compose file in dir, with that folder's .env.
func (s Sources) WithDotEnv(t *dataset.Task, dir string) *Sources {
	s.Asked = slices.Clip(s.Asked) // the copy adds names of its own
	if rel := dir + "/.env"; t.Folder.IsFile(rel) {
		before := len(t.Findings)
		if text := t.Text(rel, finding.EnvFileSyntax); text != nil {
			s.dotEnv = parseEnv(text, &t.Findings)
		}
		s.incomplete = s.incomplete || len(t.Findings) > before
	}
	return &s
}

func (s *Sources) ownValue(pair syntax.Pair, findings *finding.List) Value {
	text := pair.Value.Value()
	match := wholeReference.FindStringSubmatchIndex(text)
	if match == nil {
		return Known(masked.Plain(text))
	}
	name := text[match[2]:match[3]]
	if value := s.ask(name); value.Set {
		return value
	}
	if match[4] >= 0 {
		return Known(masked.Plain(text[match[4]:match[5]]))
	}
	f := findings.Add(finding.VariableTaskEnv, pair.Value.Pos, "environment.env.%s needs the variable %s, which is not set", pair.Key, name).
		Fix("export %s for prepare and for the server, or give a default: ${%[1]s:-value}", name)
	if s.process.withholds(name) {
		f.Fix("add --env-allow %s", name)
	}
	return Value{Unknown: true}
}

// maxAsked is more names than a list for people can use.
const maxAsked = 200

func (s *Sources) ask(name string) Value {
	if len(s.Asked) < maxAsked && !slices.Contains(s.Asked, name) {
		s.Asked = append(s.Asked, name)
	}
	return s.process.get(name)
}

// View says who resolves a task's variables: prepare, a build, or the server.
type View struct {
	// Infrastructure gives the variables that Gym itself defines.
	Infrastructure func(name string) Value
	// Server holds compose_variables. Their values count only if AtSeed is set.
	Server map[string]Value
	AtSeed bool
	// Final says that this environment is the server's, so that an unset variable is an error.
	Final bool
	// Unbound says that the server also has the variables that --env-allow withholds.
	Unbound bool
}

// lookup finds a variable. In an overlay file compose_variables outrank the task.
func (in *Interpolator) lookup(name string, overlay bool) Value {
	defined := func(v Value) bool { return v.Set || v.Unknown }
	if value := in.view.Infrastructure(name); defined(value) {
		return value
	}
	server, supplied := in.view.Server[name]
	in.UsesServer = in.UsesServer || supplied
	supplied = supplied && in.view.AtSeed && in.dotEnvRead
	if supplied && overlay {
		return server
	}
	if value, ok := in.sources.own[name]; ok {
		return value
	}
	if value := in.sources.ask(name); value.Set {
		return value
	}
	if value, ok := in.dotEnv[name]; ok {
		return value
	}
	if supplied {
		return server
	}
	return Value{Unknown: in.sources.incomplete}
}
