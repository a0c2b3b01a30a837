package trial

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/sandbox"
)

// command is something of the task's to run in a sandbox.
type command struct {
	script string
	// user is a name or a uid, and is empty for the image's user.
	user episode.Text
	// dir is empty for the image's working directory.
	dir          string
	env          []string
	timeout      time.Duration
	keepChildren bool
}

// uidOf returns the uid of a user that Gym passes as a number: root, or one that is written as a number.
func uidOf(user string) (int, bool) {
	if user != "" && episode.IsRoot(user) {
		return 0, true
	}
	uid, err := strconv.ParseUint(user, 10, 31)
	return int(uid), err == nil
}

// isNamed reports whether Gym reaches a user through su.
func isNamed(user string) bool {
	_, numeric := uidOf(user)
	return user != "" && !numeric
}

// isNumeric reports whether a user is a uid other than root's.
func isNumeric(user string) bool {
	uid, _ := uidOf(user)
	return uid != 0
}

// translate returns what the provider is to run.
func (b *box) translate(c command) sandbox.Command {
	script := inTurn(report(factStarted, "yes"), c.script)
	if c.dir != "" {
		script = inTurn("cd -- "+quote(c.dir)+" || exit", script)
	}
	translated := sandbox.Command{Script: script, Env: c.env, Timeout: c.timeout, KeepChildren: c.keepChildren}
	if uid, ok := uidOf(c.user.Value); ok {
		translated.UID = &uid
	}
	if isNamed(c.user.Value) {
		translated.Script = "su -s /bin/sh -c " + quote(script, c.user.Value)
		if b.rootRefused {
			// Without root, su asks for a password. It is not needed for the user that the image has.
			translated.Script = fmt.Sprintf("if [ \"$(id -un 2>/dev/null)\" = %s ]; then (\n%s\n) else %s; fi",
				quote(c.user.Value), script, translated.Script)
		}
	}
	return translated
}

// run runs the queued chores, and then a command.
func (b *box) run(ctx context.Context, c command) (reply, error) {
	if err := b.flush(ctx); err != nil {
		return reply{}, err
	}
	got, err := b.exec(ctx, b.translate(c))
	return got, b.blameUser(c.user, err)
}

// runWithChores runs the queued chores, a command, and then a script of our
// own. If all three have the same user and PATH, it takes one round trip. The
// command must print little, and must keep to its own time limit.
func (b *box) runWithChores(ctx context.Context, c command, after string) (reply, error) {
	translated := b.translate(c)
	sameUser := translated.UID == nil || (*translated.UID == 0 && !b.rootRefused)
	samePath := !slices.ContainsFunc(c.env, func(entry string) bool { return strings.HasPrefix(entry, "PATH=") })
	var got reply
	var err error
	if b.met && sameUser && samePath {
		translated.UID = nil
		translated.Script = inTurn("(", translated.Script, ")", after, report(factAfter, "done"))
		translated.Timeout += choreTimeout
		got, err = b.withChores(ctx, translated)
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

func (b *box) blameUser(user episode.Text, err error) error {
	if !errors.Is(err, sandbox.ErrUserRefused) {
		return err
	}
	return b.fault(user.Pos, "%s runs no command as user %q, because its image has another, non-root USER", b.label(), user).
		withFix("leave the image's USER as root, or run the command as the image's user")
}

// notStarted explains a command that could not get its user or its directory.
func (b *box) notStarted(what string, c command, got reply) *fault {
	return b.fault(c.user.Pos, "%s cannot start in %s", what, b.label()).quoting(got.quoted).
		withFix("name a user and a working directory that exist in the image")
}

// named turns a uid into the name that it has in the sandbox, if any, as Gym does for the task's own users.
func (b *box) named(ctx context.Context, user episode.Text) (episode.Text, error) {
	if !isNumeric(user.Value) {
		return user, nil
	}
	if b.userNames[user.Value] == "" {
		got, err := b.asRoot(ctx, report(factUser, "$(getent passwd "+user.Value+" | cut -d: -f1)"))
		if err != nil {
			return user, err
		}
		b.userNames[user.Value] = got.facts[factUser]
	}
	// A sandbox that refuses root cannot use su, but takes its own user's uid.
	if name := b.userNames[user.Value]; name != "" && !b.rootRefused {
		user.Text = user.Derive(name)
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
