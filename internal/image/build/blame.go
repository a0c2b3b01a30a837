package build

import (
	"cmp"
	"errors"
	"os/exec"
	"strings"
	"syscall"

	"github.com/gym-prepare/gym/internal/download"
	"github.com/gym-prepare/gym/internal/lazyregexp"
)

// This file tells, from what a builder says as it fails, whether the task is at fault.
//
// The task is blamed only for an error that we know to be a task's: an outage must not leave it out.
// What a RUN line printed can excuse a task, if it shows a download that had no network, but never blames one.

// blamer reports whether the task is at fault when a builder exits with this status and output.
type blamer func(status int, output outputTail) (blamesTask bool)

// judge returns the failure of a builder's program that ended with err.
func (w *work) judge(err error, blamesTask blamer) *failure {
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case w.log.diskWasFull:
		return outageFailure(fixDisk, "the builder's disk is full")
	case errors.Is(err, errTimeout):
		return w.timeoutFailure()
	case errors.Is(err, syscall.E2BIG) || errors.Is(err, syscall.EINVAL):
		return taskFailure("shorten its arguments, and keep NUL out of them", "no builder can be given its arguments")
	case !exited || !exit.Exited():
		return outageFailure(fixBuilder, "the builder ended with %v", withoutPath(err))
	case strings.Contains(w.log.closing.message, "failed to push ") && !blamesTask(exit.ExitCode(), w.log.closing):
		return outageFailure(fixPush, "the push failed") // buildx pushes as part of its build
	case blamesTask(exit.ExitCode(), w.log.closing):
		return w.unlessExcused(taskFailure(fixTask, "the build ended with %v", err), w.log.closing.message)
	}
	return w.unlessExcused(outageFailure(fixBuilder, "the builder, its disk or a registry failed"), w.log.closing.message)
}

func (w *work) timeoutFailure() *failure {
	if transfer.MatchString(w.log.closing.lastLine) {
		return outageFailure("check the registry and run again, or raise build_timeout_sec in task.toml",
			"the builder was still pulling or pushing at its timeout of %s", w.timeout)
	}
	return w.unlessExcused(taskFailure("raise build_timeout_sec in task.toml, or shorten the build",
		"the build ran past its timeout of %s", w.timeout), "")
}

// unlessExcused returns f, unless the log shows that the builder or the network is to blame, and then a failure
// that says so. Either is placed at the instruction that failed. reason is the builder's own error.
func (w *work) unlessExcused(f *failure, reason string) *failure {
	line := cmp.Or(w.log.failedLine, w.recipe.lineOf(w.log.announced))
	// The error for a RUN line that ran quotes its text, which may hold any words.
	ran := exitOfRun.MatchString(reason)
	switch {
	case !ran && newerSyntax.MatchString(reason):
		f = outageFailure("use a newer builder", "the builder is too old for its Dockerfile")
	case !ran && internalError.MatchString(reason), brokenRuntime.Compiled().Match(w.log.recent) && !cannotStart.Compiled().Match(w.log.recent):
		f = outageFailure("use another builder, or a newer one", "the builder failed with an error of its own")
	case pulling.MatchString(reason) && !w.inNamespace:
		// The fence had no part in this pull, and f already says whose fault it is.
	default:
		f = cmp.Or(w.downloadFailure(), f)
	}
	return f.at(line)
}

// downloadFailure returns nil unless a download had no network. One in an earlier instruction
// counts too, since apt-get update succeeds without a network, and only the install after it fails.
func (w *work) downloadFailure() *failure {
	line := download.Failure(string(w.log.recent))
	if line == "" {
		return nil
	}
	w.log.addToTail(line)
	switch {
	case w.noRoute:
		return untrustedFailure("it downloads, and has no route out on this machine")
	case w.trusted:
		return outageFailure("check this machine's network, and run again; a proxy is used only if --env-allow offers its variable",
			"a download failed for want of a network")
	}
	return outageFailure("check this machine's network, and run again; a build reaches only public addresses, so for a private one, "+fixTrust,
		"a download failed for want of a network")
}

// outputTail is the end of a builder's output.
type outputTail struct {
	// message runs from the last line that begins with "Error:" to the end. It is empty if there was none.
	message string
	// lastLine is the last line that is not blank.
	lastLine string
}

