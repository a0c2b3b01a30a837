package docker

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strconv"
	"strings"
)

// machineID is a hash, since the machine's id is not for others to read. The
// host name is part of it because clones of one disk may share that id.
func machineID() string {
	id, _ := os.ReadFile("/etc/machine-id")
	host, _ := os.Hostname()
	if strings.TrimSpace(string(id)) == "" || host == "" {
		return ""
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(append(id, host...)))
}

func pidSpace() string {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	pids, _ := os.Readlink("/proc/self/ns/pid")
	// A time namespace shifts the start times that a process reads. Old kernels have none.
	clock, _ := os.Readlink("/proc/self/ns/time")
	// This differs if /proc was mounted for another namespace, whose pids are not ours.
	self, _ := os.Readlink("/proc/self")
	if len(boot) == 0 || pids == "" || self != strconv.Itoa(os.Getpid()) {
		return ""
	}
	return strings.TrimSpace(string(boot)) + "/" + pids + clock
}

// processStart returns when a process began, in clock ticks, or nothing if we may not know.
func processStart(pid int) (start string, zombie bool) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	// The fields are counted from the end of the program's name, which may hold blanks.
	const stateField, startField = 0, 19
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if len(fields) <= startField {
		return "", false
	}
	return fields[startField], fields[stateField] == "Z"
}
