package cache

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAValueComesBackUnderItsKindAndKeyAlone(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "not", "made", "yet")
	Open(dir).Put("layers", "../a key/", []byte("value"))
	Open(dir).Put("layers", "empty", nil)

	later := Open(dir)
	if value, ok := later.Get("layers", "../a key/"); !ok || string(value) != "value" {
		t.Errorf("got %q, %v", value, ok)
	}
	if value, ok := later.Get("layers", "empty"); !ok || len(value) != 0 {
		t.Errorf("the empty value came back as %q, %v", value, ok)
	}
	if _, ok := later.Get("trials", "../a key/"); ok {
		t.Error("another kind has the value")
	}
	later.Delete("layers", "../a key/")
	if _, ok := later.Get("layers", "../a key/"); ok {
		t.Error("a deleted value is still there")
	}
}

func TestNoFolderMeansNoCache(t *testing.T) {
	none := Open("")
	none.Put("layers", "key", []byte("value"))
	none.Delete("layers", "other")
	if _, ok := none.Get("layers", "key"); ok || none.Err() != nil {
		t.Errorf("found %v, error %v", ok, none.Err())
	}
}

func TestADamagedOrForeignEntryIsAbsent(t *testing.T) {
	c := Open(t.TempDir())
	c.Put("layers", "key", []byte("value"))
	c.Put("layers", "other", []byte("value"))
	path := c.path("layers", identify("layers", "key"))
	good, err := os.ReadFile(path)
	must(t, err)
	other, err := os.ReadFile(c.path("layers", identify("layers", "other")))
	must(t, err)

	bad := [][]byte{other, append(bytes.Clone(good), 0)}
	for i := range good {
		flipped := bytes.Clone(good)
		flipped[i] ^= 1
		bad = append(bad, flipped, good[:i])
	}
	for _, content := range bad {
		must(t, os.WriteFile(path, content, 0o666))
		if value, ok := c.Get("layers", "key"); ok {
			t.Fatalf("%q was read as %q", content, value)
		}
	}

	must(t, os.Remove(path))
	must(t, syscall.Mkfifo(path, 0o666))
	if _, ok := c.Get("layers", "key"); ok {
		t.Error("a pipe was read")
	}
	c.Put("layers", "key", []byte("again"))
	if value, _ := c.Get("layers", "key"); string(value) != "again" {
		t.Errorf("the entry was not replaced: %q", value)
	}
}

func TestTheFolderMayBeDeletedOrUnusable(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "cache")
	c := Open(dir)
	c.Put("layers", "first", []byte("1"))
	must(t, os.RemoveAll(dir))
	c.Put("layers", "second", []byte("2"))
	if _, ok := c.Get("layers", "second"); !ok || c.Err() != nil {
		t.Errorf("after a deletion: found %v, error %v", ok, c.Err())
	}

	must(t, os.RemoveAll(dir))
	must(t, os.WriteFile(dir, nil, 0o666))
	c.Put("layers", "third", []byte("3"))
	if _, ok := c.Get("layers", "third"); ok || !errors.Is(c.Err(), syscall.ENOTDIR) {
		t.Errorf("below a file: found %v, error %v", ok, c.Err())
	}
}

// uniform returns a large value of which any mixture with another is easy to tell.
func uniform(n int) []byte { return bytes.Repeat([]byte{byte(n)}, 256<<10) }

func checkWhole(t *testing.T, c *Cache) {
	t.Helper()
	value, ok := c.Get("layers", "key")
	if !ok || !bytes.Equal(value, uniform(int(value[0]))) {
		t.Errorf("the entry is absent or mixed: found %v, %d bytes", ok, len(value))
	}
}

func TestRunsThatShareAFolderSeeOnlyWholeEntries(t *testing.T) {
	dir := t.TempDir()
	var runs sync.WaitGroup
	for run := range 4 {
		runs.Go(func() {
			c := Open(dir)
			for range 20 {
				c.Put("layers", "key", uniform(run))
				checkWhole(t, c)
			}
		})
	}
	runs.Wait()
}

