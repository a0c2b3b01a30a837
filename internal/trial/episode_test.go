package trial

import (
	"archive/tar"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/internal/syntax/masked"
)

// runCases runs each case on a clock of its own, so that waits take no time.
func runCases(t *testing.T, cases map[string]func(*fixture)) {
	for name, run := range cases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { run(newFixture(t)) })
		})
	}
}

func TestLoneSandbox(t *testing.T) {
	runCases(t, map[string]func(*fixture){
		"the tests arrive after the solution, in few commands": func(f *fixture) {
			f.write("tests/__pycache__/a.pyc", "ignored")
			f.must(os.Symlink("test.sh", filepath.Join(f.dir, "tests/z.sh")))
			f.checkRewards(f.expect(), 1.0, 0.0)
			f.happened("create main", "[solve.sh 644 solve]", "keeping children true", runsSolution,
				"600 [test.sh 644 grade] [z.sh 777 test.sh]", "keeping children false", "find /tests", "tar -xzf", trajectoryFile, runsVerifier,
				"close group", "create main", runsVerifier, "close group")
			f.happenedTimes(runsSolution, 1)
			f.happenedTimes("run in main", 5)
		},
		"a size brings CPU hints, between the image's and the task's variables": func(f *fixture) {
			main := f.ep.Main()
			main.Size.CPUs.Value = 2.5
			main.Image.Config = &episode.ImageConfig{Env: []string{"GOMAXPROCS=9"}}
			main.Env = []episode.Variable{variable("OMP_NUM_THREADS", "7")}
			f.expect()
			spec := f.sandboxes[0].spec
			env := strings.Join(spec.Env, " ")
			if !strings.Contains(env, "GOMAXPROCS=2") || strings.Count(env, "OMP_NUM_THREADS=7") != 1 {
				f.Errorf("environment %s", env)
			}
			if spec.CPUs != 2.5 || spec.MemoryMB != 2048 || spec.Lifetime < time.Hour {
				f.Errorf("spec %+v", spec)
			}
		},
		"a named user goes through su, and the verifier does not inherit it": func(f *fixture) {
			f.ep.Workdir = episode.Plain("/work")
			f.ep.AgentUser = episode.Plain("app")
			f.ep.Steps[0].AgentUser = f.ep.AgentUser
			f.expect()
			f.happened("chown -- app", "cd -- /work", "su -s /bin/sh -c", runsSolution, "' app", "cd -- /work", runsVerifier)
			f.happenedTimes("su -s", 1)
		},
		"a uid without a name cannot run the solution": func(f *fixture) {
			f.ep.Steps[0].AgentUser = episode.Plain("1234")
			f.checkRewards(f.expect("uid 1234, which is not in the image's /etc/passwd … [trial-solution]"), 0.0, 0.0)
		},
		"a uid with a name is reached by it": func(f *fixture) {
			f.ep.Steps[0].AgentUser = episode.Plain("1000")
			f.answers["getent passwd 1000"] = func(run *fakeRun) { run.facts[factUser] = "app" }
			f.expect()
			f.happened("su -s", runsSolution, "' app")
		},
		"a non-root image gets Gym's set-up as its own user": func(f *fixture) {
			f.nonRoot = "acme/main"
			f.answers["mkdir -p -- /solution"] = func(run *fakeRun) { run.failSetup("mkdir -p -- /solution", "Permission denied") }
			f.expect("to /solution in main, whose image has a non-root USER … [trial-start] … Permission denied")
		},
		"missing programs are named together": func(f *fixture) {
			f.answers["for program in bash"] = func(run *fakeRun) {
				run.failSetup("for program in bash", "")
				run.facts[factMissing] = " bash tar"
			}
			f.checkRewards(f.expect("lacks bash, tar, which Gym needs … [trial-start]"), nil, nil)
			f.happenedTimes("create main", 1)
		},
		"an image without a shell": func(f *fixture) {
			f.createErr = func(sandbox.Spec) error { return sandbox.ErrCannotStart }
			f.expect("cannot run tail … [trial-start]")
		},
		"an image whose user does not exist": func(f *fixture) {
			f.createErr = func(sandbox.Spec) error { return sandbox.ErrBadSpec }
			f.expect("cannot be created … [trial-start]")
		},
		"too little memory to start": func(f *fixture) {
			f.createErr = func(sandbox.Spec) error { return sandbox.ErrOutOfMemory }
			f.expect("killed for using more than … [trial-start]")
		},
		"a full disk is not the task's fault": func(f *fixture) {
			f.answers["tar -xzf"] = func(run *fakeRun) { run.failSetup("tar -xzf", "tar: No space left on device") }
			f.expect("a disk was full … [trial-unavailable]")
		},
		"a failed entrypoint": func(f *fixture) {
			f.ep.Main().Process = argv(4, "init")
			f.exits("(init", 2, "no config")
			f.expect("t/file:4: the command of main exited with status 2 … [trial-start] … no config")
		},
		"an entrypoint may end well": func(f *fixture) {
			f.ep.Main().Process = argv(4, "init")
			f.ep.Main().HealthCheck = newCheck("ready", 3)
			f.expect()
			f.happened("(init", "(ready", runsSolution)
		},
		"the environment's files and tool servers": func(f *fixture) {
			f.write("environment/data.csv", "41")
			f.ep.UploadsEnvironment = true
			f.ep.ToolServers = []episode.ToolServer{{Name: "shop", Transport: "sse", URL: episode.Plain("http://shop/")}}
			f.expect()
			f.happened("[data.csv 644 41]", "-C .", `"url":"http://shop/"`, runsSolution)
		},
		"an answer is the response": func(f *fixture) {
			f.write("solution/answer.md", "It is 41.")
			f.ep.Steps[0].Solution = &episode.Solution{Dir: "solution", Answer: "solution/answer.md"}
			f.rewards("1", "0")
			f.expect()
			f.happened("base64", ">answer.md")
			f.trajectoryHolds(`"message":"It is 41."`)
		},
		"the instruction is in no command, where pgrep would find it": func(f *fixture) {
			f.expect()
			f.happenedTimes("Add them up.", 0)
			f.trajectoryHolds(`"message":"Add them up."`)
		},
		"the response is the end of the solution's output, and holds no part of a secret": func(f *fixture) {
			f.ep.Main().Env = []episode.Variable{{Name: "T", Value: episode.Text{Text: masked.Secret("TOKEN", "made-up")}}}
			end := strings.Repeat("x", responseSize-len("-up"))
			f.exits(runsSolution, 0, "made-up"+end)
			f.expect()
			f.trajectoryHolds(`"message":"` + end + `"`)
		},
		"a solution that takes the command's output with it": func(f *fixture) {
			f.answers[runsSolution] = func(run *fakeRun) { clear(run.facts) }
			f.answers["read -r status"] = func(run *fakeRun) {
				run.facts[factStatus] = "3"
				run.output = "no table"
			}
			f.expect("exited with status 3 … [trial-solution] … no table")
		},
		"a sandbox that never comes": func(f *fixture) {
			f.createHangs = true
			f.expect("creating main: it was not there after 3600 s … [trial-unavailable] … (outage)")
		},
		"the whole episode has a limit": func(f *fixture) {
			f.ep.Steps[0].AgentTimeout = time.Minute
			f.answers[runsVerifier] = func(run *fakeRun) { run.hangs = true }
			f.expect("outlasted the 450 s that Gym allows for the whole of it … (outage)")
		},
		"a long script is uploaded": func(f *fixture) {
			f.ep.HealthCheck = newCheck(strings.Repeat("x", maxScript), 1)
			f.try()
			f.happened("upload to main: /tmp/.gym-main.1.sh", ": . /tmp/.gym-main.1.sh")
		},
	})
}

