package trial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/sandbox"
)

// This file runs the task's own commands in a box, each with the user, directory and variables that Gym gives it.

// command is something of the task's to run in a sandbox.
type command struct {
	script string
	// user is a name or a uid, and is empty for the image's user.
	user episode.Text
	// quotedIsName is set where Gym passes on task.toml's user as it is, and so takes "1000" in quotes for a name.
	quotedIsName bool
	// dir is empty for the image's working directory.
	dir string
	env []string
	// afterSu is set if Gym applies dir and env once it has become the user, so that su cannot undo them.
	afterSu      bool
	timeout      time.Duration
	keepChildren bool
}

// throughSu reports whether Gym reaches the command's user by name.
func (c command) throughSu() bool {
	return episode.IsNamed(c.user.Value) || c.quotedIsName && c.user.Quoted && episode.IsNumeric(c.user.Value)
}

// resetBySu names the variables that su may replace.
var resetBySu = []string{"HOME", "SHELL", "USER", "LOGNAME", "PATH", "MAIL"}

// translate returns what the provider is to run.
func (b *box) translate(c command) sandbox.Command {
	translated := sandbox.Command{Env: c.env, Timeout: c.timeout, KeepChildren: c.keepChildren}
	enter := "cd -- " + quote(b.orImageDir(c.dir)) + " || exit"
	script := inTurn(report(factStarted, "yes"), c.script)
	if !c.throughSu() {
		if uid, ok := episode.UID(c.user.Value); ok {
			translated.UID = &uid
		}
		translated.Script = inTurn(enter, script)
		return translated
	}
	if c.afterSu {
		translated.Env = nil
		for _, entry := range c.env {
			if name, _, _ := strings.Cut(entry, "="); slices.Contains(resetBySu, name) {
				script = inTurn("export "+quote(entry), script)
			} else {
				translated.Env = append(translated.Env, entry)
			}
		}
		script = inTurn(enter, script)
	}
	become := "su -s /bin/sh -c " + quote(script, c.user.Value)
	if b.rootRefused {
		// Without root, su asks for a password. It is not needed for the user that the image has.
		become = fmt.Sprintf("if [ \"$(id -un 2>/dev/null)\" = %s ]; then (\n%s\n) else %s; fi", quote(c.user.Value), script, become)
	}
	translated.Script = inTurn(enter, become)
	return translated
}

// run runs the queued set-up, and then a command.
func (b *box) run(ctx context.Context, c command) (reply, error) {
	if err := b.flush(ctx); err != nil {
		return reply{}, err
	}
	got, err := b.exec(ctx, b.translate(c))
	return got, b.blameUser(c.user, err)
}

// runRecorded runs a command that has no log of its own, and keeps the end of its output under a title.
func (b *box) runRecorded(ctx context.Context, title string, c command) (reply, error) {
	var file string
	if b.log.watcher != nil {
		file = b.tempFile("log")
		c.script = logged(c.script, file)
	}
	got, err := b.log.follow(ctx, b, file, func() (reply, error) { return b.run(ctx, c) })
	if err == nil {
		b.log.record("$ " + display.Printable(title) + "\n" + got.text)
	}
	return got, err
}

// runBetween runs the queued set-up, a command, and then a script of our own.
// If all three have the same user and PATH, it takes one round trip. The
// command must print little, and must keep to its own time limit.
func (b *box) runBetween(ctx context.Context, c command, after string) (reply, error) {
	translated := b.translate(c)
	sameUser := translated.UID == nil || (*translated.UID == 0 && !b.rootRefused)
	samePath := !slices.ContainsFunc(translated.Env, func(entry string) bool { return strings.HasPrefix(entry, "PATH=") })
	var got reply
	var err error
	if b.dir != "" && sameUser && samePath {
		translated.UID = nil
		translated.Script = inTurn("(", translated.Script, ")", after, report(factAfter, "done"))
		translated.Timeout += setupTimeout
		got, err = b.afterSetup(ctx, translated)
	} else {
		got, err = b.run(ctx, c)
	}
	// The script is also still to run if the command has killed the shell that they shared.
	if err != nil || after == "" || got.facts[factAfter] != "" {
		return got, err
	}
	afterwards, err := b.asRoot(ctx, after)
	maps.Copy(got.facts, afterwards.facts)
	return got, err
}

