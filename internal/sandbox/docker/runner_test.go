package docker

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/gym-prepare/gym/internal/sandbox"
)

// localShell is a session's stream with no container: this machine's sh, in a process group of its own.
type localShell struct {
	io.Reader
	io.WriteCloser
	done chan struct{}
}

func (s *localShell) CloseWrite() error { return s.Close() }

func (s *localShell) ended() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

// localRunner runs commands in a folder of the test's.
type localRunner struct {
	*runner
	t      *testing.T
	dir    string
	end    context.CancelCauseFunc
	shells atomic.Int64
}

// newLocalRunner gives its shells only the named programs of this machine.
func newLocalRunner(t *testing.T, programs ...string) *localRunner {
	r := &localRunner{t: t, dir: t.TempDir()}
	bin := t.TempDir()
	for _, name := range programs {
		path, err := exec.LookPath(name)
		if err != nil {
			t.Skipf("this machine has no %s", name)
		}
		r.must(os.Symlink(path, filepath.Join(bin, name)))
	}
	r.runner = &runner{workdir: r.dir, preamble: "unset TERM\n", idle: map[string][]*session{}, abandon: func(context.Context) { r.end(errClosed) }}
	r.life, r.end = context.WithCancelCause(t.Context())
	r.openShell = func(context.Context, string) (stream, error) {
		r.shells.Add(1)
		output, sink := io.Pipe()
		shell := exec.CommandContext(r.life, "/bin/sh")
		shell.Env = []string{"PATH=" + bin, "TERM=added"}
		shell.Stdout = sink
		shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		shell.Cancel = func() error { return errors.Join(syscall.Kill(-shell.Process.Pid, syscall.SIGKILL), sink.Close()) }
		input, err := shell.StdinPipe()
		if err != nil {
			return nil, err
		}
		if err := shell.Start(); err != nil {
			return nil, err
		}
		s := &localShell{Reader: output, WriteCloser: input, done: make(chan struct{})}
		go func() {
			_ = shell.Wait()
			close(s.done)
			_ = sink.Close()
		}()
		return s, nil
	}
	return r
}

// inBothImages runs a test as in an image that has setsid, and as in one whose sessions each take a single command.
func inBothImages(t *testing.T, test func(*testing.T, *localRunner)) {
	t.Parallel()
	usual := []string{"cat", "chmod", "mkdir", "sleep", "env"}
	t.Run("setsid", func(t *testing.T) { test(t, newLocalRunner(t, append(usual, "setsid")...)) })
	t.Run("no setsid", func(t *testing.T) { test(t, newLocalRunner(t, usual...)) })
}

func (r *localRunner) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *localRunner) try(command sandbox.Command) (sandbox.Result, error) {
	process, err := r.Start(r.t.Context(), command)
	if err != nil {
		return sandbox.Result{}, err
	}
	return process.Wait(r.t.Context())
}

func (r *localRunner) expect(command sandbox.Command, status int, output string) {
	r.t.Helper()
	if got, err := r.try(command); err != nil || got.Status != status || string(got.Output) != output {
		r.t.Errorf("%s: status %d, output %q, %v; want %d, %q", command.Script, got.Status, got.Output, err, status, output)
	}
}

// heldOpen makes a named pipe. The function that it returns waits until the last process that writes to it has ended.
func (r *localRunner) heldOpen(name string) (wait func() string) {
	path := filepath.Join(r.dir, name)
	r.must(syscall.Mkfifo(path, 0o600))
	written := make(chan string, 1)
	go func() {
		text, _ := os.ReadFile(path)
		written <- string(text)
	}()
	return func() string { return <-written }
}

func TestSessionCommands(t *testing.T) {
	inBothImages(t, func(t *testing.T, r *localRunner) {
		r.expect(sandbox.Command{Script: `echo out; echo err >&2; printf '\001no line end'; exit 3`}, 3, "out\nerr\n\x01no line end")
		r.expect(sandbox.Command{Script: "cat; echo ${TERM-unset} # input is empty"}, 0, "unset\n")
		r.expect(sandbox.Command{Script: `printf %s "$A"`, Env: []string{"A=it's \"$b\"\n*"}}, 0, "it's \"$b\"\n*")
		r.expect(sandbox.Command{Script: `mkdir "it's ${A-gone}"`}, 0, "")
		r.expect(sandbox.Command{Script: `echo "${PWD##*/}"`, Dir: r.dir + "/it's gone"}, 0, "it's gone\n")

		if _, err := r.try(sandbox.Command{Script: "mkdir ran", Dir: r.dir + "/absent"}); !errors.Is(err, sandbox.ErrNoDir) {
			t.Errorf("a missing folder gave %v", err)
		}
		r.expect(sandbox.Command{Script: "test -e ran"}, 1, "")

		long, err := r.try(sandbox.Command{Script: `printf '%200000s' end`})
		if len(long.Output) > sandbox.MaxOutput || !bytes.HasSuffix(long.Output, []byte(" end")) || err != nil {
			t.Errorf("a long output came back as %d bytes: %v", len(long.Output), err)
		}
	})
}

