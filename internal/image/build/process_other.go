//go:build !linux

package build

import "syscall"

// groupAttributes gives a builder a process group of its own.
func groupAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
