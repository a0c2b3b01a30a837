// Command gym prepares and validates Harbor task datasets for NVIDIA NeMo Gym.
package main

import (
	"context"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/gym-prepare/gym/cmd"
	"github.com/gym-prepare/gym/internal/image/build"
)

// version is set by the Makefile.
var version string

func main() {
	if len(os.Args) > 1 && os.Args[1] == build.FencedCommand {
		os.Exit(build.RunFenced(os.Args[2:], os.Environ(), os.Stderr))
	}
	// Nearly all that a task allocates is garbage once it is done, so the live heap stays small, and the collector
	// would run every few dozen tasks. The ballast counts as live, but is never touched, and so takes no memory.
	ballast := make([]byte, 16<<20)
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	// Builders have their own process groups, so we must pass a hangup on, unless nohup said to ignore it.
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	// Without this, a write to a closed pipe, as in `gym ... | head`, would end the program at once and leave its builders running.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	// A second interrupt ends the program at once.
	context.AfterFunc(ctx, stop)
	self, _ := os.Executable() // without it, builds get no route out
	status := cmd.Run(ctx, cmd.Process{Args: os.Args, Env: os.Environ(), Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Exec: syscall.Exec, Version: version, Self: self})
	runtime.KeepAlive(ballast)
	os.Exit(status)
}
