package docker

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/gym-prepare/gym/internal/sandbox"
)

// diagnoseTimeout allows for a sandbox that is too broken to answer.
const diagnoseTimeout = 20 * time.Second

// Diagnose names what this machine, or the sandbox's own size, may have had to do with a failure.
func (c *container) Diagnose(ctx context.Context) error {
	if cause := context.Cause(c.life); cause != nil && !errors.Is(cause, errClosed) {
		return cause
	}
	if withheld := c.withheldCapabilities(); len(withheld) > 0 {
		return fmt.Errorf("%w, so its sandbox ran without %s, with which it could lift the fence",
			sandbox.ErrUntrusted, strings.Join(withheld, " and "))
	}
	if asked, given := c.memoryMB(); given < asked {
		return fmt.Errorf("%d MB of memory is %w, which has %d MB", asked, sandbox.ErrUnsupported, given)
	}
	if c.lackedRoom.Load() {
		return errDiskFull
	}
	ctx, cancel := context.WithTimeout(ctx, diagnoseTimeout)
	defer cancel()
	if err := c.memoryFailure(ctx); err != nil {
		return err
	}
	switch {
	case c.network.unfenced:
		return fmt.Errorf("%w: this engine cannot be fenced, so the sandbox had no route out", sandbox.ErrUnfenced)
	case c.network.holder != nil && !c.network.internal && c.network.holder.hasRefused():
		return fmt.Errorf("%w: the fence kept the sandbox from this machine or a private address", sandbox.ErrUnfenced)
	}
	return nil
}

// memoryCounters is a script that prints the memory counters of the sandbox's cgroup, of version 2 or 1, as NAME VALUE.
const memoryCounters = `exec 2>/dev/null; cd /sys/fs/cgroup || exit
for file in memory.events memory/memory.oom_control; do while read -r line; do echo "$line"; done <$file; done
for file in limit_in_bytes max_usage_in_bytes; do read -r line <memory/memory.$file && echo "$file $line"; done`

// memoryFailure returns an error if the kernel has killed a process of the sandbox for want of memory.
func (c *container) memoryFailure(ctx context.Context) error {
	result, err := c.run(ctx, request{script: memoryCounters, plainShell: true})
	if err == nil {
		return readMemoryCounters(string(result.Output))
	}
	details, err := c.engine.inspectContainer(ctx, c.name, false)
	if details.State.OOMKilled {
		return sandbox.ErrOutOfMemory
	}
	return err
}

var errEngineMemory = errors.New("the engine's machine ran out of memory; lower --trial-jobs, or give it more")

func readMemoryCounters(text string) error {
	counters := map[string]int64{}
	for line := range strings.Lines(text) {
		var name string
		var value int64
		if _, err := fmt.Sscan(line, &name, &value); err == nil {
			counters[name] = value
		}
	}
	limit := counters["limit_in_bytes"]
	switch {
	case counters["oom_kill"] == 0:
		return nil
	case counters["oom"] > 0, limit > 0 && counters["max_usage_in_bytes"] >= limit-limit/100:
		return sandbox.ErrOutOfMemory
	}
	// The sandbox never reached its own limit.
	return errEngineMemory
}
