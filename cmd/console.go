package cmd

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/gym-prepare/gym/internal/environ"
)

// barDelay keeps a bar from flashing by in a run that is over at once.
const barDelay = 200 * time.Millisecond

// console is standard error: messages, and on a terminal a progress bar beneath them.
type console struct {
	out      io.Writer
	terminal bool

	mutex sync.Mutex
	stage string
	done  int
	bar   *progressbar.ProgressBar
	// delayed draws the bar if the stage outlasts barDelay.
	delayed *time.Timer
}

func isTerminal(stream io.Writer, env environ.Env) bool {
	file, ok := stream.(*os.File)
	return ok && env["TERM"] != "dumb" && term.IsTerminal(int(file.Fd()))
}

func newConsole(out io.Writer, env environ.Env) *console {
	return &console{out: out, terminal: isTerminal(out, env)}
}

func (c *console) say(message string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.bar != nil {
		_ = c.bar.Clear()
		defer c.bar.RenderBlank() //nolint:errcheck // there is nowhere else to report it
	}
	_, _ = fmt.Fprintln(c.out, message)
}

func (c *console) progress(stage string, done, total int) {
	if !c.terminal {
		return
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if stage != c.stage {
		c.clear()
		c.stage, c.delayed = stage, time.AfterFunc(barDelay, func() { c.draw(stage, total) })
	}
	if c.done = max(c.done, done); c.bar != nil {
		_ = c.bar.Set(c.done)
	}
}

func (c *console) draw(stage string, total int) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.stage == stage && c.done < total {
		c.bar = progressbar.NewOptions(total, progressbar.OptionSetWriter(c.out), progressbar.OptionSetDescription(stage), progressbar.OptionShowCount(),
			progressbar.OptionSetWidth(30), progressbar.OptionSetPredictTime(false), progressbar.OptionClearOnFinish(), progressbar.OptionThrottle(50*time.Millisecond))
		_ = c.bar.Set(c.done)
		_ = c.bar.RenderBlank()
	}
}

func (c *console) endProgress() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.clear()
}

func (c *console) clear() {
	if c.delayed != nil {
		c.delayed.Stop()
	}
	if c.bar != nil {
		_, _ = io.WriteString(c.out, "\r\x1b[K") // the bar's own Clear would leave the echo of a Ctrl-C
	}
	c.stage, c.done, c.bar = "", 0, nil
}
