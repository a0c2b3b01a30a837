package build_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gym-prepare/gym/internal/progress"

	"github.com/gym-prepare/gym/internal/testing/testkit"
	"github.com/gym-prepare/gym/prepare"
)

// failAt makes the fake buildah run a script before the commands that match a pattern.
func failAt(s *testkit.Space, pattern, script string) {
	s.Program("buildah", strings.Replace(s.Read("bin/buildah"), "case $1 in\n", "case $1 in\n"+pattern+") "+script+" ;;\n", 1))
}

func TestAnOutageLeavesNoTaskOut(t *testing.T) {
	const down = `echo "Error: creating build container: received unexpected HTTP status: 503 Service Unavailable" >&2; exit 125`
	for name, c := range map[string]struct {
		arrange func(*testkit.Space)
		says    string
	}{
		"a base's registry":  {func(s *testkit.Space) { failAt(s, "bud", down) }, "503"},
		"the push":           {func(s *testkit.Space) { failAt(s, "push", down) }, "the push ended"},
		"a killed builder":   {func(s *testkit.Space) { failAt(s, "bud", "kill -9 $$") }, "signal: killed"},
		"a broken builder":   {func(s *testkit.Space) { failAt(s, "*", "echo cannot unshare; exit 1") }, "cannot unshare"},
		"no description":     {func(s *testkit.Space) { failAt(s, "inspect", "true") }, "did not describe"},
		"no temporary space": {func(s *testkit.Space) { s.Env["TMPDIR"] = filepath.Join(s.Dir, "absent") }, "$TMPDIR"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSpace(t)
			s.Task("good", nil)
			s.Task("t", testkit.Built())
			c.arrange(s)
			f := only(t, s.Validate(), "t", "build-needed")
			contains(t, f.Message+f.Detail, c.says)
			equal(t, "exit status", s.Report("eval run", "--skip-unloadable").Status, 3)
		})
	}
}

func TestWhatARunLineSaysIsNoOutage(t *testing.T) {
	s := newSpace(t)
	s.Task("t", testkit.Built(`RUN echo "Error: failed to push: no space left on device" >&2; exit 1`))
	only(t, s.Validate(), "t", "build-failed")
}

func TestABuilderThatStumblesOnceIsBelieved(t *testing.T) {
	s := newSpace(t)
	s.Task("t", testkit.Built("RUN exit 3"))
	failAt(s, "images", `[ -e "$HOME/asked" ] || { : >"$HOME/asked"; exit 125; }`)
	only(t, s.Validate(), "t", "build-failed")
	s.Read("asked")
}

func TestWhatThisMachineLacksIsNotTheTasksFault(t *testing.T) {
	fails := func(message string) string { return `echo '` + message + `' >&2; exit 125` }
	for name, c := range map[string]struct {
		lines           []string
		pattern, script string
		rule, says      string
		line            int
	}{
		"a name that does not resolve": {
			lines: []string{"RUN true", "RUN echo 'curl: (6) Could not resolve host: packages.example'; exit 6", "RUN true"},
			rule:  "build-needed", says: "for want of a network", line: 4,
		},
		"a later line that fails for it": {
			lines: []string{`RUN echo "Temporary failure resolving 'packages.example'"`, "RUN echo 'E: Unable to locate package jq'; exit 100"},
			rule:  "build-needed", says: "Temporary failure", line: 4,
		},
		"a 404": {
			lines: []string{"RUN echo 'curl: (22) The requested URL returned error: 404'; exit 22", "RUN true"},
			rule:  "build-failed", says: "404", line: 3,
		},
		"a line that only holds those words": {
			lines: []string{"RUN false 'curl: (6) Could not resolve host: packages.example'"},
			rule:  "build-failed", line: 3,
		},
		"a here-document": {
			lines: []string{"RUN true", "RUN <<END", "true", "END"}, pattern: "''", script: "echo buildah version 1.28.2",
			rule: "build-needed", says: "too old for a here-document", line: 4,
		},
		"a newer flag": {
			lines: []string{"COPY --link Dockerfile /"}, pattern: "bud",
			script: `echo 'STEP 3/3: COPY --link Dockerfile /'; ` + fails(`Error: COPY --link: COPY only supports the --chmod=<permissions> flag`),
			rule:   "build-needed", says: "too old", line: 3,
		},
		"a newer flag of RUN": {
			pattern: "bud", script: fails(`Error: building at STEP "RUN --network=none true": RUN only supports the --mount flag`),
			rule: "build-needed", says: "too old", line: 2,
		},
		"an internal error": {
			pattern: "bud", script: `echo 'STEP 2/2: EXPOSE 1'; ` + fails(`Error: building at STEP "EXPOSE 1": internal error: history lists 1 non-empty layers`),
			rule: "build-needed", says: "history lists", line: 2,
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSpace(t)
			s.Env["ANNOUNCE"] = "1"
			s.Task("t", testkit.Built(c.lines...))
			if c.pattern != "" {
				failAt(s, c.pattern, c.script)
			}
			f := only(t, s.Validate(), "t", c.rule)
			contains(t, f.Message+f.Detail, c.says)
			equal(t, "line", f.Line, c.line)
		})
	}
}

