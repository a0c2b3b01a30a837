package lint_test

import (
	"testing"

	"github.com/gym-prepare/gym/internal/finding"
)

func TestVerifierNoReward(t *testing.T) {
	pytest := merged(test("pip install pytest", "pytest /tests/test_a.py"), file("tests/test_a.py", "import json"))
	python := func(lines ...string) files {
		return merged(test("python3 /tests/grade.py"), file("tests/grade.py", lines...))
	}
	checkExamples(t, finding.VerifierNoReward, []example{
		{"empty", files{"tests/test.sh": ""}, "test.sh"},
		{"only an exit status", pytest, "test.sh"},
		{"after uv's installer", merged(pytest, test("curl -LsSf https://astral.sh/uv/install.sh | sh", "source $HOME/.local/bin/env", "uvx pytest /tests")), "test.sh"},
		{"Python writes to another folder", python(`open("/logs/reward.txt", "w")`), "test.sh"},
		{"only in a comment", test("# "+writeReward, "mkdir -p /logs/verifier", "exit 0"), "test.sh"},
		{"other folder", test("true", "echo 1 > /logs/reward.txt"), "test.sh:2"},
		{"other folder, after an unknown program", test("grade-task > /tmp/a", "cp /tmp/a /logs/reward.json"), "test.sh:2"},
		{"other name", test("echo 1 | tee /logs/verifier/rewards.txt"), "test.sh:1"},
		{"working directory", test("echo 1 > reward.txt"), "test.sh:1"},
		{"Python writes another file", python("import json", `json.dump({"reward": 1}, open("/logs/verifier/result.json", "w"))`), "test.sh"},
		{"the grader is never run", merged(test("ls /app"), file("tests/grade.py", `open("/logs/verifier/reward.txt", "w")`)), "test.sh"},
		{"tests of the agent's module", merged(pytest, file("tests/test_a.py", "import solver"), file("instruction.md", "Write solver.py.")), "test.sh"},

		{"tests of the image", test("pytest /opt/grader"), silent},
		{"a program that is compiled first", test("go run ./grade"), silent},
		{"inline Python with a library", test(`python3 -c "import grader; grader.main()"`), silent},
		{"Python is told where", merged(python(`open(os.environ["OUT"], "w")`), settings("[verifier.env]", `OUT = "/logs/verifier/reward.txt"`)), silent},
		{"Python adds the extension", python(`put("reward", 1)`), silent},
		{"after cd", test("cd /logs/verifier", "echo 1 > reward.txt"), silent},
		{"folder from the environment", test(`echo 1 > "$LOGS/reward.txt"`), silent},
		{"file from the environment", test(`echo 1 > "$OUT"`), silent},
		{"trap", test("trap '" + writeReward + "' EXIT"), silent},
		{"copied", test("cp /app/out/* /logs/verifier/"), silent},
		{"Python in parts", python(`open(os.path.join(LOGS, "reward" + ".txt"), "w")`), silent},
		{"Python given the folder", merged(python("import sys"), test("python3 /tests/grade.py /logs/verifier")), silent},
		{"inline Python", test("python3 - <<EOF", `open("/logs/verifier/reward.json", "w")`, "EOF"), silent},
		{"conftest", merged(pytest, file("tests/conftest.py", `REWARD = "/logs/verifier/reward.txt"`)), silent},
		{"a library of the image", python("import grader", "grader.main()"), silent},
		{"a program of the image", test("grade-task"), silent},
		{"a file of the image", test("python3 /opt/grade.py"), silent},
		{"a program named like Python", test("python_default /opt/grade.py"), silent},
		{"handed on by an unknown program", test("echo 1 > /tmp/reward.txt", "publish"), silent},
		{"a downloaded script", test("curl https://example.com/grade.sh | sh"), silent},
		{"a module of the image", test("python3 -m grader"), silent},
		{"another language", merged(test("bun run /tests/a.ts"), file("tests/a.ts", "write('/logs/verifier/reward.txt')")), silent},
	})
}

