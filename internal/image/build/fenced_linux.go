package build

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/gym-prepare/gym/internal/fence"
)

// slirpResolver is where slirp4netns takes questions for this machine's own resolver.
const slirpResolver = "10.0.2.3"

func execFenced(args, env []string) error {
	if len(args) < 3 {
		return errors.New("too few arguments")
	}
	scratch, slirp, command := args[0], args[1], args[2:]
	own, err := fence.OwnAddresses()
	if err != nil {
		return err
	}
	// Only this thread enters the namespaces, and the builder takes its place.
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNET | unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("cannot make a namespace: %w", err)
	}
	if err := replaceNetworkFiles(scratch); err != nil {
		return err
	}
	if slirp == "" {
		err = raiseLoopback()
	} else if err = setFence(own); err == nil {
		err = connect(slirp)
	}
	if err != nil {
		return err
	}
	return unix.Exec(command[0], command, env)
}

// replaceNetworkFiles covers the two files of this machine that builders copy into a container.
func replaceNetworkFiles(scratch string) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return fmt.Errorf("cannot keep mounts from this machine: %w", err)
	}
	for name, text := range map[string]string{
		"hosts":       "127.0.0.1 localhost " + hostsMark + "\n::1 localhost\n",
		"resolv.conf": "nameserver " + slirpResolver + "\n",
	} {
		path := filepath.Join(scratch, name)
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			return err
		}
		if err := unix.Mount(path, "/etc/"+name, "", unix.MS_BIND, ""); err != nil {
			return fmt.Errorf("cannot cover /etc/%s: %w", name, err)
		}
	}
	return nil
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}

func setFence(own []netip.Addr) error {
	descriptor, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_NETFILTER)
	if err != nil {
		return fmt.Errorf("cannot set the fence: %w", err)
	}
	socket := os.NewFile(uintptr(descriptor), "netfilter")
	defer socket.Close()
	resolver := netip.MustParseAddrPort(slirpResolver + ":53")
	return fence.Policy{Open: []netip.AddrPort{resolver}, Machine: own}.Apply(socket)
}

// connect has slirp4netns carry this thread's traffic, until the builder ends.
func connect(slirp string) error {
	ready, sayReady, err := os.Pipe()
	if err != nil {
		return err
	}
	// The builder inherits the writing end, and slirp4netns ends when that is closed.
	var lifeline [2]int
	if err := unix.Pipe(lifeline[:]); err != nil {
		return err
	}
	namespace := fmt.Sprintf("/proc/%d/task/%d/ns/net", os.Getpid(), unix.Gettid())
	command := exec.Command(slirp, "--configure", "--mtu=65520", "--disable-host-loopback", //nolint:noctx // it outlives this program
		"--ready-fd=3", "--exit-fd=4", "--netns-type=path", namespace, "tap0")
	command.ExtraFiles = []*os.File{sayReady, os.NewFile(uintptr(lifeline[0]), "lifeline")}
	unix.CloseOnExec(lifeline[0])
	unix.CloseOnExec(lifeline[1])
	// Another goroutine runs on another thread, which is still on this machine's network.
	started := make(chan error)
	go func() { started <- command.Start() }()
	if err := <-started; err != nil {
		return err
	}
	_ = sayReady.Close() // so that the read below ends if slirp4netns does
	if _, err := ready.Read(make([]byte, 1)); err != nil {
		return errors.New("slirp4netns did not start")
	}
	_, err = unix.FcntlInt(uintptr(lifeline[1]), unix.F_SETFD, 0)
	return err
}
