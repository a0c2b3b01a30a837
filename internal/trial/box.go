package trial

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/sandbox"
)

// box runs the task's own commands in a sandbox, each with the user, directory
// and variables that Gym gives it, and moves folders in and out.
type box struct {
	*conn
	// userNames caches the names of uids.
	userNames map[string]string
}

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
	isRunLine    bool
}

// throughSu reports whether Gym switches to the command's user with su, as it does for a name, rather than by uid.
func (c command) throughSu() bool {
	return episode.IsNamed(c.user.Value) || c.quotedIsName && c.user.Quoted && episode.IsNumeric(c.user.Value)
}

// resetBySu names the variables that su may replace.
var resetBySu = []string{"HOME", "SHELL", "USER", "LOGNAME", "PATH", "MAIL"}

// translate returns what the provider is to run.
func (b *box) translate(c command) sandbox.Command {
	translated := sandbox.Command{Env: c.env, Timeout: c.timeout, KeepChildren: c.keepChildren}
	enter := "cd -- " + quote(b.orImageDir(c.dir)) + " || exit"
	script := inTurn(reportFact(factStarted, "yes"), c.script)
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
		b.noteDownloads(got.text, c.isRunLine)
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
		translated.Script = inTurn("(", translated.Script, ")", after, reportFact(factAfter, "done"))
		translated.Timeout += setupTimeout
		got, err = b.afterSetup(ctx, translated)
	} else {
		got, err = b.run(ctx, c)
	}
	// The after script has not run yet if it could not share the command's shell, or if the command killed that shell.
	if err != nil || after == "" || got.facts[factAfter] != "" {
		return got, err
	}
	afterwards, err := b.asRoot(ctx, after)
	maps.Copy(got.facts, afterwards.facts)
	return got, err
}

// timedScript is a script that Gym runs under the timeout program: solve.sh or test.sh.
type timedScript struct {
	path   string
	budget time.Duration
	log    string
	// after is a script of our own that follows it, or empty.
	after string
}

// uutilsKilled is the status of uutils' timeout program once it has killed a script. GNU's and BusyBox's is sandbox.StatusKilled.
const uutilsKilled = 124

// runTimed runs a script with the user, directory and variables of c. The reply has its status, and the end of its log.
func (b *box) runTimed(ctx context.Context, c command, script timedScript) (reply, error) {
	statusFile := b.tempFile("status")
	c.script = inTurn(
		fmt.Sprintf("[ ! -e %[1]s ] || [ -w %[1]s ] || %[2]s", script.log, reportFact(factNoLog, "yes")),
		// The outer shell would add "Killed" to what the script printed.
		fmt.Sprintf("{ (exec timeout -s KILL %.0f bash %s </dev/null >%s 2>&1) 2>&3 3>&-; } 3>&2 2>/dev/null",
			math.Ceil(script.budget.Seconds()), quote(script.path), script.log),
		"status=$?",
		fmt.Sprintf(`{ echo "$status" >%s; } 2>/dev/null`, quote(statusFile)),
		printTail(script.log),
		reportFact(factStatus, "$status"),
	)
	got, err := b.log.follow(ctx, b, script.log, func() (reply, error) { return b.runBetween(ctx, c, script.after) })
	if got.raw == "" && !got.started() && (err == nil || errors.Is(err, errDamaged)) {
		// OpenSandbox keeps a command's output in /tmp, so a script that empties that folder takes our report with it.
		again, againErr := b.asRoot(ctx, inTurn(
			fmt.Sprintf("read -r status <%s || exit", quote(statusFile)),
			printTail(script.log),
			reportFact(factStarted, "yes"),
			reportFact(factStatus, "$status"),
			script.after,
		))
		if againErr != nil || again.facts[factStatus] != "" {
			again.elapsed = got.elapsed
			got, err = again, againErr
		}
	}
	b.noteDownloads(got.text, false)
	return withReportedStatus(got, script.budget), err
}

