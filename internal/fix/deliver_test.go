package fix_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/gym-prepare/gym/internal/fix"
	"github.com/gym-prepare/gym/internal/testing/testkit"
)

const faulty, repaired = "version: '3'\nservices: {}\n", "services: {}\n"

func TestWriteKeepsModesAndFollowsNoLink(t *testing.T) {
	s := testkit.New(t)
	plain := filepath.Join(s.Task("plain", testkit.Files{testkit.Compose: faulty}), testkit.Compose)
	s.Must(os.Chmod(plain, 0o750))
	s.Must(os.Symlink("real.yaml", filepath.Join(s.Task("file", testkit.Files{"environment/real.yaml": faulty}), testkit.Compose)))
	s.Must(os.Symlink("tests", filepath.Join(s.Task("folder", testkit.Files{"tests/docker-compose.yaml": faulty}), "environment")))
	s.Must(os.Symlink(s.Task("../elsewhere", testkit.Files{testkit.Compose: faulty}), filepath.Join(s.Dataset, "task")))

	if result := s.Run("dataset", "fix", s.Dataset, "--write"); result.Status != 0 || !strings.Contains(result.Stderr, "Repaired 1 task:") {
		t.Errorf("got %+v", result)
	}
	if info, err := os.Stat(plain); err != nil || info.Mode() != 0o750 || s.Read("my-dataset/plain/"+testkit.Compose) != repaired {
		t.Errorf("the file is not repaired, or has lost its mode: %v, %v", info, err)
	}
	for _, id := range []string{"file", "folder", "task"} {
		if s.Read("my-dataset/"+id+"/"+testkit.Compose) != faulty {
			t.Errorf("the linked %s was repaired", id)
		}
	}
}

func TestWriteKeepsTheOwner(t *testing.T) {
	b := newBench(t)
	_, result := b.fix(t, faulty)
	if err := os.Chown(b.path, 1234, 4321); err != nil {
		t.Skip("only root can give a file away")
	}
	if err := result.Changes[0].Write(b.root); err != nil {
		t.Fatal(err)
	}
	info, err := os.Stat(b.path)
	if err != nil {
		t.Fatal(err)
	}
	if owner := info.Sys().(*syscall.Stat_t); owner.Uid != 1234 || owner.Gid != 4321 {
		t.Errorf("the owner is %d:%d", owner.Uid, owner.Gid)
	}
}

func TestWhatAKilledRunLeavesChangesNoDigestAndIsRemoved(t *testing.T) {
	s := testkit.New(t)
	clean := s.Task("clean", testkit.Files{testkit.Compose: faulty})
	killed := s.Task("killed", testkit.Files{testkit.Compose: faulty, ".gym-fix-123.tmp": "serv"})
	if digests := strings.Fields(s.Run("task", "digest", clean, killed).Stdout); len(digests) != 4 || digests[0] != digests[2] {
		t.Errorf("got %v", digests)
	}
	s.Run("dataset", "fix", s.Dataset, "--write")
	for _, pattern := range []string{"*/.*", "*/*/.*"} {
		if left, _ := filepath.Glob(filepath.Join(s.Dataset, pattern)); len(left) > 0 {
			t.Errorf("left %v", left)
		}
	}
}

func TestWriteLeavesAFileThatChanged(t *testing.T) {
	b := newBench(t)
	_, result := b.fix(t, faulty)
	b.fix(t, faulty+"# new\n")
	if err := result.Changes[0].Write(b.root); err == nil {
		t.Error("the newer file was overwritten")
	}
}

func TestDiff(t *testing.T) {
	change := fix.Change{Before: []byte("a\r\n\x1bb"), After: []byte("\x1bb")}
	const hunk = "@@ -1,2 +1 @@\n-a\r\n \x1bb\n\\ No newline at end of file\n"
	for name, header := range map[string]string{
		"t/f":   "--- a/t/f\n+++ b/t/f\n",
		"t u/f": "--- a/t u/f\t\n+++ b/t u/f\t\n",
		"é\"\n": `--- "a/\303\251\042\012"` + "\n" + `+++ "b/\303\251\042\012"` + "\n",
	} {
		if got := change.Diff(name, false); got != header+hunk {
			t.Errorf("got %q, want %q", got, header+hunk)
		}
	}
	if got := change.Diff("f", true); strings.ContainsAny(got, "\x1b\r") {
		t.Errorf("a terminal gets %q", got)
	}
}