var (
	// outage is the wording of a disk, a network, a registry or a daemon in trouble.
	outage = lazyregexp.New(`(?i)no space left on device|disk quota exceeded|input/output error|read-only file system` +
		`|cannot allocate memory|too many open files|operation not permitted|resource temporarily unavailable|signal: killed` +
		`|dial tcp|connection (reset|refused)|broken pipe|i/o timeout|handshake timeout|deadline exceeded|context canceled` +
		`|unexpected EOF|: EOF\b|x509:|stream error|pinging container registry|status:? (408|429|5\d\d)\b|toomanyrequests` +
		`|code = (Unavailable|Canceled|DeadlineExceeded|ResourceExhausted|Internal)` +
		`|(invalid|incorrect) username(/| or )password|failed to push|failed to do request`)

	// pulling is an error on the way to a base image, and noSuchImage a registry's answer that there is none to have.
	// Docker Hub denies access to a repository that does not exist.
	pulling     = lazyregexp.New(`creating build container|failed to resolve source metadata|httpReadSeeker|no stage or image found`)
	noSuchImage = lazyregexp.New(`(?i)manifest unknown|name unknown|: not found\s*$|(repository|artifact) \S+ not found` +
		`|denied|unauthorized|authorization failed|no image found in|no match for platform` +
		`|invalid reference format|must be lowercase|--from=[\w-]+: no stage`)

	// failedRun ends the error of buildah or podman for a RUN line that failed.
	failedRun = lazyregexp.New(`(building at STEP "(?i:RUN) .*"|while running runtime): exit status \d+$`)
	// builderError matches the start of an error of buildah or podman, which no program in a RUN line is likely to print.
	builderError = lazyregexp.New(`^Error: (building at STEP|committing container|creating build container)`)
	// badDockerfile is an error of buildah or podman about a line of the Dockerfile.
	badDockerfile = lazyregexp.New(`(?i)building at STEP|resolving step|parsing main Dockerfile|parse error|no stages to build` +
		`|no FROM statement|FROM requires|no contents in|target .* was not found|resolving argument|parsing platform|invalid platform`)

	// failedProcess is buildx's error for a RUN line that failed. The rest of it is the line's own text.
	failedProcess = lazyregexp.New(`did not complete successfully: exit code: \d+`)
	failedSolve   = lazyregexp.New(`failed to solve`)

	exitOfRun = lazyregexp.New(`: exit (status|code:) \d+|non-zero code: \d+`)
	// newerSyntax is an old builder's refusal of what Docker accepts. That includes an unknown
	// instruction, since we refuse a line that is really no instruction before any builder sees it.
	newerSyntax = lazyregexp.New(`(?is)unknown instruction|--(link|checksum|keep-git-dir|parents|exclude|unpack|start-interval|network)\b.*only supports` +
		`|(unknown flag|flag provided but not defined): -*(link|checksum|keep-git-dir|parents|exclude|unpack|start-interval|network|mount)\b`)
	internalError = lazyregexp.New(`internal error|panic: |runtime error: `)
	// brokenRuntime is a container that did not start. That is the task's fault only if cannotStart matches too.
	brokenRuntime = lazyregexp.New(`(?m)^error running container: .* creating container for`)
	cannotStart   = lazyregexp.New(`exec: |executable file|no such file or directory|not a directory`)

	// transfer is a builder's line about pulling or pushing. No RUN line runs after one.
	transfer = lazyregexp.New(`^(Trying to pull |Getting image source signatures|Copying (blob|config) ` +
		`|#\d+ (\[internal\] load metadata|resolve |sha256:|extracting |exporting |pushing |[\d.]+ retrying in ))`)
)

// ownErrorStatus is the exit status of buildah and podman for an error of their own. After a RUN line they pass on its status.
const ownErrorStatus = 125

func containersBlameTask(status int, output outputTail) bool {
	// The builder may log more after its error.
	firstLine, _, _ := strings.Cut(output.message, "\n")
	switch {
	case failedRun.MatchString(output.lastLine), failedRun.MatchString(firstLine):
		return true
	case status != ownErrorStatus && !builderError.MatchString(output.message):
		return true
	}
	return blamesTask(output.message, badDockerfile)
}

func buildxBlamesTask(output outputTail) bool {
	return failedProcess.MatchString(output.message) || blamesTask(output.message, failedSolve)
}

// blamesTask judges an error that is not a failed RUN line. aboutDockerfile matches those that concern the task's own files.
func blamesTask(message string, aboutDockerfile lazyregexp.Regexp) bool {
	switch {
	case outage.MatchString(message):
		return false
	case pulling.MatchString(message):
		return noSuchImage.MatchString(message)
	}
	return aboutDockerfile.MatchString(message)
}
