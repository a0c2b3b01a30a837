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

// Runner runs git commands. A copy may be given another Dir, or more Settings.
type Runner struct {
	// Dir is where git runs.
	Dir string
	// Settings override git's config. Each is key=value.
	Settings []string

	program string
	env     []string
}

// New returns a runner with the user's own git config and logins. Variables, as NAME=value, lie over env.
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
		Settings: []string{"core.fsmonitor=", "core.hooksPath=/dev/null", "safe.bareRepository=explicit"},
		program:  program,
		env:      slices.Concat(own.List(), noPrompts, variables),
	}, nil
}

// With returns a copy with further settings.
func (r Runner) With(settings ...string) Runner {
	r.Settings = slices.Concat(r.Settings, settings)
	return r
}

// Error is a git command that ran, and ended with a status other than 0.
type Error struct {
	Status int
	// Said is its standard error.
	Said string
}

// maxQuote leaves room for git's advice, such as the command that adds a safe.directory.
const maxQuote = 1000

func (e *Error) Error() string {
	said := strings.Join(strings.Fields(e.Said), " ")
	return "git says: " + strings.ToValidUTF8(said[:min(len(said), maxQuote)], "")
}

// Command prepares a git command. Pass the error of its Output to Explain.
func (r Runner) Command(ctx context.Context, args ...string) *exec.Cmd {
	argv := []string{"--no-pager", "--no-optional-locks"}
	for _, setting := range r.Settings {
		argv = append(argv, "-c", setting)
	}
	command := exec.CommandContext(ctx, r.program, append(argv, args...)...)
	command.Dir = r.Dir
	command.Env = r.env
	// In a session of its own, ssh has no terminal to ask on, and git's helpers can be ended with it.
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	command.WaitDelay = time.Second
	return command
}

// Explain turns the error of a command that ran into an *Error.
func Explain(err error) error {
	if exit, ran := errors.AsType[*exec.ExitError](err); ran {
		return &Error{Status: exit.ExitCode(), Said: string(exit.Stderr)}
	}
	// git has succeeded, and something that it started, such as a daemon that keeps logins, lives on.
	if errors.Is(err, exec.ErrWaitDelay) {
		return nil
	}
	return err
}

// Output runs a git command, and returns what it prints, or nil if it fails.
func (r Runner) Output(ctx context.Context, args ...string) ([]byte, error) {
	out, err := r.Command(ctx, args...).Output()
	if err := Explain(err); err != nil {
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
