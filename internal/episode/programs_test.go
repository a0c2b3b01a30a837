package episode

import (
	"strings"
	"testing"
)

func TestPrograms(t *testing.T) {
	const (
		everywhere = "sleep mkdir chmod touch cat tail dirname"
		grading    = everywhere + " bash timeout tar gzip rm"
	)
	for name, c := range map[string]struct {
		change    func(e *Episode) *Sandbox
		imageUser string
		want      string
	}{
		"a plain task": {change: (*Episode).Main, want: grading + " find"},
		"a solution under a uid": {want: grading + " getent cut chown env id su find", change: func(e *Episode) *Sandbox {
			e.Steps[0] = Step{AgentUser: Plain("1000"), Solution: &Solution{Script: "solve.sh"}}
			return e.Main()
		}},
		"the image's own user": {imageUser: "app:app", want: grading + " find", change: func(e *Episode) *Sandbox {
			e.Steps[0].AgentUser = Plain("app")
			return e.Main()
		}},
		"a step's own user": {want: grading + " su chown stat find", change: func(e *Episode) *Sandbox {
			e.Steps[0] = Step{Name: Plain("a"), AgentUser: Plain("app")}
			return e.Main()
		}},
		"main, with a separate verifier": {want: grading, change: func(e *Episode) *Sandbox {
			e.Steps[0].Verifier.Sandbox = &Sandbox{}
			return e.Main()
		}},
		"a sidecar that gives an artifact": {want: everywhere + " python3 tar? gzip?", change: func(e *Episode) *Sandbox {
			e.Sandboxes = append(e.Sandboxes, &Sandbox{Name: "db", RelayTo: Plain(Main)})
			e.Steps[0].Verifier = Verifier{Sandbox: &Sandbox{}, Artifacts: []Artifact{{Service: "db"}}}
			return e.Sandbox("db")
		}},
	} {
		e := &Episode{Sandboxes: []*Sandbox{{Name: Main}}, Steps: []Step{{}}}
		var names []string
		for _, program := range e.Programs(c.change(e), c.imageUser, "") {
			if program.Optional {
				program.Name += "?"
			}
			names = append(names, program.Name)
		}
		if got := strings.Join(names, " "); got != c.want {
			t.Errorf("%s:\ngot  %s\nwant %s", name, got, c.want)
		}
	}
}
