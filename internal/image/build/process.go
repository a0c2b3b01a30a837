package build

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"github.com/gym-prepare/gym/internal/environ"
)

// stopDelay lets a builder clean up after SIGTERM before its group is killed.
const stopDelay = time.Second

// runGroup runs argv in a process group of its own, none of which outlives it.
func runGroup(ctx context.Context, env environ.Env, dir string, stdout, stderr io.Writer, argv []string) error {
	command := exec.CommandContext(ctx, argv[0], argv[1:]...)
	command.Env = env.List()
	command.Dir = dir
	command.Stdout, command.Stderr = stdout, stderr
	command.SysProcAttr = groupAttributes()
	command.Cancel = func() error {
		// podman gives a RUN line a session of its own, and leaves it running when it is told to stop.
		detached := groupsBelow(command.Process.Pid)
		err := syscall.Kill(-command.Process.Pid, syscall.SIGTERM)
		for _, group := range detached {
			_ = syscall.Kill(-group, syscall.SIGKILL) // it may just have ended
		}
		return err
	}
	command.WaitDelay = stopDelay
	// Linux sends Pdeathsig when the thread that started the process ends, so that thread must live as long as the process.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := command.Run()
	if command.Process != nil {
		_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL) // usually there is none left
	}
	if errors.Is(err, exec.ErrWaitDelay) {
		return nil // it succeeded, and only a straggler held its output open
	}
	return err
}

// groupsBelow returns the process groups that descendants of a process lead.
// It finds none without /proc, where RUN lines run in a virtual machine anyway.
func groupsBelow(root int) (groups []int) {
	entries, _ := os.ReadDir("/proc")
	children := map[int][]int{}
	leadsGroup := map[int]bool{}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		var state string
		var parent, group int
		// The fields follow the program's name, which may hold anything.
		if _, err := fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &parent, &group); err == nil {
			children[parent] = append(children[parent], pid)
			leadsGroup[pid] = group == pid
		}
	}
	for queue := children[root]; len(queue) > 0; queue = queue[1:] {
		pid := queue[0]
		queue = append(queue, children[pid]...)
		if leadsGroup[pid] {
			groups = append(groups, pid)
		}
	}
	return groups
}
