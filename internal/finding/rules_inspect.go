package finding

func inspectRules() Family {
	return Family{"Inside images (--inspect)", []*Rule{
		ImageToolMissing, ImageCommandMissing, ImageUserMissing, ImageNotWritable,
		ScriptCommandMissing, ScriptModuleMissing, ImageGitHistory, ImageTooLarge,
	}}
}

// inspected returns an example in which a task uses image and is validated with --inspect.
func inspected(image string, lines ...string) Example {
	settings := append([]string{"[environment]", `docker_image = "` + image + `"`}, lines...)
	return file("task.toml", settings...).and(command("gym dataset validate my-dataset --inspect"))
}

func rewardedIf(line string) Example {
	return file("tests/test.sh", "if "+line+"; then reward=1; else reward=0; fi", "echo $reward > /logs/verifier/reward.txt")
}

func checkedBy(line string) Example {
	return serviceOf("acme/with-wget:1", "healthcheck:", `  test: [CMD-SHELL, "`+line+`"]`)
}

// Rules on the files of images, which apply with --inspect.
var (
	ImageToolMissing = &Rule{
		ID: "image-tool-missing", Severity: Error, Owner: Task, Stage: InImages,
		Why: "Gym drives a sandbox with the image's own programs: a shell and a few basics everywhere, and bash, tar, " +
			"timeout and others where the agent or the verifier runs. It is a warning if RUN lines may install them.",
		Bad:  inspected("acme/without-bash:1"),
		Good: inspected("acme/with-bash:1"),
	}
	ImageCommandMissing = &Rule{
		ID: "image-command-missing", Severity: Error, Owner: Task, Stage: InImages,
		Why: "An entrypoint, command, health check or hook cannot start: its program is not on the PATH, is not " +
			"executable, lacks its interpreter or loader, or is built for another processor; its #! line gives env two " +
			"words; or it needs /dev/tcp, [[ or source where sh is dash.",
		Bad:  checkedBy("curl -f http://localhost/ || exit 1").and(inspected("acme/with-bash:1")),
		Good: checkedBy("wget -q --spider http://localhost/ || exit 1").and(inspected("acme/with-bash:1")),
	}
	ImageUserMissing = &Rule{
		ID: "image-user-missing", Severity: Error, Owner: Task, Stage: InImages,
		Why:  "Gym changes to a named user with su, which needs a line in the image's /etc/passwd.",
		Bad:  inspected("acme/with-bash:1", "[agent]", `user = "agent"`),
		Good: inspected("acme/with-bash:1", "[agent]", `user = "app"`),
	}
	ImageNotWritable = &Rule{
		ID: "image-not-writable", Severity: Warning, Owner: Task, Stage: InImages,
		Why: "Gym makes /tests, /logs and the workdir as root. OpenSandbox refuses root on an image that has " +
			"another USER, so that user must be able to make or write them.",
		Bad:  inspected("acme/runs-as-app:1"),
		Good: inspected("acme/with-bash:1", "[agent]", `user = "app"`),
	}
	ScriptCommandMissing = &Rule{
		ID: "script-command-missing", Severity: Warning, Owner: Task, Stage: InImages,
		Why: "The verifier or the solution calls a program that the image lacks, before anything that could have " +
			"installed it. A verifier that does so gives every agent a reward of 0.",
		Bad:  rewardedIf("jq -e .done /app/state.json").and(inspected("acme/with-bash:1")),
		Good: rewardedIf("grep -q done /app/state.json").and(inspected("acme/with-bash:1")),
	}
	ScriptModuleMissing = &Rule{
		ID: "script-module-missing", Severity: Warning, Owner: Task, Stage: InImages,
		Why: "The verifier's Python imports a module that is not in the image or the task, that no script installs, " +
			"and that the instruction does not ask the agent to write.",
		Bad:  rewardedIf("python3 /tests/grade.py").and(file("tests/grade.py", "import pandas")).and(inspected("acme/with-numpy:1")),
		Good: rewardedIf("python3 /tests/grade.py").and(file("tests/grade.py", "import numpy")).and(inspected("acme/with-numpy:1")),
	}
	ImageGitHistory = &Rule{
		ID: "image-git-history", Severity: Note, Owner: Task, Stage: InImages,
		Why: "A repository that was cloned and then set back to an older commit still holds the later ones, and an " +
			"agent can read the fix with git log --all or git reflog. Only refs and the reflog are read, so this is a sign, and no proof.",
		Bad:  inspected("acme/set-back:1", `workdir = "/app"`),
		Good: inspected("acme/with-bash:1", `workdir = "/app"`),
	}
	ImageTooLarge = &Rule{
		ID: "image-too-large", Severity: Unchecked, Owner: Task, Stage: InImages,
		Why:  "The image unpacks to more than 200 GiB or 5 million entries, so its files are not inspected. The task may be fine.",
		Bad:  inspected("acme/terabyte:1"),
		Good: inspected("acme/with-bash:1"),
	}
)
