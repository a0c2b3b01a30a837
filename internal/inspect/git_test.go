package inspect_test

import (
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
