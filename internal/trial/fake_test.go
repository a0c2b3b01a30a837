package trial

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gym-prepare/gym/internal/sandbox"
)

// fakeProvider holds sandboxes in memory. They run no shell: a script gets the
// answer that a sound image would give, unless a test has another for it. By
// default the reward is 1 once a solution has run in the episode, and else 0.
type fakeProvider struct {
	// answers maps a piece of a script to what happens when that script runs.
	answers map[string]func(*fakeRun)
	// createErr, if set, may refuse a sandbox.
	createErr func(sandbox.Spec) error
	// downloadErrs maps a path to the error that its download gives.
	downloadErrs map[string]error
	// createHangs is set for a provider that never makes one.
	createHangs bool
	// nonRoot names the image that refuses root.
	nonRoot   string
	snapshots bool
	// diagnosis is what a sandbox says lies behind a failure.
	diagnosis error

	mutex     sync.Mutex
	events    []string
	sandboxes []*fakeSandbox
	open      int
	mostOpen  int
}

// fakeRun is a script in progress. An answer may change the fields below Command.
type fakeRun struct {
	sandbox.Command
	in     *fakeSandbox
	status int
	output string
	facts  map[string]string
	// reward is what a verifier writes to rewardFile. If it is empty, there is no such file.
	reward     string
	rewardFile string
	// archive is what the script packs, after any reward.
	archive      []fakeEntry
	packsNothing bool
	timedOut     bool
	// hangs is set for a process that runs until its sandbox is deleted.
	hangs bool
	err   error
}

type fakeEntry struct {
	tar.Header
	content string
}

func regular(name, content string) fakeEntry {
	return fakeEntry{tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644, Size: int64(len(content))}, content}
}

func (p *fakeProvider) note(format string, args ...any) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.events = append(p.events, fmt.Sprintf(format, args...))
}

// count returns how many events hold the text.
func (p *fakeProvider) count(text string) int {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return len(slices.DeleteFunc(slices.Clone(p.events), func(event string) bool { return !strings.Contains(event, text) }))
}

func (p *fakeProvider) NewGroup(_ context.Context, spec sandbox.GroupSpec) (sandbox.Group, error) {
	p.note("group with volumes %v", spec.Volumes)
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.open++
	p.mostOpen = max(p.mostOpen, p.open)
	return &fakeGroup{p}, nil
}

func (p *fakeProvider) Close(context.Context) error { return nil }

type fakeGroup struct{ *fakeProvider }

func (g *fakeGroup) Create(ctx context.Context, spec sandbox.Spec) (sandbox.Sandbox, error) {
	g.note("create %s from %s", spec.Role, spec.Image)
	if g.createHangs {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	if g.createErr != nil {
		if err := g.createErr(spec); err != nil {
			return nil, err
		}
	}
	s := &fakeSandbox{provider: g.fakeProvider, spec: spec, files: map[string][]byte{}}
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.sandboxes = append(g.sandboxes, s)
	if g.snapshots {
		return fakeSnapshotter{s}, nil
	}
	return s, nil
}

func (g *fakeGroup) Close(ctx context.Context) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	g.note("close group")
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.open--
	return nil
}

type fakeSandbox struct {
	provider *fakeProvider
	spec     sandbox.Spec

	mutex  sync.Mutex
	files  map[string][]byte
	solved bool
	// rewardFile is the one that the last verifier wrote.
	rewardFile string
	lost       atomic.Bool
}

// lose makes the sandboxes of a role refuse further commands. Those that run are not told.
func (p *fakeProvider) lose(role string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, s := range p.sandboxes {
		if s.spec.Role == role {
			s.lost.Store(true)
		}
	}
}

type fakeSnapshotter struct{ *fakeSandbox }

func (s fakeSnapshotter) Snapshot(context.Context) (string, error) {
	return "snapshot of " + s.spec.Image, nil
}

func (s *fakeSandbox) Address(context.Context) (string, error) {
	return fmt.Sprintf("10.0.0.%d", s.spec.Role[0]), nil
}

func (s *fakeSandbox) Diagnose(context.Context) error { return s.provider.diagnosis }

// Attach notes the command, and ends at once.
func (s *fakeSandbox) Attach(_ context.Context, command sandbox.Command, _ sandbox.Terminal) (int, error) {
	s.provider.note("shell in %s at %s with %q: %s", s.spec.Role, command.Dir, command.Env, command.Script)
	return 0, nil
}

func (s *fakeSandbox) Delete(context.Context) error {
	s.provider.note("delete %s", s.spec.Role)
	return nil
}

func (s *fakeSandbox) Upload(_ context.Context, path string, mode fs.FileMode, content io.Reader, size int64) error {
	data, err := io.ReadAll(content)
	if err != nil || int64(len(data)) != size {
		return fmt.Errorf("got %d of %d bytes: %w", len(data), size, err)
	}
	s.provider.note("upload to %s: %s %o%s", s.spec.Role, path, mode, listArchive(data))
	s.write(path, data)
	return nil
}