func TestRunLines(t *testing.T) {
	withLines := func(f *fixture) {
		f.ep.Main().Image.Config = &episode.ImageConfig{Env: []string{"PATH=/bin"}}
		f.ep.RunDirs = []episode.RunDir{{Path: episode.Plain("/src"), User: episode.Plain("app"), Before: 1}}
		f.ep.RunHides = []string{"LATER", "PATH"}
		f.ep.RunLines = []episode.RunLine{
			{Command: argv(2, "install")},
			{Command: argv(5, "compile"), Env: []episode.Variable{variable("LATER", "1")}, User: episode.Plain("app")},
		}
	}
	tryTasks := func(f *fixture, change func(i int)) {
		runner := NewRunner(f.options)
		for i := range 3 {
			change(i)
			result, err := runner.Try(f.Context(), f.task())
			f.must(err)
			f.checkRewards(result, 1.0, 0.0)
		}
	}
	runCases(t, map[string]func(*fixture){
		"each has the settings of its place": func(f *fixture) {
			withLines(f)
			f.expect()
			f.happened(`["PATH=/bin"], keeping children false`, "unset LATER", "exec install", "chown -- app /src", `["LATER=1"]`, "su -s", "exec compile", runsSolution)
			f.happenedTimes("exec install", 2)
		},
		"a failure points at its line": func(f *fixture) {
			withLines(f)
			f.snapshots = true
			f.options.Jobs = 2
			f.exits("exec compile", 2, "one\ntwo\n")
			f.expect("t/file:5: this RUN line exited with status 2 … [trial-start] … one | two")
		},
		"they share one budget": func(f *fixture) {
			withLines(f)
			f.answers["exec install"] = func(*fakeRun) { time.Sleep(45 * time.Second) }
			f.answers["exec compile"] = func(run *fakeRun) { run.timedOut = run.Timeout == 15*time.Second }
			f.expect("t/file:5: the RUN lines took more than their 60 s")
		},
		"equal ones run once": func(f *fixture) {
			withLines(f)
			f.snapshots = true
			f.options.Jobs = 2
			tryTasks(f, func(i int) { f.ep.TaskID = fmt.Sprint(i) })
			f.happenedTimes("exec install", 1)
			f.happenedTimes("from snapshot of acme/main", 5)
		},
		"but not under another environment": func(f *fixture) {
			withLines(f)
			f.snapshots = true
			tryTasks(f, func(i int) { f.ep.Main().Env = []episode.Variable{variable("N", fmt.Sprint(i))} })
			f.happenedTimes("exec install", 3)
		},
		"a failure from a snapshot is played again without one": func(f *fixture) {
			withLines(f)
			f.snapshots = true
			f.answers[runsVerifier] = func(run *fakeRun) {
				if strings.HasPrefix(run.in.spec.Image, "snapshot") {
					run.reward = "1"
				}
			}
			f.checkRewards(f.expect(), 1.0, 0.0)
			f.happened("from snapshot", "create main from acme/main", "exec install")
		},
		"nor in a group": func(f *fixture) {
			withLines(f)
			f.snapshots = true
			f.sidecar("api")
			f.expect()
			f.happenedTimes("exec install", 2)
			f.happened("exec compile", "(serve")
		},
		"nor if they leave a daemon": func(f *fixture) {
			withLines(f)
			f.snapshots = true
			f.answers[factPrefix+factState] = func(run *fakeRun) { run.facts[factState] = fmt.Sprint(f.count("exec install")) }
			f.expect()
			f.happenedTimes("exec install", 2)
		},
	})
}

