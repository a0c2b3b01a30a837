package hub

import (
	"os"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/testing/hubtest"
)

const (
	entryConfig = "[gym]\nsource = \"" + demo + "\"\n"
	greetings   = "work/environments/harbor/greetings"
)

// inWorkDir starts a test in the folder work, with no datasets folder named.
func inWorkDir(t *testing.T) *rig {
	r := newRig(t)
	r.store.Publish("demo@1.0", hubtest.Tasks(2))
	delete(r.options.Env, datasetsVariable)
	r.write("work/README.md", "")
	t.Chdir(r.path("work"))
	return r
}

func (r *rig) resolves(target, want string) {
	r.Helper()
	if dir, err := Resolve(r.Context(), target, r.options); err != nil || dir != want {
		r.Errorf("%s is %q, %v; want %q", target, dir, err, want)
	}
}

func (r *rig) doesNotResolve(target, words string) {
	r.Helper()
	_, err := Resolve(r.Context(), target, r.options)
	r.wantError(err, words)
}

func TestAnEntryIsPulledIntoItsOwnFolder(t *testing.T) {
	r := inWorkDir(t)
	r.write(greetings+"/dataset.toml", entryConfig)
	r.write("work/environments/harbor/broken/dataset.toml", "[")
	r.write("work/environments/harbor/scripted/README.md", "")
	r.doesNotResolve("greetings", "run `gym dataset pull greetings`")
	r.pull("greetings", 2)
	r.resolves("greetings", r.path(greetings))
	r.resolves(demo, r.path(greetings))
	r.resolves("scripted", r.path("work/environments/harbor/scripted"))
	r.resolves("absent", "")
	r.doesNotResolve("broken", "dataset.toml")
	r.refuses("scripted", "nothing to pull")
	r.refuses("greeting", `did you mean "greetings"`)

	for target, want := range map[string]string{"greeting": `did you mean "greetings"`, "acme/demo@1.0": demo, "a/b": "", "README.md": ""} {
		if got := Hint(target, r.options); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("the hint for %s is %q", target, got)
		}
	}

	r.must(os.RemoveAll(r.path(greetings + "/t0001")))
	r.doesNotResolve("greetings", "only in part")
	r.write("work/greetings/task.toml", "")
	r.resolves("greetings", "")
	r.pull("greetings", 1)
	r.must(os.RemoveAll(r.path("work/greetings")))

	r.write("work/environments/harbor/twin/dataset.toml", entryConfig)
	r.refuses(demo, "is the source of both")
	r.write(greetings+"/dataset.toml", strings.Replace(entryConfig, "1.0", "2.0", 1))
	r.doesNotResolve("greetings", "holds something else")
}

func TestAnEntryElsewhereHasItsRootFilesCopied(t *testing.T) {
	for _, root := range []string{"elsewhere", "work/.venv/site-packages"} {
		t.Run(root, func(t *testing.T) {
			r := inWorkDir(t)
			r.options.SearchDirs = []string{".", r.path(root)}
			entry := root + "/environments/harbor/greetings"
			r.write(entry+"/dataset.toml", entryConfig)
			r.write(entry+"/verifier.py", "")
			r.pull("greetings", 2)
			r.wantAbsent(entry + "/manifest.toml")
			want := "{\n  \"dataset.toml\": \"" + hashOf([]byte(entryConfig)) + "\",\n  \"verifier.py\": \"" + hashOf(nil) + "\"\n}\n"
			if got := r.read(greetings + "/" + copiesFile); got != want || !strings.Contains(r.read(greetings+"/manifest.toml"), "dataset_files_digest") {
				t.Errorf("the record is %s", got)
			}

			r.must(os.Remove(r.path(entry + "/verifier.py")))
			r.resolves("greetings", r.path(greetings))
			r.wantAbsent(greetings + "/verifier.py")
			r.write(entry+"/dataset.toml", entryConfig+"# later\n")
			r.resolves("environments/harbor/greetings", "")
			if !strings.Contains(r.read(greetings+"/dataset.toml"), "later") {
				t.Error("the copy is stale")
			}

			r.write(greetings+"/dataset.toml", "# mine")
			r.refuses("greetings", "is not the copy that was made")
			r.doesNotResolve("greetings", "is not the copy that was made")
			if r.read(greetings+"/dataset.toml") != "# mine" {
				t.Error("the user's edit is lost")
			}
		})
	}
}
