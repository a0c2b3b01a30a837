package inspect

import (
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/lint/script"
)

// bashBuiltins are the commands that bash has and dash lacks.
var bashBuiltins = strings.Fields("[[ source declare typeset let shopt pushd popd mapfile readarray disown")

// bashOnly returns the first thing that a shell command cannot do without and only bash has, if dash runs it. Otherwise it returns "".
func (c *checker) bashOnly(command episode.Command, how launch) string {
	analysed := c.Code.Command(command)
	if analysed == nil || !c.runsInDash(command, how) {
		return ""
	}
	for _, call := range analysed.Calls {
		// The calls that follow may be those of another shell.
		if script.IsShell(call.Program()) || call.Program() == "su" {
			break
		}
		if !call.Vital {
			continue
		}
		for _, file := range call.Files {
			if dir := file.Text[:min(len(file.Text), len("/dev/tcp/"))]; dir == "/dev/tcp/" || dir == "/dev/udp/" {
				return path.Clean(dir)
			}
		}
		if call.Kind == script.Builtin && slices.Contains(bashBuiltins, call.Name.Text) {
			// Busybox has a program named [[.
			if _, failure := c.start(call.Name.Text, how); failure != nil {
				return call.Name.Text
			}
		}
	}
	return ""
}

func (c *checker) runsInDash(command episode.Command, how launch) bool {
	// What has run may have made sh a link to bash, or installed the bash that Gym prefers.
	if len(command.Argv) == 0 || c.history.mayHaveMade("dash") || c.history.words["bash"] {
		return false
	}
	if _, failure := c.start("bash", how); command.PrefersBash && failure == nil {
		return false
	}
	shell, failure := c.start(command.Argv[0].Value, how)
	return failure == nil && path.Base(shell.Path) == "dash"
}
