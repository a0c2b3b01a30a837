//go:build real

package real_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/gym-prepare/gym/internal/testing/testkit"
	"github.com/gym-prepare/gym/prepare"
)

func TestBuildah(t *testing.T) {
	testBuilder(t, func(t *testing.T, required *login) *site { return newSite(t, "buildah", required) })
}

// podman's inspect shows neither SHELL nor ONBUILD, to us or to Gym.
func TestPodman(t *testing.T) {
	testBuilder(t, func(t *testing.T, required *login) *site { return newSite(t, "podman", required) }, "Shell", "OnBuild")
}

// testBuilder holds a builder to what all must do. It need not record the config keys in unseen.
func testBuilder(t *testing.T, open func(*testing.T, *login) *site, unseen ...string) {
	t.Run("records", func(t *testing.T) { testRecords(open(t, nil), unseen) })
	t.Run("login", func(t *testing.T) { testLogin(open(t, &login{"builder", "open-sesame"}), unseen) })
	t.Run("failures", func(t *testing.T) { testFailures(open(t, nil)) })
	t.Run("blame", func(t *testing.T) { testBlame(open(t, nil)) })
	t.Run("interrupt", func(t *testing.T) { testInterrupt(open(t, nil)) })
}

// writeFullTask writes a task with three builds and one pulled image.
func (s *site) writeFullTask(id string) {
	s.push(s.host+"/acme/db:1", "db")
	s.shellTask(id, `SHELL ["/bin/sh", "-c"]`, `RUN test -z "$API_TOKEN" && echo ran >/proof`, "ENV A=b", "WORKDIR /app", "ONBUILD RUN true",
		"HEALTHCHECK --interval=5s --timeout=1500ms --start-period=1s --retries=4 CMD test -f /proof", `ENTRYPOINT ["/bin/sh"]`, `CMD ["-c", "true"]`)
	for name, text := range (testkit.Files{
		"task.toml":                  "[verifier]\nenvironment_mode = \"separate\"\n",
		"tests/Dockerfile":           "FROM scratch\nCOPY test.sh /tests/\n",
		"environment/api/f":          "1",
		"environment/api/Dockerfile": "FROM " + s.host + "/acme/db:1 AS wanted\nARG LIST\nENV LIST=$LIST\nCOPY f /f\nUSER 1000\nFROM scratch\nCOPY absent /\n",
		testkit.Compose: `services:
  main: {depends_on: {api: {condition: service_healthy}}}
  api: {build: {context: api, target: wanted, args: {LIST: "a,b=--c"}}}
  db: {image: "` + s.host + `/acme/db:1"}
`,
	}) {
		s.Write(filepath.Join("my-dataset", id, name), text)
	}
}

func testRecords(s *site, unseen []string) {
	s.Env["API_TOKEN"] = "not-for-builds"
	// buildah and podman split a Dockerfile's path at commas.
	s.writeFullTask("a,b")
	s.writeFullTask("same")
	first := s.gym(0, "dataset validate")
	if builds := strings.Count(first.Stderr, "building "); builds != 3 {
		s.Errorf("%d builds, want 3:\n%s", builds, first.Stderr)
	}
	s.expectRecordsAsServed(4, unseen...)
	s.expectText(s.Read("my-dataset/compose-images.json"), `"Timeout": 1500000000`, `"test -f /proof"`, `"LIST=a,b=--c"`, `"User": "1000"`)

	path := s.Env["PATH"]
	s.Env["PATH"] = ""
	if second := s.gym(0, "dataset validate"); second.Stdout != first.Stdout {
		s.Errorf("with no builder, the second run says:\n%s", second.Stdout)
	}
	s.Env["PATH"] = path
	s.Write("my-dataset/same/tests/test.sh", "exit 1\n")
	if third := s.gym(0, "dataset validate"); strings.Count(third.Stderr, "building ") != 1 {
		s.Errorf("want only the verifier built again:\n%s", third.Stderr)
	}
	s.expectRecordsAsServed(5, unseen...)
}

func testLogin(s *site, unseen []string) {
	s.Task("small", testkit.Files{"task.toml": "", "environment/Dockerfile": "FROM scratch\nCOPY Dockerfile /\n"})
	s.Config(fmt.Sprintf("sandbox: {opensandbox: {images: {auth: {%q: {username: %s, password: %s}}}}}\n", s.host+"/", s.login.user, s.login.password))
	refused := s.gym(3, "dataset validate")
	s.expectRules(refused, map[string]string{"small": "build-needed"})
	s.expectText(fault(refused, "small").Fix, "logged in", "images.auth")

	// The one file serves buildah and podman, and the other buildx.
	s.Write("builder-login.json", s.login.dockerConfig(s.host))
	s.Write(".docker/config.json", s.login.dockerConfig(s.host))
	s.writeFullTask("full")
	s.expectRules(s.gym(0, "dataset validate"), nil)
	s.expectRecordsAsServed(5, unseen...)
	s.expectRules(s.gym(0, "dataset audit"), nil)
}

// sleeper returns a RUN line that does not end, and a function that says whether it runs.
func (s *site) sleeper() (line string, running func() bool) {
	seconds := fmt.Sprint(1000, s.host[strings.LastIndexByte(s.host, ':')+1:])
	return "RUN sleep " + seconds + " & wait", func() bool {
		paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
		for _, path := range paths {
			if args, _ := os.ReadFile(path); strings.HasSuffix(string(args), "sleep\x00"+seconds+"\x00") {
				return true
			}
		}
		return false
	}
}

