package build

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/syntax/masked"
)

const (
	// tailLines of the output are quoted in a finding, each cut to tailWidth bytes.
	tailLines = 5
	tailWidth = 240
	// maxLine bounds what a builder that never ends a line can make us hold.
	maxLine = 1 << 20
	// maxRecent bytes of the output are searched for a download that failed.
	maxRecent = 128 << 10
)

// buildLog redacts a builder's output into a file, and keeps what is needed to explain a failure.
type buildLog struct {
	file     *os.File
	redactor *masked.Redactor
	// store is a folder on the disk that the builder writes to, or empty if that is not on this machine.
	store string

	mutex   sync.Mutex
	partial []byte
	// stopped is closed once the builder is told to stop. What it says after that explains nothing.
	stopped <-chan struct{}
	// tail holds the last lines that are worth showing.
	tail    []string
	closing outputTail
	// announced holds the instructions that the builder has begun, and failedLine the line that buildx names.
	announced  []string
	failedLine int
	// recent is the end of what the instructions have printed, redacted.
	recent []byte
	// diskWasFull is set if the output spoke of a full disk, and the store was then indeed full or out of our sight.
	diskWasFull bool
}

// create replaces what is at path rather than write through it, as OUT may lie in the dataset and hold its links.
func (l *buildLog) create(path string) (err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	_ = os.Remove(path) // if that fails, so does opening it
	l.file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|syscall.O_NOFOLLOW, 0o666)
	return err
}

func (l *buildLog) Write(chunk []byte) (int, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for line := range bytes.Lines(chunk) {
		l.partial = append(l.partial, line...)
		if bytes.HasSuffix(line, []byte("\n")) || len(l.partial) > maxLine {
			l.flush()
		}
	}
	return len(chunk), nil
}

// flush handles the line that has been collected, even if it has no end yet.
func (l *buildLog) flush() {
	if len(l.partial) == 0 {
		return
	}
	line := string(l.partial)
	l.partial = l.partial[:0]
	l.noteClosing(strings.TrimRight(line, "\r\n"))
	// A RUN line may print anything, so we check the disk if we can. That must be now, as the builder frees the space when it ends.
	if !l.diskWasFull && strings.Contains(line, "o space left on device") {
		l.diskWasFull = l.store == "" || isFull(l.store)
	}
	shown := l.redactor.Redact(line)
	if l.file != nil {
		_, _ = l.file.WriteString(shown) // a lost log must not fail the build
	}
	l.addToTail(shown)
	if !l.noteStep(line) {
		l.addToRecent(shown)
	}
}

var (
	// announcement is how buildah, podman and the engines say which instruction comes next.
	announcement = lazyregexp.New(`^(?:\[\d+/\d+\] )?(?:STEP|Step) \d+(?:/\d+)? ?: (.*)|^(?:#\d+ )?\[[^]]*\d+/\d+\] (.*)`)
	placeOfError = lazyregexp.New(`^\S*Dockerfile\S*:(\d+)\s*$`)
	// quotation is a builder's copy of an instruction, in an error.
	quotation = lazyregexp.New(`building at STEP "RUN|process ".*" did not complete|^ *\d+ \| |^ > \[`)
)

// maxSteps is far more than a Dockerfile has. A RUN line could announce any number.
const maxSteps = 1000

// noteStep notes which instruction a line names. It reports whether the line is the builder's own, and not an instruction's output.
func (l *buildLog) noteStep(line string) bool {
	if match := announcement.FindStringSubmatch(line); match != nil {
		if len(l.announced) < maxSteps && len(line) < maxRecent {
			l.announced = append(l.announced, match[1]+match[2])
		}
		return true
	}
	if match := placeOfError.FindStringSubmatch(line); match != nil {
		l.failedLine, _ = strconv.Atoi(match[1]) // 0 is no line
		return true
	}
	return quotation.MatchString(line)
}

func (l *buildLog) addToRecent(line string) {
	l.recent = append(l.recent, line...)
	if len(l.recent) > 2*maxRecent {
		l.recent = slices.Clone(l.recent[len(l.recent)-maxRecent:])
	}
}

func (l *buildLog) noteClosing(line string) {
	select {
	case <-l.stopped:
		return
	default:
	}
	if strings.TrimSpace(line) == "" {
		return
	}
	l.closing.lastLine = line
	switch {
	case strings.HasPrefix(line, "Error: ") || strings.HasPrefix(line, "ERROR: "):
		l.closing.message = line
	case l.closing.message != "" && len(l.closing.message) < maxClosingMessage:
		l.closing.message += "\n" + line
	}
}

// maxClosingMessage allows for an error that quotes a server's page.
const maxClosingMessage = 4 << 10

var (
	// decoration is colour, and BuildKit's step numbers and times, which differ between equal runs.
	decoration = lazyregexp.New(`\x1b\[[0-9;?]*[A-Za-z]|^#\d+ (\d+\.\d+ )?|^\d+\.\d+ |^time="[^"]*" `)
	// chatter is what builders say about any build.
	chatter = lazyregexp.New(`^(-+$|--> |DONE|CACHED|CANCELED|subprocess exited |level=error msg="\+\(UNHANDLED|level=warning msg="Error validating CNI` +
		`|transferring |Copying (blob|config)|Getting image source|Writing manifest|Storing signatures|View build details` +
		`|\d+ \||Dockerfile\S*:\d+$|> \[|\[internal\]|building with |retrying in )`)
)

func (l *buildLog) addToTail(line string) {
	line = strings.TrimSpace(decoration.ReplaceAllString(line, ""))
	if len(line) > tailWidth {
		line = strings.ToValidUTF8(line[:tailWidth], "") + "..."
	}
	if line == "" || chatter.MatchString(line) || slices.Contains(l.tail, line) {
		return
	}
	l.tail = append(l.tail, line)
	if len(l.tail) > tailLines {
		l.tail = l.tail[1:]
	}
}

// startStep forgets the output of the earlier commands, which succeeded and so explain no failure.
func (l *buildLog) startStep(stopped <-chan struct{}) {
	l.stopped = stopped
	l.tail = nil
	l.closing = outputTail{}
	l.announced = nil
	l.failedLine = 0
	l.recent = nil
	l.diskWasFull = false
}

func (l *buildLog) close() {
	if l.file != nil {
		_ = l.file.Close()
	}
}
