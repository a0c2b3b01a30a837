package inspect_test

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	tr "github.com/gym-prepare/gym/internal/testing/testregistry"
)

func TestLaterHistoryInARepository(t *testing.T) {
	const later = "note image-git-history: "
	ids := strings.NewReplacer("ZERO", strings.Repeat("0", 40), "BASE", strings.Repeat("1", 40), "TIP", strings.Repeat("2", 40), "OWN", strings.Repeat("3", 40))
	// repository takes pairs of a name in .git and its content.
	repository := func(dir string, pairs ...string) layer {
		var entries layer
		for i := 0; i < len(pairs); i += 2 {
			entries = append(entries, tr.File(dir+"/.git/"+pairs[i], ids.Replace(pairs[i+1])+"\n"))
		}
		return entries
	}
	const (
		app    = `workdir = "/app"`
		onMain = "ref: refs/heads/main"
		by     = " A <a@example.org> 1 +0000\t"
		cloned = "ZERO TIP" + by + "clone: from https://me:made-up-value@example.org/a\n"
	)
	setBack := func(dir string) layer {
		return repository(dir, "HEAD", "BASE", "packed-refs", "# pack-refs\nTIP refs/remotes/origin/main")
	}
	run(t, map[string]example{
		"checked out":       {toml: app, layer: setBack("/app"), want: later + "refs/remotes/origin/main is at 2222222, and HEAD at 1111111"},
		"below the workdir": {toml: app, layer: setBack("/app/repo"), want: later + "/app/repo"},
		"its branch stays":  {toml: app, layer: repository("/app", "HEAD", "BASE", "refs/heads/master", "TIP"), want: later + "master"},
		"only in the reflog": {toml: app, want: later + "its reflog keeps 2222222",
			layer: repository("/app", "HEAD", onMain, "refs/heads/main", "BASE", "logs/HEAD", cloned+"TIP BASE"+by+"reset: moving to BASE")},

		"at the tip": {toml: app, layer: repository("/app", "HEAD", onMain, "refs/heads/main", "TIP", "logs/HEAD", cloned,
			"packed-refs", "OWN refs/remotes/origin/feature\nTIP refs/remotes/origin/main\nBASE refs/tags/v1")},
		"a commit on top": {toml: app, layer: repository("/app", "HEAD", onMain, "refs/heads/main", "OWN",
			"refs/remotes/origin/main", "TIP", "logs/HEAD", cloned+"TIP OWN"+by+"commit: add the bug")},
		"a stale packed ref":   {toml: app, layer: append(setBack("/app"), repository("/app", "refs/remotes/origin/main", "BASE")...)},
		"the task's branches":  {toml: app, layer: repository("/app", "HEAD", onMain, "refs/heads/main", "BASE", "refs/heads/feature", "OWN")},
		"the exercise":         {toml: app, layer: setBack("/app"), files: files{"instruction.md": "Find the lost commit."}},
		"cleaned at the start": {dockerfile: "WORKDIR /app\nRUN git remote remove origin", layer: setBack("/app")},
		"elsewhere":            {toml: app, layer: append(setBack("/opt/tool"), setBack("/app/.nvm")...)},
		"not git's files":      {toml: app, layer: repository("/app", "HEAD", "ref: HEAD", "packed-refs", " HEAD", "logs/HEAD", "a b\tc")},
	})
}

// The files above are written by hand. These are git's own, after the commands that tasks' Dockerfiles use.
func TestRepositoriesAsGitLeavesThem(t *testing.T) {
	const later = "note image-git-history: "
	const clone = "git clone -q ../origin . && "
	dir := t.TempDir()
	shell := func(folder, commands string) {
		command := exec.Command("sh", "-ec", "mkdir $0; cd $0; "+commands, folder)
		command.Dir = dir
		command.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1", "GIT_TEMPLATE_DIR=", "EMAIL=a@example.org", "GIT_AUTHOR_NAME=A", "GIT_COMMITTER_NAME=A"}
		if said, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", commands, err, said)
		}
	}
	shell("origin", "git init -qb main; git commit -qm bug --allow-empty; git tag v1; git commit -qm fix --allow-empty")

	examples := map[string]example{}
	for commands, want := range map[string]string{
		clone + "git checkout -q v1":                                 later + "origin/HEAD",
		clone + "git reset -q --hard v1 && git remote remove origin": later + "its reflog keeps",
		clone + "git reset -q --hard v1 && git remote remove origin && git reflog expire --expire=now --all && git gc -q --prune=now": "",

		clone + "git commit -qm own --allow-empty && git commit -qm amended --amend --allow-empty": "",
		"git init -q && git fetch -q --depth 1 ../origin v1 && git checkout -q FETCH_HEAD":         "",
	} {
		folder := fmt.Sprint("clone", len(examples))
		shell(folder, commands)
		var entries layer
		repository := os.DirFS(filepath.Join(dir, folder))
		err := fs.WalkDir(repository, ".git", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			content, err := fs.ReadFile(repository, name)
			entries = append(entries, tr.File("/app/"+name, string(content)))
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
		examples[commands] = example{toml: `workdir = "/app"`, layer: entries, want: want}
	}
	run(t, examples)
}
