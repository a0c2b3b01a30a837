package dockerfile

import (
	"cmp"
	"path"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/gym-prepare/gym/internal/image/remote"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// Startup is how an image in pull or overlay mode starts.
type Startup struct {
	Entrypoint       []string
	WorkingDir, User string
	// UserPos is the last USER line, or FROM if the user is the base image's.
	UserPos source.Pos
}

// maxValue cuts off ENV lines that double each other. No path or user is that long.
const maxValue = 4096

type variables map[string]string

func (v variables) Get(name string) (string, bool) {
	value, ok := v[name]
	return value, ok
}

func (v variables) Keys() []string { return nil }

// Startup applies the file's settings to its base image's config, as a build would.
func (f *File) Startup(base remote.Config) Startup {
	startup := Startup{base.Entrypoint, base.WorkingDir, base.User, f.BasePos}
	if f.clearsEntrypoint {
		startup.Entrypoint = nil
	}
	if len(f.settings) == 0 {
		return startup
	}
	env, pending := variables{}, variables{}
	for _, entry := range base.Env {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	lexer := shell.NewLex('\\')
	for i, each := range f.settings {
		// The values of one ENV line do not see each other.
		if i > 0 && each.pos != f.settings[i-1].pos {
			for name, value := range pending {
				env[name] = value
			}
			pending = variables{}
		}
		value := each.value[:min(len(each.value), maxValue)]
		if expanded, _, err := lexer.ProcessWord(value, env); err == nil {
			value = expanded[:min(len(expanded), maxValue)]
		}
		switch {
		case each.name == "ENV":
			pending[each.key] = value
		case each.name == "USER":
			startup.User, startup.UserPos = value, each.pos
		case path.IsAbs(value) || len(startup.WorkingDir) > maxValue:
			startup.WorkingDir = path.Clean(value)
		default:
			startup.WorkingDir = path.Join(cmp.Or(startup.WorkingDir, "/"), value)
		}
	}
	return startup
}
