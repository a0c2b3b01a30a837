package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"github.com/gym-prepare/gym/internal/testing/testkit"
	"github.com/gym-prepare/gym/internal/testing/testregistry"
	"github.com/gym-prepare/gym/registry"
)

// These tests need a process of their own: they kill it, or cap its memory or its files.

const recordPath = "my-dataset/" + registry.RecordFile

type process struct {
	*exec.Cmd
	stdout, stderr *os.File
}

// start runs dataset validate, after the given shell commands.
func start(s *testkit.Space, prelude string, flags ...string) process {
	s.Helper()
	return startGym(s, prelude, s.Args("dataset validate", s.Dataset, append([]string{"--out", s.Out}, flags...)...)...)
}

// startGym runs any command line, after the given shell commands.
func startGym(s *testkit.Space, prelude string, args ...string) process {
	s.Helper()
	gym, err := exec.LookPath("gym")
	s.Must(err)
	args = slices.Concat([]string{"-c", prelude + "\nexec \"$@\"", "sh", gym}, args)
	p := process{Cmd: exec.CommandContext(s.Context(), "/bin/sh", args...)}
	for _, stream := range []**os.File{&p.stdout, &p.stderr} {
		*stream, err = os.CreateTemp(s.Dir, "said")
		s.Must(err)
		defer (*stream).Close()
	}
	p.Dir, p.Env, p.Stdout, p.Stderr = s.Dir, append(s.Environ(), "GORACE=atexit_sleep_ms=0"), p.stdout, p.stderr
	s.Must(p.Start())
	return p
}

func (p process) said() string {
	stdout, _ := os.ReadFile(p.stdout.Name())
	stderr, _ := os.ReadFile(p.stderr.Name())
	return string(stdout) + string(stderr)
}

func (p process) expect(t *testing.T, status int, words string) {
	t.Helper()
	_ = p.Wait() // the status tells
	if said := p.said(); p.ProcessState.ExitCode() != status || !strings.Contains(said, words) {
		t.Errorf("%s, want exit status %d and %q:\n%.2000s", p.ProcessState, status, words, said)
	}
}

// await waits for a condition. It gives up long after any machine would have met it.
func await(condition func() bool) {
	for deadline := time.Now().Add(5 * time.Minute); !condition(); {
		if time.Now().After(deadline) {
			panic("the condition was never met")
		}
		time.Sleep(time.Millisecond)
	}
}

// addGroups adds tasks that each have an image of their own.
func addGroups(s *testkit.Space, from, to int) {
	for i := from; i < to; i++ {
		image := fmt.Sprintf("many/i%03d:1", i)
		s.Registry.Push(image, testregistry.Image{Revision: image})
		s.Task(fmt.Sprintf("t%03d", i), testkit.Sidecar(image, "command: [run]"))
	}
}

func recorded(s *testkit.Space) []string {
	s.Helper()
	images, err := registry.ReadRecord(s.Dataset)
	s.Must(err)
	return slices.Sorted(maps.Keys(images))
}

func TestKilledAtAHundredMoments(t *testing.T) {
	t.Parallel()
	s := testkit.New(t)
	// A large record keeps each run busy writing for a while.
	s.Write(recordPath, `{"other/image:1": {"note": "`+strings.Repeat("x", 50_000)+`"}}`)
	random, kept, killed := rand.New(rand.NewPCG(1, 2)), 0, 0
	for round := range 100 {
		addGroups(s, round, round+1)
		s.Registry.ResetCounts()
		p := start(s, "", "--only-tasks", fmt.Sprintf("t%03d", round))
		// The record is written just after the last fetch, so the moments gather there.
		await(func() bool { return s.Registry.Count("GET", "many/") >= 2 })
		time.Sleep(time.Duration(random.ExpFloat64() * float64(5*time.Millisecond)))
		_ = p.Process.Kill() // it may be over
		_ = p.Wait()
		if !p.ProcessState.Exited() {
			killed++
		}
		now := len(recorded(s))
		if now < kept || !strings.Contains(s.Read(recordPath), "other/image:1") {
			t.Fatalf("round %d lost an entry", round)
		}
		kept = now
		for _, name := range []string{"skipped.json", "report.json"} {
			if text, err := os.ReadFile(filepath.Join(s.Out, name)); err == nil && !json.Valid(text) {
				t.Fatalf("round %d left half of %s", round, name)
			}
		}
	}
	start(s, "").expect(t, 0, "100 ready")
	if len(recorded(s)) != 101 || killed == 0 {
		t.Errorf("%d entries in the end, after %d kills", len(recorded(s)), killed)
	}
}

func TestALongRunSavesAsItGoesAndTheNextResumes(t *testing.T) {
	t.Parallel()
	s := testkit.New(t)
	addGroups(s, 0, 10)
	s.Task("waiting", testkit.Sidecar("down/api:1"))
	p := start(s, "", "--registry-wait", "1h")
	await(func() bool { return len(recorded(s)) == 11 })
	s.Must(p.Process.Kill())
	p.expect(t, -1, "")
	s.Registry.ResetCounts()
	start(s, "").expect(t, 3, "10 ready")
	if s.Registry.Count("GET", "many/") > 0 {
		t.Error("the next run fetched again")
	}
}

