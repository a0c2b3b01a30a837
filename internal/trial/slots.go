package trial

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/sandbox"
)

const (
	// clusterJobs is the default number of episodes where the sandboxes do not share a machine.
	clusterJobs = 8
	// jobsPerCPU is above 1 because an episode spends much of its time waiting.
	jobsPerCPU = 2
	// maxOutages is how many tasks in a row may find the provider down before we stop asking.
	maxOutages = 5
)

// slots bounds the episodes that run at once, by their number and by the memory of their sandboxes.
type slots struct {
	sized sync.Once
	jobs  *semaphore.Weighted
	// memory hands out memoryMB. That is 0, and bounds nothing, if the user chose the number of jobs or the sandboxes share no machine.
	memory   *semaphore.Weighted
	memoryMB int64
}

func (s *slots) size(ctx context.Context, options Options) {
	jobs := options.Jobs
	if machine, ok := options.Provider.(sandbox.Sized); ok && jobs <= 0 {
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		// If the engine does not answer, the first episode will say so.
		cpus, memoryMB, _ := machine.Capacity(ctx)
		jobs = jobsPerCPU * max(cpus, 1)
		s.memoryMB = memoryMB
	}
	if jobs <= 0 {
		jobs = clusterJobs
	}
	s.jobs = semaphore.NewWeighted(int64(jobs))
	s.memory = semaphore.NewWeighted(s.memoryMB)
}

// acquire waits until an episode may start. One that needs more memory than there is runs alone.
func (s *slots) acquire(ctx context.Context, options Options, ep *episode.Episode) (release func(), err error) {
	s.sized.Do(func() { s.size(ctx, options) })
	if err := s.jobs.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	need := min(peakMemoryMB(ep), s.memoryMB)
	if err := s.memory.Acquire(ctx, need); err != nil {
		s.jobs.Release(1)
		return nil, err
	}
	return func() {
		s.memory.Release(need)
		s.jobs.Release(1)
	}, nil
}

// peakMemoryMB returns the most that an episode's sandboxes may hold at one time.
func peakMemoryMB(ep *episode.Episode) int64 {
	var group int64
	for _, def := range ep.Sandboxes {
		group += memoryMB(def)
	}
	peak := group
	for i, step := range ep.Steps {
		switch {
		case step.Verifier.Sandbox == nil:
		case i == len(ep.Steps)-1: // the group is stopped first
			peak = max(peak, memoryMB(step.Verifier.Sandbox))
		default:
			peak = max(peak, group+memoryMB(step.Verifier.Sandbox))
		}
	}
	return peak
}

// outages counts the tasks in a row whose episodes the provider could not start.
type outages struct {
	mutex sync.Mutex
	tasks map[string]bool
	last  error
}

func (o *outages) note(task string, err error) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if o.tasks == nil {
		o.tasks = map[string]bool{}
	}
	o.tasks[task] = true
	o.last = err
}

func (o *outages) reset() {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	clear(o.tasks)
}

// persistent returns the last outage once maxOutages tasks in a row have had one, and otherwise nil.
func (o *outages) persistent() error {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if len(o.tasks) < maxOutages {
		return nil
	}
	return o.last
}
