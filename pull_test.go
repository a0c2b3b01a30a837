package main

import (
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/gym-prepare/gym/internal/testing/hubtest"
	"github.com/gym-prepare/gym/internal/testing/testkit"
	"github.com/gym-prepare/gym/prepare"
)

const demo = "harbor:acme/demo@1.0"

// withStore starts a parallel test whose store has the tasks as demo. The space's dataset is the folder in which they land.
func withStore(t *testing.T, tasks map[string]hubtest.Files) (*testkit.Space, *hubtest.Store) {
	t.Parallel()
	s, store := testkit.New(t), hubtest.Start(t)
	store.Publish("demo@1.0", tasks)
	maps.Copy(s.Env, store.Env())
	s.Env["NEMO_GYM_DATASETS_DIR"] = filepath.Join(s.Dir, "datasets")
	s.Dataset = filepath.Join(s.Dir, "datasets/demo-1.0")
	return s, store
}

// expectWhole wants a pull to say these words, and to leave so many ready tasks, the manifest and nothing else.
func expectWhole(t *testing.T, s *testkit.Space, tasks int, words string) {
	t.Helper()
	pulled := s.Run("dataset", "pull", demo)
	entries, _ := os.ReadDir(s.Dataset)
	if !strings.Contains(pulled.Stdout, words) || len(entries) != tasks+1 {
		t.Errorf("%+v, and the folder holds %v", pulled, entries)
	}
	if digests := s.Run("task", "digest", demo); strings.Count(digests.Stdout, "sha256:") != tasks {
		t.Errorf("task digest: %+v", digests)
	}
	if report := s.Report("dataset audit"); report.Status != 0 || report.Summary.Ready != tasks {
		t.Errorf("exit %d with %+v", report.Status, report.Summary)
	}
}

func TestEveryCommandTakesAReference(t *testing.T) {
	s, store := withStore(t, hubtest.Tasks(2))
	for command, words := range map[string]string{
		"dataset validate --out " + s.Out: "2 ready",
		"eval run --out " + s.Out:         "gym eval run " + s.Dataset + " ",
		"dataset audit":                   "2 ready",
		"dataset requirements":            "demo-1.0",
		"dataset images":                  "acme/task",
		"dataset fix":                     "",
		"dataset pull":                    "gym dataset validate " + demo,
		"task plan --only-tasks t0001":    "main:",
	} {
		s.Must(os.RemoveAll(s.Dataset))
		if result := s.Run(s.Args(command, demo, "--offline")...); result.Status != 2 || !strings.Contains(result.Stderr, "--offline fetches nothing") {
			t.Errorf("%s --offline: %+v", command, result)
		}
		before := store.Downloads()
		if result := s.Run(s.Args(command, demo)...); result.Status != 0 || !strings.Contains(result.Stdout, words) || store.Downloads() != before+2 {
			t.Errorf("%s: %+v", command, result)
		}
	}
	for _, args := range [][]string{{}, {demo, "+a=b"}, {s.Dataset}} {
		if result := s.Run(append([]string{"dataset", "pull"}, args...)...); result.Status != 2 {
			t.Errorf("pull %s: %+v", args, result)
		}
	}
}

func TestAFetchedTaskIsNeitherTrustedNorRepaired(t *testing.T) {
	task := hubtest.Task("a")
	task["tests/test.sh"] = strings.ReplaceAll(task["tests/test.sh"], "\n", "\r\n")
	s, _ := withStore(t, map[string]hubtest.Files{"a": task})
	s.Write("own/b/task.toml", "")
	for _, target := range []string{demo, s.Dataset, filepath.Join(s.Dataset, "a"), s.Dir, filepath.Join(s.Dir, "own")} {
		fetched := filepath.Base(target) != "own"
		result := s.Run(s.Args("dataset fix", target, "--write")...)
		if s.Read("datasets/demo-1.0/a/tests/test.sh") != task["tests/test.sh"] || strings.Contains(result.Stderr, "it was fetched") != fetched {
			t.Errorf("fix of %s: %+v", target, result)
		}
		options, refused := s.Options(), false
		options.Target, options.TrustedFolders = target, []string{s.Dir}
		options.Log = func(message string) { refused = refused || strings.Contains(message, "trusted-folders does not apply") }
		_, err := prepare.Find(t.Context(), options)
		s.Must(err)
		if refused != fetched {
			t.Errorf("%s is trusted: %t", target, !refused)
		}
	}
}

func TestAPullThatIsStoppedResumes(t *testing.T) {
	for signal, status := range map[syscall.Signal]int{syscall.SIGINT: 130, syscall.SIGKILL: -1} {
		t.Run(signal.String(), func(t *testing.T) {
			s, store := withStore(t, hubtest.Tasks(8))
			store.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
				if hubtest.IsDownload(r, "t0005") {
					_, _ = w.Write(hubtest.Task("t0005").Archive()[:40])
					w.(http.Flusher).Flush()
					<-r.Context().Done()
				}
				return r.Context().Err() != nil
			})
			p := startGym(s, "", "dataset", "pull", demo, "--registry-jobs", "1")
			await(func() bool {
				_, notYet := os.Stat(filepath.Join(s.Dataset, "t0004"))
				staged, _ := filepath.Glob(filepath.Join(s.Dataset, ".gym-fetch-*"))
				return notYet == nil && staged != nil
			})
			s.Must(p.Process.Signal(signal))
			p.expect(t, status, "")
			if report := s.Report("dataset audit"); report.Status != 1 {
				t.Errorf("a part of the dataset gives exit %d", report.Status)
			}
			store.Intercept(nil)
			expectWhole(t, s, 8, "3 fetched now")
		})
	}
}

func TestPullsAtOnceDownloadEachTaskOnce(t *testing.T) {
	s, store := withStore(t, hubtest.Tasks(8))
	release := make(chan struct{})
	store.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if hubtest.IsDownload(r, "t0003") {
			select {
			case <-release:
			case <-r.Context().Done():
			}
		}
		return false
	})
	first := startGym(s, "", "dataset", "pull", demo)
	await(func() bool { return store.Downloads() == 7 })
	second := startGym(s, "", "dataset", "pull", demo)
	await(func() bool { return strings.Contains(second.said(), "waiting for another process") })
	close(release)
	first.expect(t, 0, "8 fetched now")
	second.expect(t, 0, "nothing has changed")
	if store.Downloads() != 8 {
		t.Errorf("%d downloads", store.Downloads())
	}
	expectWhole(t, s, 8, "nothing has changed")
}

// A limit on file size stands in for a full disk. It stops the manifest, or else one task's file.
func TestAPullOntoAFullDiskResumes(t *testing.T) {
	tasks := hubtest.Tasks(8)
	tasks["t0005"]["tests/large.txt"] = strings.Repeat("x", 50_000)
	s, _ := withStore(t, tasks)
	startGym(s, "ulimit -f 1", "dataset", "pull", demo).expect(t, 2, "cannot write "+filepath.Join(s.Dataset, "manifest.toml"))
	startGym(s, "ulimit -f 16", "dataset", "pull", demo, "--registry-jobs", "1").expect(t, 2, "file too large; the next run resumes after the 5 tasks")
	expectWhole(t, s, 8, "3 fetched now")
}