func TestGroup(t *testing.T) {
	runCases(t, map[string]func(*fixture){
		"starts in Gym's order": func(f *fixture) {
			f.write("environment/data/stock.csv", "nails")
			api := f.sidecar("api")
			api.HealthCheck = newCheck("ping", 3)
			api.Hooks = []episode.Hook{{Command: argv(9, "warm"), User: episode.Plain("1000")}}
			api.Uploads = []episode.Upload{{Source: episode.Plain("environment/data"), Target: episode.Plain("/srv")}}
			api.Mounts = []episode.Mount{{Volume: episode.Plain("spool"), Target: episode.Plain("/var/spool")}}
			api.DependsOn = []episode.Dependency{{Service: "job", Condition: episode.Completed}}
			f.sidecar("job").Process = argv(3, "migrate")
			f.mainWaitsFor("api", episode.Healthy)
			f.ep.Main().Hosts = []episode.Host{{Name: "store", Service: "api"}}
			f.ep.Main().ExtraHosts = []episode.ExtraHost{{Name: episode.Plain("far"), Address: episode.Plain("192.0.2.1")}}
			f.ep.HealthCheck = newCheck("all-well", 3)
			f.checkRewards(f.expect(), 1.0, 0.0)
			f.happened("volumes [spool]", "create api", "cp -a /var/spool/.", "delete api", "create api", "/srv/stock.csv 755", "/etc/hosts",
				"(migrate", "(serve api", "run in api as 1000", "(warm", "(ping",
				"10.0.0.97 store\n192.0.2.1 far\n", "(all-well", runsSolution)
			f.happenedTimes("(ping", 4) // for main, and again once all are up
		},
		"a non-root sidecar gets addresses in its URLs": func(f *fixture) {
			api := f.sidecar("api")
			f.nonRoot = "acme/api"
			api.NonRoot = true
			api.Env = []episode.Variable{variable("AGENT", "http://u:p@MAIN:80/a@b")}
			api.ResolvedURLs = []episode.ResolvedURL{{Variable: "AGENT", Service: "main"}}
			f.expect()
			f.happened(`run in api as default with ["AGENT=http://u:p@10.0.0.109:80/a@b"]`)
			f.happenedTimes("/etc/hosts", 2)
		},
		"a non-root main cannot get names": func(f *fixture) {
			f.sidecar("api")
			f.nonRoot = "acme/main"
			f.expect("/etc/hosts in main, whose image has a non-root USER")
		},
		"network_mode relays the peer's ports": func(f *fixture) {
			f.sidecar("api").Ports = []int{80, 81}
			f.ep.Main().RelayTo = episode.Plain("api")
			f.expect()
			f.happened("dirname python3", "(serve api", "keeping children true", "10.0.0.97 80 81", runsSolution)
		},
		"a failed job": func(f *fixture) {
			f.sidecar("job")
			f.mainWaitsFor("job", episode.Completed)
			f.exits("(serve", 4, "no table")
			f.expect(`t/file:3: the command of "job" exited with status 4, but must complete successfully … no table`)
		},
		"a job that never ends": func(f *fixture) {
			f.sidecar("job")
			f.mainWaitsFor("job", episode.Completed)
			f.expect(`t/file:2: service "job" did not complete within 900 s … [trial-start]`)
		},
		"a failed hook": func(f *fixture) {
			f.sidecar("api").Hooks = []episode.Hook{{Command: argv(9, "warm")}}
			f.exits("(warm", 1, "cold")
			f.expect(`t/file:9: a post_start hook of "api" exited with status 1 … cold`)
		},
		"a hook that never ends": func(f *fixture) {
			f.sidecar("api").Hooks = []episode.Hook{{Command: argv(9, "warm")}}
			f.answers["(warm"] = func(run *fakeRun) { run.hangs = true }
			f.expect(`t/file:9: a post_start hook of "api" did not end within 900 s`)
		},
		"a service whose user is missing": func(f *fixture) {
			f.sidecar("api").User = episode.Plain("ghost")
			f.answers["ghost"] = func(run *fakeRun) { *run = fakeRun{status: 1, output: "su: unknown user ghost"} }
			f.expect(`the command cannot start in "api" … [trial-start] … su: unknown user ghost`)
		},
		"a sidecar dies unnoticed": func(f *fixture) {
			f.sidecar("api")
			f.exits("(serve", 9, "bye")
			f.checkRewards(f.expect(`service "api" exited with status 9, and nothing noticed … [trial-service-exited] … bye`), 1.0, 0.0)
		},
		"a lost sidecar is not the task's fault": func(f *fixture) {
			f.sidecar("api")
			f.answers["(serve"] = func(run *fakeRun) { *run = fakeRun{err: errors.New("node drained")} }
			f.expect("node drained … [trial-unavailable]")
		},
		"nor is a failure after a sidecar was lost": func(f *fixture) {
			f.sidecar("api")
			f.answers[runsSolution] = func(run *fakeRun) {
				f.lose("api")
				run.facts[factStatus] = "7"
			}
			f.checkRewards(f.expect(`the sandbox of "api" was lost: node drained … [trial-unavailable] … (outage)`), nil, 0.0)
		},
		"but a pass stands without it": func(f *fixture) {
			f.sidecar("api")
			f.answers[runsSolution] = func(*fakeRun) { f.lose("api") }
			f.checkRewards(f.expect(), 1.0, 0.0)
		},
		"a wrong /dev/shm is not the task's fault": func(f *fixture) {
			f.sidecar("api").ShmBytes = 1 << 30
			f.answers["stat -f"] = func(run *fakeRun) { run.failSetup("stat -f", "/dev/shm has 64 bytes") }
			f.expect("/dev/shm has 64 bytes … [trial-unavailable] … (unjudgeable)")
		},
	})
}

