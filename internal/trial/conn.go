package trial

import (
	"cmp"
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
	// setupTimeout is what Gym allows for its slowest set-up command, the unpacking of a folder.
	setupTimeout = 10 * time.Minute
	// answerTimeout is how long after a command's own timeout a provider may take to say so.
	answerTimeout = 2 * time.Minute
	// maxScript is well below what Linux takes in one argument. A longer script is uploaded.
	maxScript = 48 << 10
	// tailSize is how much of a log a script prints, for a finding to quote.
	tailSize = 16 << 10
	// tempPrefix starts the path of each of our own files in a sandbox.
	tempPrefix = "/tmp/.gym-"
)

// conn sends scripts to one sandbox. Each command costs a round trip to the provider,
// so it queues Gym's own set-up commands, and sends them as one script when
// their effect is first needed. It is not safe for concurrent use.
type conn struct {
	sandbox.Sandbox
	def *episode.Sandbox
	log *journal
	// restricted is set if the task itself limits the sandbox's network.
	restricted bool

	queued []setup
	// dir is the image's working directory. It is empty until a first script has told it.
	dir string
	// rootRefused is set if the image has a non-root USER, and so runs nothing as anyone else.
	rootRefused bool
	tempFiles   int
}

// setup is a command of Gym's own. It runs as root, or as the image's user if the sandbox refuses that.
type setup struct {
	script string
	// what completes "Gym cannot ...".
	what string
	// pos is what asks for the command. The default is the sandbox.
	pos source.Pos
	fix string
	// needsRoot is set if Gym does not fall back to the image's user.
	needsRoot bool
	// ofProvider is set if a failure shows what the provider lacks, and is not the task's fault.
	ofProvider bool
}

func newConn(created sandbox.Sandbox, def *episode.Sandbox, log *journal) *conn {
	c := &conn{Sandbox: created, def: def, log: log}
	c.queue(setup{script: reportFact(factDir, "$PWD")})
	return c
}

// tempDir holds our own files. It bears the sandbox's name, since /tmp may be a shared volume.
func (c *conn) tempDir() string { return tempPrefix + c.def.Name }

// makeTempDir is called again wherever the task may have emptied /tmp.
func (c *conn) makeTempDir() {
	c.queue(setup{
		script: allOf("mkdir -p "+quote(c.tempDir()), "chmod 777 "+quote(c.tempDir())),
		what:   "write to /tmp",
		fix:    "give the image a /tmp that anyone can write to",
	})
}

// tempFile returns a new name for an upload, which may arrive before tempDir is made.
func (c *conn) tempFile(extension string) string {
	c.tempFiles++
	return fmt.Sprintf("%s.%d.%s", c.tempDir(), c.tempFiles, extension)
}

// ownFile returns the path of a file in tempDir.
func (c *conn) ownFile(name string) string { return path.Join(c.tempDir(), name) }

// orImageDir returns dir, or else the image's working directory, in which the first script starts.
func (c *conn) orImageDir(dir string) string { return cmp.Or(dir, c.dir, ".") }

// label names the sandbox in a message.
func (c *conn) label() string { return label(c.def) }

func label(def *episode.Sandbox) string {
	if def.Name == episode.Main {
		return episode.Main
	}
	return display.Sprintf("%q", def.Name)
}

// fault blames the task for something in this sandbox.
func (c *conn) fault(pos source.Pos, format string, args ...any) *fault {
	return faultIn(c.def, pos, format, args...)
}

func (c *conn) queue(command setup) { c.queued = append(c.queued, command) }

// require queues a check that the sandbox has the programs that Gym needs. Our own scripts use fewer, and would not miss them all.
func (c *conn) require(programs ...string) {
	c.queue(setup{
		script: inTurn(
			"lacking=",
			fmt.Sprintf(`for program in %s; do command -v "$program" >/dev/null || lacking="$lacking $program"; done`, quote(programs...)),
			fmt.Sprintf(`[ -z "$lacking" ] || { %s; exit 1; }`, reportFact(factMissing, "$lacking")),
		),
		what: "find its programs",
	})
}

// flush runs the queued set-up.
func (c *conn) flush(ctx context.Context) error {
	if len(c.queued) == 0 {
		return nil
	}
	_, err := c.asRoot(ctx, "")
	return err
}

// asRoot runs the queued set-up, and then a script of our own.
func (c *conn) asRoot(ctx context.Context, script string) (reply, error) {
	return c.afterSetup(ctx, sandbox.Command{Script: script, Timeout: setupTimeout})
}

// errDamaged means that the provider answers, but that a script of ours has not done its work.
var errDamaged = errors.New("the sandbox no longer runs Gym's own commands")

