package lint_test

import (
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/lint"
	"github.com/gym-prepare/gym/internal/lint/code"
	"github.com/gym-prepare/gym/internal/testing/testkit"
)

const ordinaryTest = `#!/bin/bash
mkdir -p /logs/verifier
command -v pytest >/dev/null || pip install "pytest==8.4.1"
pytest /tests/test_totals.py -k "shop" -rA 2>&1 | tee /logs/verifier/pytest.log
if [ "${PIPESTATUS[0]}" -eq 0 ]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt
`

const ordinaryCase = `def test_total():
    assert json.load(open("/app/totals.json"))["nails"] == [4, (1, 0)], "the total is wrong"
`

// BenchmarkCheck lints an ordinary task whose files are in memory, and whose scripts are not in the cache.
func BenchmarkCheck(b *testing.B) {
	folder := taskfs.Open(b.Context(), testkit.New(b).Task("t", files{
		"tests/test.sh":        ordinaryTest,
		"tests/test_totals.py": "import json\n" + strings.Repeat(ordinaryCase, 40),
		"solution/solve.sh":    "#!/bin/bash\necho 4 > /app/totals.json\n",
	}))
	e := &episode.Episode{
		Sandboxes: []*episode.Sandbox{{Name: episode.Main}},
		Steps: []episode.Step{{
			Instruction: "instruction.md",
			Solution:    &episode.Solution{Dir: "solution", Script: "solution/solve.sh"},
			Verifier:    episode.Verifier{Dirs: []string{"tests"}, Script: "tests/test.sh"},
		}},
	}
	b.ReportAllocs()
	for b.Loop() {
		findings := lint.Check(lint.Task{Episode: e, Code: code.Read(e, folder, "t", &code.Cache{})})
		if len(findings) > 0 {
			b.Fatal(findings[0].Line())
		}
	}
}
