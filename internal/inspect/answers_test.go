package inspect_test

import (
	"testing"

	tr "github.com/gym-prepare/gym/internal/testing/testregistry"
)

func TestAnswersInTheAgentsImage(t *testing.T) {
	const (
		exposed = "warning answer-exposed: "
		solve   = "echo 41 > /app/total"
		check   = "grep -qx 41 /app/total\n"
		table   = "id,total\n1,4182\n2,3967\n"
	)
	solution := layer{tr.File("/opt/bench/run.sh", solve+"\n")}
	compares := func(e example) example {
		e.test, e.files = "cmp /tests/want.csv /app/out.csv", files{"tests/want.csv": table}
		return e
	}
	run(t, map[string]example{
		"the solution": {solve: solve, layer: solution, want: exposed + "the solution: its image holds a copy of solution/solve.sh at /opt/bench/run.sh"},
		"the tests":    {test: "sh /tests/c.sh", files: files{"tests/c.sh": check}, layer: layer{tr.File("/tests/c.sh", check)}, want: exposed + "verifier's code"},
		"the output":   compares(example{layer: layer{tr.File("/srv/old.csv", table)}, want: exposed + "expected output"}),
		"after a line that deletes other files": {
			solve: solve, layer: solution, dockerfile: "RUN rm -rf /var/lib/apt/lists/* /opt/ben", want: exposed + "/opt/bench/run.sh"},
		"once, if the task's own files show it too": {
			solve: solve, layer: solution, want: exposed + "gives the agent the solution",
			files: files{"environment/run.sh": solve + "\n", "environment/docker-compose.yaml": "services: {main: {volumes: ['./run.sh:/opt/a.sh']}}"},
		},

		"a line deletes it":      {solve: solve, layer: solution, dockerfile: "RUN rm -r /opt/b*"},
		"from its folder":        {solve: solve, layer: solution, dockerfile: "WORKDIR /opt\nRUN mv bench /root"},
		"a line closes it":       {solve: solve, layer: solution, dockerfile: "RUN chmod 700 /opt/bench\nUSER app"},
		"only root can read it":  {solve: solve, layer: layer{tr.File("/root/run.sh", solve+"\n")}, toml: "[agent]\nuser = \"app\""},
		"a volume covers it":     {solve: solve, layer: solution, files: files{"environment/docker-compose.yaml": "{services: {main: {volumes: ['v:/opt']}}, volumes: {v: {}}}"}},
		"an input that is kept":  compares(example{layer: layer{tr.File("/app/out.csv", table)}}),
		"too short to be a copy": {solve: "true", layer: layer{tr.File("/opt/run.sh", "true\n")}},
		"only in a sidecar":      {solve: solve, layer: solution, api: "user: root", files: files{"task.toml": otherMain}},
	})
}