func TestAnInterruptKeepsFinishedFetches(t *testing.T) {
	t.Parallel()
	s := testkit.New(t)
	addGroups(s, 0, 10)
	s.Task("waiting", testkit.Sidecar("down/api:1"))
	p := start(s, "", "--registry-wait", "1h", "--registry-jobs", "1")
	// With one read at a time, the fourth config means that three are done.
	await(func() bool { return s.Registry.Count("GET", "/blobs/") >= 4 })
	s.Must(p.Process.Signal(os.Interrupt))
	p.expect(t, 130, "interrupted")
	if len(recorded(s)) < 2 {
		t.Errorf("recorded only %v", recorded(s))
	}
}

func TestEightProcessesLoseNothing(t *testing.T) {
	t.Parallel()
	s := testkit.New(t)
	addGroups(s, 0, 80)
	lock := flock.New(filepath.Join(s.Dir, recordPath+".lock"))
	s.Must(lock.Lock())
	var all []process
	for i := range 8 {
		all = append(all, start(s, "", "--only-tasks", fmt.Sprintf("t0%d?", i)))
	}
	for _, p := range all {
		await(func() bool { return strings.Contains(p.said(), "waiting for another process") })
	}
	// One gives up while it waits, and the others then contend for the lock.
	s.Must(all[0].Process.Signal(syscall.SIGTERM))
	all[0].expect(t, 130, "interrupted")
	all[0] = start(s, "", "--only-tasks", "t00?")
	s.Must(lock.Unlock())
	for _, p := range all {
		p.expect(t, 0, "10 ready")
	}
	if len(recorded(s)) != 81 {
		t.Errorf("%d entries, want 81", len(recorded(s)))
	}
}

// A limit on file size stands in for a full disk: a write stops part of the way.
func TestAFullDiskLeavesTheRecordWhole(t *testing.T) {
	t.Parallel()
	s := testkit.New(t)
	addGroups(s, 0, 20)
	start(s, "").expect(t, 0, "")
	before := s.Read(recordPath)
	addGroups(s, 20, 21)
	start(s, "ulimit -f 4").expect(t, 2, "cannot write "+filepath.Join(s.Dir, recordPath))
	leftovers, _ := filepath.Glob(filepath.Join(s.Dataset, ".*"))
	if _, err := os.Stat(filepath.Join(s.Out, "skipped.json")); s.Read(recordPath) != before || err == nil || len(leftovers) > 0 {
		t.Errorf("the record changed, or a stale skipped.json or %v is left", leftovers)
	}
	// The record is complete now, and only the report is too large.
	start(s, "").expect(t, 0, "")
	start(s, "ulimit -f 4").expect(t, 2, "cannot write "+filepath.Join(s.Out, "report.json"))
	if _, err := os.Stat(filepath.Join(s.Out, "skipped.json")); err == nil {
		t.Error("a run that failed left a skipped.json")
	}
}

func TestAReadOnlyDataset(t *testing.T) {
	s := testkit.New(t)
	addGroups(s, 0, 2)
	start(s, "", "--only-tasks", "t000").expect(t, 0, "")
	before := s.Read(recordPath)
	s.Must(os.Remove(filepath.Join(s.Dir, recordPath+".lock")))
	s.Must(os.Chmod(s.Dataset, 0o555))
	t.Cleanup(func() { s.Must(os.Chmod(s.Dataset, 0o755)) })

	gym, err := exec.LookPath("gym")
	s.Must(err)
	asUser := func(command string, flags ...string) (int, string) {
		var said bytes.Buffer
		child := exec.Command(gym, s.Args(command, s.Dataset, append(flags, "--out", filepath.Join(s.Dir, "open/out"))...)...)
		child.Dir, child.Env, child.Stdout, child.Stderr = s.Dir, []string{"GORACE=atexit_sleep_ms=0"}, &said, &said
		if os.Getuid() == 0 { // root may write anywhere
			child.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		}
		if err := child.Run(); child.ProcessState == nil {
			t.Fatal(err)
		}
		return child.ProcessState.ExitCode(), said.String()
	}
	program, err := os.ReadFile(gym)
	s.Must(err)
	gym = s.Write("open/gym", string(program))
	for path, mode := range map[string]os.FileMode{filepath.Dir(s.Dir): 0o755, s.Dir: 0o755, filepath.Dir(gym): 0o777, gym: 0o755} {
		s.Must(os.Chmod(path, mode))
	}
	for _, c := range []struct {
		command, only, words string
		status               int
	}{
		{"dataset validate", "t000", "1 ready", 0},
		{"dataset audit", "*", "2 ready", 0},
		{"dataset validate", "*", "cannot lock", 2},
	} {
		if status, said := asUser(c.command, "--only-tasks", c.only); status != c.status || !strings.Contains(said, c.words) || s.Read(recordPath) != before {
			t.Errorf("%s of %s: exit %d\n%s", c.command, c.only, status, said)
		}
	}
}
