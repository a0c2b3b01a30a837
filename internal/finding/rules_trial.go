package finding

func trialRules() Family {
	return Family{"Trials", []*Rule{
		TrialStart, TrialSolution, TrialReward, TrialFlaky, TrialUntouched, TrialVerifier,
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
	TrialUntouched = &Rule{
		ID: "trial-untouched", Severity: Warning, Owner: Task, Stage: InTrial,
		Why:  "Doing nothing gets a reward of 1 or more, so every agent passes. Gym never checks this.",
		Bad:  solution("echo 41 > /tmp/total").and(rewardsIf("! grep -qx 40 /tmp/total")).tried(),
		Good: solved().tried(),
	}
	TrialVerifier = &Rule{
		ID: "trial-verifier", Severity: Warning, Owner: Task, Stage: InTrial,
		Why: "When nothing is done, the verifier writes no valid reward, or its output shows that its own files are broken. " +
			"Gym scores that 0, so an agent's failure cannot be told from the verifier's.",
		Bad: solution("echo 41 > /tmp/total").
			and(file("tests/test.sh", "grep -qx 41 /tmp/total && echo 1 > /logs/verifier/reward.txt")).tried(),
		Good: solved().tried(),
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
		Why: "The trial gave no verdict: there is no engine or cluster, a pull failed, a sandbox was lost, or the task needs " +
			"what cannot be had here, such as a GPU, an external volume, a variable or Gym's own Python package.",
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