// listArchive describes the entries of a gzipped tar, and is empty for anything else.
func listArchive(data []byte) string {
	unzipped, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return ""
	}
	var list strings.Builder
	for entries := tar.NewReader(unzipped); ; {
		header, err := entries.Next()
		if err != nil {
			return list.String()
		}
		content, _ := io.ReadAll(entries)
		fmt.Fprintf(&list, " [%s %o %s%s]", header.Name, header.Mode, content, header.Linkname)
	}
}

func (s *fakeSandbox) write(path string, data []byte) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.files[path] = data
}

func (s *fakeSandbox) Download(_ context.Context, path string) (io.ReadCloser, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if err := s.provider.downloadErrs[path]; err != nil {
		return nil, err
	}
	data, ok := s.files[path]
	if !ok {
		return nil, fs.ErrNotExist
	}
	return io.NopCloser(bytes.NewReader(data)), nil
}

const (
	runsSolution = "bash /solution/solve.sh"
	runsVerifier = "bash /tests/test.sh"
)

func (s *fakeSandbox) Start(_ context.Context, command sandbox.Command) (sandbox.Process, error) {
	if command.UID != nil && s.spec.Image == s.provider.nonRoot {
		return nil, sandbox.ErrUserRefused
	}
	if s.lost.Load() {
		return nil, errors.New("node drained")
	}
	user := "default"
	if command.UID != nil {
		user = fmt.Sprint(*command.UID)
	}
	s.provider.note("run in %s as %s with %q, keeping children %t: %s", s.spec.Role, user, command.Env, command.KeepChildren, command.Script)
	run := s.soundAnswer(command)
	for _, piece := range slices.Sorted(maps.Keys(s.provider.answers)) {
		if strings.Contains(command.Script, piece) {
			s.provider.answers[piece](run)
		}
	}
	own := "/tmp/.gym-" + s.spec.Role + "/"
	if strings.Contains(command.Script, runsVerifier) {
		var entries []fakeEntry
		if run.reward != "" {
			entries = append(entries, regular(run.rewardFile, run.reward))
		}
		entries = append(entries, run.archive...)
		s.write(own+"pending", pack(entries))
		s.rewardFile = ""
		if len(entries) > 0 && entries[0].Name == run.rewardFile {
			s.rewardFile = run.rewardFile
		}
	}
	if strings.Contains(command.Script, factPrefix+factReward) && run.facts[factSetUp] != "" {
		s.write(own+logsArchive, s.files[own+"pending"])
		run.facts[factReward] = s.rewardFile
	}
	s.write(own+"artifact.tar.gz", pack(run.archive))
	if run.packsNothing {
		delete(s.files, own+"artifact.tar.gz")
		delete(s.files, own+logsArchive)
	}
	if run.hangs {
		s.write(own+processLog, []byte(run.output))
	}
	return run, nil
}

func (s *fakeSandbox) soundAnswer(command sandbox.Command) *fakeRun {
	run := &fakeRun{Command: command, in: s, facts: map[string]string{}, reward: "0", rewardFile: "logs/verifier/reward.txt"}
	sound := map[string]string{factSetUp: "done", factAfter: "done", factDir: "/app", factStarted: "yes", factStatus: "0"}
	for name, value := range sound {
		if strings.Contains(command.Script, factPrefix+name) {
			run.facts[name] = value
		}
	}
	s.solved = s.solved || strings.Contains(command.Script, runsSolution)
	if s.solved {
		run.reward = "1"
	}
	run.hangs = strings.Contains(command.Script, "(serve ")
	if strings.HasSuffix(strings.TrimSpace(command.Script), "/"+processLog+" 2>/dev/null") {
		run.output = string(s.files["/tmp/.gym-"+s.spec.Role+"/"+processLog])
	}
	return run
}

func pack(entries []fakeEntry) []byte {
	var packed bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&packed, gzip.HuffmanOnly)
	archive := tar.NewWriter(zipped)
	for _, entry := range entries {
		_ = archive.WriteHeader(&entry.Header)
		_, _ = io.WriteString(archive, entry.content)
	}
	_ = archive.Close()
	_ = zipped.Close()
	return packed.Bytes()
}

// failSetup makes the run end in the set-up command that holds the text.
func (r *fakeRun) failSetup(text, output string) {
	before, _, _ := strings.Cut(r.Script, text)
	r.facts = map[string]string{factFailed: fmt.Sprint(strings.Count(before, factPrefix+factFailed))}
	r.status = 1
	r.output = output
}

func (r *fakeRun) Wait(ctx context.Context) (sandbox.Result, error) {
	if r.hangs {
		<-ctx.Done()
		return sandbox.Result{}, ctx.Err()
	}
	output := r.output
	for name, value := range r.facts {
		output += fmt.Sprintf("\n%s%s=%s\n", factPrefix, name, value)
	}
	return sandbox.Result{Status: r.status, TimedOut: r.timedOut, Output: []byte(output)}, r.err
}
