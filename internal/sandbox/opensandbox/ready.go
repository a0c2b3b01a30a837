package opensandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	sdk "github.com/alibaba/OpenSandbox/sdks/sandbox/go"

	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/internal/sleep"
)

var errNotReady = errors.New("the sandbox did not become ready")

// awaitReady returns once execd answers and the deployment's probe has passed.
// A pending sandbox may take as long as ctx allows, but one that runs gets only the probe's deadline.
func (b *box) awaitReady(ctx context.Context) error {
	settings := b.server.settings
	begun := time.Now()
	lastPending := begun
	for {
		err := withTimeout(ctx, settings.Operations.PollTimeout, b.ping)
		if err == nil {
			return withTimeout(ctx, settings.Probe.Deadline, b.probe)
		}
		status := b.status(ctx)
		switch {
		case hasStopped(status):
			return &stoppedError{status}
		case status.State == sdk.StatePending:
			// It may have no endpoint yet, so any failure is to be expected.
			lastPending = time.Now()
		case !transient(err) && answerOf(err).StatusCode != http.StatusNotFound:
			return err
		case time.Since(lastPending) > settings.Probe.Deadline:
			return b.unreachable(err)
		}
		if err := sleep.For(ctx, pollPause(settings.Operations, time.Since(begun))); err != nil {
			return err
		}
	}
}

// unreachable returns the error for a sandbox that runs but does not answer, given the last failure to reach it.
func (b *box) unreachable(err error) error {
	hint := ""
	if !b.server.settings.Connection.UseServerProxy {
		hint = "; if sandboxes cannot be reached from here, set connection.use_server_proxy"
	}
	return fmt.Errorf("%w: %s%s", errNotReady, b.server.describe(err), hint)
}

func (b *box) ping(ctx context.Context) error {
	if b.execd == nil {
		if err := b.connect(ctx); err != nil {
			return err
		}
	}
	return b.execd.Ping(ctx)
}

// probe runs the deployment's probe until it has passed often enough in a row.
func (b *box) probe(ctx context.Context) error {
	probe := b.server.settings.Probe
	if probe.Command == "" {
		return nil
	}
	for passed, failed := 0, 0; ; {
		result, err := b.run(ctx, sandbox.Command{Script: probe.Command, Timeout: probe.Timeout})
		if err == nil && result.Status == 0 && bytes.Contains(result.Output, []byte(probe.Expected)) {
			passed++
		} else {
			passed = 0
			failed++
			if err := b.checkAlive(ctx); err != nil {
				return err
			}
		}
		switch {
		case passed >= max(probe.Count, 1):
			return nil
		case failed > b.server.settings.Operations.Retry.Retries && err != nil:
			return fmt.Errorf("%w: %s", errNotReady, b.server.describe(err))
		}
		if sleep.For(ctx, max(probe.Delay, b.server.settings.Operations.MinPoll)) != nil {
			return fmt.Errorf("%w: probe.command did not pass within probe.deadline_s", errNotReady)
		}
	}
}

// setUp runs the deployment's setup commands.
func (b *box) setUp(ctx context.Context) error {
	settings := b.server.settings
	for i, script := range settings.Setup.Commands {
		result, err := b.runAsRoot(ctx, script, settings.Setup.Timeout)
		if err != nil {
			return err
		}
		if result.Status != 0 {
			return b.server.fail(nil, "command %d of %s.opensandbox.setup.commands failed: %s",
				i+1, settings.Block, b.describeFailure(result))
		}
	}
	return nil
}

const capabilityTimeout = time.Minute

// checkCapabilities runs the deployment's probe for each capability. Labels ask for them, and a server may ignore labels.
func (b *box) checkCapabilities(ctx context.Context, capabilities []string) error {
	for _, capability := range capabilities {
		probe := b.server.settings.CapabilityProbes[capability]
		result, err := b.run(ctx, sandbox.Command{Script: probe, UID: new(0), Timeout: capabilityTimeout})
		switch {
		case errors.Is(err, sandbox.ErrUserRefused):
			return b.server.fail(sandbox.ErrUnsupported,
				"the probe for cap_add %s runs as root, and the image's USER allows no root", capability)
		case err != nil:
			return err
		case result.Status != 0:
			return b.server.fail(sandbox.ErrUnsupported,
				"the cluster's probe for cap_add %s failed: %s", capability, b.describeFailure(result))
		}
	}
	return nil
}

// maxQuote is how much of a command's output a message quotes.
const maxQuote = 200

// describeFailure says how a command of the deployment failed, and quotes the end of its output.
func (b *box) describeFailure(result sandbox.Result) string {
	how := fmt.Sprintf("status %d", result.Status)
	if result.TimedOut {
		how = "out of time"
	}
	// Secrets are masked before the output is cut, so that the cut cannot leave half of one.
	output := b.server.redactor.Redact(string(bytes.TrimSpace(result.Output)))
	if output == "" {
		return how
	}
	return how + ", " + output[max(len(output)-maxQuote, 0):]
}
