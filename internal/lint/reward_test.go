package lint_test

import (
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/testing/testkit"
)

const writeZero = "echo 0 > /logs/verifier/reward.txt"

func TestVerifierStatusLost(t *testing.T) {
	const passed = "[ $? -eq 0 ]"
	const tee = "pytest /app 2>&1 | tee /tmp/log"
	const trap = "trap 'echo $score > /logs/verifier/reward.txt' EXIT"
	checkExamples(t, finding.VerifierStatusLost, []example{
		{"a pipe", decides(passed, tee), "test.sh:1"},
		{"a pipe as the condition", decides("npm test | tail -20"), "test.sh:1"},
		{"a pipe in a chain", test("go test ./... | /usr/bin/tee log && r=1 || r=0", "echo $r > /logs/verifier/reward.txt"), "test.sh:1"},
		{"through a variable", decides(`[[ "$rc" == 0 ]]`, "uvx pytest | tee a | sed s/a/b/", "rc=$?", "cat a", "sleep 1"), "test.sh:1"},
		{"through a function", decides("run", "run() {", tee, "}"), "test.sh:2"},
		{"through a substitution", decides(passed, "out=$(./run_tests.sh | tail -5)"), "test.sh:1"},
		{"a shipped script in a pipe", merged(decides(passed, "bash /tests/run.sh | tee log"), file("tests/run.sh", "cargo build", "check-all")), "test.sh:1"},
		{"pipefail on the #! line", decides(passed, "#!/bin/bash -o pipefail", tee), "test.sh:2"},
		{"pipefail turned off", decides(passed, "set -o pipefail", "set +o pipefail", tee), "test.sh:3"},
		{"an exit that is never taken", rewarded(tee + " || exit 1"), "test.sh:1"},
		{"or true", decides(passed, "set -e", "python3 -m pytest || true"), "test.sh:2"},
		{"or a message", decides(passed, "diff /app/a /app/b || echo different"), "test.sh:1"},
		{"or true before PIPESTATUS", decides(`[ "${PIPESTATUS[0]}" = 0 ]`, "set -o pipefail", tee+" || true"), "test.sh:2"},
		{"a message in between", decides(passed, "pytest > log", "cat log", "echo done"), "test.sh:1"},
		{"a trap's variable", test("score=1", trap, "set -e", "cd /app", "pytest || score=0"), "test.sh:2"},
		{"a trap's last resort", decides("pytest", "f() { [ -f /logs/verifier/reward.txt ] || "+writeReward+"; }", "trap f EXIT"), "test.sh:1"},
		{"a constant", rewarded("pytest"), "test.sh:2"},
		{"a constant in JSON", test("set -e", "pytest || true", `echo '{"reward": 1.0}' > /logs/verifier/reward.json`), "test.sh:3"},
		{"1 in both branches", test("if pytest; then", writeReward, "else", writeReward, "fi"), "test.sh:4"},
		{"a default that nothing replaces", test(writeReward, "pytest /app"), "test.sh:1"},

		{"pipefail", decides(passed, "set -euo pipefail", "set +e", tee), silent},
		{"pipefail from a sourced file", merged(decides(passed, ". /tests/lib.sh", tee), file("tests/lib.sh", "set -o pipefail")), silent},
		{"PIPESTATUS", decides(`[ "${PIPESTATUS[0]}" = 0 ]`, tee), silent},
		{"PIPESTATUS where || true cannot run", decides(`[ "${PIPESTATUS[0]}" = 0 ]`, tee+" || true"), silent},
		{"the log decides", decides("grep -q passed /tmp/log", tee), silent},
		{"the log decides too", decides(passed+` && [[ $(tail -1 /tmp/log) != *failed* ]]`, tee), silent},
		{"a case over the log", test(tee, "case $(</tmp/log) in *failed*) "+writeZero+";; *) "+writeReward+";; esac"), silent},
		{"a filter before the check", decides(`grep -v '^#' /app/a | sort > /tmp/a && [ -s /tmp/a ]`), silent},
		{"a count", decides(`[ "$n" = 3 ]`, "n=$(grep a /app/a | wc -l)"), silent},
		{"the status is kept", decides("[ $rc = 0 ]", "rc=0", "pytest || rc=$?", "echo done"), silent},
		{"kept before the message", decides("[ $rc = 0 ]", "pytest", "rc=$?", "echo done"), silent},
		{"set -e gets there first", decides(passed, "set -e", "pytest", "echo done"), silent},
		{"an installer's status", decides("pytest", "pip install a | tail -1 || true"), silent},
		{"a trap that starts from 0", test("score=0", trap, "set -e", "pytest", "score=1"), silent},
		{"a trap that looks at the status", test("f() { if "+passed+"; then "+writeReward+"; else "+writeZero+"; fi; }", "trap f EXIT", "pytest"), silent},
		{"a variable that a branch lowers", test("r=1", "pytest || r=0", "echo $r > /logs/verifier/reward.txt"), silent},
		{"the same in a here-document", test("r=0", "pytest && r=1", "cat > /logs/verifier/reward.txt <<EOF", "$r", "EOF"), silent},
		{"set -e before a constant", rewarded("set -e", writeZero, "pytest"), silent},
		{"set -e and a later judge", rewarded("set -e", tee, "judge /tmp/log"), silent},
		{"set -e and a later [[", rewarded("set -e", "out=$(pytest || true)", "[[ $out != *failed* ]]"), silent},
		{"an exit before a constant", rewarded("pytest || exit 1"), silent},
		{"a sourced function that exits", merged(rewarded(". /tests/lib.sh", "pytest || fail"), file("tests/lib.sh", "fail() { exit; }")), silent},
		{"a default that a failure replaces", test(writeReward, "pytest || "+writeZero), silent},
		{"a default that the grader replaces", merged(test(writeReward, "python3 /tests/grade.py"), file("tests/grade.py", `open("/logs/verifier/reward.txt", "w")`)), silent},
	})
}