func (c *conn) afterSetup(ctx context.Context, command sandbox.Command) (reply, error) {
	queued := c.queued
	c.queued = nil
	var script strings.Builder
	for i, each := range queued {
		fmt.Fprintf(&script, "(\n%s\n) || { %s; exit 1; }\n", each.script, reportFact(factFailed, strconv.Itoa(i)))
	}
	command.Script = script.String() + inTurn(reportFact(factSetUp, "done"), command.Script)

	var got reply
	var err error
	if !c.rootRefused {
		asRoot := command
		asRoot.UID = new(0)
		got, err = c.exec(ctx, asRoot)
		c.rootRefused = errors.Is(err, sandbox.ErrUserRefused)
	}
	if c.rootRefused {
		if i := slices.IndexFunc(queued, func(each setup) bool { return each.needsRoot }); i >= 0 {
			return reply{}, c.setupFailure(queued[i], reply{})
		}
		got, err = c.exec(ctx, command)
	}
	if err != nil {
		return got, err
	}
	if i, err := strconv.Atoi(got.facts[factFailed]); err == nil && i >= 0 && i < len(queued) {
		return got, c.setupFailure(queued[i], got)
	}
	if got.facts[factSetUp] == "" {
		return got, fmt.Errorf("setting up %s: %w%s", c.label(), errDamaged, quotation(got.quoted))
	}
	c.dir = cmp.Or(c.dir, got.facts[factDir], "/")
	return got, nil
}

func (c *conn) setupFailure(failed setup, got reply) error {
	if missing := strings.Fields(c.log.clean.line(got.facts[factMissing])); len(missing) > 0 {
		return c.fault(c.def.Image.Reference.Pos, "the image of %s lacks %s, which Gym needs", c.label(), strings.Join(missing, ", ")).
			withFix("install what is missing in the image, or start from a fuller one")
	}
	if failed.ofProvider {
		return fmt.Errorf("Gym cannot %s in %s%s: %w", failed.what, c.label(), quotation(got.quoted), sandbox.ErrUnsupported)
	}
	if c.rootRefused {
		fix := "leave the image's USER as root, and name the agent's user in [agent].user"
		if c.def.Name != episode.Main {
			fix = "use an image whose USER is root, or do without what needs root"
		}
		return c.fault(failed.pos, "Gym cannot %s in %s, whose image has a non-root USER", failed.what, c.label()).
			quoting(got.quoted).withFix("%s", fix)
	}
	return c.fault(failed.pos, "Gym cannot %s in %s", failed.what, c.label()).quoting(got.quoted).withFix("%s", failed.fix)
}

// reply is how a script ended.
type reply struct {
	status   int
	timedOut bool
	elapsed  time.Duration
	facts    map[string]string
	// raw is the end of its output, as printed. text is raw after cleaning, and quoted is the last lines of text, for a finding.
	raw    string
	text   string
	quoted string
}

func (r reply) failed() bool { return r.status != 0 || r.timedOut }

// started reports whether a command of the task got its user and its directory.
func (r reply) started() bool { return r.facts[factStarted] != "" }

// ending completes "the command ...".
func (r reply) ending() string {
	if r.timedOut {
		return "ran out of time"
	}
	return fmt.Sprintf("exited with status %d", r.status)
}

// exec runs a script, and leaves the queue alone.
func (c *conn) exec(ctx context.Context, command sandbox.Command) (reply, error) {
	if command.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, command.Timeout+answerTimeout)
		defer cancel()
	}
	began := time.Now()
	process, err := c.start(ctx, command)
	if err != nil {
		return reply{}, err
	}
	return c.wait(ctx, process, began)
}

func (c *conn) start(ctx context.Context, command sandbox.Command) (sandbox.Process, error) {
	// The task may delete the image's working directory, which Gym's own commands do not need.
	if c.dir != "" {
		command.Dir = "/"
	}
	if len(command.Script) > maxScript {
		file := c.tempFile("sh")
		if err := c.upload(ctx, file, 0o644, strings.NewReader(command.Script), int64(len(command.Script))); err != nil {
			return nil, err
		}
		command.Script = ". " + quote(file)
	}
	return c.Start(ctx, command)
}

func (c *conn) wait(ctx context.Context, process sandbox.Process, began time.Time) (reply, error) {
	result, err := process.Wait(ctx)
	if err != nil {
		return reply{}, err
	}
	got := reply{status: result.Status, timedOut: result.TimedOut, elapsed: time.Since(began)}
	got.raw, got.facts = splitFacts(result.Output)
	got.text = c.log.clean.text(got.raw, len(result.Output) >= tailSize)
	got.quoted = lastLines(got.text)
	c.log.symptoms.noteDisk(got.text)
	return got, nil
}

// noteDownloads looks for a failed download in what a command of the task printed. It does not if the
// task itself restricts the sandbox's network, since such a failure is then the task's own fault.
func (c *conn) noteDownloads(output string, installs bool) {
	if !c.restricted {
		c.log.symptoms.noteDownloads(output, installs)
	}
}

// upload writes a file in the sandbox.
func (c *conn) upload(ctx context.Context, target string, mode fs.FileMode, content io.Reader, size int64) error {
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	err := c.Upload(ctx, target, mode, content, size)
	if errors.Is(err, fs.ErrPermission) {
		return c.fault(source.Pos{}, "Gym cannot write %s in %s", c.log.clean.line(target), c.label()).
			withFix("let the image's USER write there, or leave its USER as root")
	}
	return err
}