func TestVerifierErrexit(t *testing.T) {
	const decide = `if [ $? -eq 0 ]; then ` + writeReward + `; else echo 0 > /logs/verifier/reward.txt; fi`
	checkExamples(t, finding.VerifierErrexit, []example{
		{"direct", test("set -e", "pytest", decide), "test.sh:2"},
		{"through variables", test("set -euo pipefail", "pytest | tee log", "s=${PIPESTATUS[0]}", `[ $s = 0 ] && r=1 || r=0`, "echo $r > /logs/verifier/reward.txt"), "test.sh:2"},
		{"the whole if is redirected", test("set -e", "pytest", "if [ $? = 0 ]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt"), "test.sh:2"},
		{"making its folder writes no default", test("set -e", "mkdir -p $(dirname /logs/verifier/reward.txt)", "pytest", decide), "test.sh:3"},
		{"a folder that is not known", test("set -e", "pytest", `echo $(($? == 0)) > "$LOGS/reward.txt"`), "test.sh:2"},
		{"in a function", test("set -o errexit", "main() {", "pytest", decide, "}", "main"), "test.sh:3"},
		{"an early exit writes no default", test("set -e", "[ -f /app/a ] || { "+writeReward+"; exit; }", "pytest", decide), "test.sh:3"},
		{"double brackets", test("set -e", "[[ -s /app/a ]]", decide), "test.sh:2"},
		{"waited for", test("set -e", "pytest &", "wait $!", decide), "test.sh:3"},

		{"default after its folder", test("set -e", "mkdir -p /logs/verifier && "+writeReward, "pytest", decide), silent},
		{"default if there is none", test("set -e", "[ -f /logs/verifier/reward.txt ] || "+writeReward, "pytest", decide), silent},
		{"an option on the #! line", test("#!/bin/bash -e", "pytest", decide), silent},
		{"turned off", test("set -e", "set +e", "pytest", decide), silent},
		{"caught", test("set -e", "s=0", "pytest || s=$?", "echo $((s == 0)) > /logs/verifier/reward.txt"), silent},
		{"default first", test("set -e", "echo 0 > /logs/verifier/reward.txt", "pytest", decide), silent},
		{"trap", test("set -e", "f() { [ -f /logs/verifier/reward.txt ] || "+writeReward+"; }", "trap f EXIT", "pytest", decide), silent},
		{"only logged", rewarded("set -e", "pytest", "echo status $?"), silent},
	})
}

func TestVerifierRewardShape(t *testing.T) {
	text := func(command string) files { return test(command + " > /logs/verifier/reward.txt") }
	json := func(command string) files { return test(command + " > /logs/verifier/reward.json") }
	checkExamples(t, finding.VerifierRewardShape, []example{
		{"word", text("if true; then echo true; else echo 0; fi"), "test.sh:1"},
		{"label", text(`echo "score: $s"`), "test.sh:1"},
		{"fraction", text(`echo "$passed/$total"`), "test.sh:1"},
		{"not finite", text("echo nan"), "test.sh:1"},
		{"JSON in the text file", text(`echo '{"reward": 1}'`), "test.sh:1"},
		{"number in the JSON file", json("echo 1"), "test.sh:1"},
		{"quotes lost to the shell", json(`echo {"reward": 1}`), "test.sh:1"},
		{"quoted number", json(`echo "{\"reward\": \"$s\"}"`), "test.sh:1"},
		{"nested", test("cat > /logs/verifier/reward.json <<EOF", `{"reward": $s, "parts": {"a": 1}}`, "EOF"), "test.sh:1"},
		{"with escapes", text(`echo -e "pass\n"`), "test.sh:1"},
		{"a default that may stay", test("echo FAIL > /logs/verifier/reward.txt", "check && "+writeReward), "test.sh:1"},
		{"text in Python's dict", writesJSON(`{"reward": score, "why": f"{n} failed"}`), "grade.py:2"},
		{"a list by its name", writesJSON(`{"reward": 1, "failed": failed}`, "failed = []"), "grade.py:3"},
		{"a list that is added later", writesJSON("result", `result = {"reward": 1}`, `result["failed"] = []`), "grade.py:4"},
		{"printed", test("python3 - <<'PY' > /logs/verifier/reward.json", `print(json.dumps({"reward": 1, "why": None}))`, "PY"), "test.sh:1"},

		{"a list that becomes a count", writesJSON(`{"reward": 1, "failed": failed}`, "failed = []", "failed = len(failed)"), silent},
		{"text that is taken out", writesJSON("result", `result = {"reward": 1, "why": "a"}`, `result.pop("why")`), silent},
		{"printed for the log", graded(`print(json.dumps({"reward": 1, "why": "a"}))`), silent},
		{"a message about the file", graded(`out = "/logs/verifier/reward.txt"`, `print("wrote", out)`), silent},
		{"echo's flags", text("echo -E -n 1"), silent},
		{"a placeholder", test("echo pending > /logs/verifier/reward.txt", "if check; then "+writeReward+"; else "+writeReward+"; fi"), silent},
		{"a template", test(`echo '{"a": N}' > /logs/verifier/reward.json`, "sed -i s/N/1/ /logs/verifier/reward.json"), silent},
		{"set by arithmetic", text("r=none; ((r = 1)); echo $r"), silent},
		{"numbers", text(`case $1 in a) echo " 1e-1";; b) printf '%.2f\n' $s;; *) echo "0.$s";; esac`), silent},
		{"booleans", json(`echo '{"a": true, "b": 0.5}'`), silent},
		{"keys from a variable", json(`echo "{$pairs}"`), silent},
		{"in parts", test(`echo '{' > /logs/verifier/reward.json`, `echo '"a": 1}' >> /logs/verifier/reward.json`), silent},
		{"a group", json(`{ echo '{'; echo '"a": 1}'; }`), silent},
		{"filtered", text(`echo "1 / 2" | bc -l`), silent},
		{"a message to stderr", text(`if true; then echo failed >&2; fi`), silent},
	})
}

