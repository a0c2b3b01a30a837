package trial

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/guard"
)

const (
	// followInterval is how often the log of a running command is read for a watcher.
	followInterval = time.Second
	// maxFollowed bounds what a watcher is shown of one log, which is read from its start each time.
	maxFollowed = 1 << 20
)

// runRecorded runs a command that has no log of its own, and keeps the end of its output.
func (p *play) runRecorded(ctx context.Context, b *box, title string, c command) (reply, error) {
	var log string
	if p.options.Watcher != nil {
		log = b.tempFile("log")
		c.script = logged(c.script, log)
	}
	got, err := p.following(ctx, b, log, func() (reply, error) { return b.run(ctx, c) })
	if err == nil {
		p.logs.append(setupLog, fmt.Sprintf("$ %s\n%s\n", display.Printable(title), got.text))
	}
	return got, err
}

// following runs a command that writes to a log, and shows the watcher that log as it grows.
func (p *play) following(ctx context.Context, b *box, log string, run func() (reply, error)) (reply, error) {
	if p.options.Watcher == nil {
		return run()
	}
	f := &follower{play: p, box: b, log: log}
	ended := make(chan struct{})
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		// The command runs on if its log cannot be shown.
		_ = guard.Run(func() error { return f.follow(ctx, ended) })
	}()
	got, err := run()
	close(ended)
	<-stopped
	if err == nil {
		f.showNew(ctx, true)
	}
	return got, err
}

// follower shows each line of a log once.
type follower struct {
	play *play
	box  *box
	log  string
	// shown is the clean text that the watcher has had, and full is set once that is all that it will get.
	shown string
	full  bool
}

func (f *follower) follow(ctx context.Context, ended <-chan struct{}) error {
	ticker := time.NewTicker(followInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			f.showNew(ctx, false)
		case <-ended:
			return nil
		}
	}
}

// showNew shows the lines that the log has gained. A line without an end may hold half a secret, and waits.
func (f *follower) showNew(ctx context.Context, final bool) {
	if f.full {
		return
	}
	file, err := f.box.Download(ctx, f.log)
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
	text = f.play.clean.text(text, false)
	// If the log does not begin as it did, it was an earlier step's, and has been replaced.
	added := strings.TrimPrefix(text, f.shown)
	f.shown = text
	if f.full {
		added += fmt.Sprintf("[the rest is in %s]\n", f.log)
	}
	if added != "" {
		f.play.options.Watcher.Output(f.play.outcome.Name, added)
	}
}
