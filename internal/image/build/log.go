package build

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
)

const (
	// tailLines of the output are quoted in a finding, each cut to tailWidth bytes.
	tailLines = 5
	tailWidth = 240
	// maxLine bounds what a builder that never ends a line can make us hold.
	maxLine = 1 << 20
)

// createLog replaces what is at path rather than write through it, as OUT may lie in the dataset and hold its links.
func createLog(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	_ = os.Remove(path) // opening it will tell
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|syscall.O_NOFOLLOW, 0o666)
}

// buildLog redacts a builder's output into a file, and keeps what is needed to explain a failure.
type buildLog struct {
	file   *os.File
	redact *strings.Replacer
	// store is a folder on the disk that the builder writes to, or empty if that is not on this machine.
	store string

	mutex   sync.Mutex
	partial []byte
	// stopped is closed once the builder is told to stop. What it says after that explains nothing.
	stopped <-chan struct{}
	// tail holds the last lines that are worth showing.
	tail    []string
	closing closingWords
	// diskWasFull is set if the output spoke of a full disk, and the store was then indeed full.
	diskWasFull bool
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

// flush handles the line so far.
func (l *buildLog) flush() {
	if len(l.partial) == 0 {
		return
	}
	line := string(l.partial)
	l.partial = l.partial[:0]
	l.noteClosing(strings.TrimRight(line, "\r\n"))
	// A RUN line may print anything, so its words only make us look. The builder frees the space as it ends.
	if !l.diskWasFull && l.store != "" && strings.Contains(line, "o space left on device") {
		l.diskWasFull = isFull(l.store)
	}
	shown := l.redact.Replace(line)
	if l.file != nil {
		_, _ = l.file.WriteString(shown) // a lost log must not fail the build
	}
	l.addToTail(shown)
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
	decoration = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]|^#\d+ (\d+\.\d+ )?|^\d+\.\d+ |^time="[^"]*" `)
	// chatter is what builders say about any build.
	chatter = regexp.MustCompile(`^(-+$|--> |DONE|CACHED|CANCELED|subprocess exited |level=error msg="\+\(UNHANDLED` +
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

// startStep forgets what the steps that succeeded have said.
func (l *buildLog) startStep(stopped <-chan struct{}) {
	l.stopped = stopped
	l.tail = nil
	l.closing = closingWords{}
	l.diskWasFull = false
}

func (l *buildLog) close() {
	if l.file != nil {
		_ = l.file.Close()
	}
}

// isFull reports whether the disk that holds dir has next to no room or no inodes left.
func isFull(dir string) bool {
	const minBytes, minInodes = 64 << 20, 100
	var disk syscall.Statfs_t
	if syscall.Statfs(dir, &disk) != nil {
		return false
	}
	return disk.Bavail*uint64(disk.Bsize) < minBytes || disk.Files > 0 && disk.Ffree < minInodes
}
