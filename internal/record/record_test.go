package record

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func recordPath(t *testing.T) string {
	t.Helper()
	return filepath.Join(t.TempDir(), "images.json")
}

func content(path string) string {
	raw, _ := os.ReadFile(path)
	return string(raw)
}

func add(ctx context.Context, path, key string, waiting func(string)) error {
	return Update(ctx, path, waiting, func(entries Object) (bool, error) { return true, entries.Set(key, 1) })
}

func TestAMissingFileReadsAsEmpty(t *testing.T) {
	if got, err := Read(recordPath(t)); err != nil || got == nil || len(got) > 0 {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAHugeRecordIsNotRead(t *testing.T) {
	path := recordPath(t)
	must(t, os.WriteFile(path, nil, 0o644))
	must(t, os.Truncate(path, MaxSize+1))
	if _, err := Read(path); err == nil || !strings.Contains(err.Error(), "512 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestAReplacedFileKeepsItsOwner(t *testing.T) {
	path := recordPath(t)
	must(t, os.WriteFile(path, []byte("{}"), 0o600))
	if err := os.Chown(path, 1234, 4321); err != nil {
		t.Skip("only root can give a file away")
	}
	must(t, add(t.Context(), path, "a", nil))
	info, err := os.Stat(path)
	must(t, err)
	if owner := info.Sys().(*syscall.Stat_t); owner.Uid != 1234 || owner.Gid != 4321 || info.Mode() != 0o600 {
		t.Errorf("got %d:%d %v", owner.Uid, owner.Gid, info.Mode())
	}
}

func TestAnyUserCanTakeTheLock(t *testing.T) {
	path := recordPath(t)
	must(t, add(t.Context(), path, "a", nil))
	if info, err := os.Stat(path + ".lock"); err != nil || info.Mode() != 0o666 {
		t.Errorf("a new lock is %v, %v", info.Mode(), err)
	}
	// This is how a lock looks to us that another user's Gym made.
	must(t, os.Chmod(path+".lock", 0o444))
	must(t, add(t.Context(), path, "b", nil))
}

func TestUpdateKeepsUnknownEntriesAndFields(t *testing.T) {
	path := recordPath(t)
	must(t, os.WriteFile(path, []byte(`{"z": 1.0, "a": {"image": "old", "stale": 1, "later": 9007199254740993}}`), 0o600))
	must(t, os.Chmod(path, 0o640))
	must(t, Update(t.Context(), path, nil, func(entries Object) (bool, error) {
		entry := entries.Child("a")
		must(t, entry.SetFields(map[string]string{"image": "new"}, "image", "stale"))
		return len(entries.Child("z")) == 0, entries.Set("a", entry)
	}))
	if want := "{\n  \"a\": {\n    \"image\": \"new\",\n    \"later\": 9007199254740993\n  },\n  \"z\": 1.0\n}\n"; content(path) != want {
		t.Errorf("wrote %s", content(path))
	}
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o640 {
		t.Errorf("the mode was not kept: %v, %v", info, err)
	}
	if left, _ := os.ReadDir(filepath.Dir(path)); len(left) != 2 || left[1].Name() != "images.json.lock" {
		t.Errorf("left %v, want the record and its lock", left)
	}
}

func TestUpdateWritesNothingWithoutAChange(t *testing.T) {
	for _, failure := range []error{nil, errors.New("failed")} {
		path := recordPath(t)
		err := Update(t.Context(), path, nil, func(Object) (bool, error) { return failure != nil, failure })
		if _, statErr := os.Stat(path); !errors.Is(err, failure) || !errors.Is(statErr, fs.ErrNotExist) {
			t.Errorf("got %v, and the record: %v", err, statErr)
		}
	}
}

func TestConcurrentUpdatesLoseNothing(t *testing.T) {
	const writers = 8
	path := recordPath(t)
	var group sync.WaitGroup
	for i := range writers {
		group.Go(func() {
			if err := add(t.Context(), path, strconv.Itoa(i), nil); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	if got, err := Read(path); err != nil || len(got) != writers {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAWaitForGymsLockIsVisibleAndCancellable(t *testing.T) {
	path := recordPath(t)
	held, err := os.Create(path + ".lock")
	must(t, err)
	must(t, syscall.Flock(int(held.Fd()), syscall.LOCK_EX))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if err := add(ctx, path, "a", func(string) { cancel() }); !errors.Is(err, context.Canceled) || content(path) != "" {
		t.Errorf("got %v, and wrote %q", err, content(path))
	}
	must(t, add(t.Context(), path, "a", func(string) { _ = held.Close() }))
}

func TestACorruptRecordIsNeverOverwritten(t *testing.T) {
	for text, want := range map[string]string{
		"{\n<<<<<<< HEAD\n}": "line 2", "": "not valid JSON", "\uFEFF{}": "BOM", "\xff\xfe{\x00}\x00": "UTF-8",
		"null": "not a JSON object", "[1]": "not a JSON object", `"a"`: "not a JSON object",
		`{"\"]": ` + strings.Repeat("[", 100) + strings.Repeat("]", 100) + "}": "nests",
	} {
		path := recordPath(t)
		must(t, os.WriteFile(path, []byte(text), 0o644))
		if err := add(t.Context(), path, "a", nil); err == nil || !strings.Contains(err.Error(), want) || content(path) != text {
			t.Errorf("%q: got %v, and left %q", text, err, content(path))
		}
	}
}

func TestALinkOrPipeInPlaceOfTheRecordOrLockIsRefused(t *testing.T) {
	for _, suffix := range []string{"", ".lock"} {
		linked, piped, target := recordPath(t), recordPath(t), recordPath(t)
		must(t, errors.Join(os.Symlink(target, linked+suffix), syscall.Mkfifo(piped+suffix, 0o644)))
		for path, want := range map[string]string{linked: " is a symlink", piped: " is not a regular file"} {
			if err := add(t.Context(), path, "a", nil); err == nil || !strings.Contains(err.Error(), "images.json"+suffix+want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		if _, err := os.Stat(target); err == nil {
			t.Error("a link was followed")
		}
	}
}

func TestAFailedWriteLeavesTheOldFileAlone(t *testing.T) {
	path, failure := recordPath(t), errors.New("disk full")
	must(t, os.WriteFile(path, []byte("old"), 0o644))
	err := WriteFile(path, func(*os.File) error { return failure })
	if left, _ := os.ReadDir(filepath.Dir(path)); !errors.Is(err, failure) || content(path) != "old" || len(left) != 1 {
		t.Errorf("got %v, and left %v", err, left)
	}
	if err := add(t.Context(), filepath.Dir(path)+"/absent/images.json", "a", nil); err == nil || !strings.Contains(err.Error(), "cannot lock") {
		t.Errorf("got %v", err)
	}
}
