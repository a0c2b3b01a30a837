package dockerfile

import (
	"cmp"
	"encoding/json"
	"path"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/syntax/masked"
	"github.com/gym-prepare/gym/internal/syntax/source"
	"github.com/gym-prepare/gym/registry"
)

// Startup is a Dockerfile in pull or overlay mode, applied to its base image as a build would apply it.
type Startup struct {
	Entrypoint []string
	// Workdir and User are the final ones. If they come from the base image, their position is that of FROM.
	Workdir episode.Text
	User    episode.Text
	// Env holds what the ENV lines set, in order.
	Env      []episode.Variable
	RunLines []episode.RunLine
	RunDirs  []episode.RunDir
}

const (
	// maxValue stops ENV lines that each double a value. Linux cannot pass a longer value to a program anyway.
	maxValue = 128 << 10
	// maxExpanded bounds all the expanded values of one file together.
	maxExpanded = 16 << 20
	// maxPath is longer than any path that the system accepts.
	maxPath = 4096
)

// Startup applies the file to its base image's config. If that is nil, whatever depends on it is Unknown.
func (f *File) Startup(base *registry.Config) *Startup {
	known := base != nil
	if !known {
		base = &registry.Config{}
	}
	r := replay{
		base:    base,
		known:   known,
		Startup: &Startup{Workdir: textAt(base.WorkingDir, f.BasePos), User: textAt(base.User, f.BasePos)},
	}
	r.Workdir.Unknown = !known
	r.User.Unknown = !known
	if !f.clearsEntrypoint {
		r.Entrypoint = base.Entrypoint
	}
	for i, each := range f.instructions {
		// The values of one ENV line do not see each other.
		if i > 0 && each.pos != f.instructions[i-1].pos {
			r.publishEnv()
		}
		r.apply(each)
	}
	return r.Startup
}

func textAt(value string, pos source.Pos) episode.Text {
	return episode.Text{Text: masked.Plain(value), Pos: pos}
}

// replay is the state of a Dockerfile's instructions so far.
type replay struct {
	*Startup
	base  *registry.Config
	known bool
	// visible holds, by name, the variables that an expansion can see. They are Env[:published].
	visible   map[string]episode.Text
	published int
	expanded  int
	// sawUnknown is set when an expansion draws on a value that is not known.
	sawUnknown bool
}

func (r *replay) publishEnv() {
	for _, variable := range r.Env[r.published:] {
		if r.visible == nil {
			r.visible = map[string]episode.Text{}
		}
		r.visible[variable.Name] = variable.Value
	}
	r.published = len(r.Env)
}

// Get gives the lexer a variable.
func (r *replay) Get(name string) (string, bool) {
	if value, ok := r.visible[name]; ok {
		r.expanded += len(value.Value)
		r.sawUnknown = r.sawUnknown || value.Unknown || r.expanded > maxExpanded
		if r.expanded > maxExpanded {
			return "", true
		}
		return value.Value, true
	}
	r.sawUnknown = r.sawUnknown || !r.known
	for _, entry := range slices.Backward(r.base.Env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value, true
		}
	}
	if name == "PATH" {
		return episode.DefaultPath, true
	}
	return "", false
}

// Keys completes the lexer's interface. The lexer needs it only for expansions that call for a build.
func (r *replay) Keys() []string { return nil }

func (r *replay) expand(each instruction) episode.Text {
	value := each.value
	r.sawUnknown = false
	if strings.ContainsAny(value, `$\'"`) && len(value) <= maxValue {
		if expanded, _, err := shell.NewLex('\\').ProcessWord(value, r); err == nil {
			value = expanded
		}
	}
	text := textAt(value[:min(len(value), maxValue)], each.pos)
	text.Unknown = r.sawUnknown || len(value) > maxValue
	return text
}

func (r *replay) apply(each instruction) {
	switch each.name {
	case "ENV":
		r.Env = append(r.Env, episode.Variable{Name: each.key, Value: r.expand(each)})
	case "USER":
		r.User = r.expand(each)
	case "WORKDIR":
		r.changeDir(r.expand(each))
	case "RUN":
		r.RunLines = append(r.RunLines, episode.RunLine{
			Command: r.command(each),
			Env:     slices.Clip(r.Env),
			Workdir: r.Workdir,
			User:    r.User,
		})
	}
}

func (r *replay) changeDir(dir episode.Text) {
	if !path.IsAbs(dir.Value) && len(r.Workdir.Value) <= maxPath {
		dir.Value = path.Join(cmp.Or(r.Workdir.Value, "/"), dir.Value)
		dir.Unknown = dir.Unknown || r.Workdir.Unknown
	}
	dir.Value = path.Clean(dir.Value)
	r.Workdir = dir
	r.RunDirs = append(r.RunDirs, episode.RunDir{Path: dir, User: r.User, Before: len(r.RunLines)})
}

func (r *replay) command(run instruction) episode.Command {
	var argv []string
	if strings.HasPrefix(run.arguments, "[") && json.Unmarshal([]byte(run.arguments), &argv) == nil {
		return episode.Command{Argv: episode.Words(argv...), Pos: run.pos}
	}
	if len(r.base.Shell) > 0 {
		return episode.ShellCommand(textAt(run.arguments, run.pos), r.base.Shell...)
	}
	return episode.ShellCommand(textAt(run.arguments, run.pos), "/bin/sh", "-c")
}
