package docker

import (
	"crypto/rand"
	"errors"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// The labels on all that a run makes. Later versions must go on reading them.
const (
	// labelRun holds the run's id, with which the object's name also begins.
	labelRun = "gym-prepare.run"
	// The next four say which process the run is, as the fields of process do.
	labelMachine = "gym-prepare.machine"
	labelSpace   = "gym-prepare.pid-space"
	labelPID     = "gym-prepare.pid"
	labelStart   = "gym-prepare.pid-start"
	// labelExpires is on containers: the Unix time after which the run has no use for one.
	labelExpires = "gym-prepare.expires"
	// labelHelper marks a container of our own, which is no sandbox.
	labelHelper = "gym-prepare.helper"
	// labelTask and labelRole are for a person who looks at the engine.
	labelTask = "gym-prepare.task"
	labelRole = "gym-prepare.role"
)

// run identifies one run of this program, in the labels of all that its provider makes.
type run struct {
	id      string
	process process
}

// process names a process so that another can tell whether it still runs. A field that is not known is empty.
type process struct {
	// machine stays the same when the machine is restarted.
	machine string
	// space is the boot id and the pid namespace, as BOOT/NAMESPACE. A pid can be looked up only from within the same space.
	space string
	pid   int
	// start tells the process from a later one with the same pid.
	start string
}

func newRun() run {
	self := process{machine: machineID(), space: pidSpace(), pid: os.Getpid()}
	self.start, _ = processStart(self.pid)
	return run{id: randomWord(12), process: self}
}

func randomWord(length int) string { return strings.ToLower(rand.Text()[:length]) }

func namePrefix(runID string) string { return "gym-" + runID + "-" }

func (r run) labels() map[string]string {
	return map[string]string{
		labelRun:     r.id,
		labelMachine: r.process.machine,
		labelSpace:   r.process.space,
		labelPID:     strconv.Itoa(r.process.pid),
		labelStart:   r.process.start,
	}
}

func runOf(labels map[string]string) run {
	pid, _ := strconv.Atoi(labels[labelPID]) // 0 stands for one that is not known
	owner := process{machine: labels[labelMachine], space: labels[labelSpace], pid: pid, start: labels[labelStart]}
	return run{id: labels[labelRun], process: owner}
}

// overdue is how long past their expiry the containers of a run that we cannot see are left alone.
// It allows for clocks that differ, and for a laptop that has slept.
const overdue = 24 * time.Hour

// abandoned reports whether the run that made these objects is surely over, as far as self can tell.
func abandoned(objects []object, self process, now time.Time) bool {
	owner := runOf(objects[0].labels).process
	if owner.space != "" && owner.space == self.space && owner.pid > 0 {
		return owner.ended()
	}
	ownerBoot, _, _ := strings.Cut(owner.space, "/")
	ourBoot, _, _ := strings.Cut(self.space, "/")
	if owner.machine != "" && owner.machine == self.machine && ownerBoot != "" && ourBoot != "" && ownerBoot != ourBoot {
		return true
	}

	// The run is on another machine or in another container. A live one would have removed its expired sandboxes.
	expired := false
	for _, o := range objects {
		if o.kind != kindContainer || o.labels[labelHelper] != "" {
			continue
		}
		expires, err := strconv.ParseInt(o.labels[labelExpires], 10, 64)
		if err != nil || now.Sub(time.Unix(expires, 0)) < overdue {
			return false
		}
		expired = true
	}
	return expired
}

// ended reports whether a process of our own pid space is gone.
func (p process) ended() bool {
	if errors.Is(syscall.Kill(p.pid, 0), syscall.ESRCH) {
		return true
	}
	start, zombie := processStart(p.pid)
	return zombie || start != "" && p.start != "" && start != p.start
}
