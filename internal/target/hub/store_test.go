package hub

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/testing/hubtest"
)

const demo = "harbor:acme/demo@1.0"

// withDemo starts a parallel test whose store has two tasks as demo.
func withDemo(t *testing.T) *rig {
	t.Parallel()
	r := newRig(t)
	r.store.Publish("demo@1.0", hubtest.Tasks(2))
	return r
}

func TestTheManifestIsGyms(t *testing.T) {
	r := withDemo(t)
	version := r.store.Publish("demo@1.0", map[string]hubtest.Files{"hello": {
		"task.toml": "[environment]\ndocker_image = \"alpine:3.20\"\n", "instruction.md": "Say hi.\n", "tests/test.sh": "exit 0\n", "tests/x.pyc": "c\n",
	}})
	const want = `schema_version = 1

[dataset]
source = "harbor-package-store"
ref = "harbor:acme/demo@1.0"
digest = "2bc5c38e3e2eca02ac77592dd1cf58b89256b0d3e2652f92addbba9605eb46dd"
dataset_toml_digest = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

[tasks."hello"]
digest = "bbc91940905005cdc2af889b9693f4c3f01c61afe0977cdbbf2095fa60e5d40b"
package = "acme/hello"
content_hash = "sha256:337d1f076aa8082bda654ea113744b60d9017ac59b1006b747e428253348b06f"
`
	for _, downloaded := range []int{1, 0} {
		pulled := r.pull(demo, downloaded)
		if got := r.read("datasets/demo-1.0/manifest.toml"); got != want || !strings.Contains(want, pulled.Digest) {
			t.Errorf("got %+v with\n%s", pulled, got)
		}
	}
	// Without a manifest, a task is known by its published hash.
	r.must(os.Remove(r.path("datasets/demo-1.0/manifest.toml")))
	r.pull(demo, 0)

	if pulled := r.pull("harbor:acme/demo@"+version, 1); pulled.Dir != r.path("datasets/demo-a19115a4c667") {
		t.Errorf("by its digest: %+v", pulled)
	}
}

func TestAListOfSeveralPages(t *testing.T) {
	r := withDemo(t)
	for _, count := range []int{1000, 2001} {
		r.store.Publish("large@latest", hubtest.Tasks(count))
		s, err := openStore(t.Context(), reference{"acme", "large", "latest"}, r.options.withDefaults())
		r.must(err)
		if len(s.tasks) != count {
			t.Errorf("%d of %d tasks are listed", len(s.tasks), count)
		}
	}
}

func TestAPassingFaultIsRetried(t *testing.T) {
	for name, fault := range map[string]func(http.ResponseWriter){
		"busy":      func(w http.ResponseWriter) { w.WriteHeader(http.StatusServiceUnavailable) },
		"throttled": func(w http.ResponseWriter) { w.WriteHeader(http.StatusTooManyRequests) },
		"cut short": func(w http.ResponseWriter) {
			archive := hubtest.Files{"tests/stale": "x", "tests/z": strings.Repeat("z", 300_000)}.Archive()
			w.Header().Set("Content-Length", fmt.Sprint(len(archive)))
			_, _ = w.Write(archive[:len(archive)/2])
		},
	} {
		for _, path := range []string{"dataset_version_tag", "resolve_task_version", "dist.tar.gz"} {
			t.Run(name+" "+path, func(t *testing.T) {
				r := withDemo(t)
				var failed atomic.Bool
				r.store.Intercept(func(w http.ResponseWriter, request *http.Request) bool {
					first := strings.HasSuffix(request.URL.Path, path) && failed.CompareAndSwap(false, true)
					if first {
						fault(w)
					}
					return first
				})
				r.pull(demo, 2)
			})
		}
	}
}

func TestWhatTheStoreMustNotSend(t *testing.T) {
	row := func(name, hash string) string {
		return fmt.Sprintf(`{"task_version": {"content_hash": %q, "package": {"name": %q, "org": {"name": "acme"}}}}`, hash, name)
	}
	hash := hubtest.Task("t0000").Hash()
	with := func(name, text string) string {
		files := hubtest.Task("t0000")
		files[name] = text
		return string(files.Archive())
	}
	for name, c := range map[string]struct{ path, reply, want string }{
		"no such tag":    {"dataset_version_tag", "[]", "no public dataset"},
		"a page":         {"dataset_version_tag", "<html>\n" + hubtest.Key, "<html> ${" + keyVariable + "}"},
		"no task":        {"dataset_version_task", "[]", "has no task"},
		"a private task": {"dataset_version_task", `[{"task_version": null}]`, "not public"},
		"a name twice":   {"dataset_version_task", "[" + row("a", hash) + "," + row("a", hash) + "]", "two of its tasks"},
		"a path":         {"dataset_version_task", "[" + row("../a", hash) + "]", "cannot be a folder's name"},
		"a repository":   {"dataset_version_task", "[" + row(".git", hash) + "]", "cannot be a folder's name"},
		"no hash":        {"dataset_version_task", "[" + row("a", "") + "]", "no content hash"},
		"no archive":     {"resolve_task_version", "null", "no archive with the hash"},
		"other files":    {"dist.tar.gz", with("tests/test.sh", "exit 0\n"), "does not have the content hash"},
		"a way out":      {"dist.tar.gz", with("../../escaped", "x"), "its archive"},
		"a bomb":         {"dist.tar.gz", with("padding", strings.Repeat("0", 1<<20)), "its archive"},
		"no tar":         {"dist.tar.gz", "{}", "not a tar"},
	} {
		t.Run(name, func(t *testing.T) {
			r := withDemo(t)
			r.options.limits = taskfs.Limits{Bytes: 1 << 19, Entries: 100}
			r.store.Intercept(func(w http.ResponseWriter, request *http.Request) bool {
				if strings.HasSuffix(request.URL.Path, c.path) {
					_, _ = w.Write([]byte(c.reply))
				}
				return strings.HasSuffix(request.URL.Path, c.path)
			})
			r.refuses(demo, c.want)
			r.wantAbsent("datasets/demo-1.0/t0000")
			r.wantAbsent("datasets/escaped")
		})
	}
}

