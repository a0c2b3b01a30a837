package changed_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gym-prepare/gym/internal/testing/testkit"
)

// checkout is a scratch folder that is a git repository, with the dataset below its top.
type checkout struct{ *testkit.Space }

// newCheckout commits the tasks a, b and c on main, and starts the branch work. Only c has a sidecar.
func newCheckout(t *testing.T) checkout {
	program, err := exec.LookPath("git")
	if err != nil {
		t.Skip("git is not installed")
	}
	t.Parallel()
	c := checkout{testkit.New(t)}
	c.Env["PATH"] = filepath.Dir(program)
	c.Env["GIT_CONFIG_NOSYSTEM"] = "1"
	c.Env["GIT_CEILING_DIRECTORIES"] = filepath.Dir(c.Dir)
	c.Task("a", testkit.Files{"tests/case.txt": "1"})
	c.Task("b", nil)
	c.Task("nested/c", testkit.Sidecar("acme/api:1"))
	c.Write(".gitignore", ".gitconfig\nout\n*.lock\n*.tmp\n")
	c.Validate()
	c.Git("init", "-b", "main")
	c.Commit()
	c.Git("checkout", "-b", "work")
	return c
}

// selects wants exactly these tasks, joined by blanks, to have changed since main.
func (c checkout) selects(want string, flags ...string) {
	c.Helper()
	report := c.Report("dataset audit", append(flags, "--changed-since", "main")...)
	var ids []string
	for _, task := range report.Tasks {
		ids = append(ids, task.ID)
	}
	if got := strings.Join(ids, " "); got != want || want == "" && report.Status != 0 {
		c.Errorf("selected %q with exit %d, want %q; %s", got, report.Status, want, report.Stderr)
	}
}

// refuses wants --changed-since to end the run with these words.
func (c checkout) refuses(ref, words string) {
	c.Helper()
	result := c.Run(c.Args("dataset audit", c.Dataset, "--changed-since="+ref)...)
	if result.Status != 2 || !strings.Contains(result.Stderr, words) {
		c.Errorf("%s: exit %d, want 2 and %q: %s", ref, result.Status, words, result.Stderr)
	}
}

// touch changes a file's time but not its content, so that git must read it.
func (c checkout) touch(name string) {
	later := time.Now().Add(time.Hour)
	c.Must(os.Chtimes(filepath.Join(c.Dir, name), later, later))
}

func TestChangedSinceSelects(t *testing.T) {
	t.Parallel()
	const edited = "my-dataset/a/instruction.md"
	for name, each := range map[string]struct {
		change func(c checkout)
		want   string
	}{
		"nothing":             {func(c checkout) { c.touch(edited) }, ""},
		"a file of no task":   {func(c checkout) { c.Write("my-dataset/README.md", "x") }, ""},
		"an ignored file":     {func(c checkout) { c.Write("my-dataset/a/x.tmp", "x") }, ""},
		"an uncommitted edit": {func(c checkout) { c.Write(edited, "More.") }, "a"},
		"an untracked task":   {func(c checkout) { c.Task("n\nä w", nil) }, "n\nä w"},
		"a mode":              {func(c checkout) { c.Must(os.Chmod(filepath.Join(c.Dir, edited), 0o755)) }, "a"},
		"a deleted file":      {func(c checkout) { c.Git("rm", "my-dataset/a/tests/case.txt") }, "a"},
		"a deleted task":      {func(c checkout) { c.Git("rm", "-r", "my-dataset/a") }, ""},
		"a renamed task":      {func(c checkout) { c.Git("mv", "my-dataset/a", "my-dataset/z") }, "z"},
		"dataset.toml":        {func(c checkout) { c.Write("my-dataset/dataset.toml", "[gym]\n") }, "a b c"},
		"a root task_data.py": {func(c checkout) { c.Write("my-dataset/task_data.py", "") }, "a b c"},
		"a root verifier.py":  {func(c checkout) { c.Write("my-dataset/verifier.py", "") }, "a b c"},
		"a config":            {func(c checkout) { c.Write("config.yaml", testkit.Deployment+"x: 1\n") }, "a b c"},
		"a file moved between tasks": {func(c checkout) {
			c.Git("mv", "my-dataset/a/tests/case.txt", "my-dataset/b/tests/")
			c.Commit()
		}, "a b"},
		"main has moved on": {func(c checkout) {
			c.Git("checkout", "main")
			c.Write(edited, "More.")
			c.Commit()
			c.Git("checkout", "work")
		}, ""},
		"a record's entry": {func(c checkout) {
			const record = "my-dataset/compose-images.json"
			c.Write(record, strings.Replace(c.Read(record), `"acme/api:1": {`, `"acme/api:1": {"x": 1,`, 1))
		}, "c"},
		"a record's layout": {func(c checkout) {
			const record = "my-dataset/compose-images.json"
			c.Write(record, strings.ReplaceAll(c.Read(record), "\n", "\r\n "))
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCheckout(t)
			each.change(c)
			c.selects(each.want)
		})
	}
}

func TestChangedSinceSeesAnOverlay(t *testing.T) {
	c := newCheckout(t)
	overlay := c.Write("overlay.yaml", "services: {}\n")
	c.Harbor("compose_overlay: {files: [" + overlay + "]}")
	c.Commit()
	c.Git("branch", "--force", "main")
	c.selects("")
	c.Write("overlay.yaml", "services: {main: {}}\n")
	c.selects("a b c")
	c.selects("b", "--only-tasks", "b")
}

func TestChangedSinceTakesATemplate(t *testing.T) {
	c := newCheckout(t)
	c.Dataset = c.Task("template", testkit.Files{"tasks.jsonl": `{"task_id": "x"}` + "\n" + `{"task_id": "y"}`})
	c.Commit()
	c.Git("branch", "--force", "main")
	c.selects("")
	c.Write("my-dataset/template/instruction.md", "More.")
	c.selects("x y")
}

