package digest

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, files map[string]string) *taskfs.Folder {
	t.Helper()
	dir, err := taskfs.Real(t.TempDir())
	must(t, err)
	for name, content := range files {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, []byte(content), 0o644))
	}
	return taskfs.Open(t.Context(), dir)
}

func TestCovered(t *testing.T) {
	for paths, want := range map[string]bool{
		"environment tests/x.txt README.md environment/.env steps/a/.git/HEAD tests/x.PYC":                true,
		". data/x task.toml/x environment/x.pyc tests/old~/a tests/.a.swp solution/__pycache__/a LICENSE": false,
	} {
		for rel := range strings.FieldsSeq(paths) {
			if Covered(rel) != want {
				t.Errorf("Covered(%q) = %v", rel, !want)
			}
		}
	}
}

func TestContentNoticesLFSPointersAndCRLFScripts(t *testing.T) {
	const lfsPrefix = "version https://git-lfs.github.com/spec/"
	content := HashTask(open(t, map[string]string{
		"tests/pointer": lfsPrefix + "v1\n", "tests/long": lfsPrefix + strings.Repeat("a", 1024), "uncovered": lfsPrefix,
		"tests/a.sh": "a\r\n", "tests/a.txt": "a\r\n", "tests/lone.sh": "a\rb\n", "tests/across-reads.sh": strings.Repeat("a", 3*128<<10-1) + "\r\n",
	}))
	if !slices.Equal(content.LFSPointers, []string{"tests/pointer"}) || !slices.Equal(content.CRLFScripts, []string{"tests/a.sh", "tests/across-reads.sh"}) {
		t.Errorf("got %v", content)
	}
}

func TestContentReportsEveryUnreadablePath(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("root can read everything")
	}
	f := open(t, map[string]string{"tests/dir/a": "", "tests/file": ""})
	must(t, errors.Join(os.Chmod(f.Abs("tests/dir"), 0), os.Chmod(f.Abs("tests/file"), 0)))
	t.Cleanup(func() { must(t, os.Chmod(f.Abs("tests/dir"), 0o755)) })
	if content := HashTask(f); content.Hash != "" || len(content.Problems) != 2 || !errors.Is(content.Problems[0].Err, fs.ErrPermission) {
		t.Errorf("got %v", content)
	}
	if _, err := Context(f, "tests"); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("Context: %v", err)
	}
}
