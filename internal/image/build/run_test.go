package build_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/gym-prepare/gym/internal/progress"

	"github.com/gym-prepare/gym/internal/testing/testkit"
	"github.com/gym-prepare/gym/prepare"
)

// pipe makes a named pipe in HOME, at which a RUN line can meet the test or wait for ever.
func pipe(s *testkit.Space, name string) string {
	path := filepath.Join(s.Dir, name)
	s.Must(syscall.Mkfifo(path, 0o600))
	return path
}

func logOf(s *testkit.Space, id, service string) string {
	return "out/builds/hb__" + contextOf(s, id+"/environment") + service + ".log"
}

func TestFailureCostsOnlyItsTasks(t *testing.T) {
	s := newSpace(t)
	failing := `RUN for i in 1 2 3 4 5 6 7; do echo line $i; done; printf '\033[31mred\033[0m\n\nlast' >&2; exit 3`
	s.Task("bad", testkit.Built(failing))
	s.Task("bad-too", testkit.Built(failing))
	s.Task("good", testkit.Built())
	report := s.Validate()
	equal(t, "summary", report.Summary, prepare.Summary{Found: 3, Ready: 1, Skipped: 2})
	equal(t, "builds", len(s.Builds()), 2)
	for _, id := range []string{"bad", "bad-too"} {
		f := only(t, report, id, "build-failed")
		equal(t, "file", f.File, id+"/environment/Dockerfile")
		contains(t, f.Message, "exit status 3")
		equal(t, "last lines", f.Detail, "line 5\nline 6\nline 7\nred\nlast")
		contains(t, f.Fix, filepath.Join(s.Dir, logOf(s, id, "")))
	}
	contains(t, s.Read(logOf(s, "bad", "")), "line 1\n", "last")
	s.Validate()
	equal(t, "builds of the next run", len(s.Builds()), 1)
}

func TestBuildsRunAtOnce(t *testing.T) {
	s := newSpace(t)
	pipe(s, "meet")
	s.Task("a", testkit.Built(`RUN echo hello >"$HOME/meet"`))
	s.Task("b", testkit.Built(`RUN read -r greeting <"$HOME/meet"`))
	ready(s, "--build-jobs", "2")
}

func TestOneJobRunsOneBuild(t *testing.T) {
	s := newSpace(t)
	for _, id := range []string{"a", "b", "c", "d"} {
		s.Task(id, testkit.Built("# "+id, `RUN printf '(' >>"$HOME/turns"`, `RUN printf ')' >>"$HOME/turns"`))
	}
	ready(s, "--build-jobs", "1")
	equal(t, "turns", s.Read("turns"), "()()()()")
}

func TestTimeout(t *testing.T) {
	s := newSpace(t)
	pipe(s, "never")
	files := testkit.Built(`RUN read -r nothing <"$HOME/never"`)
	files["task.toml"] = "[environment]\nbuild_timeout_sec = 0.2\n"
	s.Task("slow", files)
	s.Task("good", testkit.Built())
	report := s.Validate()
	f := only(t, report, "slow", "build-failed")
	contains(t, f.Message+f.Fix, "ran past its timeout of 200ms", "raise build_timeout_sec")
	equal(t, "good", report.Task("good").Status, prepare.Ready)
}

func TestInterruptEndsEveryProcess(t *testing.T) {
	const wait = `echo started >&3; read -r nothing <"$HOME/never"`
	for name, line := range map[string]string{
		"a child that ignores SIGTERM":    `(trap '' TERM; ` + wait + `) & wait`,
		"a child in a session of its own": `HOLD_SESSION=1 "$TEST_BINARY" & wait`,
	} {
		t.Run(name, func(t *testing.T) {
			if strings.Contains(line, "HOLD_SESSION") && runtime.GOOS != "linux" {
				t.Skip("only Linux runs a RUN line below its builder")
			}
			s := newSpace(t)
			var err error
			s.Env["TEST_BINARY"], err = os.Executable()
			s.Must(err)
			pipe(s, "never")
			alive := pipe(s, "alive")
			s.Task("quick", testkit.Built())
			s.Task("stuck", testkit.Built(`RUN exec 3>"$HOME/alive"; `+line))
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			options, built, ended := s.Options(), make(chan struct{}), make(chan error)
			options.Trust = true
			options.Progress = func(now progress.Update) {
				if now.Stage == progress.Builds && now.Done == 1 {
					close(built)
				}
			}
			go func() {
				_, err := testkit.Prepare(ctx, options)
				ended <- err
			}()
			held, err := os.Open(alive)
			s.Must(err)
			defer held.Close()
			_, err = bufio.NewReader(held).ReadString('\n')
			s.Must(err)
			<-built
			interrupt()
			if err := <-ended; !errors.Is(err, context.Canceled) {
				t.Errorf("the run ended with %v", err)
			}
			_, err = io.ReadAll(held) // it ends once no process holds the pipe
			s.Must(err)
			ready(s, "--only-tasks", "quick", "--no-build")
		})
	}
}

// TestMain stands in for a container runtime if HOLD_SESSION is set, as sh cannot leave its process group.
func TestMain(m *testing.M) {
	if os.Getenv("HOLD_SESSION") == "" {
		os.Exit(m.Run())
	}
	command := exec.Command("/bin/sh", "-c", `echo started >&3; read -r nothing <"$HOME/never"`)
	command.ExtraFiles, command.SysProcAttr = []*os.File{os.NewFile(3, "alive")}, &syscall.SysProcAttr{Setsid: true}
	_ = command.Run()
}

func TestLogsAreRedacted(t *testing.T) {
	s := newSpace(t)
	s.Env["FLAVOUR"], s.Env["PRICE"], s.Env["BARE"] = "private-flavour", "ab$cd", "bare-value"
	s.Env["DEPLOY_KEY"], s.Env["HTTPS_PROXY"] = "first-line\nsecond-line", "http://me:proxy-pass@proxy.example"
	s.Config("sandbox: {opensandbox: {images: {auth: {acme/: {username: me, password: registry-pass}}}}}")
	s.Task("t", sidecar("args: {A: 'x-${FLAVOUR}', B: '${PRICE}', BARE: null}",
		`RUN echo "$A $B $BARE registry-pass $HTTPS_PROXY"; echo "$DEPLOY_KEY"; printf private-; printf flavour; exit 1`))
	report := s.Validate("--env-allow", "FLAVOUR,PRICE,BARE")
	const want = "x-${FLAVOUR} ${PRICE} ${BARE} ${images.auth} http://${HTTPS_PROXY}@proxy.example\n${DEPLOY_KEY}\n${DEPLOY_KEY}\n${FLAVOUR}"
	equal(t, "log", s.Read(logOf(s, "t", "-api")), want)
	contains(t, only(t, report, "t", "build-failed").Detail, "x-${FLAVOUR} ${PRICE}")
}

func TestLogIsNotWrittenThroughALink(t *testing.T) {
	s := newSpace(t)
	s.Task("t", testkit.Built("RUN echo said"))
	s.Must(os.MkdirAll(filepath.Join(s.Out, "builds"), 0o755))
	s.Must(os.Symlink(s.Write("precious", "kept"), filepath.Join(s.Dir, logOf(s, "t", ""))))
	ready(s)
	equal(t, "files", []string{s.Read("precious"), s.Read(logOf(s, "t", ""))}, []string{"kept", "said\n"})
}

func TestRelativeTempFolder(t *testing.T) {
	s := testkit.New(t)
	s.FakeBuilder()
	t.Chdir(s.Dir)
	s.Env["TMPDIR"] = "."
	s.Task("t", testkit.Built())
	ready(s)
}