func testFailures(s *site) {
	line, running := s.sleeper()
	s.shellTask("good", "RUN true")
	s.shellTask("bad", "RUN for i in 1 2 3 4 5 6 7; do echo line $i; done; exit 3")
	s.shellTask("slow", line)
	s.Write("my-dataset/slow/task.toml", "[environment]\nbuild_timeout_sec = 4\n")
	report := s.gym(1, "dataset validate", "--out", s.Out)
	s.expectRules(report, map[string]string{"bad": "build-failed", "slow": "build-failed"})
	bad := fault(report, "bad")
	s.expectText(bad.Detail, "line 5\nline 6\nline 7\n")
	_, log, _ := strings.Cut(bad.Fix, s.Dir)
	s.expectText(s.Read(log), "line 1\n")
	s.expectText(fault(report, "slow").Message, "ran past its timeout of 4s")
	eventually(s, "the slow RUN line has ended", func() bool { return !running() })
	s.expectRecordsAsServed(1)
}

func testBlame(s *site) {
	down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "down", http.StatusServiceUnavailable)
	}))
	defer down.Close()
	downHost := down.Listener.Addr().String()
	s.Write("registries.conf", s.Read("registries.conf")+fmt.Sprintf("[[registry]]\nlocation = %q\ninsecure = true\n", downHost))
	on := func(base string) testkit.Files {
		return testkit.Files{"task.toml": "", "environment/Dockerfile": "FROM " + base + "\nEXPOSE 1\n"}
	}
	s.Task("base-down", on(downHost+"/acme/base:1"))
	s.Task("base-absent", on(s.host+"/acme/absent:1"))
	s.shellTask("pretends", `RUN echo "Error: failed to push: operation not permitted" >&2; exit 125`)
	report := s.gym(1, "dataset validate")
	for id, want := range map[string]prepare.Status{"base-down": prepare.Unchecked, "base-absent": prepare.Skipped, "pretends": prepare.Skipped} {
		if task := report.Task(id); task.Status != want {
			s.Errorf("%s is %s, want %s: %+v", id, task.Status, want, task.Findings)
		}
	}
}

func TestOldBuildersAndValidSyntax(t *testing.T) {
	for _, builder := range []string{"buildah", "podman"} {
		t.Run(builder, func(t *testing.T) {
			s := newSite(t, builder, nil)
			s.shellTask("heredoc", "RUN <<END", "true", "END")
			s.shellTask("link", "COPY --link Dockerfile /")
			s.shellTask("network", "RUN --network=none true")
			s.shellTask("stages", "FROM scratch AS second", "COPY --from=0 /bin /bin", "FROM second", "RUN true")
			_, wait := s.start("dataset validate")
			report := wait()
			for _, task := range report.Tasks {
				isNewer := task.ID != "stages" && strings.Contains(fault(report, task.ID).Message, "too old") && fault(report, task.ID).Line == 4
				if task.Status != prepare.Ready && !isNewer {
					t.Errorf("%s: %+v", task.ID, fault(report, task.ID))
				}
			}
			if len(report.Tasks) != 4 {
				t.Error(report.Stderr)
			}
		})
	}
}

func TestBuildahOnAFullDisk(t *testing.T) {
	s := newSite(t, "buildah", nil)
	small := filepath.Join(s.temp, "small")
	s.Must(os.Mkdir(small, 0o755))
	s.output("mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", small)
	defer s.output("umount", "--lazy", small)
	s.Env["TMPDIR"] = small
	s.shellTask("t", "RUN dd if=/dev/zero of=/large bs=1M count=32")
	report := s.gym(3, "dataset validate")
	s.expectText(fault(report, "t").Message, "disk is full")
}

func TestShortNamesGoToDockerHub(t *testing.T) {
	for _, builder := range []string{"buildah", "podman"} {
		t.Run(builder, func(t *testing.T) { testShortName(newSite(t, builder, nil)) })
	}
}

// Debian has an alias that sends fedora to another registry. The proxy sees where a builder goes, and lets nothing out.
func testShortName(s *site) {
	var asked sync.Map
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Store(r.Host, true)
		w.WriteHeader(http.StatusBadGateway)
	}))
	defer proxy.Close()
	delete(s.Env, "CONTAINERS_REGISTRIES_CONF")
	s.Env["HTTPS_PROXY"], s.Env["HTTP_PROXY"] = proxy.URL, proxy.URL
	s.Task("t", testkit.Files{"task.toml": "", "environment/Dockerfile": "FROM fedora:40\nEXPOSE 1\n"})
	report := s.gym(3, "dataset validate")
	if _, hub := asked.Load("registry-1.docker.io:443"); !hub {
		s.Errorf("Docker Hub was not asked: %+v", report.Task("t").Findings)
	}
}

func testInterrupt(s *site) {
	line, running := s.sleeper()
	s.shellTask("quick")
	s.shellTask("stuck", line)
	process, wait := s.start("dataset validate")
	eventually(s, "one build is recorded and the other runs", func() bool {
		_, err := os.Stat(filepath.Join(s.Dataset, "built-images.json"))
		return err == nil && running()
	})
	s.Must(process.Signal(os.Interrupt))
	if report := wait(); report.Status != 130 {
		s.Errorf("exit %d, want 130: %s", report.Status, report.Stderr)
	}
	eventually(s, "the RUN line has ended", func() bool { return !running() })
	s.expectRules(s.gym(3, "dataset validate", "--no-build"), map[string]string{"stuck": "build-needed"})
}
