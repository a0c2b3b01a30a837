package lint

import (
	"strconv"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
)

// minMemoryMB is the least memory in which a sandbox can be meant to run.
const minMemoryMB = 32

// sizeRules judge the resources that a task asks for.
type sizeRules struct{ *checker }

// checkSizes reports the sizes that cannot be meant.
func (c sizeRules) checkSizes() {
	for _, sandbox := range c.Episode.AllSandboxes() {
		size := sandbox.Size
		c.checkPositive(size.CPUs, "CPUs")
		c.checkPositive(size.MemoryMB, "MB of memory")
		c.checkPositive(size.StorageMB, "MB of storage")
		if size.GPUs.Value != 0 {
			c.checkPositive(size.GPUs, "GPUs")
		}
		if memory := size.MemoryMB; memory.Pos.File != nil && memory.Value > 0 && memory.Value < minMemoryMB {
			c.Add(finding.TaskResources, memory.Pos,
				"%s MB of memory is too little to run anything", number(memory.Value)).
				Fix("check the unit: 2 GB is memory_mb = 2048 in task.toml, and 2g in a Compose file")
		}
	}
}

func (c sizeRules) checkPositive(amount episode.Amount, unit string) {
	if amount.Pos.File != nil && amount.Value <= 0 {
		c.Add(finding.TaskResources, amount.Pos, "a sandbox cannot have %s %s", number(amount.Value), unit).
			Fix("write a positive amount, or leave it out for the default")
	}
}

func number(value float64) string { return strconv.FormatFloat(value, 'g', 10, 64) }