// child returns a command that runs the calling test again, with a cache folder in its environment.
func child(t *testing.T, dir string) *exec.Cmd {
	command := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	command.Env = append(os.Environ(), "CHILD_CACHE="+dir)
	return command
}

func TestAKilledRunLeavesAWholeEntry(t *testing.T) {
	if dir := os.Getenv("CHILD_CACHE"); dir != "" {
		for n := 0; ; n++ {
			Open(dir).Put("layers", "key", uniform(n))
			fmt.Println("stored")
		}
	}
	dir := t.TempDir()
	for round := range 5 {
		command := child(t, dir)
		output, err := command.StdoutPipe()
		must(t, err)
		must(t, command.Start())
		_, err = bufio.NewReader(output).ReadString('\n')
		must(t, err)
		time.Sleep(time.Duration(round) * 300 * time.Microsecond)
		must(t, command.Process.Kill())
		_ = command.Wait()
		checkWhole(t, Open(dir))
	}
}

func TestWhatAKilledRunLeftIsRemovedOnceItIsOld(t *testing.T) {
	dir := t.TempDir()
	folder := filepath.Join(dir, partialFolder)
	must(t, os.Mkdir(folder, 0o777))
	old := time.Now().Add(-2 * abandonedAfter)
	written := map[string]time.Time{partialPrefix + "old": old, partialPrefix + "new": time.Now(), "not-ours": old}
	for name, when := range written {
		must(t, os.WriteFile(filepath.Join(folder, name), nil, 0o666))
		must(t, os.Chtimes(filepath.Join(folder, name), when, when))
	}
	Open(dir).Put("layers", "key", nil)
	for name := range written {
		_, err := os.Stat(filepath.Join(folder, name))
		if removed := err != nil; removed != strings.HasSuffix(name, "old") {
			t.Errorf("%s: removed is %v", name, removed)
		}
	}
}

// A limit on the size of files fails a write part of the way through, as a full disk does.
func TestAFullDiskKeepsTheOldEntryAndLeavesNothing(t *testing.T) {
	if dir := os.Getenv("CHILD_CACHE"); dir != "" {
		must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 128 << 10, Max: 128 << 10}))
		c := Open(dir)
		c.Put("layers", "key", uniform(2))
		if !errors.Is(c.Err(), syscall.EFBIG) {
			t.Fatalf("the error is %v", c.Err())
		}
		return
	}
	dir := t.TempDir()
	Open(dir).Put("layers", "key", uniform(1))
	if output, err := child(t, dir).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	if value, _ := Open(dir).Get("layers", "key"); !bytes.Equal(value, uniform(1)) {
		t.Error("the old entry is gone")
	}
	if left, _ := os.ReadDir(filepath.Join(dir, partialFolder)); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestOnlyTheOwnerCanReadTheCache(t *testing.T) {
	wantMode := func(path string, want os.FileMode) {
		t.Helper()
		info, err := os.Stat(path)
		must(t, err)
		if info.Mode().Perm() != want {
			t.Errorf("%s has the mode %v, want %v", path, info.Mode().Perm(), want)
		}
	}
	dir := filepath.Join(t.TempDir(), "gym")
	kind := filepath.Join(dir, "kind")
	c := Open(dir)
	c.Put("kind", "key", []byte("value"))
	wantMode(dir, 0o700)
	wantMode(c.path("kind", identify("kind", "key")), 0o600)

	openAsBefore := func() {
		must(t, os.Chmod(dir, 0o755))
		must(t, os.Chmod(kind, 0o755))
	}
	openAsBefore()
	Open(dir)
	wantMode(dir, 0o700)
	wantMode(kind, 0o700)

	// A folder with other uses stays as the user has it.
	openAsBefore()
	notes := filepath.Join(dir, "notes")
	must(t, os.MkdirAll(filepath.Join(notes, "monday"), 0o755))
	must(t, os.Chmod(notes, 0o755))
	Open(dir)
	wantMode(dir, 0o755)
	wantMode(notes, 0o755)
	wantMode(kind, 0o700)
}