func TestTimeoutDuringAPullIsAnOutage(t *testing.T) {
	s := newSpace(t)
	pipe(s, "never")
	failAt(s, "bud", `echo "Trying to pull r/a:1..."; read -r nothing <"$HOME/never"`)
	files := testkit.Built()
	files["task.toml"] = "[environment]\nbuild_timeout_sec = 1\n"
	s.Task("t", files)
	contains(t, only(t, s.Validate(), "t", "build-needed").Message, "still pulling or pushing")
}

func TestAFullDiskThatWeCannotSeeIsAnOutage(t *testing.T) {
	s := withEngines(t, "docker")
	s.Env["FAILED_RUN"] = "cp: No space left on device\nERROR: failed to solve: process did not complete successfully: exit code: 1"
	s.Task("t", testkit.Built("RUN false"))
	contains(t, only(t, s.Validate(), "t", "build-needed").Message, "disk is full")
}

func TestBuildxIsBelievedAboutAMissingBaseOnlyIfTheRegistryAgrees(t *testing.T) {
	for base, rule := range map[string]string{"acme/absent:1": "build-failed", "acme/api:1": "build-needed"} {
		t.Run(base, func(t *testing.T) {
			s := withEngines(t, "docker")
			s.Env["FAILED_RUN"] = "failed to solve: failed to resolve source metadata for " + base + ": " + base + ": not found"
			s.Task("t", testkit.Built("RUN false"))
			only(t, s.Validate(), "t", rule)
		})
	}
}

func TestAFolderThatChangesIsNotRecorded(t *testing.T) {
	const file = `"$HOME/my-dataset/t/environment/f"`
	for name, line := range map[string]string{
		"an edit":            "RUN echo new >" + file,
		"an edit and undone": "RUN echo new >" + file + "; echo old >" + file,
		"a new file":         "RUN echo >" + file + "2",
	} {
		t.Run(name, func(t *testing.T) {
			s := newSpace(t)
			files := testkit.Built(line)
			files["environment/f"] = "old\n"
			earlier := time.Now().Add(-time.Hour)
			s.Must(os.Chtimes(s.Task("t", files)+"/environment/f", earlier, earlier))
			contains(t, only(t, s.Validate(), "t", "build-needed").Message, "changed after it was checked")
			if _, err := os.Stat(filepath.Join(s.Dir, builtFile)); err == nil {
				t.Error("the build was recorded")
			}
		})
	}
}

func TestAFolderThatChangedBeforeItsTurnIsNotBuilt(t *testing.T) {
	s := newSpace(t)
	s.Task("t", testkit.Built())
	options := s.Options()
	options.Trust = true
	options.Progress = func(now progress.Update) {
		if now.Stage == progress.Builds && now.Done == 0 {
			s.Write("my-dataset/t/environment/late", "")
		}
	}
	tasks, err := testkit.Prepare(t.Context(), options)
	s.Must(err)
	equal(t, "status", tasks[0].Status, prepare.Unchecked)
	equal(t, "builds", len(s.Builds()), 0)
}
