package trial

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

const (
	// choreTimeout is what Gym allows for its slowest chore, the unpacking of a folder.
	choreTimeout = 10 * time.Minute
	// answerTimeout is how long after a command's own timeout a provider may take to say so.
	answerTimeout = 2 * time.Minute
	// maxScript is well below what Linux takes in one argument. A longer script is uploaded.
	maxScript = 48 << 10
	// tailSize is how much of a log a script prints, for a finding to quote.
	tailSize = 16 << 10
)

// box is a sandbox of an episode. Each command costs a round trip to the
// provider, so it queues Gym's own set-up commands, and sends them as one
// script when their effect is first needed. It is not safe for concurrent use.
type box struct {
	sandbox.Sandbox
	def   *episode.Sandbox
	clean *cleaner

	chores []chore
	// met is set once a first script has run, and has told us dir and rootRefused.
	met bool
	// dir is the image's working directory.
	dir string
	// rootRefused is set if the image has a non-root USER, and so runs nothing as anyone else.
	rootRefused bool
	// userNames caches the names of uids.
	userNames map[string]string
	tempFiles int

	// address is set in a group, and urls then holds the variables whose host is replaced by a peer's address.
	address string
	urls    []episode.Variable
	// service is nil until the sandbox's process is launched.
	service *service
	healthy bool
}

// chore is a set-up command of Gym's own. It runs as root, or as the image's user if the sandbox refuses that.
type chore struct {
	script string
	// what completes "Gym cannot ...".
	what string
	// pos is what asks for the chore. The default is the sandbox.
	pos source.Pos
	fix string
	// needsRoot is set if Gym does not fall back to the image's user.
	needsRoot bool
	// ofProvider is set if a failure shows what the provider lacks, and is not the task's fault.
	ofProvider bool
}

func newBox(created sandbox.Sandbox, def *episode.Sandbox, clean *cleaner) *box {
	b := &box{Sandbox: created, def: def, clean: clean, userNames: map[string]string{}}
	b.require(everySandboxNeeds...)
	b.queue(chore{script: report(factDir, "$PWD")})
	b.makeTempDir()
	return b
}

// makeTempDir is called again wherever the task may have emptied /tmp.
func (b *box) makeTempDir() {
	b.queue(chore{
		script: allOf("mkdir -p "+quote(b.tempDir()), "chmod 777 "+quote(b.tempDir())),
		what:   "write to /tmp",
		fix:    "give the image a /tmp that anyone can write to",
	})
}

// tempDir holds our own files. It bears the sandbox's name, since /tmp may be a shared volume.
func (b *box) tempDir() string { return "/tmp/.gym-" + b.def.Name }

// tempFile returns a new name for an upload, which may arrive before tempDir is made.
func (b *box) tempFile(extension string) string {
	b.tempFiles++
	return fmt.Sprintf("%s.%d.%s", b.tempDir(), b.tempFiles, extension)
}

// ownFile returns the path of a file in tempDir.
func (b *box) ownFile(name string) string { return path.Join(b.tempDir(), name) }

// label names the sandbox in a message.
func (b *box) label() string { return label(b.def) }

func label(def *episode.Sandbox) string {
	if def.Name == episode.Main {
		return episode.Main
	}
	return display.Sprintf("%q", def.Name)
}

// fault blames the task for something in this sandbox.
func (b *box) fault(pos source.Pos, format string, args ...any) *fault {
	if pos.File == nil {
		pos = b.def.Pos
	}
	f := newFault(pos, format, args...)
	f.service = b.def.Name
	return f
}

func (b *box) queue(c chore) { b.chores = append(b.chores, c) }

// flush runs the queued chores.
func (b *box) flush(ctx context.Context) error {
	if len(b.chores) == 0 {
		return nil
	}
	_, err := b.asRoot(ctx, "")
	return err
}

// asRoot runs the queued chores, and then a script of our own.
func (b *box) asRoot(ctx context.Context, script string) (reply, error) {
	return b.withChores(ctx, sandbox.Command{Script: script, Timeout: choreTimeout})
}

// errCutShort means that a script has reported neither the end of its chores nor a failure of one.
var errCutShort = errors.New("a set-up script was cut short")