func TestChangedSinceServesEveryCommand(t *testing.T) {
	c := newCheckout(t)
	for _, command := range []string{"validate", "audit", "requirements", "fix", "images"} {
		args := c.Args("dataset "+command, c.Dataset, "--changed-since", "main")
		if command == "validate" {
			args = append(args, "--out", c.Out)
		}
		result := c.Run(args...)
		if result.Status != 0 || strings.Contains(result.Stdout, "networking") || strings.Contains(result.Stdout, "acme") {
			t.Errorf("%s: %+v", command, result)
		}
	}
}

func TestChangedSinceExplainsWhatItCannotCompare(t *testing.T) {
	c := newCheckout(t)
	c.refuses("mian", "no such branch")
	c.refuses("main..work", "no such branch")
	c.refuses("--output=written", "not a git ref")

	c.Commit()
	c.Git("clone", "--depth", "1", "--no-single-branch", "file://"+c.Dir, "shallow")
	whole := c.Dataset
	c.Dataset = filepath.Join(c.Dir, "shallow/my-dataset")
	c.refuses("origin/main", "shallow clone")

	c.Dataset = filepath.Join(c.Dir, "out")
	c.Write("out/t/task.toml", "")
	c.refuses("main", "ignores out")

	c.Dataset = whole
	c.Git("checkout", "--orphan", "apart")
	c.Commit()
	c.refuses("main", "no commit in common")

	c.Must(os.RemoveAll(filepath.Join(c.Dir, ".git")))
	c.refuses("main", "not in a git repository")
	c.Env["PATH"] = ""
	c.refuses("main", "git is not on PATH")
}

// A dataset that arrives as an archive brings its own .git folder.
func TestChangedSinceStartsNoProgramThatTheRepositoryNames(t *testing.T) {
	c := newCheckout(t)
	marker := filepath.Join(c.Dir, "ran.tmp")
	program := c.Write(".git/hooks/post-index-change", "#!/bin/sh\n: >"+marker+"\n")
	c.Must(os.Chmod(program, 0o755))
	c.Write(".git/info/attributes", "*.md filter=one diff=one\n*.sh filter=two\n")
	for _, key := range []string{"core.fsmonitor", "filter.one.clean", "filter.two.process", "diff.one.textconv", "diff.external"} {
		c.Git("config", key, program)
	}
	c.Git("config", "filter.one.required", "true")
	c.Write("my-dataset/a/instruction.md", "More.")
	c.touch("my-dataset/b/instruction.md")
	c.touch("my-dataset/b/tests/test.sh")

	c.selects("a")
	if _, err := os.Stat(marker); err == nil {
		t.Fatal("git started the repository's program")
	}
	c.Git("config", "--unset", "filter.two.process")
	c.Git("config", "--unset", "filter.one.required")
	c.Git("diff", "--name-only", "main")
	if _, err := os.Stat(marker); err != nil {
		t.Error("plain git does not start it either, so this test shows nothing")
	}
}

// asSubmodule makes a folder a repository of its own, and a submodule of the checkout on main.
func (c checkout) asSubmodule(dir string) {
	c.Git("rm", "-r", "--cached", dir)
	c.Git("-C", dir, "init", "-b", "main")
	c.commitIn(dir)
	c.Git("submodule", "add", "./"+dir, dir)
	c.Commit()
	c.Git("branch", "--force", "main")
}

func (c checkout) commitIn(dir string) {
	c.Git("-C", dir, "add", "--all")
	c.Git("-C", dir, "commit", "-m", "a change")
}

func TestChangedSinceInASubmodule(t *testing.T) {
	c := newCheckout(t)
	c.asSubmodule("my-dataset")
	c.selects("")

	// The submodule's own main has the change, and the superproject's main does not.
	c.Write("my-dataset/a/instruction.md", "More.")
	c.commitIn("my-dataset")
	c.Commit()
	c.selects("a")
	c.Git("-C", "my-dataset", "branch", "--move", "trunk")
	c.selects("a")
	c.refuses("trunk", "the dataset is in a submodule of "+c.Dir)
	if report := c.Report("dataset audit", "--changed-since", "trunk~1"); len(report.Tasks) != 1 {
		t.Errorf("the submodule's own ref selects %+v", report.Tasks)
	}

	c.Write("config.yaml", testkit.Deployment+"x: 1\n")
	c.selects("a b c")
	c.Git("checkout", "config.yaml")

	// A shallow clone lacks the commit at which main has the submodule.
	c.Git("clone", "--depth", "1", "file://"+c.Dataset, "shallow.tmp")
	c.Must(os.RemoveAll(c.Dataset))
	c.Must(os.Rename(filepath.Join(c.Dir, "shallow.tmp"), c.Dataset))
	c.selects("a b c")
}

func TestChangedSinceSeesAnEditInASubmoduleOfTheDataset(t *testing.T) {
	c := newCheckout(t)
	c.asSubmodule("my-dataset/nested")
	c.selects("")
	c.Write("my-dataset/nested/c/instruction.md", "More.")
	c.selects("c")
}

func TestChangedSinceKeepsGitsAdviceOnAnotherUsersRepository(t *testing.T) {
	c := newCheckout(t)
	c.asSubmodule("my-dataset")
	c.Git("submodule", "absorbgitdirs")
	c.Env["GIT_TEST_ASSUME_DIFFERENT_OWNER"] = "1"
	for _, dir := range []string{c.Dataset, c.Dir} {
		c.refuses("main", "git config --global --add safe.directory "+dir+"\n")
		c.Git("config", "--global", "--add", "safe.directory", dir)
	}
	c.selects("")
}
