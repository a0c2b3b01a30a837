package cmd

import (
	"os"
	"os/signal"
	"strings"
	"syscall"

	"golang.org/x/term"

	"github.com/gym-prepare/gym/internal/sandbox"
)

// attachTerminal gives standard input and output to a shell. A terminal is put
// in raw mode meanwhile, so that keys such as Ctrl-C go to the shell and not to us.
func attachTerminal(a *app, run func(sandbox.Terminal) error) error {
	a.console.endProgress()
	terminal := sandbox.Terminal{In: a.Stdin, Out: a.Stdout}
	if terminal.In == nil {
		terminal.In = strings.NewReader("")
	}
	file, ok := a.Stdin.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) {
		return run(terminal)
	}
	fd := int(file.Fd())
	oldState, err := term.MakeRaw(fd)
	if err != nil {
		return err
	}
	defer term.Restore(fd, oldState) //nolint:errcheck // a terminal that is gone needs no restoring

	done := make(chan struct{})
	defer close(done)
	sizes := make(chan sandbox.WindowSize)
	go sendWindowSizes(fd, sizes, done)
	terminal.Sizes = sizes
	return run(terminal)
}

// sendWindowSizes sends a terminal's size now, and whenever it changes.
func sendWindowSizes(fd int, sizes chan<- sandbox.WindowSize, done <-chan struct{}) {
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)
	for {
		size := sandbox.WindowSize{Columns: 80, Rows: 24}
		if columns, rows, err := term.GetSize(fd); err == nil && columns > 0 {
			size = sandbox.WindowSize{Columns: columns, Rows: rows}
		}
		select {
		case sizes <- size:
		case <-done:
			return
		}
		select {
		case <-resized:
		case <-done:
			return
		}
	}
}
