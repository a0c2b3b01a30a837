package opensandboxtest

import (
	"bytes"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/gym-prepare/gym/internal/testing/opensandboxtest/execd"
)

// Memory is a Runtime whose sandboxes run nothing. Its hooks may be nil, and must not change once a server uses it.
type Memory struct {
	// OnStart is called as a sandbox is made. It may take its time, refuse, or end the sandbox.
	OnStart func(box *Box) error
	// OnCommand decides how a command ends. Without it, each succeeds at once.
	OnCommand func(box *Box, command execd.Command) Outcome
}

// Outcome is how a command ends in a sandbox of Memory.
type Outcome struct {
	// Refusal keeps it from starting.
	Refusal error
	Takes   time.Duration
	Status  int
	Output  string
}

// MemoryAddress is the address of every sandbox in Memory. It is reserved for documentation, and nothing connects to it.
const MemoryAddress = "192.0.2.7"

// Start implements Runtime.
func (m *Memory) Start(_ string, request Create) (Container, error) {
	box := &Box{Request: request, runtime: m, files: map[string][]byte{}, ended: make(chan struct{})}
	box.daemon = execd.Handler(box)
	if m.OnStart != nil {
		return box, m.OnStart(box)
	}
	return box, nil
}

// Box is a sandbox in Memory.
type Box struct {
	Request Create

	runtime *Memory
	daemon  http.Handler
	ended   chan struct{}

	mu          sync.Mutex
	files       map[string][]byte
	exitCode    *int
	outOfMemory bool
}

// End makes the sandbox's first process exit.
func (b *Box) End(code int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.exitCode == nil {
		b.exitCode = &code
		close(b.ended)
	}
}

// KillForMemory ends the sandbox as the kernel does when one of its processes passes the limit.
func (b *Box) KillForMemory() {
	b.mu.Lock()
	b.outOfMemory = true
	b.mu.Unlock()
	b.End(137)
}

func (b *Box) killedForMemory() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.outOfMemory
}

// ExitCode implements Container.
func (b *Box) ExitCode() (code int, exited bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.exitCode == nil {
		return 0, false
	}
	return *b.exitCode, true
}

// Address implements Container.
func (b *Box) Address() string { return MemoryAddress }

// Remove implements Container.
func (b *Box) Remove() error {
	b.End(137)
	return nil
}

func (b *Box) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if _, exited := b.ExitCode(); exited {
		unreachable(w)
		return
	}
	b.daemon.ServeHTTP(w, r)
}

// Start implements execd.Machine. A command like "printf word" prints its word, so that a probe passes.
func (b *Box) Start(command execd.Command) (execd.Process, error) {
	var outcome Outcome
	if b.runtime.OnCommand != nil {
		outcome = b.runtime.OnCommand(b, command)
	}
	if word, found := strings.CutPrefix(command.Script, "printf "); found && outcome == (Outcome{}) {
		outcome.Output = word
	}
	return fakeProcess{box: b, outcome: outcome, timeout: time.Duration(command.TimeoutMS) * time.Millisecond}, outcome.Refusal
}

// WriteFile implements execd.Machine.
func (b *Box) WriteFile(path string, _ fs.FileMode, content io.Reader) error {
	data, err := io.ReadAll(content)
	if err != nil {
		return err
	}
	b.Put(path, data)
	return nil
}

// Put stores a file.
func (b *Box) Put(path string, data []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.files[path] = data
}

// Open implements execd.Machine.
func (b *Box) Open(path string) (io.ReadCloser, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	data, found := b.files[path]
	if !found {
		return nil, fs.ErrNotExist
	}
	return io.NopCloser(bytes.NewReader(data)), nil
}

type fakeProcess struct {
	box     *Box
	outcome Outcome
	timeout time.Duration
}

func (p fakeProcess) Wait() (status int, words string) {
	var timedOut <-chan time.Time
	if p.timeout > 0 {
		timedOut = time.After(p.timeout)
	}
	select {
	case <-time.After(p.outcome.Takes):
		return p.outcome.Status, ""
	case <-timedOut:
	case <-p.box.ended:
	}
	return -1, "signal: killed"
}

func (p fakeProcess) Output() ([]byte, error) { return []byte(p.outcome.Output), nil }
