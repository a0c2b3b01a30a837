package trial

import (
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/guard"
	"github.com/gym-prepare/gym/internal/sleep"
)

const (
	// setupLog holds the output of RUN lines, hooks and setup.sh, and why an episode ended early.
	setupLog = "setup.log"
	// keptEnd is how much is kept of the start of a file, and how much of its end.
	keptEnd = 8 << 20
	// maxKeptFiles bounds the files of one episode.
	maxKeptFiles = 10_000
	// maxKeptName bounds the path of a kept file.
	maxKeptName = 1024
	// followInterval is how often the log of a running command is read for a watcher.
	followInterval = time.Second
	// maxFollowed bounds what a watcher is shown of one log, which is read from its start each time.
	maxFollowed = 1 << 20
)

// binaryFiles holds the extensions of files that are not for a terminal, and that cleaning as text would ruin.
var binaryFiles = []string{".png", ".jpg", ".jpeg", ".gif", ".webp", ".webm", ".mp4", ".pdf", ".zip", ".gz", ".tgz", ".tar"}

// journal takes all that one episode brings out of its sandboxes. It cleans
// that, shows it to the watcher, and keeps it among the task's logs.
type journal struct {
	outcome *Outcome
	clean   cleaner
	// watcher may be nil, and so may logs.
	watcher Watcher
	logs    *taskLogs
	// files counts the files kept so far.
	files int
	// downloadsLeft is how many more bytes the episode may download.
	downloadsLeft int64
	symptoms      symptoms
}

// announce tells the watcher what the episode does next.
func (j *journal) announce(format string, args ...any) {
	if j.watcher != nil {
		j.watcher.Phase(j.outcome.Title(), display.Sprintf(format, args...))
	}
}

// record adds clean text to the set-up log.
func (j *journal) record(text string) {
	if j.logs != nil && j.logs.append(path.Join(j.outcome.Name, setupLog), text+"\n") {
		j.files++
	}
}

// warn shows and records something that Gym passes over in silence.
func (j *journal) warn(message string) {
	j.announce("%s", display.Whole(message))
	j.record("[" + message + "]")
}

// middleOf returns the part of a file of that size which is not kept.
func middleOf(size int64) gap {
	if size <= 2*keptEnd {
		return gap{}
	}
	return gap{keptEnd, size - keptEnd, fmt.Sprintf("\n[%d bytes left out]\n", size-2*keptEnd)}
}

// keep cleans a file from a sandbox, and writes it both to the episode's logs and to also. It returns only errors of reading.
func (j *journal) keep(name string, content io.Reader, size int64, omit gap, also io.Writer) error {
	to := also
	if j.logs != nil && j.files < maxKeptFiles && len(name) <= maxKeptName {
		name := path.Join(j.outcome.Name, path.Clean("/"+j.clean.line(name)))
		if file := j.logs.open(name, min(size, 2*keptEnd), os.O_TRUNC); file != nil {
			j.files++
			defer file.close()
			to = io.MultiWriter(file, also)
		}
	}
	if to == io.Discard {
		return nil
	}
	return j.clean.copy(to, content, omit, !slices.Contains(binaryFiles, strings.ToLower(path.Ext(name))))
}

// follow runs a command that writes to a file, and shows the watcher that file as it grows.
func (j *journal) follow(ctx context.Context, b *box, file string, run func() (reply, error)) (reply, error) {
	if j.watcher == nil {
		return run()
	}
	f := &follower{log: j, box: b, file: file}
	running, ended := context.WithCancel(ctx)
	defer ended()
	var following sync.WaitGroup
	following.Go(func() {
		// The command runs on if its log cannot be shown.
		_ = guard.Run(func() error {
			for sleep.For(running, followInterval) == nil {
				f.showNew(ctx, false)
			}
			return nil
		})
	})
	got, err := run()
	ended()
	following.Wait()
	if err == nil && got.facts[factNoLog] == "" {
		f.showNew(ctx, true)
	}
	return got, err
}

// follower shows each line of a file once.
type follower struct {
	log  *journal
	box  *box
	file string
	// shown is the masked text that the watcher has had. full is set once the watcher will get no more.
	shown string
	full  bool
}

// showNew shows the lines that the file has gained. A line without an end may hold half a secret, and waits.
func (f *follower) showNew(ctx context.Context, final bool) {
	if f.full {
		return
	}
	file, err := f.box.Download(ctx, f.file)
	if err != nil {
		return
	}
	defer file.Close()
	raw, _ := io.ReadAll(io.LimitReader(file, maxFollowed)) // what came is worth showing
	f.full = len(raw) == maxFollowed
	text := string(raw)
	if f.full || !final {
		text = text[:strings.LastIndexByte(text, '\n')+1]
	}
	text = f.log.clean.text(text, false)
	// If the file does not begin as it did, it was an earlier step's, and has been replaced.
	added := strings.TrimPrefix(text, f.shown)
	f.shown = text
	if f.full {
		added += fmt.Sprintf("[the rest is in %s]\n", f.file)
	}
	if added != "" {
		f.log.watcher.Output(f.log.outcome.Title(), added)
	}
}
