package trial

import (
	"archive/tar"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gym-prepare/gym/internal/cache"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/syntax/masked"
)

// filesBelow returns the content of all that is no folder, but for the files that every trial leaves.
func (f *fixture) filesBelow(dir string) map[string]string {
	usual := []string{ownMark, rewardText, path.Base(verifierLog)}
	files := map[string]string{}
	f.must(fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !slices.Contains(usual, entry.Name()) {
			content, _ := os.ReadFile(filepath.Join(dir, name))
			files[name] = string(content)
		}
		return err
	}))
	return files
}

func (f *fixture) checkFiles(dir string, want map[string]string) {
	f.Helper()
	if diff := cmp.Diff(want, f.filesBelow(dir)); diff != "" {
		f.Error(diff)
	}
}

func TestKeptLogs(t *testing.T) {
	leaves := func(f *fixture, entries ...fakeEntry) {
		f.options.Out = filepath.Join(f.TempDir(), "out")
		f.ep.Steps[0].Solution = nil
		f.answers[runsVerifier] = func(run *fakeRun) { run.archive = entries }
	}
	const kept = "trials/t/untouched/"
	runCases(t, map[string]func(*fixture){
		"are clean, and stay in their folder": func(f *fixture) {
			f.sidecar("api").Env = []episode.Variable{{Name: "T", Value: episode.Text{Text: masked.Secret("TOKEN", "made-up")}}}
			f.answers["(serve"] = func(run *fakeRun) { run.output = "using made-up" }
			leaves(f,
				regular("logs/a\x1b-made-up", "\x1b]0;title\a made-up\r\n"),
				regular("logs/shot.png", "\x89PNG made-up"),
				regular("logs/../../../../../escaped", "x"),
				regular("/etc/passwd", "x"),
				fakeEntry{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: "logs/door", Linkname: "../../../.."}},
				regular("logs/door/through", "x"))
			f.try()
			f.checkFiles(filepath.Dir(f.options.Out), map[string]string{
				"out/" + kept + `logs/a\x1b-${TOKEN}`: "?]0;title? ${TOKEN}\n",
				"out/" + kept + "logs/shot.png":       "\x89PNG ${TOKEN}",
				"out/" + kept + "logs/door/through":   "x",
				"out/" + kept + "services/api.log":    "using ${TOKEN}",
			})
		},
		"mask a secret as the trajectory spells it": func(f *fixture) {
			f.ep.Main().Env = []episode.Variable{{Name: "T", Value: episode.Text{Text: masked.Secret("TOKEN", `made&"up`)}}}
			leaves(f, regular("logs/agent/trajectory.json", toJSON(`made&"up`)))
			f.try()
			f.checkFiles(f.options.Out, map[string]string{kept + "logs/agent/trajectory.json": `"${TOKEN}"`})
		},
		"never grow": func(f *fixture) {
			leaves(f, regular("logs/sparse", "a"+strings.Repeat("\x00", 1<<16)+"z"))
			f.try()
			f.checkFiles(f.options.Out, map[string]string{kept + "logs/sparse": "a?z"})
		},
		"are named by each finding, a remembered one's too": func(f *fixture) {
			leaves(f, regular(verifierLog[1:], "half done"))
			f.options.Cache = cache.Open(f.TempDir())
			f.answers["test-stdout.txt"] = func(run *fakeRun) { run.reward = "0.5" }
			for _, holds := range []string{"half done", "remembered from an earlier run"} {
				found := f.expect("[trial-partial-credit]", "[trial-no-solution]").Findings[0]
				text, _ := os.ReadFile(filepath.Join(f.options.Out, found.Log))
				if found.Log != kept+verifierLog[1:] || !strings.Contains(string(text), holds) {
					f.Errorf("%s holds %q", found.Log, text)
				}
				f.must(os.RemoveAll(f.options.Out))
			}
		},
		"keep both ends of a long one": func(f *fixture) {
			leaves(f, regular("logs/long", "first"+strings.Repeat("\n", 2*keptEnd)+"last"))
			f.try()
			text := f.filesBelow(f.options.Out)[kept+"logs/long"]
			if got := strings.Fields(text); strings.Join(got, " ") != "first [9 bytes left out] last" {
				f.Errorf("kept %q", got)
			}
		},
		"and only those are fetched of a service's, with no part of a secret at a cut": func(f *fixture) {
			f.sidecar("api").Env = []episode.Variable{{Name: "T", Value: episode.Text{Text: masked.Secret("TOKEN", "made-up")}}}
			blank := strings.Repeat("\n", keptEnd-len("first")-len("made"))
			log := "first" + blank + "made-up" + strings.Repeat("middle", 1000) + "made-up" + blank + "latest"
			f.answers["(serve"] = func(run *fakeRun) { run.output = log }
			f.answers[processLogEnd] = func(run *fakeRun) {
				var size int
				_, command, _ := strings.Cut(run.Script, "tail -c ")
				_, _ = fmt.Sscan(command, &size)
				run.in.write("/tmp/.gym-api/"+processLogEnd, []byte(log[len(log)-size:]))
			}
			leaves(f)
			f.try()
			text := f.filesBelow(f.options.Out)[kept+"services/api.log"]
			if got := strings.Join(strings.Fields(text), " "); got != "first ${TOKEN} [the middle is left out] latest" {
				f.Errorf("kept %.200q", got)
			}
		},
		"replace what a killed run left": func(f *fixture) {
			leaves(f, regular("logs/new", "x"))
			f.try()
			f.must(os.Remove(filepath.Join(f.options.Out, kept, "logs/new")))
			f.must(os.MkdirAll(filepath.Join(f.options.Out, kept, "logs/new/half"), 0o755))
			f.must(os.WriteFile(filepath.Join(f.options.Out, kept, "old"), nil, 0o644))
			f.try()
			f.checkFiles(f.options.Out, map[string]string{kept + "logs/new": "x"})
		},
		"are never written through a link": func(f *fixture) {
			for _, link := range []string{"trials", "trials/t", "trials/t/untouched"} {
				leaves(f, regular("logs/new", "x"))
				f.try()
				f.must(os.RemoveAll(filepath.Join(f.options.Out, link)))
				f.must(os.Symlink(f.root, filepath.Join(f.options.Out, link)))
				before := f.filesBelow(f.root)
				f.try()
				f.checkFiles(f.root, before)
				f.checkFiles(f.options.Out, map[string]string{kept + "logs/new": "x"})
			}
		},
		"never replace a folder of the user's": func(f *fixture) {
			leaves(f, regular("logs/new", "x"))
			f.options.Out = f.dir
			f.write("trials/t/solution/solve.sh", "mine")
			before := f.filesBelow(f.dir)
			f.expect("[trial-no-solution]")
			f.checkFiles(f.dir, before)
		},
		"outlast a shell": func(f *fixture) {
			leaves(f, regular("logs/new", "x"))
			f.try()
			f.openShell(Shell{})
			f.checkFiles(f.options.Out, map[string]string{kept + "logs/new": "x"})
		},
		"that cannot be written change no verdict": func(f *fixture) {
			leaves(f, regular("logs/a", "x"), regular("logs/a/b", "x"), regular("logs/a/c", "x"))
			var warnings []string
			f.options.Warn = func(message string) { warnings = append(warnings, message) }
			f.checkRewards(f.expect("[trial-no-solution]"), nil, 0.0)
			if len(warnings) != 1 {
				f.Errorf("warnings %q", warnings)
			}
		},
		"of runs that share a folder change none either": func(f *fixture) {
			leaves(f, regular("logs/new", "x"))
			var runs sync.WaitGroup
			for range 8 {
				runs.Go(func() {
					result, _ := NewRunner(f.options).Try(f.Context(), f.task())
					f.checkRewards(result, nil, 0.0)
				})
			}
			runs.Wait()
		},
	})
}

