// Package git runs git on repositories that may be a stranger's. It runs no hook, and asks the user nothing.
package git

import (
	"context"
	"errors"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gym-prepare/gym/internal/environ"
)

// Runner runs git commands. It may be copied.
type Runner struct {
	// Dir is where git runs.
	Dir string

	// settings override git's config. Each is key=value.
	settings []string
	program  string
	env      []string
}

// New returns a runner with the user's own git config and logins. The variables, as NAME=value, override env.
func New(env environ.Env, dir string, variables ...string) (Runner, error) {
	program := env.LookPath("git")
	if program == "" {
		return Runner{}, errors.New("git is not on PATH; install it")
	}
	own := maps.Clone(env)
	// A git hook that runs us sets these for its own repository.
	for _, name := range []string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_CONFIG"} {
		delete(own, name)
	}
	noPrompts := []string{"GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "SSH_ASKPASS_REQUIRE=never", "GCM_INTERACTIVE=never"}
	return Runner{
		Dir:      dir,
		settings: []string{"core.fsmonitor=", "core.hooksPath=/dev/null", "safe.bareRepository=explicit"},
		program:  program,
		env:      slices.Concat(own.List(), noPrompts, variables),
	}, nil
}

// With returns a copy with further settings.
func (r Runner) With(settings ...string) Runner {
	r.settings = slices.Concat(r.settings, settings)
	return r
}

// Error is a git command that ran, and ended with a status other than 0.
type Error struct {
	Status int
	Stderr string
}

// maxQuote leaves room for git's advice, such as the command that adds a safe.directory.
const maxQuote = 1000

func (e *Error) Error() string {
	said := strings.Join(strings.Fields(e.Stderr), " ")
	return "git says: " + strings.ToValidUTF8(said[:min(len(said), maxQuote)], "")
}

// Command prepares a git command.
func (r Runner) Command(ctx context.Context, args ...string) *exec.Cmd {
	argv := []string{"--no-pager", "--no-optional-locks"}
	for _, setting := range r.settings {
		argv = append(argv, "-c", setting)
	}
	command := exec.CommandContext(ctx, r.program, append(argv, args...)...)
	command.Dir = r.Dir
	command.Env = r.env
	// In a new session, ssh has no terminal on which to prompt, and one signal ends git with all its helpers.
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	command.WaitDelay = time.Second
	return command
}

// Output runs a git command, and returns what it prints. If git exits with a failure, the error is an *Error.
func (r Runner) Output(ctx context.Context, args ...string) ([]byte, error) {
	out, err := r.Command(ctx, args...).Output()
	if exit, ran := errors.AsType[*exec.ExitError](err); ran {
		return nil, &Error{Status: exit.ExitCode(), Stderr: string(exit.Stderr)}
	}
	// ErrWaitDelay means that git succeeded, and something that it started, such as a credential daemon, is still running.
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return nil, err
	}
	return out, nil
}

// Line runs a git command that prints one line.
func (r Runner) Line(ctx context.Context, args ...string) (string, error) {
	out, err := r.Output(ctx, args...)
	return strings.TrimSuffix(string(out), "\n"), err
}

// List runs a git command that ends each item with a NUL.
func (r Runner) List(ctx context.Context, args ...string) ([]string, error) {
	out, err := r.Output(ctx, args...)
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == 0 }), err
}
