package finding

func datasetRules() Family {
	return Family{"Sets of tasks", []*Rule{DatasetDuplicate, FamilySuspect}}
}

// Rules that hold a task against the others of its dataset.
var (
	DatasetDuplicate = &Rule{
		ID: "dataset-duplicate", Severity: Note, Owner: Task, Stage: InFiles, Needs: AllTasks,
		Why: "The task equals an earlier selected one in all but its name, [task] and [metadata]. " +
			"It counts twice in a score, and can put a training task among the tests.",
		Bad:  given("The dataset has a task a-task with the same files."),
		Good: given("The dataset has a task a-task with another instruction."),
	}
	FamilySuspect = &Rule{
		ID: "family-suspect", Severity: Warning, Owner: Task, Stage: InFiles, Needs: Sampling,
		Why: "With --sample, this task was not built, inspected or tried, but two or more of its family were, " +
			"and all of those have the same fault. It is most likely their template's.",
		Bad:  sampled("acme/without-bash:1"),
		Good: sampled("acme/with-bash:1"),
	}
)

func sampled(image string) Example {
	return file("task.toml", "[environment]", `docker_image = "`+image+`"`).
		and(given("The dataset has more tasks from the same template.")).
		and(command("gym dataset validate my-dataset --inspect --sample 2"))
}