func TestAFullDiskDoesNotBreakOffADownload(t *testing.T) {
	root, err := os.OpenRoot(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	var lost error
	logs := &taskLogs{root: root, lost: func(err error) { lost = err }}
	kept := logs.open("log", 1<<16, os.O_TRUNC)
	_ = kept.file.Close() // so that each write fails
	if err := cleanerOf().copy(kept, strings.NewReader(strings.Repeat("x", 1<<16)), gap{}, true); err != nil {
		t.Errorf("the download failed: %v", err)
	}
	if kept.close() || lost == nil || logs.has("log") {
		t.Errorf("half a log counts as kept, and the user was told %v", lost)
	}
	logs.reserve = math.MaxInt64
	if logs.open("more", 1, os.O_TRUNC) != nil || !errors.Is(lost, errNoRoom) {
		t.Errorf("a log took the reports' room, and the user was told %v", lost)
	}
}

// transcript is a Watcher that notes the output that it is shown.
type transcript struct{ outputs []string }

func (*transcript) Phase(string, string)    {}
func (w *transcript) Output(_, text string) { w.outputs = append(w.outputs, text) }

func TestAWatcherSeesEachLineOnceAsItIsPrinted(t *testing.T) {
	runCases(t, map[string]func(*fixture){"and never half a secret": func(f *fixture) {
		watcher := &transcript{}
		f.options.Watcher = watcher
		f.ep.Main().Env = []episode.Variable{{Name: "T", Value: episode.Text{Text: masked.Secret("TOKEN", "made-up")}}}
		f.answers[runsSolution] = func(run *fakeRun) {
			run.in.write(solutionLog, []byte("one\nmade-"))
			time.Sleep(followInterval * 3 / 2)
			run.in.write(solutionLog, []byte("one\nmade-up\nlast"))
			time.Sleep(followInterval)
		}
		f.expect()
		if diff := cmp.Diff([]string{"one\n", "${TOKEN}\n", "last"}, watcher.outputs); diff != "" {
			f.Error(diff)
		}
	}})
}
