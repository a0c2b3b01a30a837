package docker

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strconv"
	"strings"
	"sync"

	"github.com/gym-prepare/gym/internal/guard"
	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/internal/shell"
)

// runner runs a sandbox's commands in sessions. It needs nothing of an engine but shells.
type runner struct {
	// life ends when the sandbox does, and all its shells with it.
	life context.Context
	// openShell starts /bin/sh as a user, which is empty for the image's.
	openShell func(ctx context.Context, user string) (stream, error)
	// abandon ends a sandbox in which a command cannot be killed.
	abandon func(context.Context)
	// preamble is shell text that each session begins with.
	preamble string
	// workdir is the image's working directory.
	workdir string
	// uid is that of the image's user.
	uid int

	mutex sync.Mutex
	// idle holds the sessions that can take a command, by user.
	idle map[string][]*session
}

// Start begins a command.
func (r *runner) Start(ctx context.Context, given sandbox.Command) (sandbox.Process, error) {
	asked, err := r.newRequest(given)
	if err != nil {
		return nil, err
	}
	started, err := r.begin(ctx, asked)
	if err != nil {
		return nil, err
	}
	return started, nil
}

// run begins a request and waits for it.
func (r *runner) run(ctx context.Context, asked request) (sandbox.Result, error) {
	started, err := r.begin(ctx, asked)
	if err != nil {
		return sandbox.Result{}, err
	}
	return started.Wait(ctx)
}

// begin returns once the request's script is about to run.
func (r *runner) begin(ctx context.Context, asked request) (*command, error) {
	if r.life.Err() != nil {
		return nil, context.Cause(r.life)
	}
	s, err := r.takeSession(ctx, asked.user)
	if err != nil {
		return nil, err
	}
	started := &command{runner: r, session: s, request: asked, done: make(chan struct{})}
	stop := context.AfterFunc(ctx, s.close)
	err = started.launch()
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		s.close()
		return nil, cmp.Or(context.Cause(r.life), err)
	}

	go func() {
		if err := guard.Run(started.follow); err != nil {
			s.close()
			started.finish(sandbox.Result{}, err)
		}
	}()
	if asked.timeout > 0 {
		go started.enforceTimeout()
	}
	return started, nil
}

// enterWorkdir returns the line of shell that precedes each command. The previous command may have
// removed the working directory, and a shell that starts in a removed folder prints a complaint.
func (r *runner) enterWorkdir() string {
	return "cd -P " + shell.Quote(path.Join("/", r.workdir)) + " 2>/dev/null || cd /; unset OLDPWD\n"
}

// newRequest checks a command as the cluster does.
func (r *runner) newRequest(command sandbox.Command) (request, error) {
	asked := request{
		script:       command.Script,
		dir:          command.Dir,
		env:          command.Env,
		timeout:      command.Timeout,
		keepChildren: command.KeepChildren,
	}
	if command.UID != nil && *command.UID != r.uid {
		// OpenSandbox's daemon runs as the image's user, and only root can become another.
		if r.uid != 0 {
			return request{}, fmt.Errorf("%w: uid %d, in an image whose USER is %d", sandbox.ErrUserRefused, *command.UID, r.uid)
		}
		asked.user = strconv.Itoa(*command.UID)
	}
	if strings.ContainsRune(command.Script+command.Dir, 0) {
		return request{}, fmt.Errorf("a command with a NUL byte is %w", sandbox.ErrUnsupported)
	}
	return asked, checkEnv(command.Env)
}

// root returns request.user for a command of our own that needs root. Unlike the cluster, an engine allows root in any image.
func (r *runner) root() string {
	if r.uid == 0 {
		return ""
	}
	return "0"
}

func (r *runner) killGroup(ctx context.Context, processGroup int) error {
	_, err := r.run(ctx, request{script: fmt.Sprintf("kill -KILL -%d", processGroup), user: r.root(), plainShell: true})
	return err
}

// takeSession returns a session of that user which no one else is using. The empty user is the image's.
func (r *runner) takeSession(ctx context.Context, user string) (*session, error) {
	r.mutex.Lock()
	for len(r.idle[user]) > 0 {
		s := r.idle[user][0]
		r.idle[user] = r.idle[user][1:]
		if !s.stream.ended() {
			r.mutex.Unlock()
			return s, nil
		}
	}
	r.mutex.Unlock()
	opened, err := r.openShell(ctx, user)
	if err != nil {
		return nil, err
	}
	return newSession(opened, r.preamble)
}

func (r *runner) releaseSession(user string, s *session) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.idle[user] = append(r.idle[user], s)
}

func (r *runner) dropIdleSessions() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, sessions := range r.idle {
		for _, s := range sessions {
			s.close()
		}
	}
	clear(r.idle)
}
