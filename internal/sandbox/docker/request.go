package docker

import (
	"fmt"
	"io"
	"strings"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"github.com/gym-prepare/gym/internal/shell"
)

// request is a command for a session: a task's, or one of our own.
type request struct {
	script string
	// user is empty for the image's.
	user         string
	dir          string
	env          []string
	timeout      time.Duration
	keepChildren bool
	// plainShell runs the script with sh even if there is bash, which starts more slowly and reads BASH_ENV.
	plainShell bool
	// readsInput leaves the session's standard input to the command, and ends the session afterwards.
	readsInput bool
	// output, if set, gets all of the output, and the result none.
	output io.Writer
}

// line is what a session is sent to run the request.
func (r request) line(mark string) string {
	call := fmt.Sprintf("gym_run %t %s %s", r.keepChildren, shell.Quote(r.launcher(mark)), shell.Quote(r.script))
	if r.readsInput {
		// Input that the command leaves unread must not be taken for further commands.
		return call + "; exit\n"
	}
	return call + " </dev/null\n"
}

// launcher is the shell text that becomes the command. Its arguments are the
// script, and the process group if that is not its own.
func (r request) launcher(mark string) string {
	text := "echo ${2-$$}; exec >&3 2>&3 3>&-\n"
	if r.dir != "" {
		text += fmt.Sprintf("[ -d %s ] || { printf '\\001%s%s\\n'; exit; }\n", shell.Quote(r.dir), mark, eventNoDir)
	}
	text += fmt.Sprintf("printf '\\001%s%s %%s\\n' ${2-$$}\n", mark, eventStarted)
	return text + r.handOver()
}

// handOver is shell text that enters the request's folder and environment, and becomes the script in $1.
func (r request) handOver() string {
	text := `set -- "$1" "$(command -v bash || echo /bin/sh)"` + "\n"
	if r.plainShell {
		text = `set -- "$1" /bin/sh` + "\n"
	}
	if r.dir != "" {
		text += "CDPATH= cd -- " + shell.Quote(r.dir) + " || exit\n"
	}
	// A shell cannot export a name such as a.b, and not every image has env.
	var throughEnv string
	for _, entry := range r.env {
		name, _, _ := strings.Cut(entry, "=")
		if syntax.ValidName(name) {
			text += "export " + shell.Quote(entry) + "\n"
		} else {
			throughEnv += shell.Quote(entry) + " "
		}
	}
	if throughEnv != "" {
		throughEnv = "/usr/bin/env -- " + throughEnv
	}
	return text + "exec " + throughEnv + `"$2" -c -- "$1"`
}
