package taskfs

import (
	"crypto/sha256"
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
	"github.com/google/go-cmp/cmp/cmpopts"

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
		if diff := cmp.Diff(want, f.Resolve(name), cmpopts.IgnoreUnexported(Target{})); diff != "" {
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

// scanAll reads every regular file of a folder, as a digest does.
func scanAll(t *testing.T, f *Folder) {
	t.Helper()
	entries, err := f.Tree(".")
	must(t, err)
	for _, entry := range entries {
		if entry.Kind() == File {
			_, err := f.Scan(entry)
			must(t, err)
		}
	}
}

func TestAFileIsReadOnceUntilRelease(t *testing.T) {
	files := map[string]string{"task.toml": "a", "task_data.json": strings.Repeat("b", 10_000), "tests/test.sh": "c"}
	f := open(t, files)
	// A check that stops early still leaves the whole file's hash.
	verdict, err := f.Stream("task_data.json", func(io.Reader) error { return io.EOF })
	if !errors.Is(verdict, io.EOF) || err != nil {
		t.Fatalf("Stream = %v, %v", verdict, err)
	}
	scanAll(t, f)
	for name := range files {
		must(t, os.Remove(f.Abs(name)))
	}
	for name, content := range files {
		entry, err := f.Entry(name)
		must(t, err)
		if scan, err := f.Scan(entry); err != nil || scan.Sum != sha256.Sum256([]byte(content)) {
			t.Errorf("%s: got %v, %v", name, scan, err)
		}
	}
	if script, err := f.Bytes("tests/test.sh"); string(script) != "c" {
		t.Errorf("the script was not kept for the rules: %v", err)
	}
	f.Release()
	if f.IsFile("task.toml") {
		t.Error("Release kept a listing")
	}
}

// countingSlot counts how often it is released, and how often acquired.
type countingSlot struct{ released, acquired int }

func (s *countingSlot) Release() { s.released++ }
func (s *countingSlot) Acquire() { s.acquired++ }

func TestOnlyALargeFileIsReadWithoutTheSlot(t *testing.T) {
	f := open(t, map[string]string{"tests/small": "a", "tests/large": ""})
	must(t, os.Truncate(f.Abs("tests/large"), largeFile))
	slot := &countingSlot{}
	f.Slot = slot
	scanAll(t, f)
	if *slot != (countingSlot{1, 1}) {
		t.Errorf("got %+v", *slot)
	}
}

func TestAnEditedViewLeavesTheFolderAsItIs(t *testing.T) {
	f := open(t, map[string]string{"a.sh": "old\r\n", "link": "-> a.sh"})
	view := f.Edited(map[string][]byte{"a.sh": []byte("a new text\n")})
	view.Release()
	for folder, want := range map[*Folder]string{f: "old\r\n", view: "a new text\n"} {
		if got, err := folder.Bytes("link"); string(got) != want {
			t.Errorf("got %q, %v, want %q", got, err, want)
		}
	}
}
