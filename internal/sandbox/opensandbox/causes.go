package opensandbox

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	sdk "github.com/alibaba/OpenSandbox/sdks/sandbox/go"

	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/sandbox"
)

// This file tells why a sandbox did not start or has ended, from the words of the server's Docker and Kubernetes runtimes.

// The codes of the Kubernetes runtime.
const (
	codePodTimeout    = "KUBERNETES::POD_READY_TIMEOUT"
	codeQuotaExceeded = "KUBERNETES::QUOTA_EXCEEDED"
)

var (
	failedPull = lazyregexp.New(`IMAGE_PULL_FAILED|ErrImagePull|ImagePullBackOff`)
	// endedByItself matches the exit of a first process that was not killed. A killed one has a status above 128.
	// A pod has other containers too, whose exit is no fault of the task.
	endedByItself = lazyregexp.New(`(?i)(sandbox container|container sandbox) exited (successfully|with code (\d\d?|1[01]\d|12[0-7]|255)\b)`)
	outOfMemory   = lazyregexp.New(`(?i)OOM_?Killed`)
	// outOfStorage matches the eviction of a pod that passed its own limit, and not of one on a node that is full.
	outOfStorage    = lazyregexp.New(`ephemeral local storage usage exceeds|exceeded its local ephemeral storage limit`)
	lastState       = lazyregexp.New(`Last state: \w+`)
	lifetimeCeiling = lazyregexp.New(`exceeds configured maximum of (\d{1,9})`)
)

// stoppedError says that a sandbox has ended without our asking.
type stoppedError struct {
	status sdk.SandboxStatus
}

func (e *stoppedError) Error() string {
	return "the sandbox has stopped: " + cmp.Or(e.status.Message, e.status.Reason, string(e.status.State))
}

// serverMessage returns what the server said in a refusal, or in the status of a sandbox that has stopped.
func serverMessage(err error) string {
	if stopped, ok := errors.AsType[*stoppedError](err); ok {
		return stopped.status.Reason + " " + stopped.status.Message
	}
	return answerOf(err).Response.Code + " " + answerOf(err).Response.Message
}

// podTimedOut reports whether a pod never ran. The Kubernetes runtime gives no better error for an image that no node can pull.
func podTimedOut(err error) bool { return answerOf(err).Response.Code == codePodTimeout }

func pullFailed(err error) bool {
	return podTimedOut(err) || failedPull.MatchString(serverMessage(err))
}

// cannotStart reports whether a new sandbox ended because its image cannot run its entrypoint in the size that it asks for.
func cannotStart(err error) bool {
	return endedByItself.MatchString(serverMessage(err)) || outOfMemory.MatchString(serverMessage(err))
}

// longestLifetime returns the server's cap if it has refused a lifetime above that, and otherwise 0.
func longestLifetime(err error) time.Duration {
	match := lifetimeCeiling.FindStringSubmatch(serverMessage(err))
	if match == nil {
		return 0
	}
	seconds, _ := strconv.Atoi(match[1]) // nine digits always parse
	return time.Duration(seconds) * time.Second
}

// Diagnose implements sandbox.Diagnoser. On Kubernetes, one process that passes the memory limit ends the whole sandbox.
func (b *box) Diagnose(ctx context.Context) error {
	if b.life.Err() != nil {
		return nil //nolint:nilerr // we have deleted it ourselves
	}
	err := b.checkAlive(ctx)
	var outgrown error
	switch {
	case err == nil:
		return nil
	case outOfMemory.MatchString(serverMessage(err)):
		outgrown = sandbox.ErrOutOfMemory
	case outOfStorage.MatchString(serverMessage(err)):
		outgrown = sandbox.ErrOutOfStorage
	default:
		return b.server.fail(nil, "%v", err)
	}
	if b.shrunk {
		return b.server.blameOverride(outgrown)
	}
	return outgrown
}

// blameOverride says that a sandbox outgrew a size which the deployment chose, and not its task.
func (s *server) blameOverride(outgrown error) error {
	return s.fail(sandbox.ErrUnsupported, "%v, and sandbox_resources_override gave it less than the task asks for", outgrown)
}