func TestVerifierNoArtifacts(t *testing.T) {
	reads := rewarded("grep -q 41 /app/total")
	checkExamples(t, finding.VerifierNoArtifacts, []example{
		{"shell", merged(separate(), reads), "test.sh:1"},
		{"Python", merged(separate(), graded("import os", `OUT = Path("/app/out.json")`)), "grade.py:2"},
		{"named by the instruction", merged(separate(), rewarded("[ -s /srv/a.csv ]"), file("instruction.md", "Write /srv/a.csv.")), "test.sh:1"},
		{"the word alone", merged(separate(), rewarded("# check the artifacts", "cat /app/total")), "test.sh:2"},

		{"its own image's program", merged(separate("[verifier.environment]", `docker_image = "acme/api:1"`), rewarded("python3 /app/grade.py")), silent},
		{"in a comment", merged(separate(), graded(`# once read "/app/out"`)), silent},
		{"shared", reads, silent},
		{"listed", merged(settings(`artifacts = ["/app"]`, "[verifier]", `environment_mode = "separate"`), reads), silent},
		{"copied from the logs", merged(separate(), rewarded("cp /logs/artifacts/total /app", "cat /app/total")), silent},
		{"only the transcript", merged(separate(), rewarded("cd /app", "jq . /logs/agent/trajectory.json")), silent},
		{"its own image's file", merged(builtVerifier("COPY total /app/"), file("tests/total", "41"), reads), silent},
	})
}

