package bench

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/testing/testkit"
)

// These files differ from task to task, where TASK stands for a number, so that nothing is parsed only once.
const (
	verifierScript = `#!/bin/bash
set -uo pipefail
command -v pytest >/dev/null || pip install pytest==8.4.1
if pytest -q /tests/test_totals.py --junitxml /logs/verifier/TASK.xml; then
  reward=1
else
  reward=0
fi
echo "$reward" >/logs/verifier/reward.txt
`
	pythonTest = `def test_total_TASK():
    assert json.loads(Path("/app/totals.json").read_text())["TASK"] == [3, 4]
`
	installStep = `RUN apt-get update \
    && apt-get install -y --no-install-recommends jq && rm -rf /var/lib/apt/lists/*
COPY src/m0.py /opt/TASK/
`
)

// scriptedTasks returns 3,000 tasks with a Dockerfile, five source files, a solution and a verifier of 40 Python tests.
func scriptedTasks(b *testing.B, dockerfile string) *testkit.Space {
	files := testkit.Files{
		"task.toml":              "[environment]\ncpus = 1\n",
		"environment/Dockerfile": dockerfile,
		"solution/solve.sh":      "#!/bin/bash\necho '{\"TASK\": [3, 4]}' >/app/totals.json\n",
		"tests/test.sh":          verifierScript,
		"tests/test_totals.py":   "import json\nfrom pathlib import Path\n" + strings.Repeat(pythonTest, 40),
	}
	for k := range 5 {
		files[fmt.Sprintf("environment/src/m%d.py", k)] = "# TASK\n" + strings.Repeat("pass\n", 1000)
	}
	s := testkit.New(b)
	for i := range 3000 {
		numbered := testkit.Files{}
		for name, text := range files {
			numbered[name] = strings.ReplaceAll(text, "TASK", fmt.Sprint(i))
		}
		s.Task(fmt.Sprint("t", i), numbered)
	}
	return s
}

// compareWithHashing reports our time over that of reading and hashing the dataset, which any check of it must do.
func compareWithHashing(b *testing.B, s *testkit.Space) {
	if _, err := exec.LookPath("sha256sum"); err != nil {
		return
	}
	hashing := timeOf(s, b.N, "find my-dataset -type f | "+onAllCores+" -n 2000 sha256sum")
	b.ReportMetric(meanSeconds(b)/hashing, "x-time-of-sha256sum")
}

func BenchmarkPlainTasks(b *testing.B) {
	s := scriptedTasks(b, "FROM acme/api:1\nRUN true\n")
	warm(b, func() *exec.Cmd { return validate(s) })
	compareWithHashing(b, s)
}

func BenchmarkTasksThatNeedBuilds(b *testing.B) {
	s := scriptedTasks(b, "FROM acme/api:1\nWORKDIR /app\nENV NUMBER=TASK\n"+strings.Repeat(installStep, 5))
	warm(b, func() *exec.Cmd { return gym(s, "dataset audit", "--offline", "--format", "json") })
	compareWithHashing(b, s)
}
