package compose

import (
	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax/masked"
)

// Value is what a variable holds. The zero value is an unset variable.
type Value struct {
	Text masked.Text
	Set  bool
	// Unknown marks a value that cannot be worked out, for a reason already reported.
	Unknown bool
	// Provisional marks a stand-in for a value that only the server has.
	Provisional bool
}

// Known returns the value of a variable that is set.
func Known(text masked.Text) Value { return Value{Text: text, Set: true} }

// Sources holds the variables of one task that are the same in every view of it. It does not change once read.
type Sources struct {
	// TaskEnv is [environment].env, resolved.
	TaskEnv []episode.Variable
	// Asked lists the names that TaskEnv sought in the process environment.
	Asked Names

	process Process
	own     map[string]Value
	dotEnv  []envEntry
	// incomplete is set if task.toml or .env is broken, and so may define any name.
	incomplete bool
}

// ReadSources resolves [environment].env.
func ReadSources(t *dataset.Task, process Process) *Sources {
	s := &Sources{process: process, incomplete: t.Settings == nil}
	if t.Settings == nil || len(t.Settings.Environment.Env) == 0 {
		return s
	}
	s.TaskEnv = process.Resolve(t.Settings.Environment.Env, &s.Asked)
	s.own = make(map[string]Value, len(s.TaskEnv))
	for _, variable := range s.TaskEnv {
		s.own[variable.Name] = Value{Text: variable.Value.Text, Set: variable.Lacks == "", Unknown: variable.Lacks != ""}
		if variable.Lacks == "" {
			continue
		}
		fix := display.Sprintf("export %s for prepare and for the server, or give a default: ${%[1]s:-value}", variable.Lacks)
		t.Findings.Add(finding.VariableTaskEnv, variable.Value.Pos,
			"environment.env.%s needs the variable %s, which is not set", variable.Name, variable.Lacks).
			Fix("%s", display.Whole(HowToSet(variable.Lacks, fix)))
	}
	return s
}

// WithDotEnv returns the sources for a Compose file in dir, with that folder's .env.
func (s Sources) WithDotEnv(t *dataset.Task, dir string) *Sources {
	if rel := dir + "/.env"; t.Folder.IsFile(rel) {
		before := len(t.Findings)
		if text := t.Text(rel, finding.EnvFileSyntax); text != nil {
			s.dotEnv = parseEnv(text, &t.Findings)
		}
		s.incomplete = s.incomplete || len(t.Findings) > before
	}
	return &s
}

// View says who resolves a task's variables: prepare, a build, or the server.
type View struct {
	// Infrastructure gives the variables that Gym itself defines.
	Infrastructure func(name string) Value
	// Server holds compose_variables. Their values count only if AsServer is set.
	Server   map[string]Value
	AsServer bool
	// ForBuild is set for a build section, which the server never resolves.
	ForBuild bool
}

// lookup finds a variable. In an overlay file compose_variables outrank the task.
func (in *Interpolator) lookup(name string, overlay bool) Value {
	defined := func(v Value) bool { return v.Set || v.Unknown }
	if value := in.view.Infrastructure(name); defined(value) {
		return value
	}
	server, supplied := in.view.Server[name]
	in.UsesServer = in.UsesServer || supplied
	supplied = supplied && in.view.AsServer && in.dotEnvRead
	if supplied && overlay {
		return server
	}
	if value, ok := in.sources.own[name]; ok {
		return value
	}
	in.Asked.add(name)
	if value := in.sources.process.get(name); value.Set {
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