func TestVerifierEnvUndeclared(t *testing.T) {
	judge := graded("import os", `key = os.environ["JUDGE_API_KEY"]`)
	checkExamples(t, finding.VerifierEnvUndeclared, []example{
		{"Python", judge, "grade.py:2"},
		{"a client's own key", graded("client = anthropic.Anthropic()"), "grade.py:1"},
		{"shell", rewarded(`curl -H "Authorization: Bearer $HF_TOKEN" "$URL"`), "test.sh:1"},
		{"demanded", rewarded(`if [ -z "${JUDGE_API_KEY:-}" ]; then exit 1; fi`), "test.sh:1"},
		{"given to the solution alone", merged(judge, settings("[solution.env]", `JUDGE_API_KEY = "a"`)), "grade.py:2"},
		{"with blanks at the ends of lines", graded(`key = os.getenv("JUDGE_API_KEY") `, "if not key: ", "\traise SystemExit"), "grade.py:1"},
		{"after an empty default", graded(`key = (os.environ.get("JUDGE_API_KEY") or "").strip()`, "if not key:", "    sys.exit(1)"), "grade.py:1"},
		{"asserted", graded(`key = os.getenv("JUDGE_API_KEY")`, "assert key"), "grade.py:1"},

		{"one of two values", graded(`key = os.environ["JUDGE_API_KEY"] if judged else None`), silent},
		{"another kind of key", rewarded("echo $SORT_KEY"), silent},
		{"verifier's table", merged(judge, settings("[verifier.env]", `JUDGE_API_KEY = "a"`)), silent},
		{"Compose file", merged(judge, compose("main:", "  environment: {JUDGE_API_KEY: a}")), silent},
		{"unbuilt image", merged(judge, dockerfile("ARG A", "ENV JUDGE_API_KEY=a")), silent},
		{"set by test.sh", merged(judge, rewarded("JUDGE_API_KEY=a python3 /tests/grade.py")), silent},
		{"sourced", merged(judge, rewarded(". /etc/judge.conf", "python3 /tests/grade.py")), silent},
		{"tested by test.sh", merged(judge, rewarded(`[ -z "$JUDGE_API_KEY" ] || python3 /tests/grade.py`)), silent},
		{"optional", graded(`key = os.environ.get("JUDGE_API_KEY")`), silent},
		{"no credential", graded(`n = os.environ["MAX_TOKENS"] + os.environ["KEY_FILE"]`), silent},
	})
}

func TestVerifierDownloads(t *testing.T) {
	checkExamples(t, finding.VerifierDownloads, []example{
		{"only the first", decides("pytest", "apt-get update", "pip install pytest"), "test.sh:1"},
		{"a runner", decides("uvx --with a pytest"), "test.sh:1"},
		{"shrugged off", decides("pytest", "pip install pytest || true"), "test.sh:1"},

		{"only if absent", decides("pytest", "command -v pytest || pip install pytest"), silent},
		{"already in the image", merged(decides("pytest", "pip install a==1"), dockerfile("RUN pip install a==1")), silent},
		{"a peer", decides("curl -f http://api:8080"), silent},
		{"the solution", solve("pip install a"), silent},
	})
}

func TestVerifierInputWiped(t *testing.T) {
	audit := compose("audit:", "  image: acme/api:1", `  volumes: ["${HOST_VERIFIER_LOGS_PATH}:/out"]`)
	reads := decides("grep -q refund /logs/verifier/calls.log")
	checkExamples(t, finding.VerifierInputWiped, []example{
		{"shell", merged(audit, reads), "test.sh:1"},
		{"Python", merged(audit, graded(`assert "refund" in open("/logs/verifier/calls.log").read()`)), "grade.py:1"},
		{"only tested for", merged(audit, decides("[ -s /logs/verifier/calls.log ]")), "test.sh:1"},
		{"named by the sidecar", merged(graded(`LOG = Path("/logs/verifier/calls.log")`, "out.write(LOG.read_text())"),
			compose("audit:", "  image: acme/api:1", "  environment: {LOG: /out/calls.log}", `  volumes: ["${HOST_VERIFIER_LOGS_PATH}:/out"]`)), "grade.py:1"},

		{"the fix", merged(audit, reads, settings("[verifier]", `inputs = ["calls.log"]`)), silent},
		{"no sidecar", reads, silent},
		{"its own log", merged(audit, decides("grep -q ok /logs/verifier/a.log", "pytest > /logs/verifier/a.log")), silent},
		{"a runner's report", merged(audit, decides("jq -e .ok /logs/verifier/a.json", "pytest --ctrf /logs/verifier/a.json")), silent},
	})
}

func TestArtifactRelative(t *testing.T) {
	artifact := func(name string) files {
		return settings(`artifacts = ["`+name+`"]`, "[verifier]", `environment_mode = "separate"`)
	}
	checkExamples(t, finding.ArtifactRelative, []example{
		{"relative", artifact("out/total"), "task.toml:1"},

		{"absolute", artifact("/app/total"), silent},
		{"in the root", merged(artifact("total"), files{"task.toml": artifact("total")["task.toml"] + `workdir = "/"`}), silent},
		{"never collected", settings(`artifacts = ["total"]`), silent},
	})
}
