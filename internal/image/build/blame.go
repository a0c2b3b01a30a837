package build

import "regexp"

// This file tells, from what a builder says as it fails, whether the task is at fault.
//
// It reads only the builder's closing error, and never what a RUN line printed. The task
// is blamed only for an error that we know to be a task's: an outage must not leave it out.

// closingWords is the end of a builder's output.
type closingWords struct {
	// message runs from the last line that begins with "Error:" to the end. It is empty if there was none.
	message string
	// lastLine is the last line that is not blank.
	lastLine string
}

var (
	// outage is the wording of a disk, a network, a registry or a daemon in trouble.
	outage = regexp.MustCompile(`(?i)no space left on device|disk quota exceeded|input/output error|read-only file system` +
		`|cannot allocate memory|too many open files|operation not permitted|resource temporarily unavailable|signal: killed` +
		`|dial tcp|connection (reset|refused)|broken pipe|i/o timeout|handshake timeout|deadline exceeded|context canceled` +
		`|unexpected EOF|: EOF\b|x509:|stream error|pinging container registry|status:? (408|429|5\d\d)\b|toomanyrequests` +
		`|code = (Unavailable|Canceled|DeadlineExceeded|ResourceExhausted|Internal)` +
		`|(invalid|incorrect) username(/| or )password|failed to push|failed to do request`)

	// pulling is an error on the way to a base image, and noSuchImage a registry's answer that there is none to have.
	// Docker Hub denies access to a repository that does not exist.
	pulling     = regexp.MustCompile(`creating build container|failed to resolve source metadata|httpReadSeeker|no stage or image found`)
	noSuchImage = regexp.MustCompile(`(?i)manifest unknown|name unknown|: not found\s*$|(repository|artifact) \S+ not found` +
		`|denied|unauthorized|authorization failed|no image found in|no match for platform` +
		`|invalid reference format|must be lowercase|--from=[\w-]+: no stage`)

	// failedRun ends the error of buildah or podman for a RUN line that failed.
	failedRun = regexp.MustCompile(`(building at STEP "(?i:RUN) .*"|while running runtime): exit status \d+$`)
	// ownPhase begins an error of buildah or podman, and of no program that a RUN line is likely to start.
	ownPhase = regexp.MustCompile(`^Error: (building at STEP|committing container|creating build container)`)
	// badDockerfile is an error of buildah or podman about a line of the Dockerfile.
	badDockerfile = regexp.MustCompile(`(?i)building at STEP|resolving step|parsing main Dockerfile|parse error|no stages to build` +
		`|no FROM statement|FROM requires|no contents in|target .* was not found|resolving argument|parsing platform|invalid platform`)

	// failedProcess is buildx's error for a RUN line that failed. The rest of it is the line's own text.
	failedProcess = regexp.MustCompile(`did not complete successfully: exit code: \d+`)
	failedSolve   = regexp.MustCompile(`failed to solve`)

	// transfer is a builder's line about pulling or pushing. No RUN line runs after one.
	transfer = regexp.MustCompile(`^(Trying to pull |Getting image source signatures|Copying (blob|config) ` +
		`|#\d+ (\[internal\] load metadata|resolve |sha256:|extracting |exporting |pushing |[\d.]+ retrying in ))`)
)

// ownErrorStatus is the exit status of buildah and podman for an error of their own. After a RUN line they pass on its status.
const ownErrorStatus = 125

func containersBlameTask(status int, words closingWords) bool {
	switch {
	case failedRun.MatchString(words.lastLine):
		return true
	case status != ownErrorStatus && !ownPhase.MatchString(words.message):
		return true
	}
	return blamesTask(words.message, badDockerfile)
}

func buildxBlamesTask(words closingWords) bool {
	return failedProcess.MatchString(words.message) || blamesTask(words.message, failedSolve)
}

// blamesTask judges an error that is not a failed RUN line. aboutDockerfile matches those that concern the task's own files.
func blamesTask(message string, aboutDockerfile *regexp.Regexp) bool {
	switch {
	case outage.MatchString(message):
		return false
	case pulling.MatchString(message):
		return noSuchImage.MatchString(message)
	}
	return aboutDockerfile.MatchString(message)
}
