package finding

func scriptRules() Family {
	return Family{"Whether a task can score", []*Rule{
		ScriptSyntax, ScriptNameUndefined, ScriptFileMissing, ScriptPatchInvalid, ScriptNeedsRoot, ScriptNeedsNetwork,
		VerifierNoReward, VerifierErrexit, VerifierRewardShape, VerifierNoArtifacts, VerifierEnvUndeclared,
		VerifierDownloads, VerifierInputWiped, ArtifactRelative, ImageEntrypoint, VolumeNonRoot,
		ServiceAddress, TaskInstruction, TaskOutputUnnamed, TaskResources, DockerfileReplay, ProviderNodeSize,
		TaskTrajectory, DatasetMissingReward,
		VerifierStatusLost, VerifierRewardScale, AnswerExposed,
	}}
}

func testScript(lines ...string) Example { return file("tests/test.sh", lines...) }

// gradedBy returns a test.sh that gives 1 if a command passes, after some other lines.
func gradedBy(check string, before ...string) Example {
	return testScript(append(before, "if "+check+"; then echo 1; else echo 0; fi > /logs/verifier/reward.txt")...)
}

func patchOfOneLine(hunkHeader string) Example {
	return file("tests/a.diff", "--- /dev/null", "+++ b/check.sh", hunkHeader, "+grep -q 41 total")
}

func artifact(name string) Example {
	return file("task.toml", `artifacts = ["`+name+`"]`, "[environment]", `docker_image = "acme/task:1"`,
		"[verifier]", `environment_mode = "separate"`).and(gradedBy("grep -q 41 /app/total"))
}

func auditedCalls() Example {
	return api(`volumes: ["${HOST_VERIFIER_LOGS_PATH}:/out"]`).and(gradedBy("grep -q refund /logs/verifier/calls.log"))
}

func offlineVerifier() Example {
	return environment("[verifier]", `environment_mode = "separate"`, `network_mode = "no-network"`)
}

