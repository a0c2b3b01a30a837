package cmd

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/progress"
	"github.com/gym-prepare/gym/internal/wrap"
)

// redrawDelay is how long after a change the bars are drawn. A run that is over sooner shows none.
const redrawDelay = 200 * time.Millisecond

// console is standard error: messages, and beneath them, on a terminal, a bar for each stage of the run.
type console struct {
	out      io.Writer
	env      environ.Env
	terminal bool

	mutex sync.Mutex
	// stages are in the order in which they began. Several may be under way at once.
	stages []progress.Update
	// drawn is the number of bars on the screen. The cursor is at the end of the last.
	drawn int
	// redraw is the timer of the next drawing, or nil if none is scheduled.
	redraw *time.Timer
}

func isTerminal(stream io.Writer, env environ.Env) bool {
	file, ok := stream.(*os.File)
	return ok && env["TERM"] != "dumb" && term.IsTerminal(int(file.Fd()))
}

// widthOf returns the columns that text on a stream should fit: COLUMNS, or else
// the terminal's. It returns 0 for a file or a pipe, whose lines stay whole.
func widthOf(stream io.Writer, env environ.Env) int {
	columns, err := strconv.Atoi(env["COLUMNS"])
	if err == nil && columns > 0 {
		return columns
	}
	return terminalWidth(stream)
}

func terminalWidth(stream io.Writer) int {
	file, ok := stream.(*os.File)
	if !ok {
		return 0
	}
	columns, _, err := term.GetSize(int(file.Fd()))
	if err != nil {
		return 0
	}
	return columns
}

func newConsole(out io.Writer, env environ.Env) *console {
	return &console{out: out, env: env, terminal: isTerminal(out, env)}
}

// say prints a message, wrapped to the terminal's width.
func (c *console) say(message string) {
	c.sayVerbatim(wrap.Text(message, widthOf(c.out, c.env)))
}

// sayVerbatim prints a message whose lines must stay whole, such as a command to paste or a program's output.
func (c *console) sayVerbatim(message string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.drawn > 0 {
		c.replaceBars(message+"\n", c.bars())
		return
	}
	_, _ = fmt.Fprintln(c.out, message) // there is nowhere else to report an error
}

// progress notes how far a stage has come. It is cheap, and may be called from several goroutines.
func (c *console) progress(now progress.Update) {
	if !c.terminal || now.Total <= 0 {
		return
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	i := slices.IndexFunc(c.stages, func(s progress.Update) bool { return s.Stage == now.Stage })
	switch {
	case i < 0:
		c.stages = append(c.stages, now)
	case now.Done >= c.stages[i].Done: // two goroutines' reports may arrive out of order
		c.stages[i] = now
	}
	c.drawSoon()
}

func (c *console) drawSoon() {
	if c.redraw == nil {
		c.redraw = time.AfterFunc(redrawDelay, c.draw)
	}
}

func (c *console) draw() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.redraw = nil
	c.replaceBars("", c.bars())
}

// endProgress takes the bars off the screen, and forgets their stages.
func (c *console) endProgress() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.redraw != nil {
		c.redraw.Stop()
		c.redraw = nil
	}
	c.stages = nil
	c.replaceBars("", nil)
}

// replaceBars erases the bars on the screen, and writes text and new bars in their place. One write avoids flicker.
func (c *console) replaceBars(text string, bars []string) {
	const (
		eraseLine = "\r\x1b[K"
		lineUp    = "\x1b[A"
	)
	erase := ""
	if c.drawn > 0 {
		erase = eraseLine + strings.Repeat(lineUp+eraseLine, c.drawn-1)
	}
	c.drawn = len(bars)
	frame := erase + text + strings.Join(bars, "\n")
	if frame != "" {
		_, _ = io.WriteString(c.out, frame) // there is nowhere else to report an error
	}
}

// bars returns a line for each stage. A line that the terminal wrapped could not be erased, so each is cut to fit.
func (c *console) bars() []string {
	nameWidth := 0
	for _, s := range c.stages {
		nameWidth = max(nameWidth, len(s.Stage.Name))
	}
	// The last columns stay free for the echo of a Ctrl-C.
	room := terminalWidth(c.out) - len("^C ")
	var bars []string
	for _, s := range c.stages {
		text := barOf(s, nameWidth)
		if s.Stage == progress.Trials {
			text += fmt.Sprintf("  %d running, %d passed, %d failed", s.Running, s.Done-s.Failed, s.Failed)
		}
		bar := []rune(text)
		if room > 0 && len(bar) > room {
			bar = bar[:room]
		}
		bars = append(bars, string(bar))
	}
	return bars
}

// barOf returns a line such as "builds  50% |██████████          | 4/8".
func barOf(s progress.Update, nameWidth int) string {
	// A ProgressBar draws only on the cursor's line, so the console takes its text and places it.
	bar := progressbar.NewOptions64(s.Total,
		progressbar.OptionSetWriter(io.Discard),
		progressbar.OptionSetDescription(fmt.Sprintf("%-*s", nameWidth, s.Stage.Name)),
		progressbar.OptionSetWidth(20),
		progressbar.OptionSetPredictTime(false),
		progressbar.OptionSetRenderBlankState(true),
	)
	_ = bar.Set64(min(s.Done, s.Total)) // it fails only beyond the total
	count := fmt.Sprintf("%d/%d", s.Done, s.Total)
	if s.Stage.InBytes {
		count = humanize.Bytes(uint64(s.Done)) + "/" + humanize.Bytes(uint64(s.Total))
	}
	return strings.TrimSpace(bar.String()) + " " + count
}