func TestHealthChecks(t *testing.T) {
	// attempts fails a check, and returns the seconds at which it was tried.
	attempts := func(f *fixture, finding string) []float64 {
		began := time.Now()
		var times []float64
		f.answers["(ping"] = func(run *fakeRun) {
			times = append(times, time.Since(began).Seconds())
			run.status = 1
			run.output = "refused"
		}
		f.expect(finding)
		return times
	}
	check := func(f *fixture, got []float64, want ...float64) {
		f.Helper()
		if !slices.Equal(got, want) {
			f.Errorf("attempts at %v, want %v", got, want)
		}
	}
	runCases(t, map[string]func(*fixture){
		"a service's follows its interval, and quotes both outputs": func(f *fixture) {
			f.sidecar("api").HealthCheck = newCheck("ping", 3)
			f.answers["(serve"] = func(run *fakeRun) { run.output = "no licence" }
			check(f, attempts(f, `t/file:7: "api" did not become healthy in 3 attempts; the check exited with status 1 … log: no licence | check: refused`), 1, 31, 61)
		},
		"failures in the start period are free": func(f *fixture) {
			f.ep.HealthCheck = newCheck("ping", 2)
			f.ep.HealthCheck.StartPeriod = 8 * time.Second
			check(f, attempts(f, "the environment did not become healthy in 2 attempts"), 0, 5, 10, 40)
		},
		"the last attempt comes no sooner than on a cluster": func(f *fixture) {
			api := f.sidecar("api")
			api.HealthCheck = newCheck("ping", 3)
			api.HealthCheck.Interval = 100 * time.Millisecond
			check(f, attempts(f, "did not become healthy"), 0.1, 0.2, 1)
		},
		"the time for a start bounds them": func(f *fixture) {
			f.options.ReadyTimeout = 40 * time.Second
			f.sidecar("api").HealthCheck = newCheck("ping", 1000)
			check(f, attempts(f, "did not become healthy within 40 s … [trial-start]"), 1, 31)
		},
		"a provider that stalls until then is to blame": func(f *fixture) {
			f.options.ReadyTimeout = 40 * time.Second
			f.sidecar("api").HealthCheck = newCheck("ping", 1000)
			f.answers["(ping"] = func(run *fakeRun) { run.hangs = true }
			f.expect(`the provider did not answer for the health check of "api" … [trial-unavailable] (outage)`)
		},
		"any exit ends the wait": func(f *fixture) {
			f.sidecar("api").HealthCheck = newCheck("ping", 3)
			f.exits("(serve", 0, "forked")
			check(f, attempts(f, `the command of "api" exited with status 0, but must stay up for its health check … forked`))
		},
	})
}

