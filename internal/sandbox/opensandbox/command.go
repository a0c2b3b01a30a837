package opensandbox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	sdk "github.com/alibaba/OpenSandbox/sdks/sandbox/go"

	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/internal/shell"
)

// Start implements sandbox.Sandbox. Every command runs in the background and is
// polled, so that its result does not hang on one connection lasting for hours.
func (b *box) Start(ctx context.Context, command sandbox.Command) (sandbox.Process, error) {
	if err := b.checkPath(command.Dir); err != nil {
		return nil, err
	}
	if command.UID != nil && (*command.UID < 0 || *command.UID > math.MaxInt32) {
		return nil, fmt.Errorf("%w: uid %d", sandbox.ErrUserRefused, *command.UID)
	}
	p, err := b.start(ctx, command)
	if errors.Is(err, sandbox.ErrUserRefused) && *command.UID != 0 {
		// An execd that is not root refuses even its own uid. The command has not started, so it can be sent without one.
		own, ownErr := b.ownUID(ctx)
		if ownErr != nil {
			return nil, ownErr
		}
		if own == *command.UID {
			command.UID = nil
			p, err = b.start(ctx, command)
		}
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

func (b *box) start(ctx context.Context, command sandbox.Command) (*process, error) {
	p := &process{box: b, timeout: command.Timeout}
	request := commandRequest(command)
	var confirmed bool
	// Only a connection that never opened proves that the command has not started.
	onlyIfNeverSent := func(err error, _ int) bool { return neverSent(err) && transient(err) }
	err := retry(ctx, b.server.settings.Operations.Retry, onlyIfNeverSent, func() error {
		if b.life.Err() != nil {
			return errDeleted
		}
		p.sent = time.Now()
		return withTimeout(ctx, b.server.settings.Connection.RequestTimeout, func(ctx context.Context) error {
			return b.execd.RunCommand(ctx, request, func(received sdk.StreamEvent) error {
				var event struct{ Type, Text string }
				_ = json.Unmarshal([]byte(received.Data), &event) // what is not an event tells nothing
				switch event.Type {
				case "init":
					p.id = event.Text
				case "execution_complete":
					confirmed = true
				}
				return nil
			})
		})
	})
	answer := answerOf(err).Response
	switch {
	case answer.Code == codeInvalidRequest && strings.Contains(answer.Message, "working directory"):
		return nil, sandbox.ErrNoDir
	case p.id == "":
		return nil, b.server.explain(ctx, "start a command", cmp.Or(err, errors.New("the answer names no command")))
	case confirmed:
		return p, nil
	}

	// The command has an id, so execd can say whether it failed to start or only the answer broke off.
	status, err := p.status(ctx)
	if err != nil {
		return nil, b.server.explain(ctx, "start a command", err)
	}
	if command.UID != nil && strings.Contains(status.Error, "operation not permitted") {
		return nil, sandbox.ErrUserRefused
	}
	return p, nil
}

func commandRequest(command sandbox.Command) sdk.RunCommandRequest {
	request := sdk.RunCommandRequest{
		// The API refuses an empty command.
		Command:    cmp.Or(command.Script, ":"),
		Cwd:        command.Dir,
		Envs:       environ.Parse(command.Env),
		Background: true,
	}
	if command.UID != nil {
		request.UID = new(int32(*command.UID))
	}
	if command.KeepChildren {
		request.Command = inOwnGroup(command.Script, command.Timeout)
	} else if command.Timeout > 0 {
		request.Timeout = max(command.Timeout.Milliseconds(), 1)
	}
	return request
}

// inOwnGroup wraps a script so that its children outlive it. When a command
// ends, execd kills its process group, so the script gets another. execd's
// timeout would miss that group too, so the wrapper keeps the time itself.
func inOwnGroup(script string, timeout time.Duration) string {
	lines := []string{
		"set -- " + shell.Quote(script),
		`if [ -n "$BASH_VERSION" ]; then set -m; "$0" -c "$1" & set +m; else setsid "$0" -c "$1" & fi`,
		`set -- $!`,
	}
	if timeout > 0 {
		lines = append(lines, fmt.Sprintf(`(sleep %.0f && kill -9 -"$1") >/dev/null 2>&1 &`, math.Ceil(timeout.Seconds())))
	}
	return strings.Join(append(lines, `wait "$1" 2>/dev/null`), "\n")
}

var uidLine = lazyregexp.New(`(?m)^Uid:\s+(\d+)`)

// ownUID returns the uid of the image's user, or -1 if the sandbox does not show it. It needs only cat, which every sandbox has.
func (b *box) ownUID(ctx context.Context) (int, error) {
	result, err := b.run(ctx, sandbox.Command{Script: "cat /proc/self/status", Timeout: time.Minute})
	match := uidLine.Compiled().FindSubmatch(result.Output)
	if match == nil {
		return -1, err
	}
	return strconv.Atoi(string(match[1]))
}

// run starts a command and waits for its end.
func (b *box) run(ctx context.Context, command sandbox.Command) (sandbox.Result, error) {
	p, err := b.start(ctx, command)
	if err != nil {
		return sandbox.Result{}, err
	}
	return p.Wait(ctx)
}

// runAsRoot runs a script as root or, where the image allows no root, as the image's user.
func (b *box) runAsRoot(ctx context.Context, script string, timeout time.Duration) (sandbox.Result, error) {
	result, err := b.run(ctx, sandbox.Command{Script: script, UID: new(0), Timeout: timeout})
	if errors.Is(err, sandbox.ErrUserRefused) {
		return b.run(ctx, sandbox.Command{Script: script, Timeout: timeout})
	}
	return result, err
}
