package hub

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/testing/hubtest"
)

const repositoryURL = "https://git.invalid/acme/demo.git"

// withRepository starts a parallel test in which git finds repositoryURL in the folder repository, and may use no network.
func withRepository(t *testing.T) *rig {
	program, err := exec.LookPath("git")
	if err != nil {
		t.Skip("git is not installed")
	}
	t.Parallel()
	r := newRig(t)
	r.options.Env["PATH"] = filepath.Dir(program)
	r.options.Env["GIT_CONFIG_NOSYSTEM"] = "1"
	r.options.Env["GIT_ALLOW_PROTOCOL"] = "file"
	r.write(".gitconfig", fmt.Sprintf("[url \"file://%s\"]\ninsteadOf = %s\n[uploadpack]\nallowFilter = true\n"+
		"[user]\nname = t\nemail = t@example.com\n", r.path("repository"), repositoryURL))
	for _, folder := range []string{"first", "second [*] ", "unlisted"} {
		for name, text := range hubtest.Task(folder) {
			r.write("repository/tasks/"+folder+"/"+name, text)
		}
	}
	r.git("init", "-b", "main")
	r.commit()
	r.list(task("a", "HEAD", "tasks/first"))
	return r
}

func (r *rig) git(args ...string) string {
	r.Helper()
	command := exec.Command("git", args...)
	command.Dir, command.Env = r.path("repository"), r.options.Env.List()
	said, err := command.CombinedOutput()
	if err != nil {
		r.Fatalf("git %s: %v\n%s", args, err, said)
	}
	return strings.TrimSpace(string(said))
}

func (r *rig) commit() (id string) {
	r.git("add", "--all")
	r.git("commit", "-m", "a change")
	return r.git("rev-parse", "HEAD")
}

func task(name, revision, path string) map[string]string {
	return map[string]string{"name": name, "git_url": repositoryURL, "git_commit_id": revision, "path": path}
}

// list makes the copy of the registry hold the tasks as demo@1.0.
func (r *rig) list(tasks ...map[string]string) {
	text, err := json.Marshal([]any{map[string]any{"name": "demo", "version": "1.0", "tasks": tasks}})
	r.must(err)
	r.write("datasets/.harbor/registry.json", string(text))
}

func TestTasksComeFromGitWithTheirModesAndLinks(t *testing.T) {
	r := withRepository(t)
	earlier := r.git("rev-parse", "HEAD")
	r.must(os.Chmod(r.path("repository/tasks/first/tests/test.sh"), 0o755))
	r.must(os.Symlink("test.sh", r.path("repository/tasks/first/tests/again.sh")))
	head := r.commit()
	r.list(task("a", "HEAD", "tasks/first"), task("b", "main", "./tasks/second [*] /"), task("c", earlier, "tasks/first"), task("d", "HEAD", "tasks/first"))
	// The user's hooks are for their own repositories.
	r.write("hooks/post-checkout", "#!/bin/sh\n: >"+r.path("ran")+"\n")
	r.must(os.Chmod(r.path("hooks/post-checkout"), 0o755))
	r.git("config", "--global", "core.hooksPath", r.path("hooks"))

	if pulled := r.pull("harbor:demo", 4); pulled.Dir != r.path("datasets/demo-1.0") || pulled.Reference != "harbor:demo@1.0" {
		t.Errorf("got %+v", pulled)
	}
	info, err := os.Stat(r.path("datasets/demo-1.0/a/tests/again.sh"))
	if err != nil || info.Mode()&0o100 == 0 || !isLink(r.path("datasets/demo-1.0/a/tests/again.sh")) {
		t.Errorf("the link leads to %v, %v", info, err)
	}
	r.wantAbsent("datasets/demo-1.0/c/tests/again.sh")
	r.wantAbsent("ran")
	want := fmt.Sprintf("\"\ngit_url = %q\ngit_commit_id = %q\npath = \"tasks/first\"\n\n[tasks.\"b\"]\ndigest = ", repositoryURL, head)
	if got := r.read("datasets/demo-1.0/manifest.toml"); !strings.Contains(got, want) || !strings.Contains(got, `source = "harbor-registry"`) {
		t.Errorf("the manifest is\n%s", got)
	}
}

func TestAPinStandsWhenItsBranchMoves(t *testing.T) {
	r := withRepository(t)
	r.pull("harbor:demo", 1)
	r.write("repository/tasks/first/instruction.md", "Later.")
	later := r.commit()
	r.must(os.RemoveAll(r.path("datasets/demo-1.0/a")))
	r.pull("harbor:demo", 1)
	if got := r.read("datasets/demo-1.0/a/instruction.md"); got != "Say first.\n" {
		t.Errorf("the task says %q", got)
	}

	r.list(task("a", later, "tasks/first"))
	r.refuses("harbor:demo", "is not known to come from the commit")
	r.list(task("a", "HEAD", "tasks/unlisted"))
	r.refuses("harbor:demo", "from another place")
	r.list(task("b", "HEAD", "tasks/first"))
	r.refuses("harbor:demo", "a is not a task of")
	r.list(task("a", "HEAD", "tasks/first"), task("b", "HEAD", "tasks/first"))
	r.pull("harbor:demo", 1)

	// With every folder there, nothing needs git.
	r.options.Env["PATH"] = ""
	r.pull("harbor:demo", 0)
	r.options.Offline = true
	r.pull("harbor:demo", 0)
	r.must(os.RemoveAll(r.path("datasets/.harbor")))
	r.pull("harbor:demo@1.0", 0)
	r.refuses("harbor:demo", "--offline needs the version")
	r.write("datasets/demo-1.0/a/instruction.md", "Mine.")
	r.refuses("harbor:demo@1.0", "has been changed")
}

