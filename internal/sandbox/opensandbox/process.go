package opensandbox

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	sdk "github.com/alibaba/OpenSandbox/sdks/sandbox/go"

	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/internal/sleep"
)

// process is a command that execd runs in the background.
type process struct {
	box     *box
	id      string
	sent    time.Time
	timeout time.Duration
}

// Wait implements sandbox.Process.
func (p *process) Wait(ctx context.Context) (sandbox.Result, error) {
	// Deleting the sandbox ends the wait at once, and not at the next poll.
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.box.life, cancel)()

	result, err := p.wait(waiting)
	if err != nil && p.box.life.Err() != nil {
		err = errDeleted
	}
	return result, p.box.server.explain(ctx, "follow a command", err)
}

func (p *process) wait(ctx context.Context) (sandbox.Result, error) {
	for {
		status, err := p.status(ctx)
		if err != nil {
			return sandbox.Result{}, err
		}
		if !status.Running {
			return p.result(ctx, status)
		}
		if err := sleep.For(ctx, pollPause(p.box.server.settings.Operations, time.Since(p.sent))); err != nil {
			return sandbox.Result{}, err
		}
	}
}

// unknownPolls is how often execd may answer that it does not know a command. It confirms a start just before it records it.
const unknownPolls = 8

func (p *process) status(ctx context.Context) (status *sdk.CommandStatusResponse, err error) {
	operations := p.box.server.settings.Operations
	for denied := 0; ; denied++ {
		err = p.box.call(ctx, operations.PollTimeout, func(ctx context.Context) (err error) {
			status, err = p.box.execd.GetCommandStatus(ctx, p.id)
			return err
		})
		if answerOf(err).Response.Code != codeInvalidRequest || denied == unknownPolls {
			return status, err
		}
		if err := sleep.For(ctx, 10*time.Millisecond<<denied); err != nil {
			return nil, err
		}
	}
}

// timerSlack allows for execd starting a command's timer before it notes the command's start.
const timerSlack = time.Second

func (p *process) result(ctx context.Context, status *sdk.CommandStatusResponse) (sandbox.Result, error) {
	if status.ExitCode == nil {
		return sandbox.Result{}, errors.New("the command has ended with no status")
	}
	result := sandbox.Result{Status: int(*status.ExitCode)}
	if result.Status < 0 {
		result.Status = signalStatus(status.Error)
	}
	// execd does not say who killed a command, but its clock and ours together tell whether the time was up.
	if result.Status == sandbox.StatusKilled && p.timeout > 0 && time.Since(p.sent) >= p.timeout {
		result.TimedOut = status.FinishedAt == nil || status.FinishedAt.Sub(status.StartedAt) >= p.timeout-timerSlack
	}
	err := p.box.call(ctx, p.box.server.settings.Connection.RequestTimeout, func(ctx context.Context) (err error) {
		result.Output, err = p.output(ctx)
		return err
	})
	// execd keeps the output in /tmp, which the command may have emptied. Its status still stands.
	if answerOf(err).Response.Code == codeInvalidRequest {
		err = nil
	}
	if strings.HasPrefix(status.Error, "fork/exec") {
		result.Output = []byte(status.Error)
	}
	return result, err
}

// signalStatus returns a shell's status for a command that a signal ended. execd gives only the signal's description.
func signalStatus(description string) int {
	numbers := map[string]int{
		"hangup": 1, "interrupt": 2, "quit": 3, "illegal instruction": 4, "aborted": 6, "bus error": 7,
		"floating point exception": 8, "killed": 9, "segmentation fault": 11, "broken pipe": 13, "alarm clock": 14, "terminated": 15,
	}
	name := strings.TrimSuffix(strings.TrimPrefix(description, "signal: "), " (core dumped)")
	return 128 + numbers[name]
}

// output returns the end of the command's output. The SDK's call would hold all of it in memory.
func (p *process) output(ctx context.Context) ([]byte, error) {
	answer, err := p.box.send(ctx, http.MethodGet, "/command/"+url.PathEscape(p.id)+"/logs", nil, http.StatusOK)
	if err != nil {
		return nil, err
	}
	defer answer.Close()
	var end sandbox.Tail
	_, err = io.Copy(&end, answer)
	return end.Bytes(), err
}
