package trial

import (
	"archive/tar"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/internal/syntax/masked"
)

// prints makes the verifier print something, in every episode or only where no solution has run.
func (f *fixture) prints(output string, unlessSolved bool) {
	f.answers["test-stdout.txt"] = func(run *fakeRun) {
		if !unlessSolved || !run.in.solved {
			run.archive = []fakeEntry{regular(verifierLog[1:], output)}
			run.output = output
		}
	}
}

func TestVerdicts(t *testing.T) {
	linksReward := func(f *fixture, target string) {
		f.answers[runsVerifier] = func(run *fakeRun) {
			run.reward = ""
			run.archive = []fakeEntry{{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: run.rewardFile, Linkname: target}}}
		}
	}
	python := func(f *fixture, text string) {
		f.write("../verifier.py", text)
		f.ep.Steps[0].Verifier = episode.Verifier{Python: "verifier.py", PythonAtRoot: true, Timeout: time.Minute}
	}
	runCases(t, map[string]func(*fixture){
		"a failed solution is still verified": func(f *fixture) {
			f.ep.Steps[0].Solution.Env = []episode.Variable{{Name: "T", Value: episode.Text{Text: masked.Secret("TOKEN", "made-up")}}}
			f.answers[runsSolution] = func(run *fakeRun) {
				run.facts[factStatus] = "3"
				run.output = "\x1b[31mrefused made-up"
			}
			f.checkRewards(f.expect(`t/solution/solve.sh: the solution exited with status 3 … [trial-solution] … \x1b[31mrefused ${TOKEN}`), 1.0, 0.0)
			f.happened(`["DEBIAN_FRONTEND=noninteractive" "T=made-up"]`)
		},
		"a kill after the budget is a timeout": func(f *fixture) {
			f.answers[runsSolution] = func(run *fakeRun) {
				time.Sleep(time.Hour)
				run.facts[factStatus] = "137"
			}
			f.expect("the solution ran out of its 3600 s")
		},
		"and an earlier one is not": func(f *fixture) {
			f.answers[runsSolution] = func(run *fakeRun) { run.facts[factStatus] = "137" }
			f.expect("status 137 … memory_mb")
		},
		"a reward counts even before a timeout": func(f *fixture) {
			f.answers[runsVerifier] = func(run *fakeRun) {
				time.Sleep(time.Minute)
				run.facts[factStatus] = "137"
				if !run.in.solved {
					run.reward = ""
				}
			}
			f.checkRewards(f.expect("when nothing is done, the verifier ran out of its 60 s … [trial-verifier]"), 1.0, 0.0)
		},
		"an invalid reward is told once": func(f *fixture) {
			f.rewards("PASS", "FAIL")
			f.expect("t/tests/test.sh: after the solution, the verifier's reward.txt is not one finite number (it holds: PASS)")
		},
		"a verifier that kills our shell is still read": func(f *fixture) {
			f.answers[runsVerifier] = func(run *fakeRun) {
				run.facts = map[string]string{factSetUp: "done", factStarted: "yes"}
			}
			f.checkRewards(f.expect(), 1.0, 0.0)
		},
		"uutils' timeout has a status of its own": func(f *fixture) {
			f.answers[runsSolution] = func(run *fakeRun) {
				time.Sleep(time.Hour)
				run.facts[factStatus] = "124"
			}
			f.expect("the solution ran out of its 3600 s")
		},
		"doing nothing passes": func(f *fixture) {
			f.rewards("1", "1")
			f.prints("0 tests, 0 failures", false)
			f.expect("doing nothing gets a reward of 1 … [trial-untouched] … 0 tests, 0 failures")
		},
		"a reward is shown with its components": func(f *fixture) {
			f.rewards(`{"tests": 3, "style": 1}`, `{"tests": 0, "style": 0.25}`)
			f.answers["reward.json"] = func(run *fakeRun) { run.rewardFile = "logs/verifier/reward.json" }
			f.expect("a reward of 0.25 (the sum of style 0.25, tests 0) … [trial-partial-credit]",
				`a reward of 4 (the sum of style 1, tests 3), which is above 1 … a key "reward" … [verifier-reward-scale]`)
		},
		"a reward that is a link is missing": func(f *fixture) {
			linksReward(f, "score")
			f.expect("wrote neither … reward.txt is a link, and Gym downloads it without its target … [trial-reward]")
		},
		"and one that leads out of its folder fails the episode": func(f *fixture) {
			linksReward(f, "/tmp/score")
			f.expect("a link out of its folder … [trial-start]")
		},
		"some repeats fail": func(f *fixture) {
			f.options.Repeats = 3
			f.rewards("1", "0", "1", "0")
			f.checkRewards(f.expect("passed 2 of 3 runs; in another, the solution gets a reward of 0 … [trial-flaky]"), 0.0, 0.0)
		},
		"an outage in one repeat is no flake": func(f *fixture) {
			f.options.Repeats = 2
			f.answers[runsSolution] = func(run *fakeRun) {
				if f.count(runsSolution) == 2 {
					run.err = errors.New("lost")
				}
			}
			f.expect("[trial-unavailable]")
		},
		"a Python verifier gets a test.sh": func(f *fixture) {
			python(f, "def verify(): return 1")
			f.write("task_data.json", `{"n": 41}`)
			f.expect()
			f.happened(`[.ng/task_data.json 644 {"n": 41}]`, "[.ng/verifier.py 644 def verify()", "[test.sh", "command -v python3", runsVerifier)
		},
		"one that imports Gym can never be judged": func(f *fixture) {
			python(f, "from nemo_gym.verifiers import final_text")
			f.expect("verifier.py: the trial gave no verdict: the verifier imports nemo_gym … (unjudgeable)")
			f.happenedTimes("create", 0)
		},
		"nor one whose helper does": func(f *fixture) {
			python(f, "import helper")
			f.prints("ModuleNotFoundError: No module named 'nemo_gym'\n", false)
			f.expect("the verifier imports nemo_gym")
		},
		"nor a task that lacks a variable": func(f *fixture) {
			f.ep.Steps[0].Verifier.Env = []episode.Variable{{Name: "KEY", Lacks: "JUDGE_KEY"}}
			f.expect("needs the variable JUDGE_KEY … [trial-unavailable]")
		},
	})
}