func TestSeparateVerifier(t *testing.T) {
	separate := func(f *fixture) *episode.Verifier {
		verifier := &f.ep.Steps[0].Verifier
		verifier.Sandbox = newSandbox("verifier")
		f.exits("[ -e /tests/test.sh ]", 1, "")
		f.rewards("1", "0")
		return verifier
	}
	offers := func(f *fixture, source string, entries ...fakeEntry) {
		f.answers["[ -d "+source+" ]"] = func(run *fakeRun) {
			run.facts[factShape] = shapeFolder
			run.archive = entries
		}
	}
	runCases(t, map[string]func(*fixture){
		"main is stopped before the sidecars hand over": func(f *fixture) {
			f.sidecar("db")
			verifier := separate(f)
			verifier.Network = &episode.NetworkPolicy{}
			verifier.Collect = []episode.CollectHook{{Service: "db", Command: argv(1, "dump")}, {Service: "main", Command: argv(1, "flush")}}
			verifier.Artifacts = []episode.Artifact{
				{Service: "db", Source: episode.Plain("/dump")},
				{Service: "main", Source: episode.Plain("/app"), Exclude: []string{"*.o"}},
			}
			f.exits("(dump", 1, "only a warning")
			offers(f, "/app", regular("./total", "41"))
			offers(f, "/dump", regular("./rows", "7"))
			f.checkRewards(f.expect(), 1.0, 0.0)
			f.happened(runsSolution, "(flush", "'--exclude=*.o' -C /app", "delete main", "(dump", "-C /dump", "close group",
				"create verifier", "[test.sh", "[./total 644 41]", "[./rows 644 7]", "cd -- /app", "cd -- /dump", runsVerifier, "close group")
			if f.sandboxes[2].spec.Egress == nil || f.sandboxes[0].spec.Egress != nil {
				f.Error("the network policy is not the verifier's alone")
			}
		},
		"an image's own tests are kept": func(f *fixture) {
			separate(f)
			f.exits("[ -e /tests/test.sh ]", 0, "")
			f.expect()
			f.happenedTimes("[test.sh", 0)
		},
		"an archive restores only what it was asked for": func(f *fixture) {
			separate(f).Artifacts = []episode.Artifact{{Source: episode.Plain("/logs")}}
			link := func(kind byte, name, target string) fakeEntry {
				return fakeEntry{Header: tar.Header{Typeflag: kind, Name: name, Linkname: target}}
			}
			offers(f, "/logs",
				regular("kept", "a"), regular("../tests/test.sh", "b"), regular("verifier/reward.txt", "1"),
				link(tar.TypeSymlink, "door", "/tests"), regular("door/test.sh", "c"), regular("door", "d"),
				link(tar.TypeLink, "twin", "kept"), link(tar.TypeLink, "thief", "../tests/test.sh"))
			f.expect()
			f.happened("600 [./kept 644 a] [./door 0 /tests] [./twin 0 ./kept]\n")
		},
		"the finding says what Gym drops in silence": func(f *fixture) {
			verifier := separate(f)
			for _, source := range []string{"total", "/link", "/piped"} {
				verifier.Artifacts = append(verifier.Artifacts, episode.Artifact{Source: episode.Plain(source)})
			}
			offers(f, episode.ArtifactsDir)
			f.answers["[ -d /link ]"] = func(run *fakeRun) { run.facts[factShape] = shapeLink }
			offers(f, "/piped", regular("./total", "41"), fakeEntry{Header: tar.Header{Typeflag: tar.TypeFifo, Name: "./pipe"}})
			f.rewards("0", "0")
			f.expect("a reward of 0; the artifact total of main … from /, and not from the workdir … /link … it is a link … /piped … named pipe")
			f.happenedTimes("[./total", 0)
		},
		"a tar that fails costs only its artifact": func(f *fixture) {
			separate(f).Artifacts = []episode.Artifact{{Source: episode.Plain("/app"), Exclude: []string{"*.o"}}}
			f.answers["--exclude"] = func(run *fakeRun) {
				run.facts[factShape] = shapeFolder
				run.status = 1
				run.packsNothing = true
			}
			f.checkRewards(f.expect(), 1.0, 0.0)
		},
		"its workdir is not made": func(f *fixture) {
			separate(f).Sandbox.Workdir = episode.Plain("/work")
			f.answers["(\ncd -- /work\n)"] = func(run *fakeRun) { run.failSetup("(\ncd -- /work\n)", "") }
			f.expect("which it does not make for a separate verifier … [trial-start]")
		},
		"artifacts have a limit": func(f *fixture) {
			separate(f).Artifacts = []episode.Artifact{{Source: episode.Plain("/app")}}
			offers(f, "/app", fakeEntry{Header: tar.Header{Typeflag: tar.TypeReg, Name: "huge", Size: maxDownloads + 1}})
			f.expect("larger than the limit of 2 GiB … [trial-unavailable]")
		},
	})
}

