package requirements

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/episode"
)

// capacity is the most that any task asks of a cluster.
type capacity struct {
	// sandbox bounds the size of a node, and group the room that one episode takes.
	sandbox, group peaks
	// gpuTasks maps a need, such as "2 GPUs (H100)", to the tasks that have a sandbox with it.
	gpuTasks map[string][]string
}

// peaks holds the largest amount of each resource. They may come from different tasks.
type peaks struct {
	sandboxes peak
	cpus      peak
	memoryMB  peak
	storageMB peak
	gpus      peak
}

// peak is the largest amount so far, and the tasks that ask for it.
type peak struct {
	amount float64
	users
}

func (p *peak) add(id string, amount float64) {
	if amount > p.amount {
		*p = peak{amount: amount}
	}
	if amount == p.amount {
		p.users.add(id)
	}
}

func (p *peaks) add(id string, asked episode.Resources) {
	p.sandboxes.add(id, float64(asked.Sandboxes))
	p.cpus.add(id, asked.CPUs)
	p.memoryMB.add(id, asked.MemoryMB)
	p.storageMB.add(id, asked.StorageMB)
	p.gpus.add(id, asked.GPUs)
}

func (c *capacity) add(e *episode.Episode) {
	c.group.add(e.TaskID, episode.ResourcesOf(e.Sandboxes...))
	for _, sandbox := range e.AllSandboxes() {
		asked := episode.ResourcesOf(sandbox)
		c.sandbox.add(e.TaskID, asked)
		if asked.GPUs == 0 {
			continue
		}
		need := counted(asked.GPUs, "GPU")
		if len(sandbox.Size.GPUTypes) > 0 {
			need += display.Sprintf(" (%s)", strings.Join(sandbox.Size.GPUTypes, " or "))
		}
		c.gpuTasks[need] = append(c.gpuTasks[need], e.TaskID)
	}
}

func (c *capacity) write(out *strings.Builder) {
	if c.sandbox.sandboxes.amount == 0 {
		return
	}
	heading(out, fmt.Sprintf("The largest sandbox, which a node must have room for "+
		"(one with no size counts as %d CPU and %d MB):", episode.DefaultCPUs, episode.DefaultMemoryMB))
	c.sandbox.writeSizes(out)
	comment(out, "Every sandbox fits `"+c.nodeFlag()+"`. Give validate your own nodes' size to find the tasks that do not.")

	if c.group.sandboxes.amount > 1 {
		heading(out, "The largest group, which is the most that one episode takes of the cluster:")
		c.group.sandboxes.write(out, number(c.group.sandboxes.amount)+" sandboxes")
		c.group.writeSizes(out)
	}
	if len(c.gpuTasks) > 0 {
		heading(out, "Tasks that need GPUs, by what one sandbox asks for. They run on the sandbox block's "+
			"cluster, unless the Harbor server's gpu_sandbox_provider names another block:")
	}
	for _, need := range slices.Sorted(maps.Keys(c.gpuTasks)) {
		ids := slices.Compact(slices.Sorted(slices.Values(c.gpuTasks[need])))
		item(out, need+", "+display.Count(len(ids), "task")+": "+strings.Join(ids, ", "))
	}
}

// nodeFlag returns the smallest --node that every sandbox fits.
func (c *capacity) nodeFlag() string {
	largest := c.sandbox
	return fmt.Sprintf("--node cpus=%s,memory=%sMiB,gpus=%s",
		number(largest.cpus.amount), number(math.Ceil(largest.memoryMB.amount)), number(largest.gpus.amount))
}

func (p *peaks) writeSizes(out *strings.Builder) {
	p.cpus.write(out, counted(p.cpus.amount, "CPU"))
	p.memoryMB.write(out, number(math.Ceil(p.memoryMB.amount))+" MB of memory")
	p.storageMB.write(out, number(math.Ceil(p.storageMB.amount))+" MB of storage")
	p.gpus.write(out, counted(p.gpus.amount, "GPU"))
}

// write lists the peak under that text, unless no task asks for any.
func (p *peak) write(out *strings.Builder, text string) {
	if p.amount > 0 {
		item(out, text+" ("+p.String()+")")
	}
}

func number(amount float64) string { return strconv.FormatFloat(amount, 'f', -1, 64) }

// counted returns "1 CPU" or "0.5 CPUs".
func counted(amount float64, noun string) string {
	if amount == 1 {
		return "1 " + noun
	}
	return number(amount) + " " + noun + "s"
}