func TestSessionOutlivesItsWorkdir(t *testing.T) {
	r := newLocalRunner(t, "cat", "setsid", "mkdir", "rmdir")
	dir := []string{"DIR=" + r.dir}
	r.expect(sandbox.Command{Script: `rmdir "$DIR"`, Env: dir}, 0, "")
	r.expect(sandbox.Command{Script: `pwd; mkdir -p "$DIR/new"`, Env: dir}, 0, "/\n")
	r.expect(sandbox.Command{Script: "echo *"}, 0, "new\n")
}

func TestSessionIsReused(t *testing.T) {
	r := newLocalRunner(t, "cat", "setsid")
	const commands = 20
	for range commands {
		r.expect(sandbox.Command{Script: "echo ${A-unset}; export A=set; cd /"}, 0, "unset\n")
	}
	// A busy machine may not free a session in time for the next command.
	if shells := r.shells.Load(); shells >= commands {
		t.Errorf("%d commands took %d shells", commands, shells)
	}
}

func TestSessionChildren(t *testing.T) {
	inBothImages(t, func(t *testing.T, r *localRunner) {
		killed := r.heldOpen("killed")
		r.expect(sandbox.Command{Script: "exec 9>killed; sleep 600 & echo begun"}, 0, "begun\n")
		killed()

		kept := r.heldOpen("kept")
		const child = "exec 9>kept; (until [ -e go ]; do sleep 0.02; done; echo late; echo lived >&9) &"
		r.expect(sandbox.Command{Script: child, KeepChildren: true}, 0, "")
		r.expect(sandbox.Command{Script: "mkdir go; sleep 0.1"}, 0, "")
		if said := kept(); said != "lived\n" {
			t.Errorf("a child that is kept said %q", said)
		}

		late := r.heldOpen("late")
		process, err := r.Start(t.Context(), sandbox.Command{Script: "trap '' TERM; exec 9>late; sleep 600 & wait", Timeout: 100 * time.Millisecond})
		r.must(err)
		if result, err := process.Wait(t.Context()); !result.TimedOut || result.Status != sandbox.StatusKilled || err != nil {
			t.Errorf("a command that is late gave %+v, %v", result, err)
		}
		// The command may have been killed before it opened the pipe.
		if pipe, err := os.OpenFile(r.dir+"/late", os.O_WRONLY|syscall.O_NONBLOCK, 0); err == nil {
			r.must(pipe.Close())
			late()
		}
	})
}

func TestSessionFiles(t *testing.T) {
	inBothImages(t, func(t *testing.T, r *localRunner) {
		file := r.dir + "/new/-it's a file"
		for _, size := range []int{1 << 20, maxInline + 1, maxInline, 0} {
			content := make([]byte, size)
			_, _ = rand.NewChaCha8([32]byte{}).Read(content)
			r.must(r.Upload(t.Context(), file, 0o640, bytes.NewReader(content), int64(size)))
			download, err := r.Download(t.Context(), file)
			r.must(err)
			got, err := io.ReadAll(download)
			r.must(errors.Join(err, download.Close()))
			if !bytes.Equal(got, content) {
				t.Errorf("%d bytes came back as %d others", size, len(got))
			}
		}
		if info, err := os.Stat(file); err != nil || info.Mode() != 0o640 {
			t.Errorf("the file is %v, %v", info, err)
		}
		if _, err := r.Download(t.Context(), r.dir+"/absent"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("a missing file gave %v", err)
		}
		if err := r.Upload(t.Context(), file+"/below", 0o644, strings.NewReader("x"), 1); !errors.Is(err, fs.ErrPermission) {
			t.Errorf("a file that cannot be written gave %v", err)
		}
	})
}

func TestSessionRefusals(t *testing.T) {
	r := newLocalRunner(t, "sleep")
	r.uid = 1000
	if _, err := r.try(sandbox.Command{Script: ":", UID: new(0)}); !errors.Is(err, sandbox.ErrUserRefused) {
		t.Errorf("root, in an image with another user, gave %v", err)
	}

	process, err := r.Start(t.Context(), sandbox.Command{Script: "sleep 600"})
	r.must(err)
	r.end(errDiskFull)
	_, running := process.Wait(t.Context())
	_, next := r.try(sandbox.Command{Script: ":"})
	if !errors.Is(running, errDiskFull) || !errors.Is(next, errDiskFull) {
		t.Errorf("in a sandbox that was ended, a command gave %v, and the next %v", running, next)
	}
}
