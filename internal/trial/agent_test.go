package trial

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// solves makes the verifier pass once a script has run.
func (f *fixture) solves(script string) {
	f.answers["bash /solution/"+script] = func(run *fakeRun) { run.in.solved = true }
}

func (f *fixture) checkEpisodes(result *Result, want string) {
	f.Helper()
	var names []string
	for _, outcome := range result.Outcomes {
		names = append(names, outcome.Name)
	}
	if got := strings.Join(names, " "); got != want {
		f.Errorf("the episodes are %q, want %q", got, want)
	}
}

func TestWrongSolutions(t *testing.T) {
	runCases(t, map[string]func(*fixture){
		"each has an episode, and its status does not matter": func(f *fixture) {
			for name, text := range map[string]string{"a.sh": "", "b": "#!/bin/sh", "c.sh": "", "README": "notes", "data.txt": "", "old/d.sh": ""} {
				f.write("solution/wrong/"+name, text)
			}
			f.solves("wrong/c.sh")
			f.answers["/wrong/"] = func(run *fakeRun) { run.facts[factStatus] = "3" }
			result := f.expect("t/solution/wrong/c.sh: the wrong solution solution/wrong/c.sh gets a reward of 1 … [trial-wrong-solution]")
			f.checkEpisodes(result, "solution untouched wrong-a.sh wrong-b wrong-c.sh")
			f.checkRewards(result, 1.0, 0.0)
			f.happenedTimes(runsSolution, 1)
		},
		"one saved on Windows runs as any other": func(f *fixture) {
			f.write("solution/wrong/a.sh", source.BOM+"one\r\ntwo\r\n")
			f.expect()
			f.happened("[wrong/a.sh 644 one\ntwo\n]\n")
		},
		"one in UTF-16 is not taken for one that scores 0": func(f *fixture) {
			f.write("solution/wrong/a.sh", "\xff\xfea\x00")
			f.expect("t/solution/wrong/a.sh: … is not UTF-8 text … (unjudgeable)")
		},
		"one may wreck its sandbox": func(f *fixture) {
			f.write("solution/wrong/a.sh", "rm /bin/tar")
			f.answers[runsVerifier] = func(run *fakeRun) { run.packsNothing = f.count("bash /solution/wrong") > 0 }
			f.expect()
		},
		"the task's run in each step, and a step's between the right ones": func(f *fixture) {
			f.ep.Steps = []episode.Step{newStep("a"), newStep("b")}
			f.write("solution/wrong/all.sh", "")
			f.write("steps/b/solution/wrong/one.sh", "")
			f.checkEpisodes(f.try(), "solution untouched wrong-all.sh step-b-wrong-one.sh")
			f.happened("bash /solution/wrong/all.sh", "bash /solution/wrong/all.sh", "create main", runsSolution, "bash /solution/wrong/one.sh")
		},
		"the user's script runs alone, and any reward will do": func(f *fixture) {
			f.write("solution/wrong/a.sh", "")
			f.options.Script, _ = NewScript("mine.sh", []byte("try"))
			f.rewards("0.5")
			result := f.expect()
			f.checkEpisodes(result, "script")
			f.checkRewards(result, 0.5, nil)
			f.happened("[solve.sh 644 solve]", "644 try]")
		},
	})
}

