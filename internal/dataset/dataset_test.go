package dataset

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
)

func pathsOf(entries []Entry) string {
	var paths []string
	for _, entry := range entries {
		paths = append(paths, entry.Path)
	}
	return strings.Join(paths, ", ")
}

func TestDiscoverListsTasksByID(t *testing.T) {
	root := write(t, t.TempDir()+"/data", files{
		"z/task.toml": "", "z/inside/task.toml": "", "group/my café/task.toml": "", ".hidden/task.toml": "", "folder/task.toml/a": "",
		"1/2/3/4/5/six/task.toml": "", "1/2/3/4/5/6/seven/task.toml": "", "a-link": "-> z", "linked-group": "-> group", "dangling": "-> absent",
	})
	d, err := Discover(root)
	must(t, err)
	if got := pathsOf(d.Entries); got != "a-link, group/my café, 1/2/3/4/5/six, z" || d.Single || d.Name != "data" || !d.Has("my café") || d.Has("group") {
		t.Errorf("got %s in %+v", got, d)
	}
	expect(t, loadFirst(t, root), "task-link a-link", "a linked task")

	// A target is resolved first, so a link to a task is that task.
	single, err := Discover(root + "/a-link/")
	must(t, err)
	if !single.Single || single.Root != d.Root || single.Name != "z" || pathsOf(single.Entries) != "z" {
		t.Errorf("got %+v", single)
	}
}

func TestTargetsThatEndTheRun(t *testing.T) {
	t.Chdir(write(t, t.TempDir(), files{"empty/a": "", "twins/a/t/task.toml": "", "twins/b/t/task.toml": ""}))
	for target, want := range map[string]string{
		"absent": "does not exist", "empty": "holds no task", "empty/a": "name a task folder", "twins": `"a/t" and "b/t" have one id`,
	} {
		if _, err := Discover(target); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", target, err, want)
		}
	}
}

func TestAClosedFolderIsListedAndLeftOut(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("root can read everything")
	}
	closed := dataset(t, files{"../closed/task.toml": ""}) + "/closed"
	must(t, os.Chmod(closed, 0))
	t.Cleanup(func() { must(t, os.Chmod(closed, 0o755)) })
	expect(t, loadFirst(t, filepath.Dir(closed)), "task-unreadable closed", "a closed folder")
}

// A container often has its one task mounted at /task.
func TestATaskDirectlyBelowTheRootHoldsItsOwnPaths(t *testing.T) {
	d := &Dataset{Root: "/", Folder: taskfs.Open(t.Context(), "/")}
	folder, _ := d.Files(t.Context(), Entry{Path: "absent-task"})
	if target := folder.Resolve(folder.Abs("environment")); folder.Path != "/absent-task" || target.Outside {
		t.Errorf("the folder %s finds its environment/ at %+v", folder.Path, target)
	}
}
