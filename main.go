// Command gym prepares and validates Harbor task datasets for NVIDIA NeMo Gym.
package main

import (
	"context"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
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
	if os.Getenv("GOGC") == "" {
		paceCollector()
	}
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
	os.Exit(status)
}

// paceCollector lets garbage grow to the size of the live heap, as Go does, and by extraGarbage more.
// Nearly all that a task allocates is soon garbage, so the collector would otherwise run every few dozen tasks.
func paceCollector() {
	const (
		extraGarbage = 20 << 20
		// minHeap is what Go takes a smaller heap for.
		minHeap = 4 << 20
	)
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(100 + int(100*extraGarbage/max(live[0].Value.Uint64(), minHeap)))
	// The sample is garbage from here on, so this runs again after the next collection.
	runtime.AddCleanup(&live[0], func(struct{}) { paceCollector() }, struct{}{})
}
