package docker

import (
	"strconv"

	"golang.org/x/sys/unix"
)

// machineID is empty, since macOS gives out no id of the machine without cgo.
func machineID() string { return "" }

func pidSpace() string {
	boot, _ := unix.Sysctl("kern.bootsessionuuid")
	return boot
}

// processStart returns when a process began, or nothing if we may not know.
func processStart(pid int) (start string, zombie bool) {
	const zombieState = 5
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return "", false
	}
	return strconv.FormatInt(info.Proc.P_starttime.Nano(), 10), info.Proc.P_stat == zombieState
}
