package taskfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gym-prepare/gym/internal/syntax/source"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// open makes a folder named "task". Content of "-> x" makes a link, and "|" a pipe.
func open(t *testing.T, files map[string]string) *Folder {
	t.Helper()
	parent, err := Real(t.TempDir())
	must(t, err)
	dir := parent + "/task"
	for name, content := range files {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			must(t, os.Symlink(strings.Replace(target, "$DIR", dir, 1), path))
		} else if content == "|" {
			must(t, syscall.Mkfifo(path, 0o644))
		} else {
			must(t, os.WriteFile(path, []byte(content), 0o644))
		}
	}
	return Open(t.Context(), dir)
}

func TestResolve(t *testing.T) {
	f := open(t, map[string]string{
		"a/b/é f": "", "pipe": "|", "../outside": "",
		"file": "-> a/b/é f", "dir": "-> a/b", "absolute": "-> $DIR/file", "out": "-> ../outside", "back": "-> ../task/a", "loop": "-> loop",
	})
	outside := filepath.Dir(f.Path) + "/outside"
	for name, want := range map[string]Target{
		".":            {Path: ".", Kind: Dir},
		"./a//b/":      {Path: "a/b", Kind: Dir},
		"A":            {Path: "A"},
		"pipe":         {Path: "pipe", Kind: Special},
		f.Path + "/a":  {Path: "a", Kind: Dir},
		"../outside":   {Path: outside, Outside: true},
		"../task-2/..": {Path: filepath.Dir(f.Path), Outside: true},
		"file":         {Path: "a/b/é f", Kind: File, Links: []string{"file"}, IsLink: true},
		"dir/..":       {Path: "a", Kind: Dir, Links: []string{"dir"}},
		"absolute":     {Path: "a/b/é f", Kind: File, Links: []string{"absolute", "file"}, AbsoluteLink: "absolute", IsLink: true},
		"out":          {Path: outside, Outside: true, Links: []string{"out"}, IsLink: true},
		"back/b":       {Path: "a/b", Kind: Dir, Links: []string{"back"}},
		"loop":         {Path: "loop", Links: slices.Repeat([]string{"loop"}, maxLinks+1), IsLink: true},
	} {
		if diff := cmp.Diff(want, f.Resolve(name)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
	if got := strings.Join(f.Links("."), " "); got != "absolute back dir file loop out" {
		t.Errorf("links are %s", got)
	}
}

func TestRel(t *testing.T) {
	for _, tt := range []struct{ dir, target, want string }{
		{"a", "a", "."}, {"a", "a/b", "b"}, {".", "a", "a"}, {"/", "/a", "a"}, {"a", "ab", ""}, {".", "/a", ""},
	} {
		if got, ok := Rel(tt.dir, tt.target); ok != (tt.want != "") || ok && got != tt.want {
			t.Errorf("Rel(%q, %q) = %q, %v", tt.dir, tt.target, got, ok)
		}
	}
}

func TestTextStaysInTheFolderAndOpensNoPipe(t *testing.T) {
	f := open(t, map[string]string{
		"d/a": "é\r\n", "link": "-> d/a", "empty": "", "utf16": "\xff\xfea\x00", "large": strings.Repeat("a", source.MaxSize+1),
		"pipe": "|", "to-pipe": "-> pipe", "../outside": "", "out": "-> ../outside", "dangling": "-> absent",
	})
	for name, want := range map[string]string{"link": "é\n", "empty": ""} {
		if file, err := f.Text(name, name); err != nil || file.Text != want {
			t.Errorf("%s: got %v, %v", name, file, err)
		}
	}
	for name, want := range map[string]error{
		"absent": fs.ErrNotExist, "d/a/b": fs.ErrNotExist, "utf16": source.ErrNotText, "large": source.ErrTooLarge,
		"d": source.ErrNotRegular, "pipe": source.ErrNotRegular, "to-pipe": source.ErrNotRegular,
		"out": ErrBadLink, "../outside": ErrBadLink, "dangling": ErrBadLink,
	} {
		if _, err := f.Text(name, name); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
	}
}

func TestAFileSwappedAfterItsListingIsNotRead(t *testing.T) {
	f := open(t, map[string]string{"a": "", "b": "", "../pipe": "|", "../outside": "x", "../link": "-> ../outside"})
	f.Kind("a")
	for name, with := range map[string]string{"a": "../pipe", "b": "../link"} {
		must(t, os.Rename(f.Abs(with), f.Abs(name)))
		if got, err := f.Bytes(name); err == nil {
			t.Errorf("read %q from %s", got, with)
		}
	}
}

func TestAFileIsReadOnceUntilRelease(t *testing.T) {
	files := map[string]string{"task.toml": "a", "instruction.md": strings.Repeat("b", 10_000), "environment/.env": "c"}
	want, f := open(t, files).Content().Hash, open(t, files)
	_, err := f.Bytes("task.toml")
	must(t, err)
	// A check that stops early still leaves the whole file's hash.
	if verdict, err := f.Stream("instruction.md", func(io.Reader) error { return io.EOF }); !errors.Is(verdict, io.EOF) || err != nil {
		t.Fatalf("Stream = %v, %v", verdict, err)
	}
	_, err = f.Context("environment")
	must(t, err)
	for name := range files {
		must(t, os.Remove(f.Abs(name)))
	}
	if got := f.Content(); got.Hash != want {
		t.Errorf("got %v, want %s", got, want)
	}
	if f.Release(); f.IsFile("task.toml") {
		t.Error("Release kept a listing")
	}
}

func TestOnlyLargeFilesGoThroughSlow(t *testing.T) {
	f := open(t, map[string]string{"tests/small": "a", "tests/large": ""})
	must(t, os.Truncate(f.Abs("tests/large"), largeFile))
	calls := 0
	f.Slow = func(read func()) { calls++; read() }
	if content := f.Content(); content.Hash == "" || calls != 1 {
		t.Errorf("got %v after %d calls", content, calls)
	}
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
	content := open(t, map[string]string{
		"tests/pointer": lfsPrefix + "v1\n", "tests/long": lfsPrefix + strings.Repeat("a", lfsLimit), "uncovered": lfsPrefix,
		"tests/a.sh": "a\r\n", "tests/a.txt": "a\r\n", "tests/lone.sh": "a\rb\n", "tests/across-reads.sh": strings.Repeat("a", 128<<10-1) + "\r\n",
	}).Content()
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
	if content := f.Content(); content.Hash != "" || len(content.Problems) != 2 || !errors.Is(content.Problems[0].Err, fs.ErrPermission) {
		t.Errorf("got %v", content)
	}
	if _, err := f.Context("tests"); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("Context: %v", err)
	}
}