func TestWhatARepositoryMustNotHold(t *testing.T) {
	for name, c := range map[string]struct{ link, target, revision, path, want string }{
		"a link out":       {"tasks/first/x", "../unlisted/task.toml", "HEAD", "tasks/first", "leads out of the task"},
		"out and back":     {"tasks/first/x", "../first/task.toml", "HEAD", "tasks/first", "leads out of the task"},
		"an absolute link": {"tasks/first/x", "/dev/null", "HEAD", "tasks/first", "leads out of the task"},
		"a linked task":    {"tasks/x", "first", "HEAD", "tasks/x", "behind a link"},
		"no task":          {"", "", "HEAD", "tasks/first/tests", "has no task.toml"},
		"a path out":       {"", "", "HEAD", "tasks/../..", "not one inside its repository"},
		"a short id":       {"", "", "abc123", "tasks/first", "neither a branch there nor a whole commit id"},
		"an option":        {"", "", "--upload-pack=false", "tasks/first", "neither a branch"},
		"a lost commit":    {"", "", strings.Repeat("1", 40), "tasks/first", "git says"},
	} {
		t.Run(name, func(t *testing.T) {
			r := withRepository(t)
			if c.link != "" {
				r.must(os.Symlink(c.target, r.path("repository/"+c.link)))
				r.commit()
			}
			r.list(task("a", c.revision, c.path))
			r.refuses("harbor:demo", c.want)
			r.wantAbsent("datasets/demo-1.0/a")
		})
	}
}

func TestARepositoryIsBounded(t *testing.T) {
	r := withRepository(t)
	r.options.limits = taskfs.Limits{Bytes: 1 << 20, Entries: 4}
	r.refuses("harbor:demo", `the task "a", at tasks/first in `+repositoryURL)
	r.options.limits.Entries = 1
	r.refuses("harbor:demo", "cannot be fetched: it has more than")
}

func TestAWholeRepositoryMayBeOneTask(t *testing.T) {
	r := withRepository(t)
	r.write("repository/task.toml", "")
	r.commit()
	r.list(task("a", "HEAD", "."))
	r.pull("harbor:demo", 1)
	r.read("datasets/demo-1.0/a/tasks/first/task.toml")
	r.wantAbsent("datasets/demo-1.0/a/.git")
}

func TestTheRegistryIsFetchedOnceAndOnlyIfItIsSound(t *testing.T) {
	r := withRepository(t)
	replies := make(chan string, 2)
	replies <- "<html>"
	replies <- r.read("datasets/.harbor/registry.json")
	close(replies)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, <-replies) }))
	defer server.Close()
	r.options.Transport = onlyLoopback{server.URL}
	r.must(os.RemoveAll(r.path("datasets")))

	r.refuses("harbor:demo", "try again later")
	r.wantAbsent("datasets/.harbor/registry.json")
	r.pull("harbor:demo", 1)
	r.refuses("harbor:deno", `did you mean "demo"`)
	r.write("datasets/.harbor/registry.json", "[")
	r.refuses("harbor:demo", "delete it")
}

func TestChooseVersion(t *testing.T) {
	for _, c := range []struct{ versions, asked, want string }{
		{`"1.9" "1.10" "1.2.7"`, "", "1.10"},
		{`"1.9" "1.10"`, "1.9", "1.9"},
		{`2.0 1`, "", "2.0"},
		{`"head"`, "", "head"},
		{`"head" "1"`, "", "have no order"},
		{`"1" "2"`, "3", "its versions are 1, 2"},
	} {
		text := `[{"name": "demo", "version": ` + strings.ReplaceAll(c.versions, " ", `}, {"name": "demo", "version": `) + "}]"
		all, err := parseRegistry([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		listed, err := chooseVersion(all, reference{name: "demo", version: c.asked})
		if string(listed.Version) != c.want && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%v: got %q, %v", c, listed.Version, err)
		}
	}
}

func TestOnlyARemoteRepositoryIsFetched(t *testing.T) {
	for address, want := range map[string]bool{
		"https://git.example/a.git": true, "SSH://git@git.example/a": true, "git://git.example/a": true, "git@git.example:a/b.git": true,
		"http://git.example/a": false, "file:///a": false, "/a": false, "ext::sh": false, "ssh://-oProxyCommand=x": false,
		"-a@b:c": false, "a@b:-c": false, "a@b::c": false, "https://a\nb": false,
	} {
		if remoteRepository.MatchString(address) != want {
			t.Errorf("%q is fetched: %t", address, !want)
		}
	}
}