func TestWhatAnUntouchedVerifierPrints(t *testing.T) {
	const broken, lacking = "[trial-verifier-broken]", "[trial-verifier]"
	for output, want := range map[string]string{
		"/tests/test.sh: line 4: pytest: command not found":                  "t/tests/test.sh:4: the verifier lacks the command pytest … " + broken,
		"/usr/bin/python3: No module named pytest":                           "the module pytest … " + broken,
		"/tests/test.sh: line 9: syntax error: unexpected end of file":       "t/tests/test.sh:9: the verifier does not parse … " + broken,
		"E     File \"/tests/test_a.py\", line 9\nE   SyntaxError: no colon": "/tests/test_a.py, line 9: SyntaxError: no colon … " + broken,
		"/tests/test.sh: line 4: jq: command not found":                      "the command jq … " + lacking,
		"E   ModuleNotFoundError: No module named 'pandas'":                  "the module pandas … " + lacking,
		"python3: can't open file '/tests/grade.py': [Errno 2] No such":      "the script /tests/grade.py … " + lacking,

		// The instruction asks for these.
		"E   ModuleNotFoundError: No module named 'adder'":            "",
		"python3: can't open file '/app/adder.py': [Errno 2] No such": "",
		// These are about the agent's work, or the task's material.
		"  File \"/tests/test_a.py\", line 2, in <module>\n  File \"/app/a.py\", line 9\nSyntaxError: no colon": "",
		"  File \"/tests/cases/bad.py\", line 9\nSyntaxError: no colon":                                         "",
		"/tests/test.sh: line 3: [: + 1: syntax error: operand expected":                                        "",
		// The verifier gets over these.
		"/tests/test.sh: line 2: pytest: command not found\n==== test session starts ====": "",
		"ModuleNotFoundError: No module named 'yaml'\nSuccessfully installed PyYAML-6.0":   "",
	} {
		runCases(t, map[string]func(*fixture){output: func(f *fixture) {
			f.write("instruction.md", "Write /app/adder.py.")
			f.prints(output+"\n", false)
			f.expect() // a solution that passes clears the verifier
			f.ep.Steps[0].Solution = nil
			if want == "" {
				f.expect("[trial-no-solution]")
			} else if strings.HasSuffix(want, broken) {
				f.expect(want)
			} else {
				f.expect(want, "[trial-no-solution]")
			}
		}})
	}
	runCases(t, map[string]func(*fixture){"a solution that fails still clears what it mends": func(f *fixture) {
		f.prints("/tests/test.sh: line 4: pytest: command not found\n", true)
		f.rewards("0", "0")
		f.expect("[trial-reward]")
	}})
}

const noNetwork = "curl: (6) Could not resolve host: packages.example"