func TestWhatIsInTheFolderIsNeverTouched(t *testing.T) {
	const manifestPath, edited = "datasets/demo-1.0/manifest.toml", "datasets/demo-1.0/t0000/instruction.md"
	for name, c := range map[string]struct {
		change func(r *rig)
		want   string
	}{
		"an edit":          {func(r *rig) { r.write(edited, "Mine.") }, "t0000 has been changed"},
		"with no manifest": {func(r *rig) { r.write(edited, "Mine."); r.must(os.Remove(r.path(manifestPath))) }, "t0000 has been changed"},
		"another task":     {func(r *rig) { r.write("datasets/demo-1.0/a/mine/task.toml", "") }, "a/mine is not a task of"},
		"no task.toml":     {func(r *rig) { r.must(os.Remove(r.path("datasets/demo-1.0/t0000/task.toml"))) }, "in the place of a task"},
		"a moved tag":      {func(r *rig) { r.store.Publish("demo@1.0", hubtest.Tasks(3)) }, "holds other tasks"},
		"another org":      {func(r *rig) { r.write(manifestPath, strings.ReplaceAll(r.read(manifestPath), "acme/", "other/")) }, "holds the package other/t0000"},
		"a local dataset":  {func(r *rig) { r.write(manifestPath, "[dataset]\nsource = 'local'") }, "did not come from the package store"},
		"a newer Gym's":    {func(r *rig) { r.write(manifestPath, "schema_version = 2") }, "newer Gym"},
		"a broken one":     {func(r *rig) { r.write(manifestPath, "[") }, "not a valid manifest"},
		"a linked folder": {func(r *rig) {
			r.must(os.Rename(r.path("datasets/demo-1.0"), r.path("mine")))
			r.must(os.Symlink(r.path("mine"), r.path("datasets/demo-1.0")))
		}, "is a symlink"},
	} {
		t.Run(name, func(t *testing.T) {
			r := withDemo(t)
			r.pull(demo, 2)
			r.must(os.RemoveAll(r.path("datasets/demo-1.0/t0001")))
			c.change(r)
			manifestBefore, _ := os.ReadFile(r.path(manifestPath))
			before := r.read(edited)
			r.refuses(demo, c.want)
			if manifestNow, _ := os.ReadFile(r.path(manifestPath)); r.read(edited) != before || string(manifestNow) != string(manifestBefore) {
				t.Error("the folder was changed")
			}
		})
	}
}

func TestAnInterruptedFetchIsResumedAndNeverTakenForWhole(t *testing.T) {
	r := withDemo(t)
	r.store.Publish("demo@1.0", hubtest.Tasks(5))
	ctx, cancel := context.WithCancel(t.Context())
	interrupted := r.options
	interrupted.Jobs = 1
	interrupted.Progress = func(done, total int) {
		if done == 2 && total == 5 {
			cancel()
		}
	}
	_, err := Pull(ctx, demo, interrupted)
	r.wantError(err, "context canceled")

	r.options.Offline = true
	r.refuses(demo, "--offline fetches nothing")
	r.options.Offline = false
	r.pull(demo, 3)

	r.options.Offline = true
	r.store.Intercept(func(http.ResponseWriter, *http.Request) bool {
		t.Error("the store was asked")
		return true
	})
	r.write("datasets/demo-1.0/compose-images.json", "{}")
	r.write("datasets/demo-1.0/t0000/tests/__pycache__/a.pyc", "")
	r.pull(demo, 0)
	r.refuses("harbor:other/demo@1.0", "--offline fetches nothing")
	r.refuses("harbor:acme/demo", "--offline fetches nothing")
	r.wantAbsent("datasets/demo")
	const manifestPath = "datasets/demo-1.0/manifest.toml"
	r.write(manifestPath, r.read(manifestPath)+"[tasks.'../demo-1.0/t0000']\ndigest = '0'\n")
	r.refuses(demo, "cannot be a folder's name")
}

func TestATaskThatGymFetchesMeanwhileStays(t *testing.T) {
	r := withDemo(t)
	r.store.Intercept(func(_ http.ResponseWriter, request *http.Request) bool {
		if hubtest.IsDownload(request, "t0001") {
			for name, text := range hubtest.Task("t0001") {
				r.write("datasets/demo-1.0/t0001/"+name, text)
			}
		}
		return false
	})
	r.pull(demo, 2)
	r.pull(demo, 0)
}

func TestAWithdrawnVersionOnlyWarns(t *testing.T) {
	r := withDemo(t)
	id := r.store.Publish("demo@1.0", hubtest.Tasks(1))
	r.store.Intercept(func(w http.ResponseWriter, request *http.Request) bool {
		if strings.HasSuffix(request.URL.Path, "_tag") {
			fmt.Fprintf(w, `[{"dataset_version": {"id": %q, "yanked_at": "2026-01-01", "yanked_reason": "leaks\u001b[0m"}}]`, id)
		}
		return strings.HasSuffix(request.URL.Path, "_tag")
	})
	r.pull(demo, 1)
	if !strings.Contains(r.said[0], "withdrawn by its publisher: leaks") || strings.Contains(r.said[0], "\x1b") {
		t.Errorf("said %q", r.said)
	}
}
