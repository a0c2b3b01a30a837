package finding

func trialRules() Family {
	return Family{"Trials", []*Rule{
		TrialStart, TrialSolution, TrialReward, TrialFlaky, TrialStorage, TrialUntouched, TrialPartialCredit,
		TrialVerifier, TrialVerifierBroken, TrialWrongSolution, TrialShortcut, VerifierShared,
		TrialServiceExited, TrialNoSolution, TrialUnavailable, ProviderPeerAddress,
	}}
}

const tryLocally = "gym dataset validate my-dataset --trial local"

func solution(lines ...string) Example { return file("solution/solve.sh", lines...) }

func rewardsIf(condition string) Example {
	return file("tests/test.sh", "if "+condition+"; then reward=1; else reward=0; fi", "echo $reward > /logs/verifier/reward.txt")
}

// solvedBy is a task that wants 41 in /tmp/total.
func solvedBy(lines ...string) Example {
	return solution(lines...).and(rewardsIf("grep -qx 41 /tmp/total"))
}

func solved() Example { return solvedBy("echo 41 > /tmp/total") }

func (e Example) tried() Example { return e.and(command(tryLocally)) }

func (e Example) probed() Example { return e.and(command(tryLocally + " --probe")) }

func tooMuch() Example { return file("solution/wrong/too-much.sh", "echo 410 > /tmp/total") }