func (b *box) withChores(ctx context.Context, command sandbox.Command) (reply, error) {
	chores := b.chores
	b.chores = nil
	var script strings.Builder
	for i, c := range chores {
		fmt.Fprintf(&script, "(\n%s\n) || { %s; exit 1; }\n", c.script, report(factFailed, strconv.Itoa(i)))
	}
	command.Script = script.String() + inTurn(report(factChores, "done"), command.Script)

	var got reply
	var err error
	if !b.rootRefused {
		asRoot := command
		asRoot.UID = new(0)
		got, err = b.exec(ctx, asRoot)
		b.rootRefused = errors.Is(err, sandbox.ErrUserRefused)
	}
	if b.rootRefused {
		if i := slices.IndexFunc(chores, func(c chore) bool { return c.needsRoot }); i >= 0 {
			return reply{}, b.choreFault(chores[i], reply{})
		}
		got, err = b.exec(ctx, command)
	}
	if err != nil {
		return got, err
	}
	if i, err := strconv.Atoi(got.facts[factFailed]); err == nil && i >= 0 && i < len(chores) {
		return got, b.choreFault(chores[i], got)
	}
	if got.facts[factChores] == "" {
		return got, fmt.Errorf("%w in %s%s", errCutShort, b.label(), quotation(got.quoted))
	}
	if !b.met {
		b.met = true
		b.dir = got.facts[factDir]
	}
	return got, nil
}

const nonRootFix = "leave the image's USER as root, and name the agent's user in [agent].user"

func (b *box) choreFault(c chore, got reply) error {
	if strings.Contains(got.raw, "No space left on device") {
		return fmt.Errorf("the disk is full in %s%s", b.label(), quotation(got.quoted))
	}
	if missing := got.facts[factMissing]; missing != "" {
		return b.missingPrograms(strings.Fields(b.clean.line(missing)))
	}
	if c.ofProvider {
		return fmt.Errorf("Gym cannot %s in %s%s: %w", c.what, b.label(), quotation(got.quoted), sandbox.ErrUnsupported)
	}
	if b.rootRefused {
		return b.fault(c.pos, "Gym cannot %s in %s, whose image has a non-root USER", c.what, b.label()).
			quoting(got.quoted).withFix(nonRootFix)
	}
	return b.fault(c.pos, "Gym cannot %s in %s", c.what, b.label()).quoting(got.quoted).withFix("%s", c.fix)
}

// reply is how a script ended.
type reply struct {
	status   int
	timedOut bool
	elapsed  time.Duration
	facts    map[string]string
	// raw is the end of its output, as printed. Text is that made clean, and quoted the last lines of text.
	raw    string
	text   string
	quoted string
}

func (r reply) failed() bool { return r.status != 0 || r.timedOut }

// ending completes "the command ...".
func (r reply) ending() string {
	if r.timedOut {
		return "ran out of time"
	}
	return fmt.Sprintf("exited with status %d", r.status)
}

// exec runs a script, and leaves the queue alone.
func (b *box) exec(ctx context.Context, command sandbox.Command) (reply, error) {
	if command.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, command.Timeout+answerTimeout)
		defer cancel()
	}
	began := time.Now()
	process, err := b.start(ctx, command)
	if err != nil {
		return reply{}, err
	}
	return b.wait(ctx, process, began)
}

func (b *box) start(ctx context.Context, command sandbox.Command) (sandbox.Process, error) {
	if len(command.Script) > maxScript {
		file := b.tempFile("sh")
		if err := b.upload(ctx, file, 0o644, strings.NewReader(command.Script), int64(len(command.Script))); err != nil {
			return nil, err
		}
		command.Script = ". " + quote(file)
	}
	process, err := b.Start(ctx, command)
	return process, b.blameDir(err)
}

func (b *box) blameDir(err error) error {
	if !errors.Is(err, sandbox.ErrNoDir) {
		return err
	}
	return b.fault(source.Pos{}, "the working directory of %s no longer exists", b.label()).
		withFix("do not delete the image's WORKDIR")
}

func (b *box) wait(ctx context.Context, process sandbox.Process, began time.Time) (reply, error) {
	result, err := process.Wait(ctx)
	if err != nil {
		return reply{}, b.blameDir(err)
	}
	got := reply{status: result.Status, timedOut: result.TimedOut, elapsed: time.Since(began)}
	got.raw, got.facts = splitFacts(result.Output)
	got.text = b.clean.text(got.raw, len(result.Output) >= tailSize)
	got.quoted = lastLines(got.text)
	return got, nil
}

// upload writes a file in the sandbox.
func (b *box) upload(ctx context.Context, target string, mode fs.FileMode, content io.Reader, size int64) error {
	ctx, cancel := context.WithTimeout(ctx, choreTimeout)
	defer cancel()
	err := b.Upload(ctx, target, mode, content, size)
	if errors.Is(err, fs.ErrPermission) {
		return b.fault(source.Pos{}, "Gym cannot write %s in %s", b.clean.line(target), b.label()).
			withFix("let the image's USER write there, or leave its USER as root")
	}
	return err
}
