package bench

import (
	"archive/tar"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"

	"github.com/gym-prepare/gym/internal/testing/testkit"
	"github.com/gym-prepare/gym/internal/testing/testregistry"
)

// manyFiles returns a layer of empty Python files whose names start with stem, a hundred to a package.
func manyFiles(s *testkit.Space, stem string, count int) []byte {
	var layer bytes.Buffer
	compressor := gzip.NewWriter(&layer)
	archive := tar.NewWriter(compressor)
	for n := range count {
		name := fmt.Sprintf("srv/project%d/package%d/%s_%d.py", n/10_000, n/100, stem, n)
		s.Must(archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644}))
	}
	s.Must(archive.Close())
	s.Must(compressor.Close())
	return layer.Bytes()
}

// addInspectedTask adds a task with an image of its own. Its verifier imports a
// module that the image lacks, which makes the rules look at every file.
func addInspectedTask(s *testkit.Space, id string, layer []byte) {
	base := testregistry.Tar(append(testregistry.Linux(), testregistry.Program("/usr/bin/python3"))...)
	s.Registry.Push("many/"+id, testregistry.Image{Layers: [][]byte{base, layer}})
	s.Task(id, testkit.Files{
		"task.toml":      fmt.Sprintf("[environment]\ndocker_image = \"many/%s\"\n", id),
		"tests/test.sh":  "python3 /tests/grade.py > /logs/verifier/reward.txt\n",
		"tests/grade.py": "import absent\n",
	})
}

// inspecting measures runs with --inspect, and on Linux their peak memory. A cold run starts with no cache.
func inspecting(b *testing.B, s *testkit.Space, cold bool) {
	cacheDir := filepath.Join(s.Dir, "cache")
	peak := 0.0
	for b.Loop() {
		if cold {
			b.StopTimer()
			s.Must(os.RemoveAll(cacheDir))
			b.StartTimer()
		}
		var output bytes.Buffer
		run := validate(s, "--inspect", "--cache-dir", cacheDir)
		run.Stdout = &output
		run.Stderr = &output
		watch(b, run, func() { peak = max(peak, mebibytes(run, peakResident)) })
		if !strings.Contains(output.String(), "script-module-missing") {
			b.Fatalf("the images were not inspected:\n%s", &output)
		}
	}
	if peak > 0 {
		b.ReportMetric(peak, "MiB")
	}
}

func coldAndCached(b *testing.B, s *testkit.Space) {
	b.Run("cold", func(b *testing.B) { inspecting(b, s, true) })
	b.Run("cached", func(b *testing.B) { inspecting(b, s, false) })
}

// layerOf returns a layer that holds a folder of this machine.
func layerOf(s *testkit.Space, dir string) []byte {
	var layer bytes.Buffer
	compressor := gzip.NewWriter(&layer)
	archive := tar.NewWriter(compressor)
	s.Must(archive.AddFS(os.DirFS(dir)))
	s.Must(archive.Close())
	s.Must(compressor.Close())
	return layer.Bytes()
}

// Each of three images has a folder of Go's installation as a layer, so the files are real ones.
func BenchmarkInspectRealFiles(b *testing.B) {
	s := testkit.New(b)
	root, err := exec.Command("go", "env", "GOROOT").Output()
	s.Must(err)
	for _, name := range []string{"src", "pkg", "bin"} {
		layer := layerOf(s, filepath.Join(strings.TrimSpace(string(root)), name))
		s.Write(name+".gz", string(layer))
		addInspectedTask(s, name, layer)
	}
	b.Run("cold", func(b *testing.B) {
		inspecting(b, s, true)
		inflating := timeOf(s, b.N, "ls -S *.gz | "+onAllCores+" -n 1 gzip -t")
		b.ReportMetric(meanSeconds(b)/inflating, "x-time-of-gzip")
	})
	b.Run("cached", func(b *testing.B) { inspecting(b, s, false) })
}

func BenchmarkInspectAMillionFiles(b *testing.B) {
	s := testkit.New(b)
	addInspectedTask(s, "t", manyFiles(s, "module", 1_000_000))
	coldAndCached(b, s)
}

// Each image has an index of half a MiB. Both datasets have more tasks than a run holds at once, so they should take about the same memory.
func BenchmarkInspectManyImages(b *testing.B) {
	for _, images := range []int{600, 2400} {
		b.Run(fmt.Sprint(images), func(b *testing.B) {
			s := testkit.New(b)
			for n := range images {
				id := fmt.Sprint("t", n)
				addInspectedTask(s, id, manyFiles(s, id+strings.Repeat("x", 200), 2500))
			}
			coldAndCached(b, s)
		})
	}
}
