package opensandbox

import (
	"cmp"
	"strconv"

	sdk "github.com/alibaba/OpenSandbox/sdks/sandbox/go"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/sandbox"
)

const mibPerGiB = 1024

// resources is the size of a sandbox. A zero amount is left to the server.
type resources struct {
	CPUs      float64
	MemoryMiB int
	DiskGiB   int
	GPUs      int
	GPUType   string
}

// resourceOverride replaces the parts of a size for which it is not nil.
type resourceOverride struct {
	CPUs      *float64
	MemoryMiB *int
	DiskGiB   *int
	GPUs      *int
	GPUType   *string
}

func (o resourceOverride) apply(size resources) resources {
	return resources{
		CPUs:      *cmp.Or(o.CPUs, &size.CPUs),
		MemoryMiB: *cmp.Or(o.MemoryMiB, &size.MemoryMiB),
		DiskGiB:   *cmp.Or(o.DiskGiB, &size.DiskGiB),
		GPUs:      *cmp.Or(o.GPUs, &size.GPUs),
		GPUType:   *cmp.Or(o.GPUType, &size.GPUType),
	}
}

// limits returns the size that Gym would ask for.
func (o requestOptions) limits(spec sandbox.Spec) resources {
	size := resources{
		CPUs:      cmp.Or(spec.CPUs, episode.DefaultCPUs),
		MemoryMiB: int(cmp.Or(spec.MemoryMB, episode.DefaultMemoryMB)),
		DiskGiB:   int((spec.StorageMB + mibPerGiB - 1) / mibPerGiB),
		GPUs:      spec.GPUs,
	}
	if o.RequestGPUType && spec.GPUs > 0 && len(spec.GPUTypes) > 0 {
		size.GPUType = spec.GPUTypes[0]
	}
	// A sidecar has its size from the Compose file alone.
	if spec.Role == episode.Main || spec.Role == "verifier" {
		return o.Override.apply(size)
	}
	return size
}

// shrinks reports whether the override takes away memory or storage that a sandbox asks for.
func (o requestOptions) shrinks(spec sandbox.Spec) bool {
	size := o.limits(spec)
	return size.MemoryMiB > 0 && int64(size.MemoryMiB) < spec.MemoryMB || size.DiskGiB > 0 && int64(size.DiskGiB)*mibPerGiB < spec.StorageMB
}

// cappedAt lowers the requests to the limits, since Kubernetes refuses a sandbox that reserves more than it may use.
func (r resources) cappedAt(limits resources) resources {
	r.CPUs = min(r.CPUs, cmp.Or(limits.CPUs, r.CPUs))
	r.MemoryMiB = min(r.MemoryMiB, cmp.Or(limits.MemoryMiB, r.MemoryMiB))
	r.DiskGiB = min(r.DiskGiB, cmp.Or(limits.DiskGiB, r.DiskGiB))
	r.GPUs = min(r.GPUs, limits.GPUs)
	return r
}

func (r resources) quantities() sdk.ResourceLimits {
	values := sdk.ResourceLimits{}
	if r.CPUs > 0 {
		values["cpu"] = strconv.FormatFloat(r.CPUs, 'f', -1, 64)
	}
	if r.MemoryMiB > 0 {
		values["memory"] = strconv.Itoa(r.MemoryMiB) + "Mi"
	}
	if r.DiskGiB > 0 {
		values["ephemeral-storage"] = strconv.Itoa(r.DiskGiB) + "Gi"
	}
	if r.GPUs > 0 {
		values["gpu"] = strconv.Itoa(r.GPUs)
	}
	if r.GPUType != "" {
		values["gpu_type"] = r.GPUType
	}
	return values
}