func TestSteps(t *testing.T) {
	threeSteps := func(f *fixture) {
		f.ep.Steps = []episode.Step{newStep("a"), newStep("b"), newStep("c")}
	}
	withSetup := func(f *fixture, i int) {
		step := &f.ep.Steps[i]
		step.WorkdirFiles = "steps/" + step.Name.Value + "/workdir"
		step.Setup = step.WorkdirFiles + "/setup.sh"
		f.write(step.Setup, "prepare")
	}
	runCases(t, map[string]func(*fixture){
		"each has its files, set-up, solution and tests": func(f *fixture) {
			threeSteps(f)
			withSetup(f, 1)
			f.write("steps/b/tests/test.sh", "grade b")
			b := &f.ep.Steps[1]
			b.HealthCheck = newCheck("ping", 1)
			b.Verifier.Dirs = []string{"tests", "steps/b/tests"}
			f.checkRewards(f.expect(), 1.0, 0.0)
			f.happened(runsVerifier, "find /tests", "[setup.sh 644 prepare]", "bash /app/setup.sh", "(ping", runsSolution,
				"[test.sh 644 grade] [test.sh 644 grade b]", runsVerifier)
			f.happenedTimes("create main", 2)
		},
		"a step's own user gets the workdir, which then goes back": func(f *fixture) {
			threeSteps(f)
			f.ep.Steps[1].AgentUser = episode.Plain("app")
			f.answers["stat -c"] = func(run *fakeRun) { run.facts[factUser] = "7:8" }
			f.expect()
			f.happened(runsVerifier, "chown -- app", "su -s", runsSolution, runsVerifier, "chown -- 7:8", runsSolution)
		},
		"the mean is of the steps that ran": func(f *fixture) {
			threeSteps(f)
			f.ep.Steps[1].MinReward = map[string]float64{"reward": 0.6}
			f.rewards("1", "0.5", "0", "0")
			f.checkRewards(f.expect("a reward of 0.75, with 0.5 in step b … [trial-reward]"), 0.75, 0.0)
		},
		"or the last decides": func(f *fixture) {
			threeSteps(f)
			f.ep.FinalStepDecides = true
			f.rewards("0", "0", "1", "0", "0", "0")
			f.checkRewards(f.expect(), 1.0, 0.0)
		},
		"no reward ends the episode": func(f *fixture) {
			threeSteps(f)
			f.rewards("1", "", "0", "0", "0")
			f.checkRewards(f.expect("after the solution of step b, the verifier wrote neither"), 0.5, 0.0)
		},
		"a failed set-up gives no result at first": func(f *fixture) {
			threeSteps(f)
			withSetup(f, 0)
			f.exits("/setup.sh", 1, "")
			f.checkRewards(f.expect("t/steps/a/workdir/setup.sh: the setup.sh of step a exited with status 1 … [trial-start]"), nil, nil)
		},
		"and later a 0, which is no fault when nothing was done": func(f *fixture) {
			threeSteps(f)
			withSetup(f, 1)
			f.answers["/setup.sh"] = func(run *fakeRun) { run.timedOut = !run.in.solved }
			result := f.expect()
			f.checkRewards(result, 1.0, 0.0)
			if kind := result.of(Nothing)[0].Kind(); kind != StepSetup {
				f.Errorf("kind %q", kind)
			}
		},
		"one without a solution leaves the task without": func(f *fixture) {
			threeSteps(f)
			f.ep.Steps[2].Solution = nil
			f.checkRewards(f.expect("[trial-no-solution]"), nil, 0.0)
		},
	})
}