// Rules on what a task's own files show of its episode.
var (
	ScriptSyntax = &Rule{
		ID: "script-syntax", Severity: Warning, Owner: Task, Stage: InFiles,
		Why: "A shell stops where a script does not parse, and Python runs none of a file with an open string or bracket, or wrong indentation. " +
			"Only code that an episode runs is read: other files may be broken on purpose.",
		Bad:  testScript("if grep -q 41 /app/total; then", "  echo 1 > /logs/verifier/reward.txt"),
		Good: testScript("if grep -q 41 /app/total; then", "  echo 1 > /logs/verifier/reward.txt", "fi"),
	}
	ScriptNameUndefined = &Rule{
		ID: "script-name-undefined", Severity: Warning, Owner: Task, Stage: InFiles,
		Why:  "Python fails with a NameError when it gets to a name that nothing binds, which is mostly a forgotten import. Right work then scores 0.",
		Bad:  gradedBy("python3 /tests/grade.py").and(file("tests/grade.py", `assert os.path.exists("/app/total")`)),
		Good: gradedBy("python3 /tests/grade.py").and(file("tests/grade.py", "import os", `assert os.path.exists("/app/total")`)),
	}
	ScriptPatchInvalid = &Rule{
		ID: "script-patch-invalid", Severity: Warning, Owner: Task, Stage: InFiles,
		Why:  "A patch that is empty or malformed changes nothing, so the solution or the tests that it holds never arrive.",
		Bad:  gradedBy("git apply /tests/a.diff && sh check.sh").and(patchOfOneLine("@@ -0,0 +1,2 @@")),
		Good: gradedBy("git apply /tests/a.diff && sh check.sh").and(patchOfOneLine("@@ -0,0 +1 @@")),
	}
	ScriptFileMissing = &Rule{
		ID: "script-file-missing", Severity: Warning, Owner: Task, Stage: InFiles,
		Why: "/tests and /solution hold only what the task ships, or what a built verifier's Dockerfile copies there. " +
			"A script that needs another file there fails for every agent. " +
			"With --inspect, so does a relative name that only tests/ has, since test.sh starts in the workdir.",
		Bad:  gradedBy("cmp /tests/expected.txt /app/total"),
		Good: gradedBy("cmp /tests/expected.txt /app/total").and(file("tests/expected.txt", "41")),
	}
	ScriptNeedsRoot = &Rule{
		ID: "script-needs-root", Severity: Warning, Owner: Task, Stage: InFiles,
		Why:  "Only root can install system packages, and this script runs as another user.",
		Bad:  environment("[verifier]", `user = "nobody"`).and(gradedBy("jq -e .ok /app/out.json", "apt-get install -y jq")),
		Good: environment("[verifier]", `user = "root"`).and(gradedBy("jq -e .ok /app/out.json", "apt-get install -y jq")),
	}
	ScriptNeedsNetwork = &Rule{
		ID: "script-needs-network", Severity: Warning, Owner: Task, Stage: InFiles,
		Why:  "A verifier without a network cannot download or install anything. Its image must hold all that it needs.",
		Bad:  offlineVerifier().and(gradedBy("yamllint /logs/artifacts", "pip install yamllint")),
		Good: offlineVerifier().and(gradedBy("yamllint /logs/artifacts")),
	}
	VerifierNoReward = &Rule{
		ID: "verifier-no-reward", Severity: Warning, Owner: Task, Stage: InFiles,
		Why: "Gym ignores the exit status of test.sh. Without /logs/verifier/reward.txt or reward.json, " +
			"every episode scores 0 as harbor:missing_reward.",
		Bad:  testScript("grep -q 41 /app/total"),
		Good: gradedBy("grep -q 41 /app/total"),
	}
	VerifierErrexit = &Rule{
		ID: "verifier-errexit", Severity: Warning, Owner: Task, Stage: InFiles,
		Why: "Under set -e, a failed command ends the script before $? is read. " +
			"A wrong answer then shows as harbor:missing_reward, like a broken verifier, and gets no partial score.",
		Bad:  gradedBy("[ $? = 0 ]", "set -e", "grep -q 41 /app/total"),
		Good: gradedBy("grep -q 41 /app/total", "set -e"),
	}
	VerifierRewardShape = &Rule{
		ID: "verifier-reward-shape", Severity: Warning, Owner: Task, Stage: InFiles,
		Why: "reward.txt must hold one finite number, and reward.json an object of numbers or booleans. " +
			"Anything else scores 0 as harbor:invalid_reward.",
		Bad:  testScript(`echo '{"reward": 1, "note": "all passed"}' > /logs/verifier/reward.json`),
		Good: testScript(`echo '{"reward": 1}' > /logs/verifier/reward.json`),
	}
	VerifierNoArtifacts = &Rule{
		ID: "verifier-no-artifacts", Severity: Warning, Owner: Task, Stage: InFiles,
		Why: "A separate verifier gets only /logs/artifacts and the paths that artifacts lists. " +
			"It finds none of the agent's other files.",
		Bad:  environment("[verifier]", `environment_mode = "separate"`).and(gradedBy("grep -q 41 /app/total")),
		Good: artifact("/app/total"),
	}
	VerifierEnvUndeclared = &Rule{
		ID: "verifier-env-undeclared", Severity: Warning, Owner: Task, Stage: InFiles,
		Why: "A verifier sees none of the server's variables unless an env table passes them on, so a judge gets no key.",
		Bad: gradedBy(`judge --key "$JUDGE_API_KEY" /app/essay.md`),
		Good: environment("[verifier.env]", `JUDGE_API_KEY = "${JUDGE_API_KEY:-}"`).
			and(gradedBy(`judge --key "$JUDGE_API_KEY" /app/essay.md`)),
	}
	VerifierDownloads = &Rule{
		ID: "verifier-downloads", Severity: Note, Owner: Task, Stage: InFiles,
		Why:  "A verifier that downloads or installs in every episode is slow, and an outage or a new release scores right work as 0.",
		Bad:  gradedBy("yamllint /app", "pip install yamllint"),
		Good: gradedBy("yamllint /app"),
	}
	VerifierInputWiped = &Rule{
		ID: "verifier-input-wiped", Severity: Warning, Owner: Task, Stage: InFiles,
		Why:  "Gym empties /logs/verifier before a shared verifier runs. What a sidecar has left there survives only if inputs names it.",
		Bad:  auditedCalls(),
		Good: auditedCalls().and(environment("[verifier]", `inputs = ["calls.log"]`)),
	}
	ArtifactRelative = &Rule{
		ID: "artifact-relative", Severity: Warning, Owner: Task, Stage: InFiles,
		Why:  "Gym looks for a relative artifact from the root, not the workdir, and passes over one that it does not find.",
		Bad:  artifact("total"),
		Good: artifact("/app/total"),
	}
	ImageEntrypoint = &Rule{
		ID: "image-entrypoint", Severity: Warning, Owner: Task, Stage: InFiles,
		Why: `Outside a group, Gym starts an image's entrypoint with the arguments sh -c "sleep infinity". ` +
			"A bare shell or interpreter takes sh for the name of a script and fails, which fails or masks the episode.",
		Bad:  dockerfile("FROM acme/task:1", `ENTRYPOINT ["/bin/bash"]`),
		Good: dockerfile("FROM acme/task:1", `CMD ["/bin/bash"]`),
	}
	VolumeNonRoot = &Rule{
		ID: "volume-non-root", Severity: Warning, Owner: Task, Stage: InFiles, Needs: Images,
		Why: "Gym fills a named volume from the service's image, as root. " +
			"OpenSandbox refuses root in an image with another USER, so the group does not start.",
		Bad:  serviceOf("acme/nonroot:1", `volumes: ["data:/data"]`).top("volumes: {data: {}}"),
		Good: serviceOf("acme/nonroot:1", `volumes: ["data:/data:nocopy"]`).top("volumes: {data: {}}"),
	}
	TaskOutputUnnamed = &Rule{
		ID: "task-output-unnamed", Severity: Warning, Owner: Task, Stage: InFiles,
		Why:  "An agent writes where the instruction says. If the verifier reads a file of nearly that name, only the solution can score.",
		Bad:  file("instruction.md", "Write the sum to /app/total.txt.").and(gradedBy("grep -q 41 /app/totals.txt")),
		Good: file("instruction.md", "Write the sum to /app/total.txt.").and(gradedBy("grep -q 41 /app/total.txt")),
	}
	ServiceAddress = &Rule{
		ID: "service-address", Severity: Warning, Owner: Task, Stage: InFiles,
		Why: "Each service is a sandbox of its own, which the others reach by its name or an alias. " +
			"A URL with another host, with a port that the service does not expose, or with localhost for a peer, leads nowhere.",
		Bad:  api(`expose: ["8080"]`).and(file("instruction.md", "Read the orders from http://localhost:8080/orders.")),
		Good: api(`expose: ["8080"]`).and(file("instruction.md", "Read the orders from http://api:8080/orders.")),
	}
	TaskInstruction = &Rule{
		ID: "task-instruction", Severity: Warning, Owner: Task, Stage: InFiles,
		Why: "An instruction that is blank, is a template around an empty statement, or breaks off at an opening quote or bracket, " +
			"does not tell the agent its task.",
		Bad:  file("instruction.md", `Find out why the log says "`),
		Good: file("instruction.md", `Find out why the log says "disk full".`),
	}
	TaskResources = &Rule{
		ID: "task-resources", Severity: Warning, Owner: Task, Stage: InFiles,
		Why:  "Gym passes sizes on as they are. One that is not positive, or memory under 32 MB, is a slip or the wrong unit.",
		Bad:  environment("memory_mb = 2"),
		Good: environment("memory_mb = 2048"),
	}
	DockerfileReplay = &Rule{
		ID: "dockerfile-replay", Severity: Note, Owner: Task, Stage: InFiles,
		Why: "Gym does not build a Dockerfile that has only FROM, RUN, ENV, WORKDIR, USER and LABEL. It runs the RUN lines " +
			"at the start of every episode, which then takes longer and depends on the hosts that they download from.",
		Bad:  dockerfile("FROM acme/task:1", "RUN apt-get update && apt-get install -y gcc"),
		Good: dockerfile("FROM acme/task:1", "RUN mkdir /app"),
	}
	ProviderNodeSize = &Rule{
		ID: "provider-node-size", Severity: Error, Owner: Deployment, Stage: InFiles, Needs: NodeSize,
		Why: "A sandbox must fit on one node. A larger one is never scheduled, and its episode waits until it times out. " +
			"Checked only with --node.",
		Bad:  environment("cpus = 32").and(command("gym dataset validate my-dataset --node cpus=16")),
		Good: environment("cpus = 8").and(command("gym dataset validate my-dataset --node cpus=16")),
	}
	TaskTrajectory = &Rule{
		ID: "task-trajectory", Severity: Note, Owner: Task, Stage: InFiles,
		Why:  "A task with a trajectory.json loads, but Gym refuses it for every agent but the oracle.",
		Bad:  file("trajectory.json", `{"steps": []}`),
		Good: file("instruction.md", "Count the nails."),
	}
	DatasetMissingReward = &Rule{
		ID: "dataset-missing-reward", Severity: Note, Owner: Task, Stage: InFiles,
		Why: "When a verifier writes no reward, Gym runs the missing_reward.py at the dataset's root on the host, outside any sandbox. " +
			"We never run it.",
		Bad:  file("../missing_reward.py", "# Decides what a missing reward means."),
		Good: given("The dataset has no missing_reward.py."),
	}
)
