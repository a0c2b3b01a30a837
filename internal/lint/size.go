package lint

import (
	"cmp"
	"strconv"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
)

// minMemoryMB is the least memory in which a sandbox can be meant to run.
const minMemoryMB = 32

// checkSizes reports the sizes that cannot be meant.
func (c *checker) checkSizes() {
	for sandbox := range sandboxes(c.Episode) {
		size := sandbox.Size
		c.checkPositive(size.CPUs, "CPUs")
		c.checkPositive(size.MemoryMB, "MB of memory")
		c.checkPositive(size.StorageMB, "MB of storage")
		if size.GPUs.Value != 0 {
			c.checkPositive(size.GPUs, "GPUs")
		}
		if memory := size.MemoryMB; memory.Pos.File != nil && memory.Value > 0 && memory.Value < minMemoryMB {
			c.Add(finding.TaskResources, memory.Pos, "%s MB of memory is too little to run anything", number(memory.Value)).
				Fix("check the unit: 2 GB is memory_mb = 2048 in task.toml, and 2g in a Compose file")
		}
	}
}

func (c *checker) checkPositive(amount episode.Amount, unit string) {
	if amount.Pos.File != nil && amount.Value <= 0 {
		c.Add(finding.TaskResources, amount.Pos, "a sandbox cannot have %s %s", number(amount.Value), unit).
			Fix("write a positive amount, or leave it out for the default")
	}
}

func number(value float64) string { return strconv.FormatFloat(value, 'g', 10, 64) }

// Node is the largest sandbox that a cluster can give. A nil part has no limit.
type Node struct {
	CPUs, MemoryMB, GPUs *float64
}

// CheckNode reports the sandboxes that fit on no node.
func CheckNode(e *episode.Episode, node Node) finding.List {
	var findings finding.List
	for sandbox := range sandboxes(e) {
		check := func(amount episode.Amount, otherwise float64, limit *float64, unit string) {
			asked := cmp.Or(amount.Value, otherwise)
			if limit == nil || asked <= *limit {
				return
			}
			pos := amount.Pos
			verb := "asks for"
			if amount.Value == 0 {
				verb = "gets Gym's default of"
			}
			if pos.File == nil {
				pos = cmp.Or(sandbox.Pos, e.Pos)
			}
			findings.Add(finding.ProviderNodeSize, pos, "sandbox %q %s %s %s, but a node has %s", sandbox.Name, verb, number(asked), unit, number(*limit)).
				For(sandbox.Name).Fix("ask for less, or run the task on a cluster with larger nodes")
		}
		check(sandbox.Size.CPUs, episode.DefaultCPUs, node.CPUs, "CPUs")
		check(sandbox.Size.MemoryMB, episode.DefaultMemoryMB, node.MemoryMB, "MB of memory")
		check(sandbox.Size.GPUs, 0, node.GPUs, "GPUs")
	}
	return findings
}
