package finding

func taskRules() Family {
	return Family{"Tasks and datasets", []*Rule{
		TaskTOML, TaskUnknownKey, TaskFiles, TaskNoTestScript, TaskNoImage, TaskNetwork, TaskPlatform, TaskVerifier,
		TaskData, TaskLink, TaskUnreadable, FileLFSPointer, FileCRLFScript, InputLimit,
		VerifierDockerfileUnused, VerifierUnsized, TaskSetupFiles, TaskName,
		DatasetConfig, DatasetDigest, DatasetPython,
	}}
}

// Rules on a task's own files and on its dataset.
var (
	TaskTOML = &Rule{
		ID: "task-toml", Severity: Error, Owner: Task, StopsReading: true,
		Why:    "task.toml, and its override in dataset.toml, must be TOML 1.0 with the types and values that Gym's loader accepts.",
		Repair: "removes a byte-order mark from task.toml",
		Bad:    environment("cpus = 0.5"),
		Good:   environment("cpus = 1"),
	}
	TaskUnknownKey = &Rule{
		ID: "task-unknown-key", Severity: Warning, Owner: Task,
		Why:  "Gym ignores a key that it does not know, so a misspelt setting has no effect. [task] and [metadata] take any key.",
		Bad:  environment("ram_mb = 2048"),
		Good: environment("memory_mb = 2048"),
	}
	TaskFiles = &Rule{
		ID: "task-files", Severity: Error, Owner: Task,
		Why:  "A task needs instruction.md and tests/. With steps, each step needs its folder, its instruction.md and a test.sh.",
		Bad:  environment("[[steps]]", `name = "draft"`),
		Good: environment("[[steps]]", `name = "draft"`).and(file("steps/draft/instruction.md", "Write a draft.")),
	}
	TaskNoTestScript = &Rule{
		ID: "task-no-test-script", Severity: Warning, Owner: Task,
		Why:  "With neither test.sh nor verifier.py in tests/, the task loads, but nothing can grade an episode.",
		Bad:  given("tests/ holds no test.sh.").and(file("tests/answers.json", "{}")),
		Good: file("tests/test.sh", "echo 1 > /logs/verifier/reward.txt"),
	}
	TaskNoImage = &Rule{
		ID: "task-no-image", Severity: Error, Owner: Task,
		Why:  "Without docker_image or environment/Dockerfile every episode fails, even if the Compose file gives main an image.",
		Bad:  file("task.toml", "[environment]", "cpus = 1"),
		Good: environment("cpus = 1"),
	}
	TaskNetwork = &Rule{
		ID: "task-network", Severity: Error, Owner: Task,
		Why:    "Gym can restrict the network of a separate verifier on OpenSandbox, and of nothing else. It refuses a task whose restriction it cannot enforce.",
		Repair: "moves a separate verifier's restriction to [verifier], by an override in dataset.toml",
		Bad:    environment("allow_internet = false"),
		Good:   environment("[verifier]", `environment_mode = "separate"`, `network_mode = "no-network"`),
	}
	TaskPlatform = &Rule{
		ID: "task-platform", Severity: Error, Owner: Task,
		Why:  "Gym has no Windows sandboxes and no TPUs.",
		Bad:  environment(`os = "windows"`),
		Good: environment(`os = "linux"`),
	}
	TaskVerifier = &Rule{
		ID: "task-verifier", Severity: Error, Owner: Task,
		Why:  "A separate verifier is one sandbox, from its own docker_image or from tests/Dockerfile. [verifier.environment] inherits nothing from [environment].",
		Bad:  environment("[verifier.environment]", "cpus = 1"),
		Good: environment("[verifier.environment]", `docker_image = "acme/api:1"`),
	}
	TaskData = &Rule{
		ID: "task-data", Severity: Error, Owner: Task,
		Why:  `task_data.json must be a JSON object, and keys that start with "_ng_" are Gym's own.`,
		Bad:  file("task_data.json", `["hard"]`),
		Good: file("task_data.json", `{"difficulty": "hard"}`),
	}
	TaskLink = &Rule{
		ID: "task-link", Severity: Error, Owner: Task, StopsReading: true,
		Why:  "Gym hashes a task before it loads it. The task folder may not be a link, and a link in it must lead to a file in the same task.",
		Bad:  given("tests/common.sh is a link to ../../common.sh."),
		Good: file("tests/common.sh", "set -eu"),
	}
	TaskUnreadable = &Rule{
		ID: "task-unreadable", Severity: Error, Owner: Task, StopsReading: true,
		Why:  "Files that Gym reads must be regular, readable and, where it reads them as text, UTF-8.",
		Bad:  given("instruction.md is saved as UTF-16."),
		Good: file("instruction.md", "Find the café's opening hours."),
	}
	FileLFSPointer = &Rule{
		ID: "file-lfs-pointer", Severity: Warning, Owner: Task,
		Why:  "The dataset was cloned without Git LFS, so the task would run with a pointer in the place of its data. It is silent if the instruction is about Git LFS.",
		Bad:  file("environment/stock.csv", "version https://git-lfs.github.com/spec/v1", "oid sha256:5a5a", "size 73400320"),
		Good: file("environment/stock.csv", "nails,40"),
	}
	FileCRLFScript = &Rule{
		ID: "file-crlf-script", Severity: Warning, Owner: Task,
		Why:    "Scripts reach the sandbox byte for byte, and a shell takes the CR of a Windows line end for part of the command.",
		Repair: "gives LF line ends to a script that an episode runs",
		Bad:    given("tests/test.sh is saved with CRLF line ends."),
		Good:   file("tests/test.sh", "#!/bin/sh", "echo 1 > /logs/verifier/reward.txt"),
	}
	InputLimit = &Rule{
		ID: "input-limit", Severity: Error, Owner: Task, StopsReading: true,
		Why:  "A parsed file may have 4 MiB, 100 levels, 100,000 values and 16 MiB once expanded, and a group 1,000 services. These limits are ours: they keep one task from exhausting a run.",
		Bad:  given("The Compose file is larger than 4 MiB."),
		Good: api(),
	}
	VerifierDockerfileUnused = &Rule{
		ID: "verifier-dockerfile-unused", Severity: Warning, Owner: Task,
		Why: "A separate verifier with no table of its own inherits the task's docker_image. Newer versions of Harbor " +
			"build tests/Dockerfile all the same, while Gym grades in the agent's image, without what that file installs.",
		Bad:  environment("[verifier]", `environment_mode = "separate"`).and(file("tests/Dockerfile", "FROM acme/api:1", "COPY . /tests")),
		Good: environment("[verifier.environment]", `docker_image = "acme/api:1"`),
	}
	VerifierUnsized = &Rule{
		ID: "verifier-unsized", Severity: Warning, Owner: Task,
		Why: "[verifier.environment] inherits no size. On Docker, Harbor then sets no limit, while Gym gives the verifier " +
			"1 CPU and 2 GiB, in which the tests of a larger task may be killed or run out of time.",
		Repair: "gives the verifier the size of [environment], by an override in dataset.toml",
		Bad:    environment("memory_mb = 16384", "[verifier.environment]", `docker_image = "acme/api:1"`),
		Good:   environment("memory_mb = 16384", "[verifier.environment]", `docker_image = "acme/api:1"`, "memory_mb = 16384"),
	}
	TaskSetupFiles = &Rule{
		ID: "task-setup-files", Severity: Warning, Owner: Task,
		Why:  "Some forks of Harbor upload a task's setup_files/ to /setup_files before the agent starts. Gym does not.",
		Bad:  file("setup_files/stock.csv", "nails,40"),
		Good: file("environment/stock.csv", "nails,40"),
	}
	TaskName = &Rule{
		ID: "task-name", Severity: Note, Owner: Task,
		Why:  "Gym names a task after its folder. Harbor needs the name in [task] to be ORG/NAME, and otherwise drops the task without a word.",
		Bad:  environment("[task]", `name = "my task"`),
		Good: environment("[task]", `name = "acme/my-task"`),
	}
	DatasetConfig = &Rule{
		ID: "dataset-config", Severity: Error, Owner: Task, StopsReading: true,
		Why:  "An unknown key or bad value under [gym] in dataset.toml stops every task. An unknown license or domain only warns, as Gym's lists grow.",
		Bad:  file("../dataset.toml", "[gym.defaults]", "timeout_factor = 2"),
		Good: file("../dataset.toml", "[gym.defaults]", "timeout_multiplier = 2"),
	}
	DatasetDigest = &Rule{
		ID: "dataset-digest", Severity: Warning, Owner: Task,
		Why: "The task is not what dataset.toml or manifest.toml published. It is an error if the manifest says that the dataset was fetched, or cannot be read: Gym then refuses the whole dataset.",
		Bad: file("../dataset.toml", "[[tasks]]", `name = "acme/my-task"`,
			`digest = "sha256:0000000000000000000000000000000000000000000000000000000000000000"`),
		Good: given("The digest is the one that `gym task digest` prints."),
	}
	DatasetPython = &Rule{
		ID: "dataset-python", Severity: Warning, Owner: Task,
		Why:  "Gym validates each task_data.json with the dataset's task_data.py, and stops on a failure. We run no Python, so that check is not made.",
		Bad:  file("../task_data.py", "class TaskData: ..."),
		Good: given("The dataset has no task_data.py."),
	}
)