// timed is a script that Gym runs under the timeout program: solve.sh or test.sh.
type timed struct {
	path   string
	budget time.Duration
	log    string
	// after is a script of our own that follows it, or empty.
	after string
}

// The statuses of the timeout program once it has killed a script: GNU's and BusyBox's, and that of uutils.
const (
	killed       = 137
	uutilsKilled = 124
)

// runTimed runs a script with the user, directory and variables of c. The reply has its status, and the end of its log.
func (b *box) runTimed(ctx context.Context, c command, script timed) (reply, error) {
	statusFile := b.tempFile("status")
	c.script = inTurn(
		fmt.Sprintf("[ ! -e %[1]s ] || [ -w %[1]s ] || %[2]s", script.log, report(factNoLog, "yes")),
		// The outer shell would add "Killed" to what the script printed.
		fmt.Sprintf("{ (exec timeout -s KILL %.0f bash %s </dev/null >%s 2>&1) 2>&3 3>&-; } 3>&2 2>/dev/null",
			math.Ceil(script.budget.Seconds()), quote(script.path), script.log),
		"status=$?",
		fmt.Sprintf(`{ echo "$status" >%s; } 2>/dev/null`, quote(statusFile)),
		printTail(script.log),
		report(factStatus, "$status"),
	)
	got, err := b.log.follow(ctx, b, script.log, func() (reply, error) { return b.runBetween(ctx, c, script.after) })
	if got.raw == "" && !got.started() && (err == nil || errors.Is(err, errDamaged)) {
		// OpenSandbox keeps a command's output in /tmp, so a script that empties that folder takes our report with it.
		again, againErr := b.asRoot(ctx, inTurn(
			fmt.Sprintf("read -r status <%s || exit", quote(statusFile)),
			printTail(script.log),
			report(factStarted, "yes"),
			report(factStatus, "$status"),
			script.after,
		))
		if againErr != nil || again.facts[factStatus] != "" {
			again.elapsed = got.elapsed
			got, err = again, againErr
		}
	}
	return withReportedStatus(got, script.budget), err
}

// withReportedStatus gives a reply the status of the script that it ran, in the place of our own shell's.
func withReportedStatus(got reply, budget time.Duration) reply {
	status, err := strconv.Atoi(got.facts[factStatus])
	if err != nil {
		got.status = killed // our own shell was killed with it
		return got
	}
	got.status = status
	got.timedOut = (status == killed || status == uutilsKilled) && got.elapsed >= budget
	return got
}

func (b *box) blameUser(user episode.Text, err error) error {
	if !errors.Is(err, sandbox.ErrUserRefused) {
		return err
	}
	return b.fault(user.Pos, "%s runs no command as user %q, because its image has another, non-root USER", b.label(), user).
		withFix("leave the image's USER as root, or run the command as the image's user")
}

// notStarted explains a command that could not get its user or its directory.
func (b *box) notStarted(what string, c command, got reply) *fault {
	f := b.fault(c.user.Pos, "%s cannot start in %s", what, b.label()).quoting(got.quoted)
	if c.throughSu() && episode.IsNumeric(c.user.Value) {
		return f.withFix("write the user as %s, without quotes; Gym takes text for a name, even if it is all digits", c.user)
	}
	return f.withFix("name a user and a working directory that exist in the image")
}

// named turns a uid into the name that it has in the sandbox, if any, as Gym does for the agent's user and a Dockerfile's.
func (b *box) named(ctx context.Context, user episode.Text) (episode.Text, error) {
	if !episode.IsNumeric(user.Value) {
		return user, nil
	}
	if b.userNames[user.Value] == "" {
		got, err := b.asRoot(ctx, report(factUser, "$(getent passwd "+quote(user.Value)+" | cut -d: -f1)"))
		if err != nil {
			return user, err
		}
		b.userNames[user.Value] = got.facts[factUser]
	}
	// A sandbox that refuses root cannot use su, but takes its own user's uid.
	if !b.rootRefused {
		user.Text = user.Derive(cmp.Or(b.userNames[user.Value], user.Value))
	}
	return user, nil
}

// orElse returns the first text that is not empty.
func orElse(texts ...episode.Text) episode.Text {
	for _, text := range texts {
		if text.Value != "" {
			return text
		}
	}
	return episode.Text{}
}
