package build

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

// FencedCommand is the first argument with which this program starts itself, in order to call RunFenced.
const FencedCommand = "__fenced"

// RunFenced replaces this process with a builder, in a new network namespace behind the fence.
// The arguments are a scratch folder, the slirp4netns program or "" for no route out, and the builder's command.
// It returns only if that fails. Its message and exit status then look like a builder's own error, so that no task is blamed.
func RunFenced(args, env []string, stderr io.Writer) (status int) {
	// The builder would download for an ADD line through a proxy, which no fence holds back.
	env = slices.DeleteFunc(env, func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(proxyVariables, name)
	})
	_, _ = fmt.Fprintln(stderr, "Error: fencing the build:", execFenced(args, env))
	return ownErrorStatus
}