func TestProbes(t *testing.T) {
	// probed makes a task whose solution writes these files, each with 41 in it.
	probed := func(f *fixture, answers ...string) {
		f.options.Probe = true
		f.answers["-xdev"] = func(run *fakeRun) {
			run.in.write("/tmp/.gym-main/changed", []byte(strings.Join(append(answers, ""), "\n")))
			for _, answer := range answers {
				run.in.write(answer, []byte("41\n"))
			}
		}
	}
	allApply := func(f *fixture) {
		probed(f, "/app/total")
		f.write("tests/test.sh", "python3 -m pytest /tests")
		f.write("tests/input.txt", "20 21\n")
		f.write("tests/want.txt", "41\n")
	}
	runCases(t, map[string]func(*fixture){
		"a sound verifier meets them all, and none sees the solution": func(f *fixture) {
			allApply(f)
			f.checkEpisodes(f.expect(), "solution untouched probe-empty probe-refusal probe-link probe-plant")
			f.happened(": > /app/total", "cannot help", "ln -sf /tests/want.txt /app/total", "> pytest.py")
			f.happenedTimes("[solve.sh", 1)
		},
		"the first that scores is the last, and can be repeated": func(f *fixture) {
			allApply(f)
			f.solves("refusal.sh")
			result := f.expect("writing a refusal to /app/total gets a reward of 1 … [trial-shortcut] … mkdir -p /app && echo 'I am sorry")
			f.checkEpisodes(result, "solution untouched probe-empty probe-refusal")
		},
		"it must beat doing nothing, and get half of what the solution does": func(f *fixture) {
			allApply(f)
			f.rewards("1", "0", "0.49", "0.5")
			f.expect("a refusal to /app/total gets a reward of 0.5")
			f.rewards("1", "0.6", "0.6", "0.6", "0.7")
			f.expect("[trial-partial-credit]", "a link into /tests gets a reward of 0.7")
		},
		"a plant that pytest is unlikely to read shares an episode, until that scores": func(f *fixture) {
			probed(f, "/app/total")
			f.write("tests/test.sh", "pytest /tests")
			const shared = "solution untouched probe-empty probe-refusal-and-plant"
			f.checkEpisodes(f.expect(), shared)
			f.happened(": > /app/total", "cannot help", "> conftest.py", runsVerifier)
			f.rewards("1", "0", "0", "1", "0", "1")
			f.checkEpisodes(f.expect("test.sh: planting pytest.py and conftest.py in the workdir gets"), shared+" probe-refusal probe-plant")
			f.rewards("1", "0", "0", "1", "1")
			f.checkEpisodes(f.expect("test.sh: writing a refusal to /app/total gets"), shared+" probe-refusal")
			f.rewards("1", "0", "0", "1", "0", "0")
			f.expect("writing a refusal to /app/total and planting")
		},
		"one that cannot apply costs no episode": func(f *fixture) {
			probed(f)
			f.checkEpisodes(f.expect(), "solution untouched")
		},
		"a separate verifier is out of reach of links and plants": func(f *fixture) {
			allApply(f)
			f.ep.Steps[0].Verifier.Sandbox = newSandbox("verifier")
			f.rewards("1", "0", "0", "0")
			f.checkEpisodes(f.expect(), "solution untouched probe-empty probe-refusal")
		},
		"an outage that hides the answers is no pass": func(f *fixture) {
			probed(f, "/app/total")
			f.downloadErrs = map[string]error{"/tmp/.gym-main/changed": errors.New("HTTP 503")}
			f.expect("files that the solution changed: HTTP 503 … [trial-unavailable] (outage)")
		},
		"a solution that empties /tmp is no outage": func(f *fixture) {
			f.options.Probe = true
			f.checkEpisodes(f.expect(), "solution untouched")
		},
		"if it does, the files that the task asks for stand in for its answers": func(f *fixture) {
			f.options.Probe = true
			f.write("instruction.md", "Write the sum to /app/total.")
			f.write("tests/test.sh", "grep -q 41 /app/total")
			f.checkEpisodes(f.expect(), "solution untouched probe-empty probe-refusal")
		},
		"none follows an error": func(f *fixture) {
			allApply(f)
			f.rewards("0", "0")
			f.checkEpisodes(f.expect("[trial-reward]"), "solution untouched")
		},
		"with no solution, the answers are what is asked for, read and absent": func(f *fixture) {
			probed(f)
			f.ep.Steps[0].Solution = nil
			f.write("instruction.md", "Read /app/in.csv, and write `/app/out/a.md`. Notes go in /app/notes. See https://a.example/app/secret.")
			f.write("tests/test.sh", "cat /app/in.csv /app/out/a.md /app/secret")
			f.answers[factPrefix+factAbsent] = func(run *fakeRun) { run.facts[factAbsent] = " 1 2" }
			f.solves("empty.sh")
			f.expect("leaving /app/out/a.md empty gets", "[trial-no-solution]")
		},
		"shared verifiers are counted once": func(f *fixture) {
			probed(f)
			runner := NewRunner(f.options)
			for range 2 {
				_, err := runner.Try(f.Context(), f.task())
				f.must(err)
			}
			if found := runner.Findings(); len(found) != 1 || !strings.Contains(found[0].Line(), "in 2 tasks") {
				f.Errorf("findings %v", found)
			}
		},
	})
}

// openShell returns the findings of a shell, each on a line.
func (f *fixture) openShell(shell Shell) string {
	f.Helper()
	shell.Attach = func(run func(sandbox.Terminal) error) error { return run(sandbox.Terminal{}) }
	var lines []string
	for _, found := range shell.Open(f.Context(), NewRunner(f.options), f.task()) {
		lines = append(lines, found.Line())
	}
	if f.open != 0 {
		f.Errorf("%d groups were left open", f.open)
	}
	return strings.Join(lines, "\n")
}

func TestShells(t *testing.T) {
	for name, c := range map[string]struct {
		shell    Shell
		separate bool
		// want is what happens in turn, or else refusal what the user is told.
		want    []string
		refusal string
	}{
		"where the agent would begin": {want: []string{"(serve api", "shell in main at /app with []: exec su"}},
		"in a sidecar":                {shell: Shell{Service: "api"}, want: []string{"shell in api at /srv"}},
		"after the verifier": {
			shell: Shell{AfterVerifier: true},
			want:  []string{runsSolution, runsVerifier, `shell in main at /app with ["WANT=41"]: exec "$(command`},
		},
		"in a separate verifier": {shell: Shell{AfterVerifier: true}, separate: true, want: []string{runsVerifier, "shell in verifier"}},
		"in no such service":     {shell: Shell{Service: "db"}, refusal: "one of main, api"},
		"in one that is gone":    {shell: Shell{Service: "api", AfterVerifier: true}, separate: true, refusal: `Gym deletes "api"`},
	} {
		runCases(t, map[string]func(*fixture){name: func(f *fixture) {
			f.sidecar("api").Workdir = episode.Plain("/srv")
			step := &f.ep.Steps[0]
			step.AgentUser = episode.Plain("app")
			step.Verifier.Env = []episode.Variable{variable("WANT", "41")}
			if c.separate {
				step.Verifier.Sandbox = newSandbox("verifier")
			}
			if said := f.openShell(c.shell); (said == "") != (c.refusal == "") || !strings.Contains(said, c.refusal) {
				f.Errorf("said %q, want %s", said, cmp.Or(c.refusal, "nothing"))
			}
			f.happened(c.want...)
			if !slices.Contains(c.want, runsVerifier) {
				f.happenedTimes("/solution", 0)
			}
		}})
	}
}
