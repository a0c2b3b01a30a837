package lint

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/docker/go-units"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
)

// Node is the largest sandbox that a cluster can give. A nil part has no limit.
type Node struct {
	CPUs, MemoryMB, GPUs *float64
}

// ParseNode reads cpus=N,memory=SIZE,gpus=N. Each part is optional.
func ParseNode(text string) (Node, error) {
	var node Node
	for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
		key, value, _ := strings.Cut(part, "=")
		key = strings.ToLower(strings.TrimSpace(key))
		value = strings.TrimSpace(value)
		amount, err := strconv.ParseFloat(value, 64)
		isNumber := err == nil && amount >= 0 && !math.IsInf(amount, 0)
		switch key {
		case "cpus":
			if !isNumber || amount == 0 {
				return Node{}, fmt.Errorf("cpus must be a positive number, not %q", value)
			}
			node.CPUs = &amount
		case "gpus":
			if !isNumber || amount != math.Trunc(amount) {
				return Node{}, fmt.Errorf("gpus must be a whole number, not %q", value)
			}
			node.GPUs = &amount
		case "memory":
			// Kubernetes writes 64Gi for Docker's 64G.
			size, err := units.RAMInBytes(strings.TrimSuffix(value, "i"))
			if isNumber || err != nil || size <= 0 {
				return Node{}, fmt.Errorf("memory must be a size with a unit, such as 64G, not %q", value)
			}
			node.MemoryMB = new(float64(size) / units.MiB)
		default:
			return Node{}, fmt.Errorf("%q is not cpus, memory or gpus; write it as cpus=16,memory=64G,gpus=0", key)
		}
	}
	return node, nil
}

// CheckNode reports the sandboxes that fit on no node.
func CheckNode(e *episode.Episode, node Node) finding.List {
	var findings finding.List
	for _, sandbox := range e.AllSandboxes() {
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
			if asked == 1 {
				unit = strings.TrimSuffix(unit, "s")
			}
			if pos.File == nil {
				pos = cmp.Or(sandbox.Pos, e.Pos)
			}
			findings.Add(finding.ProviderNodeSize, pos,
				"sandbox %q %s %s %s, but a node has %s", sandbox.Name, verb, number(asked), unit, number(*limit)).
				For(sandbox.Name).Fix("ask for less, or run the task on a cluster with larger nodes")
		}
		check(sandbox.Size.CPUs, episode.DefaultCPUs, node.CPUs, "CPUs")
		check(sandbox.Size.MemoryMB, episode.DefaultMemoryMB, node.MemoryMB, "MB of memory")
		check(sandbox.Size.GPUs, 0, node.GPUs, "GPUs")
	}
	return findings
}
