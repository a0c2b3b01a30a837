// Command gym prepares and validates Harbor task datasets for NVIDIA NeMo Gym.
package main

import (
	"context"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/gym-prepare/gym/cmd"
)

// version is set by the Makefile.
var version string

func main() {
	// The ballast is never touched, so it takes no memory. It makes the collector wait
	// for that much garbage, where a small heap would be collected every few dozen tasks.
	ballast := make([]byte, 32<<20)
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	// Builders have their own process groups, so we must pass a hangup on, unless nohup said to ignore it.
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	// A second interrupt ends the program at once.
	context.AfterFunc(ctx, stop)
	status := cmd.Run(ctx, cmd.Process{Args: os.Args, Env: os.Environ(), Stdout: os.Stdout, Stderr: os.Stderr, Exec: syscall.Exec, Version: version})
	runtime.KeepAlive(ballast)
	os.Exit(status)
}
