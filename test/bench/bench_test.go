// Package bench measures the built binary, which GYM_BINARY names. `make bench` runs it.
package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gym-prepare/gym/internal/testkit"
	"github.com/gym-prepare/gym/internal/testregistry"
	"github.com/gym-prepare/gym/registry"
)

const group = `services:
  main:
    image: ${MAIN_IMAGE_NAME}
    volumes: ["${HOST_AGENT_LOGS_PATH}:/logs/agent"]
    depends_on:
      store: {condition: service_healthy}
  shop:
    image: %s
    command: [serve]
    expose: ["8000"]
    environment: {STORE: "postgres://store:5432/shop%d", LOG: "${LOG:-warn}"}
    volumes: ["./stock.json:/srv/stock.json"]
    deploy: {resources: {limits: {cpus: "0.5", memory: 256M}}}
  store:
    image: acme/healthy:1
    mem_limit: 2g
    healthcheck: {test: [CMD, ok], interval: 5s}
    volumes: ["data:/var/lib/store"]
volumes:
  data:
`

func groups(b *testing.B, tasks, images int) *testkit.Space {
	s := testkit.New(b)
	for i := range tasks {
		image := fmt.Sprintf("many/i%d:1", i%images)
		if i < images {
			s.Registry.Push(image, testregistry.Image{Revision: image})
		}
		s.Task(fmt.Sprint("t", i), testkit.Files{testkit.Compose: fmt.Sprintf(group, image, i), "environment/stock.json": fmt.Sprint(i)})
	}
	return s
}

// run returns the peak memory, in MiB, of a command that must succeed.
func run(s *testkit.Space, argv ...string) float64 {
	s.Helper()
	command := exec.Command(argv[0], argv[1:]...)
	command.Dir, command.Env = s.Dir, append(s.Environ(), "PATH="+os.Getenv("PATH"))
	if said, err := command.CombinedOutput(); err != nil {
		s.Fatalf("%v: %.2000s", err, said)
	}
	peak := float64(command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024
	if runtime.GOOS == "darwin" { // which counts bytes
		peak /= 1024
	}
	return peak
}

func validate(s *testkit.Space) float64 {
	s.Helper()
	binary := os.Getenv("GYM_BINARY")
	if binary == "" {
		s.Fatal("GYM_BINARY is not set; run make bench")
	}
	return run(s, append([]string{binary}, s.Args("dataset validate", s.Dataset)...)...)
}

// warm measures runs over a complete record.
func warm(b *testing.B, s *testkit.Space) {
	validate(s)
	peak := 0.0
	for b.Loop() {
		peak = max(peak, validate(s))
	}
	b.ReportMetric(peak, "MiB")
}

// against reports how many times longer a shell command takes than one of our runs.
func against(b *testing.B, s *testkit.Space, unit, command string) {
	start := time.Now()
	run(s, "sh", "-c", command)
	b.ReportMetric(time.Since(start).Seconds()/(b.Elapsed().Seconds()/float64(b.N)), unit)
}

func BenchmarkWarmGroups(b *testing.B) {
	for _, tasks := range []int{1000, 2000, 20_000} {
		b.Run(fmt.Sprint(tasks), func(b *testing.B) {
			s := groups(b, tasks, 100)
			warm(b, s)
			if _, err := exec.LookPath("docker-compose"); err == nil && tasks == 1000 {
				s.Env["MAIN_IMAGE_NAME"], s.Env["HOST_AGENT_LOGS_PATH"] = "acme/task:1", "/logs/agent"
				against(b, s, "x-faster-than-compose", fmt.Sprintf("find . -name docker-compose.yaml | xargs -P %d -I@ docker-compose -f @ config -q", runtime.NumCPU()))
			}
		})
	}
}

func BenchmarkPlainTasks(b *testing.B) {
	s := testkit.New(b)
	for i := range 3000 {
		files := testkit.Files{"task.toml": "[environment]\ncpus = 1\n", "environment/Dockerfile": "FROM acme/api:1\nRUN true\n"}
		for k := range 5 {
			files[fmt.Sprintf("environment/src/m%d.py", k)] = fmt.Sprintln("#", i) + strings.Repeat("pass\n", 1000)
		}
		s.Task(fmt.Sprint("t", i), files)
	}
	warm(b, s)
	if _, err := exec.LookPath("sha256sum"); err == nil {
		against(b, s, "x-faster-than-sha256sum", fmt.Sprintf("find my-dataset -type f | xargs -P %d -n 2000 sha256sum >/dev/null", runtime.NumCPU()))
	}
}

func BenchmarkColdImages(b *testing.B) {
	for _, c := range []struct {
		images  int
		latency time.Duration
	}{{200, 50 * time.Millisecond}, {5000, 5 * time.Millisecond}} {
		b.Run(fmt.Sprintf("%d-at-%s", c.images, c.latency), func(b *testing.B) {
			s := groups(b, c.images, c.images)
			s.Registry.SetLatency(c.latency)
			record, writes := filepath.Join(s.Dataset, registry.RecordFile), 0
			for b.Loop() {
				_ = os.Remove(record) // there is none at first
				writes += countWrites(record, func() { validate(s) })
			}
			b.ReportMetric(float64(writes)/float64(b.N), "record-writes")
		})
	}
}

// countWrites counts the versions of a file that appear during work.
func countWrites(path string, work func()) int {
	done, sizes := make(chan struct{}), make(chan map[int64]bool)
	go func() {
		seen := map[int64]bool{}
		for running := true; running; {
			select {
			case <-done:
				running = false
			case <-time.After(2 * time.Millisecond):
			}
			if info, err := os.Stat(path); err == nil {
				seen[info.Size()] = true
			}
		}
		sizes <- seen
	}()
	work()
	close(done)
	return len(<-sizes)
}

func BenchmarkFiveGigabyteFile(b *testing.B) {
	s := groups(b, 100, 1)
	s.Must(os.Truncate(filepath.Join(s.Dataset, "t0/environment/stock.json"), 5e9))
	warm(b, s)
}

// Each shape is measured at two sizes, ten times apart and below the limits.
func BenchmarkOneLargeTask(b *testing.B) {
	for name, shape := range map[string]struct {
		head, line string
		count      int
	}{
		"services":  {"services:\n", "  s%d: {image: acme/api:1, depends_on: [main], networks: [default]}\n", 990},
		"variables": {"services:\n  main:\n    environment:\n", "      K%d: ${A:-x}\n", 40_000},
		"mounts":    {"services:\n  main:\n    volumes:\n", "      - ../instruction.md:/m%d\n", 90_000},
		"faults":    {"services:\n  main:\n    ports:\n", "      - '%d:80'\n", 90_000},
	} {
		for _, count := range []int{shape.count / 10, shape.count} {
			b.Run(fmt.Sprint(name, "-", count), func(b *testing.B) {
				s, text := testkit.New(b), strings.Builder{}
				for i := range count {
					fmt.Fprintf(&text, shape.line, i)
				}
				s.Task("t", testkit.Files{testkit.Compose: shape.head + text.String()})
				for b.Loop() {
					if result := s.Run(s.Args("dataset validate", s.Dataset, "--out", s.Out)...); (result.Status == 0) == (name == "faults") {
						b.Fatalf("exit %d: %.500s", result.Status, result.Stdout)
					}
				}
			})
		}
	}
}
