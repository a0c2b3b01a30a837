package build

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/syntax/masked"
)

const (
	tailLines, tailWidth = 5, 240
	// maxLine bounds what a builder that never ends a line can make us hold.
	maxLine = 1 << 20
	// minRedacted spares values such as "1", which would garble the log and hide nothing.
	minRedacted = 4
)

var loginInURL = regexp.MustCompile(`://([^/@:]*:[^/]+)@`)

// newRedactor replaces the hidden values, and the process's credentials, with their names.
func newRedactor(env environ.Env, hidden []masked.Text) *strings.Replacer {
	var pairs [][2]string
	hide := func(name, value string) {
		// The log is redacted a line at a time.
		for line := range strings.Lines(value) {
			if line = strings.TrimSpace(line); len(line) >= minRedacted {
				pairs = append(pairs, [2]string{line, "${" + name + "}"})
			}
		}
	}
	for name, value := range env {
		if masked.LooksSecret(name) {
			hide(name, value)
		} else if login := loginInURL.FindStringSubmatch(value); login != nil { // builders pass proxies on to RUN lines
			hide(name, login[1])
		}
	}
	for _, text := range hidden {
		for name, value := range text.HiddenParts {
			hide(name, value)
			// Interpolation for a build cuts a value at each dollar, into parts that may be too short to hide.
			hide(name, env[name])
		}
	}
	slices.SortFunc(pairs, func(a, b [2]string) int { return cmp.Or(len(b[0])-len(a[0]), cmp.Compare(a[1], b[1])) })
	var flat []string
	for _, pair := range pairs {
		flat = append(flat, pair[:]...)
	}
	return strings.NewReplacer(flat...)
}

// createLog replaces what is at path rather than write through it, as OUT may lie in the dataset and hold its links.
func createLog(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	_ = os.Remove(path) // opening it will tell
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|syscall.O_NOFOLLOW, 0o666)
}

// buildLog redacts a builder's output into a file, and keeps its last useful lines.
type buildLog struct {
	file   *os.File
	redact *strings.Replacer

	mutex   sync.Mutex
	partial []byte
	tail    []string
}

func (l *buildLog) Write(chunk []byte) (int, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for line := range bytes.Lines(chunk) {
		if l.partial = append(l.partial, line...); bytes.HasSuffix(line, []byte("\n")) || len(l.partial) > maxLine {
			l.flush()
		}
	}
	return len(chunk), nil
}

var (
	// decoration is colour, and BuildKit's step numbers and times, which differ between equal runs.
	decoration = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]|^#\d+ (\d+\.\d+ )?|^\d+\.\d+ |^time="[^"]*" `)
	chatter    = regexp.MustCompile(`^(-+$|--> |DONE|CACHED|CANCELED|subprocess exited |level=error msg="\+\(UNHANDLED|transferring |Copying (blob|config)|Getting image source|Writing manifest|Storing signatures|View build details|\d+ \||Dockerfile\S*:\d+$|> \[|\[internal\]|building with )`)
)

func (l *buildLog) flush() {
	if len(l.partial) == 0 {
		return
	}
	line := l.redact.Replace(string(l.partial))
	l.partial = l.partial[:0]
	if l.file != nil {
		_, _ = l.file.WriteString(line) // a lost log must not fail the build
	}
	line = strings.TrimSpace(decoration.ReplaceAllString(line, ""))
	if len(line) > tailWidth {
		line = strings.ToValidUTF8(line[:tailWidth], "") + "..."
	}
	if line != "" && !chatter.MatchString(line) && !slices.Contains(l.tail, line) {
		l.tail = append(l.tail[max(len(l.tail)-tailLines+1, 0):], line)
	}
}

// startStep forgets the tail of the steps that succeeded.
func (l *buildLog) startStep() { l.tail = nil }

func (l *buildLog) close() {
	if l.file != nil {
		_ = l.file.Close()
	}
}
