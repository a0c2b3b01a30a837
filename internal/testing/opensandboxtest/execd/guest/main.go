// Command guest is the stand-in for execd that runs inside a container. It has the
// image's user, so the kernel gives it the limits that the real daemon has.
//
// Its one argument is the path of the socket to listen on.
package main

import (
	"context"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/gym-prepare/gym/internal/testing/opensandboxtest/execd"
)

func main() {
	listener, err := net.Listen("unix", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(http.Serve(listener, execd.Handler(container{})))
}

// container is the machine that this program runs on.
type container struct{}

func (container) Start(command execd.Command) (execd.Process, error) {
	if command.Dir != "" {
		info, err := os.Stat(command.Dir)
		if err != nil || !info.IsDir() {
			return nil, execd.ErrNoDir
		}
	}
	output, err := os.CreateTemp("", "*.output")
	if err != nil {
		return nil, err
	}
	defer output.Close()

	shell := "sh"
	if _, err := exec.LookPath("bash"); err == nil {
		shell = "bash"
	}
	timeout := 24 * time.Hour
	if command.TimeoutMS > 0 {
		timeout = time.Duration(command.TimeoutMS) * time.Millisecond
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	child := exec.CommandContext(ctx, shell, "-c", command.Script)
	child.Env = child.Environ()
	for name, value := range command.Env {
		child.Env = append(child.Env, name+"="+value)
	}
	child.Dir = command.Dir
	child.Stdout = output
	child.Stderr = output
	child.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Credential: credential(command.UID)}
	if err := child.Start(); err != nil {
		cancel()
		return nil, err
	}
	return &process{child: child, cancel: cancel, output: output.Name()}, nil
}

// credential also sets the groups, which a daemon that is not root may not do even for its own uid.
func credential(uid *uint32) *syscall.Credential {
	if uid == nil {
		return nil
	}
	gid := 0
	if account, err := user.LookupId(strconv.Itoa(int(*uid))); err == nil {
		gid, _ = strconv.Atoi(account.Gid)
	}
	return &syscall.Credential{Uid: *uid, Gid: uint32(gid)}
}

type process struct {
	child  *exec.Cmd
	cancel context.CancelFunc
	output string
}

func (p *process) Wait() (status int, words string) {
	defer p.cancel()
	if err := p.child.Wait(); err != nil {
		words = err.Error()
	}
	_ = syscall.Kill(-p.child.Process.Pid, syscall.SIGKILL) // the group may be empty
	return p.child.ProcessState.ExitCode(), words
}

func (p *process) Output() ([]byte, error) { return os.ReadFile(p.output) }

func (container) WriteFile(path string, mode fs.FileMode, content io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := io.Copy(file, content); err != nil {
		return err
	}
	return file.Chmod(mode)
}

func (container) Open(path string) (io.ReadCloser, error) { return os.Open(path) }