// writesJSON returns a verifier whose Python writes an expression to reward.json, after some other lines.
func writesJSON(expression string, before ...string) files {
	lines := append(before, `with open("/logs/verifier/reward.json", "w") as out:`, "    json.dump("+expression+", out)")
	return merged(test("python3 /tests/grade.py"), file("tests/grade.py", lines...))
}

func TestVerifierRewardScale(t *testing.T) {
	const parts = `echo "{\"built\": $a, \"passed\": $b}" > /logs/verifier/reward.json`
	grade := []string{"def grade():", `    return ({"passed": ok, "eligible": 1}, notes)`, "result, notes = grade()"}
	checkExamples(t, finding.VerifierRewardScale, []example{
		{"a percentage", test("pytest && echo 100 > /logs/verifier/reward.txt"), "test.sh:1"},
		{"set in a branch", test("if pytest; then s=10; else s=0; fi", "echo $s | tee /logs/verifier/reward.txt"), "test.sh:2"},
		{"under the key", test(`echo '{"reward": 5}' > /logs/verifier/reward.json`), "test.sh:1"},
		{"two scores", test("a=0; b=0", "make && a=1", "pytest && b=1", parts), "test.sh:4"},
		{"a count", test(`printf '{"tests_passed": %d}' "$n" > /logs/verifier/reward.json`), "test.sh:1"},
		{"Python's dict", writesJSON(`{"passed": passed, "total": len(cases)}`), "grade.py:2"},
		{"a function's dict", writesJSON("result", append(grade, `print(result["passed"])`)...), "grade.py:6"},
		{"Python's text", merged(test("python3 /tests/grade.py"), file("tests/grade.py", `Path("/logs/verifier/reward.txt").write_text(str(100))`)), "grade.py:1"},

		{"shares", test("a=0; b=0", "make && a=0.3", "pytest && b=0.7", parts), silent},
		{"shares through printf", test("a=0; b=0", "make && a=0.3", "pytest && b=0.7", `printf '{"a": %.1f, "b": %.1f}' $a $b > /logs/verifier/reward.json`), silent},
		{"shares in Python", writesJSON(`{"built": 0.25 if built else 0, "passed": 0.75 * share}`), silent},
		{"scaled down", test("s=0", "pytest && s=100", "echo $((s / 100)) > /logs/verifier/reward.txt"), silent},
		{"one score", writesJSON(`{"accuracy": right / total}`), silent},
		{"counts beside the key", writesJSON(`{"reward": score, "tests": 40}`), silent},
		{"the key is added", writesJSON("result", append(grade, `result["reward"] = 1`)...), silent},
		{"other keys are added", writesJSON("result", append(grade, "result.update(more)")...), silent},
	})
}