func TestATaskIsBlamedOnlyForItsOwnFaults(t *testing.T) {
	tooLittleMemory := fmt.Errorf("512 MB of memory is %w", sandbox.ErrUnsupported)
	for name, c := range map[string]struct {
		// The solution is script. It prints output, and fails.
		script, output string
		diagnosis      error
		offline        bool
		want           string
	}{
		"no network": {output: noNetwork, want: "for want of a network, and the solution exited … (outage) " + noNetwork},
		"a 404":      {output: "curl: (22) The requested URL returned error: 404", want: "[trial-solution]"},
		"a package that Gym's setup would find": {
			output: "E: Failed to fetch http://packages.example/debian-security/pool/c/curl_7.74.0-1.3%2bdeb11u15_amd64.deb  404  Not Found",
			want:   "Debian bullseye … (unjudgeable)",
		},
		"its own service's trouble":  {output: "curl: (22) The requested URL returned error: 503", want: "[trial-solution]"},
		"a mirror's trouble":         {script: "pip install adder", output: "ERROR: HTTP error 503 while getting it", want: "(outage)"},
		"a full /dev/shm":            {output: "cp: error writing '/dev/shm/a': No space left on device", want: "[trial-solution]"},
		"a full disk":                {output: "cp: write error: No space left on device", want: "a disk was full … (outage)"},
		"an engine with less memory": {diagnosis: tooLittleMemory, want: "512 MB of memory is not available … (unjudgeable)"},
		"its own memory":             {diagnosis: sandbox.ErrOutOfMemory, want: "memory_mb [trial-solution]"},
		"its own storage":            {diagnosis: sandbox.ErrOutOfStorage, want: "main outgrew … [trial-storage]"},
		"no route, and a download":   {output: noNetwork, diagnosis: sandbox.ErrUnfenced, want: "--trust … (not-asked)"},
		"no route, and a silent one": {script: "curl -s https://packages.example", diagnosis: sandbox.ErrUnfenced, want: "--trust … (not-asked)"},
		"no route, and none":         {diagnosis: sandbox.ErrUnfenced, want: "[trial-solution]"},
		"a capability withheld":      {diagnosis: sandbox.ErrUntrusted, want: "--trust … (not-asked)"},
		"offline, and a download":    {script: "pip install adder", offline: true, want: "which --offline prevents … (unjudgeable)"},
		"offline, and none":          {offline: true, want: "[trial-solution]"},
	} {
		runCases(t, map[string]func(*fixture){name: func(f *fixture) {
			f.write("solution/solve.sh", c.script)
			f.diagnosis = c.diagnosis
			f.options.Offline = c.offline
			f.answers[runsSolution] = func(run *fakeRun) {
				run.facts[factStatus] = "1"
				run.output = c.output
			}
			f.expect(c.want)
		}})
	}
	runCases(t, map[string]func(*fixture){
		"a RUN line that fails long after its download": func(f *fixture) {
			f.ep.RunLines = []episode.RunLine{{Command: argv(2, "update")}, {Command: argv(3, "install")}}
			f.exits("exec update", 0, noNetwork)
			f.exits("exec install", 100, "no such package")
			f.expect("t/file:3: … and this RUN line exited with status 100 … (outage)")
		},
		"a test runner that could not be fetched": func(f *fixture) {
			f.ep.Steps[0].Solution = nil
			f.prints(noNetwork+"\n/tests/test.sh: line 4: pytest: command not found\n", false)
			f.expect("(outage)")
		},
		"a verifier that the task itself cuts off": func(f *fixture) {
			f.ep.Steps[0].Verifier.Sandbox = newSandbox("verifier")
			f.ep.Steps[0].Verifier.Network = &episode.NetworkPolicy{}
			f.prints(noNetwork, false)
			f.expect("[trial-reward]")
		},
		"a RUN line need not name its host": func(f *fixture) {
			f.ep.RunLines = []episode.RunLine{{Command: argv(2, "fetch")}}
			f.exits("exec fetch", 1, "<urlopen error timed out>")
			f.expect("(outage)")
		},
		"a health check downloads nothing": func(f *fixture) {
			f.ep.HealthCheck = newCheck("ping", 1)
			f.exits("(ping", 6, noNetwork)
			f.expect("[trial-start]")
		},
		"an alias is the task's own": func(f *fixture) {
			f.sidecar("api")
			f.ep.Main().Hosts = []episode.Host{{Name: "packages.example", Service: "api"}}
			f.prints(noNetwork, false)
			f.rewards("0", "0")
			f.expect("[trial-reward]")
		},
		"capped memory explains no reward for wrong work": func(f *fixture) {
			f.diagnosis = tooLittleMemory
			f.write("solution/wrong/a.sh", "")
			f.rewards("1", "1", "1")
			f.expect("[trial-untouched]", "[trial-wrong-solution]")
		},
		"nor does --offline, unless a download is seen to fail": func(f *fixture) {
			f.options.Offline = true
			f.write("solution/solve.sh", "pip install adder")
			f.rewards("1", "1", "1", "1")
			f.expect("[trial-untouched]")
			f.prints(noNetwork, false)
			f.expect("(unjudgeable)")
		},
		"nothing explains a verifier that does not parse": func(f *fixture) {
			f.diagnosis = sandbox.ErrUntrusted
			f.prints("/tests/test.sh: line 9: syntax error: unexpected end of file\n", false)
			f.rewards("", "")
			f.expect("[trial-verifier-broken]", "[trial-unavailable]")
		},
		"a lost episode is told beside an error": func(f *fixture) {
			f.answers[runsSolution] = func(run *fakeRun) { run.err = errors.New("lost") }
			f.rewards("1")
			f.expect("[trial-untouched]", "lost … (outage)")
		},
		"wrong work that never began has not been tried": func(f *fixture) {
			f.write("solution/wrong/a.sh", "")
			f.ep.HealthCheck = newCheck("ping", 1)
			f.answers["(ping"] = func(run *fakeRun) { run.status = f.count("create main") / 3 }
			f.expect("the episode with solution/wrong/a.sh did not start … did not become healthy … (outage)")
		},
		"a pass needs no excuse": func(f *fixture) {
			f.diagnosis = tooLittleMemory
			f.checkRewards(f.expect(), 1.0, 0.0)
		},
	})
}