// withReportedStatus replaces the exit status of our wrapping shell with the one that it reported for the task's script.
func withReportedStatus(got reply, budget time.Duration) reply {
	status, err := strconv.Atoi(got.facts[factStatus])
	if err != nil {
		got.status = sandbox.StatusKilled // our own shell was killed with it
		return got
	}
	got.status = status
	got.timedOut = (status == sandbox.StatusKilled || status == uutilsKilled) && got.elapsed >= budget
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

// resolveUser turns a uid into the name that it has in the sandbox, if any, as Gym does for the agent's user and a Dockerfile's.
func (b *box) resolveUser(ctx context.Context, user episode.Text) (episode.Text, error) {
	if !episode.IsNumeric(user.Value) {
		return user, nil
	}
	if b.userNames[user.Value] == "" {
		got, err := b.asRoot(ctx, reportFact(factUser, "$(getent passwd "+quote(user.Value)+" | cut -d: -f1)"))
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

// uploadFolders sends folders of the task, later ones over earlier ones, and queues their unpacking.
func (b *box) uploadFolders(ctx context.Context, target string, folder *taskfs.Folder, dirs []string, added ...addedFile) error {
	packed, err := newArchive(func(a *archive) error {
		for _, dir := range dirs {
			if err := a.addFolder(folder, dir); err != nil {
				return fmt.Errorf("packing %s: %w", dir, err)
			}
		}
		for _, file := range added {
			header := &tar.Header{Typeflag: tar.TypeReg, Name: file.name, Mode: 0o644, Size: int64(len(file.content))}
			header.ModTime = time.Unix(1, 0) // tar warns of a time of 0
			if err := a.add(header, bytes.NewReader(file.content)); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	defer packed.discard()
	unpack, err := b.send(ctx, packed, target)
	place := b.log.clean.line(target)
	if target == "." {
		place = "the workdir"
	}
	b.queue(setup{script: unpack, what: "upload the task's files to " + place, fix: "make sure that the image has nothing in their way"})
	return err
}

// send uploads an archive, and returns the script that unpacks it.
func (b *box) send(ctx context.Context, packed *archive, target string) (unpack string, err error) {
	if packed.entries == 0 {
		return "true", nil
	}
	file := b.tempFile("tar.gz")
	return inTurn(
		// As in Gym, a folder that is there already keeps its mode if tar is GNU's.
		"keep=--no-overwrite-dir",
		"tar $keep --version >/dev/null 2>&1 || keep=",
		allOf("mkdir -p -- "+quote(target), fmt.Sprintf("tar -xzf %s $keep -C %s", quote(file), quote(target)), "rm -f "+quote(file)),
	), b.upload(ctx, file, 0o600, io.NewSectionReader(packed.spool, 0, packed.size), packed.size)
}

// readArchive downloads a gzipped tar, and calls use with each entry. All that it says is untrusted.
func (b *box) readArchive(ctx context.Context, file string, use func(*tar.Header, io.Reader) error) error {
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	download, err := b.Download(ctx, file)
	if err != nil {
		return err
	}
	defer download.Close()
	unzipped, err := gzip.NewReader(io.LimitReader(download, maxDownloads))
	if err != nil {
		return err
	}
	left := &b.log.downloadsLeft
	entries := tar.NewReader(budgetReader{unzipped, left})
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		// A sparse file takes no room in the archive, so the size that an entry claims is held to the limit too.
		if header.Size > *left {
			return errDownloadLimit
		}
		before := *left
		if err := use(header, entries); err != nil {
			return err
		}
		if _, err := io.Copy(io.Discard, entries); err != nil {
			return err
		}
		*left = min(*left, before-header.Size)
	}
}

// copyStart downloads no more than limit bytes of a file, and returns how many came, even if the download broke off.
func (b *box) copyStart(ctx context.Context, file string, to io.Writer, limit int64) (int64, error) {
	download, err := b.Download(ctx, file)
	if err != nil {
		return 0, err
	}
	defer download.Close()
	return io.Copy(to, io.LimitReader(budgetReader{download, &b.log.downloadsLeft}, limit))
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
