//go:build real

// Package real_test runs the binary against real registries and builders, all on loopback. A missing tool fails.
package real_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/testing/testkit"
	"github.com/gym-prepare/gym/prepare"
)

// binary is the program under test. It is built unless GYM_BINARY names it.
var binary = os.Getenv("GYM_BINARY")

func TestMain(m *testing.M) {
	if binary != "" {
		m.Run()
		return
	}
	dir, err := os.MkdirTemp("", "gym-real-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "gym")
	if said, err := exec.Command("go", "build", "-o", binary, "../..").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v: %s", err, said))
	}
	m.Run()
}

// tool returns the path of a program that the test cannot do without.
func tool(tb testing.TB, name string) string {
	tb.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		tb.Fatalf("this test needs %s on PATH", name)
	}
	return path
}

// inOwnNetwork runs the test again in network and mount namespaces of its own, which have no way out.
// It reports whether the caller is that second run. If not, the caller has nothing left to do.
func inOwnNetwork(t *testing.T) bool {
	t.Helper()
	const marker = "GYM_TEST_IN_NAMESPACE"
	if os.Getenv(marker) == t.Name() {
		return true
	}
	again := exec.CommandContext(t.Context(), tool(t, "unshare"), "--net", "--mount", os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	again.Env = append(os.Environ(), marker+"="+t.Name(), "GYM_BINARY="+binary)
	if said, err := again.CombinedOutput(); err != nil || !bytes.Contains(said, []byte("--- PASS: "+t.Name())) {
		t.Errorf("%v:\n%s", err, said)
	}
	return false
}

// eventually waits for something that another process does.
func eventually(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatal("gave up waiting until " + what)
		}
	}
}

// site is a scratch dataset with a real registry. Its programs keep their state in its folders.
type site struct {
	*testkit.Space
	// temp has a short path, as sockets and podman need.
	temp string
	// host is the registry's, and mirror the URL that gym reads every registry from.
	host, mirror string
	login        *login
	// flags go to every validate.
	flags []string
}

// newSite builds with the given tool, and pushes to a registry that asks for the login, if there is one.
func newSite(tb testing.TB, builder string, required *login) *site {
	tb.Helper()
	s := &site{Space: testkit.New(tb), login: required}
	var err error
	s.temp, err = os.MkdirTemp("/tmp", "gym-")
	s.Must(err)
	tb.Cleanup(func() { _ = os.RemoveAll(s.temp) })
	s.Env["PATH"], s.Env["TMPDIR"] = os.Getenv("PATH")+":/usr/sbin", s.temp
	s.startRegistry()
	s.Env["CONTAINERS_REGISTRIES_CONF"] = s.Write("registries.conf", fmt.Sprintf("[[registry]]\nlocation = %q\ninsecure = true\n", s.host))
	s.Env["CONTAINERS_STORAGE_CONF"] = s.Write("storage.conf", fmt.Sprintf("[storage]\ndriver = \"vfs\"\ngraphroot = %q\nrunroot = %q\n", s.temp+"/storage", s.temp+"/run"))
	s.Env["REGISTRY_AUTH_FILE"] = s.Write("builder-login.json", "{}")
	// No Docker engine takes part, even on a machine that has one.
	s.Env["DOCKER_HOST"] = "unix://" + s.temp + "/no-engine.sock"
	if builder != "docker" {
		tool(tb, builder)
	}
	s.Config(fmt.Sprintf("builds: {tool: %s, repository: '%s/built'}\n", builder, s.host))
	return s
}

func (s *site) command(program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(s.Context(), program, args...)
	command.Env, command.Dir, command.WaitDelay = s.Environ(), s.Dir, 10*time.Second
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	return command
}

// output runs a tool that must succeed.
func (s *site) output(name string, args ...string) string {
	s.Helper()
	var stderr bytes.Buffer
	command := s.command(tool(s, name), args...)
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		s.Fatalf("%s: %v: %s", name, err, &stderr)
	}
	return string(stdout)
}

