package finding

func stockTotals(name string) Example { return file(name, "item,total", "nails,40", "hammers,1") }

// Rules on whether anything but right work can score, as far as a task's own files show.
var (
	VerifierStatusLost = &Rule{
		ID: "verifier-status-lost", Severity: Warning, Owner: Task, Stage: InFiles,
		Why: "Wrong work gets the full reward if the tests' status never reaches it: a pipe without pipefail or a || true " +
			"replaces the status, a trap writes a default of 1, or the script writes 1 whatever happens.",
		Bad:  gradedBy("pytest /app | tee /logs/verifier/pytest.log"),
		Good: gradedBy("pytest /app | tee /logs/verifier/pytest.log", "set -o pipefail"),
	}
	VerifierRewardScale = &Rule{
		ID: "verifier-reward-scale", Severity: Warning, Owner: Task, Stage: InFiles,
		Why: "Gym takes a reward of 1 or more for a pass, and does not scale it. If reward.json has no key named reward, " +
			"Gym adds up all its values, so partial work can pass and one task can outweigh many. A trial judges the rewards that it sees, too.",
		Bad:  testScript(`echo '{"builds": 1, "tests_pass": 1}' > /logs/verifier/reward.json`),
		Good: testScript(`echo '{"reward": 1, "builds": 1, "tests_pass": 1}' > /logs/verifier/reward.json`),
	}
	AnswerExposed = &Rule{
		ID: "answer-exposed", Severity: Warning, Owner: Task, Stage: InFiles,
		Why: "Gym keeps solution/ and tests/ from the agent. A COPY, a mount or an upload that gives it a copy of the solution, " +
			"the verifier's code or the expected output undoes that, and the score then means little. " +
			"With --inspect, the files of main's image count too. A file that the instruction points to is taken to be given on purpose.",
		Bad: gradedBy("cmp /tests/totals.csv /app/report.csv").
			and(stockTotals("tests/totals.csv")).and(stockTotals("environment/old/totals.csv")),
		Good: gradedBy("cmp /tests/totals.csv /app/report.csv").and(stockTotals("tests/totals.csv")),
	}
)
