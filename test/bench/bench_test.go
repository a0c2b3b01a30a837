package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gym-prepare/gym/internal/testing/testkit"
	"github.com/gym-prepare/gym/internal/testing/testregistry"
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

func BenchmarkWarmGroups(b *testing.B) {
	for _, tasks := range []int{1000, 2000, 20_000} {
		b.Run(fmt.Sprint(tasks), func(b *testing.B) {
			s := groups(b, tasks, 100)
			warm(b, func() *exec.Cmd { return validate(s) })
			if _, err := exec.LookPath("docker-compose"); err == nil && tasks == 1000 {
				s.Env["MAIN_IMAGE_NAME"], s.Env["HOST_AGENT_LOGS_PATH"] = "acme/task:1", "/logs/agent"
				theirs := timeOf(s, 1, "find . -name docker-compose.yaml | "+onAllCores+" -I@ docker-compose -f @ config -q")
				b.ReportMetric(theirs/meanSeconds(b), "x-faster-than-compose")
			}
		})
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
				sizes := map[int64]bool{}
				watch(b, validate(s), func() {
					if info, err := os.Stat(record); err == nil {
						sizes[info.Size()] = true
					}
				})
				writes += len(sizes)
			}
			b.ReportMetric(float64(writes)/float64(b.N), "record-writes")
		})
	}
}

func BenchmarkFiveGigabyteFile(b *testing.B) {
	s := groups(b, 100, 1)
	s.Must(os.Truncate(filepath.Join(s.Dataset, "t0/environment/stock.json"), 5e9))
	warm(b, func() *exec.Cmd { return validate(s) })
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

// The builder is a stand-in that costs no CPU, so this measures our scheduling alone. test/real has the same with buildah.
func BenchmarkEightBuilds(b *testing.B) {
	for _, jobs := range []string{"1", "4"} {
		b.Run(jobs+"-at-once", func(b *testing.B) {
			s := testkit.New(b)
			s.FakeBuilder()
			for i := range 8 {
				s.Task(fmt.Sprint("t", i), testkit.Files{"task.toml": "", "environment/Dockerfile": fmt.Sprintf("FROM scratch\nEXPOSE %d\nRUN sleep 2\n", i+1)})
			}
			for b.Loop() {
				_ = os.Remove(filepath.Join(s.Dataset, "built-images.json")) // there is none at first
				if report := s.Validate("--build-jobs", jobs); report.Status != 0 {
					b.Fatal(report.Stdout)
				}
			}
		})
	}
}