// serve runs a server until the test ends.
func (s *site) serve(name string, args ...string) {
	s.Helper()
	var said bytes.Buffer
	command := s.command(tool(s, name), args...)
	command.Stdout, command.Stderr = &said, &said
	s.Must(command.Start())
	s.Cleanup(func() {
		_ = command.Wait()
		if s.Failed() {
			s.Logf("%s ended with:\n%s", name, said.Bytes()[max(said.Len()-2000, 0):])
		}
	})
}

// start starts a command of gym, such as "dataset validate", on the dataset. The function waits for its end.
func (s *site) start(words string, flags ...string) (*os.Process, func() testkit.Report) {
	s.Helper()
	args := append(strings.Fields(words), s.Dataset, "--format=json", "--sandbox="+s.Sandbox, "--registry-mirror=*="+s.mirror, "--registry-wait=0")
	for _, config := range s.Configs {
		args = append(args, "--config="+config)
	}
	if words == "dataset validate" {
		args = append(args, s.flags...)
	}
	var stdout, stderr bytes.Buffer
	command := s.command(binary, append(args, flags...)...)
	command.Stdout, command.Stderr = &stdout, &stderr
	s.Must(command.Start())
	return command.Process, func() testkit.Report {
		s.Helper()
		err := command.Wait()
		if _, exited := errors.AsType[*exec.ExitError](err); !exited {
			s.Must(err)
		}
		report := testkit.Report{Result: testkit.Result{Status: command.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}}
		if stdout.Len() > 0 {
			s.Must(json.Unmarshal(stdout.Bytes(), &report))
		}
		return report
	}
}

// gym runs a command, which must end with the status.
func (s *site) gym(status int, words string, flags ...string) testkit.Report {
	s.Helper()
	_, wait := s.start(words, flags...)
	report := wait()
	if report.Status != status {
		s.Fatalf("%s %q: exit %d, want %d\n%s%s", words, flags, report.Status, status, report.Stderr, report.Stdout)
	}
	return report
}

// expectRules checks the rules of each task's findings. A task that is not named must have none.
func (s *site) expectRules(report testkit.Report, want map[string]string) {
	s.Helper()
	got := map[string]string{}
	for _, task := range report.Tasks {
		if rules := report.Rules(task.ID); rules != "" {
			got[task.ID] = rules
		}
	}
	if !maps.Equal(got, want) {
		s.Fatalf("got the rules %v, want %v\n%s", got, want, report.Stdout)
	}
}

// fault returns a task's first finding that is not a note.
func fault(report testkit.Report, id string) prepare.Finding {
	for _, f := range report.Task(id).Findings {
		if f.Severity != finding.Note {
			return f
		}
	}
	return prepare.Finding{}
}

func (s *site) expectText(text string, parts ...string) {
	s.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

// sidecar returns the files of a task that runs acme/task:1 of the site's registry beside an image.
func (s *site) sidecar(image string, lines ...string) testkit.Files {
	files := testkit.Sidecar(image, lines...)
	files["task.toml"] = fmt.Sprintf("[environment]\ndocker_image = %q\n", s.host+"/acme/task:1")
	return files
}

// shellTask writes a task whose image has busybox and then the lines.
func (s *site) shellTask(id string, lines ...string) {
	s.Helper()
	dir := s.Task(id, testkit.Built(append([]string{"COPY busybox /bin/sh"}, lines...)...))
	program, err := os.ReadFile(tool(s, "busybox")) // it must be busybox-static's
	s.Must(err)
	s.Must(os.WriteFile(dir+"/environment/busybox", program, 0o755))
}

func (s *site) removeRecords() {
	for _, name := range []string{"built-images.json", "compose-images.json"} {
		s.Must(os.RemoveAll(filepath.Join(s.Dataset, name)))
	}
}

func answers(url string) bool {
	answer, err := http.Get(url)
	return err == nil && answer.Body.Close() == nil
}