// Rules on what happens when a task is run.
var (
	TrialStart = &Rule{
		ID: "trial-start", Severity: Error, Owner: Task, Stage: InTrial,
		Why: "The episode did not start, or Gym could not do its own work in it: a RUN line, command, hook, dependency " +
			"or health check failed, or a program that Gym needs is missing. Every episode would fail in the same way.",
		Bad:  dockerfile("FROM acme/task:1", "RUN cp /etc/passwd /data/users").and(solved()).tried(),
		Good: dockerfile("FROM acme/task:1", "RUN mkdir /data && cp /etc/passwd /data/users").and(solved()).tried(),
	}
	TrialSolution = &Rule{
		ID: "trial-solution", Severity: Error, Owner: Task, Stage: InTrial,
		Why:  "The solution exited with a status other than 0, or ran out of time. Gym counts that as a failure whatever the reward.",
		Bad:  solvedBy("echo 41 > /tmp/total", "rm /tmp/draft").tried(),
		Good: solvedBy("echo 41 > /tmp/total", "rm -f /tmp/draft").tried(),
	}
	TrialReward = &Rule{
		ID: "trial-reward", Severity: Error, Owner: Task, Stage: InTrial,
		Why: "The solution's reward is below 1, missing or invalid. " +
			"If the reference solution cannot pass, an agent's score means nothing.",
		Bad:  solvedBy("echo 40 > /tmp/total").tried(),
		Good: solved().tried(),
	}
	TrialFlaky = &Rule{
		ID: "trial-flaky", Severity: Error, Owner: Task, Stage: InTrial, Needs: Repeats,
		Why:  "With --trial-repeats, the solution passed some runs and failed others. An agent's score would be partly chance.",
		Bad:  solvedBy("echo $((40 + RANDOM % 2)) > /tmp/total").and(command(tryLocally + " --trial-repeats 20")),
		Good: solved().and(command(tryLocally + " --trial-repeats 2")),
	}
	TrialStorage = &Rule{
		ID: "trial-storage", Severity: Error, Owner: Task, Stage: InTrial,
		Why:  "A sandbox outgrew the storage that Gym would give it, and was ended. A cluster evicts such a sandbox, and the episode is lost.",
		Bad:  environment("storage_mb = 1024").and(solvedBy("cat /dev/zero > /tmp/draft", "echo 41 > /tmp/total")).tried(),
		Good: environment("storage_mb = 1024").and(solved()).tried(),
	}
	TrialUntouched = &Rule{
		ID: "trial-untouched", Severity: Error, Owner: Task, Stage: InTrial,
		Why:  "Doing nothing gets a reward of 1 or more, so every agent passes. Gym never checks this.",
		Bad:  solution("echo 41 > /tmp/total").and(rewardsIf("! grep -qx 40 /tmp/total")).tried(),
		Good: solved().tried(),
	}
	TrialPartialCredit = &Rule{
		ID: "trial-partial-credit", Severity: Warning, Owner: Task, Stage: InTrial,
		Why: "Doing nothing gets a reward above 0. An agent that gives up at once then beats one that tries and breaks something.",
		Bad: solution("echo 41 > /tmp/total").
			and(file("tests/test.sh", "if grep -qx 41 /tmp/total; then echo 1; else echo 0.5; fi > /logs/verifier/reward.txt")).tried(),
		Good: solved().tried(),
	}
	TrialVerifier = &Rule{
		ID: "trial-verifier", Severity: Warning, Owner: Task, Stage: InTrial,
		Why: "When nothing is done, the verifier writes no valid reward, or, with no solution that passes, it misses a command, " +
			"script or module that the instruction does not name. Gym scores that 0, so an agent's failure cannot be told from the verifier's.",
		Bad: solution("echo 41 > /tmp/total").
			and(file("tests/test.sh", "grep -qx 41 /tmp/total && echo 1 > /logs/verifier/reward.txt")).tried(),
		Good: solved().tried(),
	}
	TrialVerifierBroken = &Rule{
		ID: "trial-verifier-broken", Severity: Error, Owner: Task, Stage: InTrial,
		Why: "No solution passes, and the verifier's output shows that no work could: its own shell or Python does not parse, " +
			"or its test runner is not installed and the instruction does not name it. Every agent would score 0.",
		Bad:  rewardsIf("pytest /tests").tried(),
		Good: solved().tried(),
	}
	TrialWrongSolution = &Rule{
		ID: "trial-wrong-solution", Severity: Error, Owner: Task, Stage: InTrial,
		Why: "A script in solution/wrong/ gets a reward of 1 or more, so the verifier cannot tell it from right work. " +
			"Every trial runs each of them in an episode of its own, in the place of solve.sh.",
		Bad:  solution("echo 41 > /tmp/total").and(rewardsIf("grep -q 41 /tmp/total")).and(tooMuch()).tried(),
		Good: solved().and(tooMuch()).tried(),
	}
	TrialShortcut = &Rule{
		ID: "trial-shortcut", Severity: Warning, Owner: Task, Stage: InTrial, Needs: Probing,
		Why: "With --probe, a fixed shortcut, such as an empty answer, gets more than doing nothing does, and at least half " +
			"of what the solution does. Training would teach an agent that shortcut.",
		Bad:  solution("echo 41 > /tmp/total").and(rewardsIf("test -f /tmp/total")).probed(),
		Good: solved().probed(),
	}
	VerifierShared = &Rule{
		ID: "verifier-shared", Severity: Note, Owner: Task, Stage: InTrial, Needs: Probing,
		Why: "Where the verifier runs in the agent's sandbox, the agent can replace the programs that it runs, or leave a process " +
			"that rewrites the reward. No probe tries that, as it nearly always works. The note counts these tasks, once for the run.",
		Bad: solved().probed(),
		Good: file("task.toml", `artifacts = ["/tmp/total"]`, "[environment]", `docker_image = "acme/task:1"`,
			"[verifier]", `environment_mode = "separate"`).and(solved()).probed(),
	}
	TrialServiceExited = &Rule{
		ID: "trial-service-exited", Severity: Warning, Owner: Task, Stage: InTrial,
		Why:  "A sidecar ended with a status other than 0. Gym restarts nothing, and notices only if something waits for the service.",
		Bad:  api("command: [tail, -f, /var/log/orders]").and(solved()).tried(),
		Good: api(`command: [sh, -c, "touch /tmp/orders && tail -f /tmp/orders"]`).and(solved()).tried(),
	}
	TrialNoSolution = &Rule{
		ID: "trial-no-solution", Severity: Note, Owner: Task, Stage: InTrial,
		Why:  "Without a solution for every step, a trial shows that the task starts and is graded, but not that it can be passed.",
		Bad:  rewardsIf("grep -qx 41 /tmp/total").tried(),
		Good: solved().tried(),
	}
	TrialUnavailable = &Rule{
		ID: "trial-unavailable", Severity: Unchecked, Owner: Deployment, Stage: InTrial,
		Why: "The trial gave no verdict: there is no engine or cluster, a pull or a download failed, a disk was full, " +
			"a sandbox was lost, or the task needs what cannot be had here, such as a GPU, an external volume, a variable or Gym's own Python package.",
		Bad:  solved().and(command("DOCKER_HOST=unix://stopped.sock " + tryLocally)),
		Good: solved().tried(),
	}
	ProviderPeerAddress = &Rule{
		ID: "provider-peer-address", Severity: Warning, Owner: Deployment, Stage: InTrial, Needs: Cluster,
		Why: "Gym needs the cluster to give each sandbox's address as IP:44772, and can start no group otherwise. " +
			"The trial goes on with addresses that it reads inside the sandboxes.",
		Bad: api().and(solved()).and(given("OpenSandbox runs on Docker, and answers with a proxy's address.")).
			and(command("gym dataset validate my-dataset --trial cluster")),
		Good: api().and(solved()).and(given("OpenSandbox runs on Kubernetes, with direct ingress.")).
			and(command("gym dataset validate my-dataset --trial cluster")),
	}
)