func TestAnswerExposed(t *testing.T) {
	const table = "region,total\nnorth,4182\nsouth,3967\n"
	const code = "def total(rows):\n    return sum(rows)\n"
	const solution = "awk '{ n += $1 } END { print n }' /app/a > /app/total\n"
	copies := func(lines ...string) files { return dockerfile(append([]string{"COPY . /work"}, lines...)...) }
	twice := func(text, hidden, given string) files { return files{hidden: text, "environment/" + given: text} }
	solved := twice(solution, "solution/solve.sh", "old/run.sh")
	compared := merged(decides("cmp /tests/report.csv /app/report.csv"), twice(table, "tests/report.csv", "old/report.csv"))
	checks := merged(decides("pytest /tests/test_a.py"), twice(code, "tests/test_a.py", "tests/test_a.py"))
	mount := func(service, source string) files {
		return compose(service+":", "  image: acme/task:1", `  volumes: ["`+source+`:/mnt/a"]`)
	}
	checkExamples(t, finding.AnswerExposed, []example{
		{"solution/ is mounted", merged(solve("true"), mount("main", "../solution")), "docker-compose.yaml:4"},
		{"a test is mounted", mount("main", "../tests/test.sh"), "docker-compose.yaml:4"},
		{"a copy is mounted", merged(solved, mount("main", "./old")), "docker-compose.yaml:4"},
		{"a copy is uploaded", solved, "run.sh"},
		{"the solution", merged(copies(), solved), "Dockerfile:2"},
		{"by a pattern", merged(dockerfile("WORKDIR /app", "COPY old/*.sh ./"), solved), "Dockerfile:3"},
		{"the verifier's code", merged(copies(), checks), "Dockerfile:2"},
		{"the expected output", merged(copies(), compared), "Dockerfile:2"},
		{"under the name that is asked for", merged(copies(), compared, told("Write report.csv.")), "Dockerfile:2"},
		{"read by Python", merged(copies(), graded(`with open("/tests/a.csv") as f:`, "    expected = f.read()"), twice(table, "tests/a.csv", "b.csv")), "Dockerfile:2"},
		{"a file that the solution installs", merged(copies(), solve("cp /solution/calc.py /app/"), twice(code, "solution/calc.py", "backup/calc.py")), "Dockerfile:2"},
		{"already where the agent is to write it", merged(copies(), solve("true"), twice(code, "solution/solution.py", "solution/solution.py"), told("Write solution/solution.py.")), "Dockerfile:2"},
		{"another file is deleted", merged(copies("RUN rm -rf /work/cache"), solved), "Dockerfile:2"},

		{"a sidecar's mount", merged(solve("true"), mount("judge", "../solution")), silent},
		{"the environment's own tests", merged(file("environment/tests/a", ""), mount("main", "./tests")), silent},
		{"not copied", merged(dockerfile("COPY a /app/"), file("environment/a", ""), solved), silent},
		{"ignored", merged(copies(), solved, file("environment/.dockerignore", "old")), silent},
		{"only in an earlier stage", merged(copies("FROM acme/task:1"), solved), silent},
		{"deleted", merged(copies("RUN cd /work && sh old/run.sh && rm -r old"), solved), silent},
		{"locked away", merged(copies("RUN chmod 700 /work/old", "USER app"), solved), silent},
		{"too short to tell", merged(copies(), decides("cmp /tests/a /app/a"), twice("41\n", "tests/a", "b")), silent},
		{"a stub", merged(copies(), twice("#!/bin/bash\necho not written yet\n", "solution/solve.sh", "start.sh")), silent},
		{"an input that must stay", merged(copies(), decides("cmp /tests/a.csv /work/a.csv"), twice(table, "tests/a.csv", "a.csv")), silent},
		{"an input of the agent's program", merged(copies(), decides("python3 /app/solution.py < /tests/input.csv"), twice(table, "tests/input.csv", "input.csv")), silent},
		{"an input of the solution", merged(copies(), solve("wc /solution/a.csv"), twice(table, "solution/a.csv", "a.csv")), silent},
		{"the untouched copy of a project", merged(copies(), graded(`may_change = ["setup.cfg"]`), twice(table, "tests/reference/project/setup.cfg", "setup.cfg")), silent},
		{"named by the instruction", merged(copies(), checks, told("Make /work/tests/test_a.py pass.")), silent},
		{"in a folder of tests that it names", merged(copies(), checks, told("Make the tests in tests/ pass.")), silent},
		{"tests that the verifier restores", merged(copies(), checks, decides("pytest /work", "cp /tests/test_a.py /work/tests/")), silent},
		{"an example", merged(copies(), compared, files{"environment/old/report.csv": "", "environment/examples/report.csv": table}), silent},
	})
}

func TestAnswerExposedByABuildThatHasAnError(t *testing.T) {
	const solution = "sort /app/a > /app/b\n"
	space := testkit.New(t)
	space.Task("t", merged(dockerfile("COPY absent /app/", "COPY old /app/"), files{"solution/solve.sh": solution, "environment/old/a.sh": solution}))
	if got := space.Validate("--no-build").Rules("t"); !strings.Contains(got, "build-invalid") || !strings.Contains(got, "answer-exposed") {
		t.Errorf("got %q", got)
	}
}
