package build

import "syscall"

// groupAttributes gives a builder a process group of its own, and has it told to stop if we are killed.
func groupAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
}
