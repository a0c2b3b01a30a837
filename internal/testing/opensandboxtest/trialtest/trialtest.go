// Package trialtest lets a sandbox of the stand-in cluster, which runs nothing,
// answer a trial's scripts. Whole runs can then be tested and timed with no engine.
package trialtest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"regexp"
	"strings"

	"github.com/gym-prepare/gym/internal/testing/opensandboxtest"
	"github.com/gym-prepare/gym/internal/testing/opensandboxtest/execd"
)

// solvedMark is a file in each sandbox in which the solution has run.
const solvedMark = "/solved"

// reportedFact matches where a trial's script reports a fact that a healthy sandbox would.
var reportedFact = regexp.MustCompile(`@gym:(chores|dir|started|status|reward|after)=`)

// RunsSolution reports whether a command runs a task's solve.sh.
func RunsSolution(command execd.Command) bool {
	return strings.Contains(command.Script, "bash /solution/solve.sh")
}

// RunsVerifier reports whether a command runs a task's test.sh.
func RunsVerifier(command execd.Command) bool {
	return strings.Contains(command.Script, "bash /tests/test.sh")
}

// Answer ends a command at once, as it would end for a task with one sandbox
// whose solution scores 1, and which scores 0 untouched. The verifier prints verifierOutput.
func Answer(box *opensandboxtest.Box, command execd.Command, verifierOutput string) opensandboxtest.Outcome {
	values := map[string]string{
		"chores": "done", "dir": "/app", "started": "yes", "status": "0", "reward": "logs/verifier/reward.txt", "after": "done",
	}
	var output strings.Builder
	for _, match := range reportedFact.FindAllStringSubmatch(command.Script, -1) {
		fmt.Fprintf(&output, "\n%s%s\n", match[0], values[match[1]])
	}
	switch {
	case strings.HasPrefix(command.Script, "printf nemo"):
		output.WriteString(command.Script)
	case RunsSolution(command):
		box.Put(solvedMark, nil)
	case RunsVerifier(command):
		reward := "0"
		if _, err := box.Open(solvedMark); err == nil {
			reward = "1"
		}
		box.Put("/tmp/.gym-main/results.tar.gz", packResults(reward, verifierOutput))
	}
	return opensandboxtest.Outcome{Output: output.String()}
}

func packResults(reward, verifierOutput string) []byte {
	// Writing to memory cannot fail.
	var packed bytes.Buffer
	compressor, _ := gzip.NewWriterLevel(&packed, gzip.NoCompression)
	archive := tar.NewWriter(compressor)
	add := func(name, content string) {
		_ = archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))})
		_, _ = archive.Write([]byte(content))
	}
	add("logs/verifier/reward.txt", reward)
	add("logs/verifier/test-stdout.txt", verifierOutput)
	_ = archive.Close()
	_ = compressor.Close()
	return packed.Bytes()
}
