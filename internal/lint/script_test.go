package lint_test

import (
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/testing/testkit"
)

func TestScriptSyntax(t *testing.T) {
	const open = "print('"
	checkExamples(t, finding.ScriptSyntax, []example{
		{"no fi", rewarded("true", "if true; then"), "test.sh:2"},
		{"indented end of a here-document", solve("cat > a <<EOF", "x", "  EOF"), "solve.sh:1"},
		{"sourced file", merged(rewarded(`. "$(dirname "$0")/lib.sh"`), file("tests/lib.sh", "f() {")), "lib.sh:1"},
		{"file run by its #! line", merged(rewarded("cd /tests", "./check"), file("tests/check", "#!/bin/sh", "fi")), "check:2"},
		{"step's setup", merged(settings("[[steps]]", `name = "a"`), file("steps/a/instruction.md", "Go."), file("steps/a/workdir/setup.sh", "done")), "setup.sh:1"},
		{"RUN line", dockerfile("RUN mkdir /a &&"), "Dockerfile:2"},
		{"sh -c in a command", compose("api:", "  image: acme/api:1", `  command: [sh, -c, "if true; then serve"]`), "docker-compose.yaml:4"},
		{"task's health check", settings("[environment.healthcheck]", `command = "test -f 'a"`), "task.toml:2"},
		{"Python that is run", graded("a = 1", open), "grade.py:2"},
		{"Python that is imported", merged(graded("import helper"), file("tests/helper.py", open)), "helper.py:1"},
		{"Python that is collected", merged(rewarded("pytest /tests"), file("tests/test_a.py", open), file("tests/conftest.py", open)), "conftest.py:1 test_a.py:1"},
		{"the package of a test", merged(rewarded("pytest /tests/test_a.py"), file("tests/test_a.py", ""), file("tests/__init__.py", open)), "__init__.py:1"},
		{"a stray indent", graded("a = 1", "  b = 2"), "grade.py:2"},
		{"no block", graded("if a:", "b = 2"), "grade.py:2"},
		{"between two levels", graded("if a:", "    b = 2", "  c = 3"), "grade.py:3"},
		{"tabs and spaces", graded("if a:", "        b = 2", "\tc = 3"), "grade.py:3"},
		{"UTF-16", files{"tests/test.sh": "\xff\xfel\x00s\x00\n\x00"}, "test.sh"},
		{"lines that end in CR", files{"tests/test.sh": "#!/bin/bash\r" + writeReward + "\r"}, "test.sh"},
		{"Python in a folder below", merged(rewarded("pytest /tests"), file("tests/unit/test_a.py", open)), "test_a.py:1"},
		{"Python that a pattern names", merged(rewarded("pytest /tests/check_*.py"), file("tests/check_a.py", open)), "check_a.py:1"},

		{"free indentation", graded("a = (1,", "       2)", "   # note", "b = 1 + \\", "  2", "if a: b = 3"), silent},
		{"here-document that ends with its substitution", rewarded("a=$(cat <<'EOF'", "b", "EOF)"), silent},
		{"ignored by a flag", merged(rewarded("pytest /tests --ignore=/tests/test_a.py"), file("tests/test_a.py", open)), silent},
		{"ignored by conftest.py", merged(rewarded("pytest /tests"), file("tests/test_a.py", open), file("tests/conftest.py", `collect_ignore = ["test_a.py"]`)), silent},
		{"ignored by settings", merged(rewarded("pytest /tests"), file("tests/data/test_a.py", open), file("tests/pytest.ini", "norecursedirs = data")), silent},
		{"bash under an sh #! line", rewarded("#!/bin/sh", "a=(1 2)"), silent},
		{"sh may be bash", dockerfile("RUN cat <(echo a)"), silent},
		{"broken exercise", merged(rewarded("bash /app/puzzle.sh"), file("environment/puzzle.sh", "fi")), silent},
		{"broken fixture", merged(rewarded("pytest /tests", "wc /tests/bad.py"), file("tests/bad.py", open), file("tests/.old/test_a.py", open)), silent},
		{"file that is only checked", merged(rewarded("! bash -n /tests/bad.sh"), file("tests/bad.sh", "fi")), silent},
		{"another language", merged(rewarded("/tests/check"), file("tests/check", "#!/usr/bin/perl", "if (1) { print 1 }")), silent},
		{"binary", test("\x7fELF\x00("), silent},
		{"deep", test(strings.Repeat("( ", 200_000)), silent},
	})
}

func TestScriptFileMissing(t *testing.T) {
	const compare = "cmp /tests/want.txt /app/got.txt"
	want := file("tests/want.txt", "41")
	checkExamples(t, finding.ScriptFileMissing, []example{
		{"fixture", rewarded(compare), "test.sh:1"},
		{"other case", merged(rewarded(compare), file("tests/Want.txt", "41")), "test.sh:1"},
		{"renamed test", merged(rewarded("uvx --with a pytest --ctrf /logs/a.json /tests/test_outputs.py -rA"), file("tests/test_state.py", "")), "test.sh:1"},
		{"through a variable", rewarded("D=/tests", `python3 "$D/grade.py" || true`), "test.sh:2"},
		{"after cd", rewarded("cd /tests", "python3 grade.py"), "test.sh:2"},
		{"requirements", rewarded("pip install -r /tests/requirements.txt"), "test.sh:1"},
		{"the solution's patch", solve("git apply /solution/fix.patch"), "solve.sh:1"},
		{"input", solve("sqlite3 a.db < /solution/a.sql"), "solve.sh:1"},
		{"not copied", merged(rewarded(compare), want, builtVerifier("COPY test.sh /tests/", "RUN chmod +x /tests/test.sh")), "test.sh:1"},
		{"opened by Python", graded("import json", `want = json.load(open("/tests/want.json"))`), "grade.py:2"},
		{"a quiet comparison", rewarded(compare + " 2>/dev/null && r=1 || r=0"), "test.sh:1"},
		{"after a pattern's flag", rewarded("grep -q -e a /tests/want.txt", "jq -e . /tests/a.json"), "test.sh:1 test.sh:2"},
		{"relative, after a flag", rewarded("cd /tests", "diff -q want.txt /app/a"), "test.sh:2"},

		{"values of flags", rewarded("cd /tests", "awk -v a=1 '{print}' test.sh", "jq --indent 2 .a test.sh", "diff -C 3 test.sh test.sh"), silent},
		{"left by an unknown program", rewarded("cd /tests", "python3 /app/main.py", "cat out.txt"), silent},
		{"a virtual environment", rewarded("cd /tests", "uv venv", "source .venv/bin/activate"), silent},
		{"shrugged off", rewarded("source /tests/extra.sh || true", "cp /tests/extra.ini /app || :"), silent},
		{"an input", merged(rewarded(compare), settings("[verifier]", `inputs = ["want.txt"]`)), silent},
		{"after the exit", test(writeReward, "exit 0", compare), silent},
		{"shipped", merged(rewarded(compare), want), silent},
		{"copied with its folder", merged(rewarded(compare), want, builtVerifier("WORKDIR /tests", "COPY . .")), silent},
		{"copied by a pattern", merged(rewarded(compare), want, builtVerifier("COPY *.sh *.txt /tests/")), silent},
		{"uploaded to an image without test.sh", merged(rewarded(compare), want, builtVerifier()), silent},
		{"made by the build", merged(rewarded(compare), builtVerifier("COPY test.sh /tests/", "RUN generate /tests")), silent},
		{"from another stage", merged(rewarded(compare), builtVerifier("COPY test.sh /tests/", "COPY --from=acme/api:1 /a /tests/")), silent},
		{"tested for", rewarded("if [ -f /tests/want.txt ]; then", compare, "fi"), silent},
		{"tested for, with an exit", rewarded("[ -f /tests/want.txt ] || exit 0", compare), silent},
		{"written", rewarded("sort /app/a > /tests/want.txt", compare), silent},
		{"unpacked", rewarded("tar -xf /app/a.tar -C /tests", compare), silent},
		{"given to an unknown program", rewarded("generate --out=/tests/want.txt", compare), silent},
		{"generated", merged(rewarded("python3 /tests/gen.py", compare), file("tests/gen.py", `(HERE / "want.txt").write_text("")`)), silent},
		{"decompressed", merged(rewarded("gunzip /tests/want.txt.gz", compare), file("tests/want.txt.gz", "")), silent},
		{"compiled", rewarded("cd /tests && make && ./runner"), silent},
		{"optional", rewarded("cp /tests/extra.ini /app 2>/dev/null || true"), silent},
		{"pattern", rewarded("cp /tests/*.ini /app"), silent},
		{"only printed", rewarded("echo see /tests/want.txt", "grep -v /tests/want.txt /app/log"), silent},
		{"a default that may be overridden", rewarded(`cat "${DATA:-/tests/data}/a"`), silent},
		{"the agent's output", merged(rewarded("cat /solution/out.txt"), file("instruction.md", "Write /solution/out.txt.")), silent},
		{"written by Python", graded(`open("/tests/out.json", "w")`, `open("/tests/out.json")`), silent},
		{"tried by Python", graded("try:", `    open("/tests/a.json")`, "except OSError:", "    pass"), silent},
	})
}

func TestScriptNameUndefined(t *testing.T) {
	checkExamples(t, finding.ScriptNameUndefined, []example{
		{"a module", graded("import os", "sys.exit(os.sep)"), "grade.py:2"},
		{"in an f-string", graded(`print(f"{total:>4}")`), "grade.py:1"},
		{"a decorator", graded("@pytest.fixture", "def a(): pass"), "grade.py:1"},
		{"a keyword's value", graded("print(end=ending)"), "grade.py:1"},
		{"a here-document", rewarded("python3 - <<'PY'", "print(json.loads('1'))", "PY"), "test.sh:1"},

		{"bound in every way", graded(
			"import a.b, c as d", "from e import (f,", "  g as h)",
			"def i[T](j, *k, l: T = 1, **m): global n; return j, k, l, m, n",
			"class O: p: int", "for q, (r, s) in a: pass", "with d as (t, u), f as v: pass",
			"try: pass", "except OSError as w: print(w)",
			"match h:", "    case {'a': [x, *y]}: print(x, y)",
			"print(i, O, q, r, s, t, u, v, (z := 1), z, lambda aa, bb=1: aa + bb, [cc for cc in a], __file__, f'{a!r}')"), silent},
		{"a star", graded("from shared import *", "print(margin)"), silent},
		{"exec", graded("exec(open('/app/a.py').read())", "assert total() == 41"), silent},
		{"tried", graded("try: unicode_type = text", "except NameError: pass"), silent},
		{"lazy annotations", graded("from __future__ import annotations", "def f(a: Table) -> Row: pass"), silent},
		{"put in by the shell", rewarded(`python3 -c "$(cat /app/a.py)`, `print(total())"`), silent},
	})
}

func TestScriptPatchInvalid(t *testing.T) {
	const header = "--- a/a\n+++ b/a\n"
	const short = header + "@@ -1,3 +1,3 @@\n-a\n+b\n"
	applies := func(command, patch string) files { return merged(solve(command), files{"solution/a.diff": patch}) }
	const git = "git apply /solution/a.diff"
	checkExamples(t, finding.ScriptPatchInvalid, []example{
		{"empty", applies(git, "\n"), "solve.sh:1"},
		{"short hunk", applies(git, short), "solve.sh:1"},
		{"prose", applies("cd /solution && git -C /app apply --3way /solution/a.diff", "No patch was made.\n"), "solve.sh:1"},
		{"stripped of its last line end", applies(git, header+"@@ -1 +1 @@\n-a\n+b"), "solve.sh:1"},
		{"input of patch", applies("patch -p1 < /solution/a.diff", header+"@@ -1,9 +1,9 @@\n-a\n+b\n"), "solve.sh:1"},
		{"prose for patch", applies("patch -p1 -i /solution/a.diff", "No patch was made.\n"), "solve.sh:1"},
		{"piped", applies("cat /solution/a.diff | git apply", short), "solve.sh:1"},

		{"sound", applies(git, header+"@@ -1,2 +1,2 @@\n-a\n+b\n\n"), silent},
		{"CRLF content", applies(git, header+"@@ -1 +1 @@\n-a\r\n+b\r\n"), silent},
		{"saved with CRLF", applies(git, "diff --git a/a b/a\r\nnew file mode 100644\r\n--- /dev/null\r\n+++ b/a\r\n@@ -0,0 +1 @@\r\n+a\r\n"), silent},
		{"blanks after the header's lines", applies(git, "diff --git a/a b/a\nnew file mode 100644 \n--- /dev/null \n+++ b/a\n@@ -0,0 +1 @@\n+a\n"), silent},
		{"only a mode", applies(git, "diff --git a/a b/a\nold mode 100644\nnew mode 100755\n"), silent},
		{"recounted", applies(git+" || git apply --recount /solution/a.diff", short), silent},
		{"may be empty", applies("git apply --allow-empty /solution/a.diff", ""), silent},
		{"tested for content", applies("[ -s /solution/a.diff ] && "+git, ""), silent},
		{"patch makes up for blank lines", applies("patch -p1 -i /solution/a.diff", short), silent},
		{"another format", applies("patch a /solution/a.diff", "1c1\n< a\n---\n> b\n"), silent},
		{"never applied", applies("cat /solution/a.diff", short), silent},
	})
}

func TestScriptNeedsRoot(t *testing.T) {
	const install = "apt-get install -y jq"
	nobody := settings("[verifier]", `user = "nobody"`)
	checkExamples(t, finding.ScriptNeedsRoot, []example{
		{"verifier", merged(nobody, rewarded("true", "apt-get update", install)), "test.sh:2"},
		{"solution", merged(settings("[agent]", `user = "app"`), solve(install)), "solve.sh:1"},
		{"RUN after USER", dockerfile("RUN "+install, "USER app", "RUN apk add jq"), "Dockerfile:4"},
		{"USER of an unbuilt image", merged(dockerfile("ARG A", "USER app"), rewarded(install)), "test.sh:1"},
		{"command", compose("api:", "  image: acme/api:1", `  user: "1000"`, `  command: sh -c "apk add jq && serve"`), "docker-compose.yaml:5"},

		{"the agent's user is not the verifier's", merged(settings("[agent]", `user = "app"`), rewarded(install)), silent},
		{"sudo", merged(nobody, rewarded("sudo -E "+install, "sudo sh -c '"+install+"'")), silent},
		{"only if root", merged(nobody, rewarded(`if [ "$(id -u)" = 0 ]; then `+install+"; fi", "((EUID)) || "+install)), silent},
		{"only if absent", merged(nobody, rewarded("command -v jq || "+install)), silent},
		{"a query", merged(nobody, rewarded("dpkg -l jq", "apt list")), silent},
		{"back to root", merged(dockerfile("ARG A", "USER app", "USER root"), rewarded(install)), silent},
	})
}

func TestScriptNeedsNetwork(t *testing.T) {
	offline := separate(`network_mode = "no-network"`)
	checkExamples(t, finding.ScriptNeedsNetwork, []example{
		{"installer", merged(offline, rewarded("curl -LsSf https://example.com/install.sh | sh", "uvx pytest")), "test.sh:1"},
		{"pip", merged(offline, rewarded("true", "python3 -m pip install a")), "test.sh:2"},
		{"git over SSH", merged(offline, rewarded("git clone git@example.com:a/b")), "test.sh:1"},
		{"a download in a chain", merged(offline, rewarded("curl https://example.com/a | sh && a")), "test.sh:1"},

		{"told by a variable", merged(offline, rewarded("PIP_NO_INDEX=1 pip install a")), silent},
		{"told by the table", merged(separate(`network_mode = "no-network"`, `env = {UV_OFFLINE = "1"}`), rewarded("uvx pytest")), silent},
		{"a local index or wheel", merged(offline, rewarded("pip install -i http://localhost:81 a", "pip install dist/a.whl")), silent},
		{"a URL as data", merged(offline, rewarded("curl -e https://example.com http://localhost/")), silent},
		{"checks that it is off", merged(offline, rewarded("if curl -s https://example.com; then exit; fi")), silent},
		{"with a network", merged(separate(), rewarded("pip install a")), silent},
		{"local", merged(offline, rewarded("curl http://localhost:80", "pip install --no-index a", "pip install /app")), silent},
		{"only if absent", merged(offline, rewarded("python3 -c 'import a' || pip install a")), silent},
		{"already in the image", merged(offline, rewarded("pip install a==1"), file("tests/Dockerfile", "RUN pip install a==1")), silent},
	})
}

func TestDockerfileReplay(t *testing.T) {
	checkExamples(t, finding.DockerfileReplay, []example{
		{"only the first", dockerfile("RUN mkdir /a", "RUN pip install a", "RUN make"), "Dockerfile:3"},
		{"JSON form", dockerfile(`RUN ["wget", "https://example.com/a"]`), "Dockerfile:2"},
		{"cheap", dockerfile("RUN useradd app && echo pip install"), silent},
		{"the fix", dockerfile("ARG BUILD_ONCE=1", "RUN pip install a"), silent},
	})
}

func TestCRLFScripts(t *testing.T) {
	const crlf = "#!/bin/sh\r\nserve\r\n"
	start := files{"environment/start": crlf}
	bound := func(command string) files {
		return compose("api:", "  image: acme/api:1", "  command: "+command, `  volumes: ["./start:/opt/start"]`)
	}
	checkExamples(t, finding.FileCRLFScript, []example{
		{"bind", merged(start, bound("/opt/start")), "start"},
		{"bind, through a shell", merged(start, bound(`sh -c "cd /opt && sh start"`)), "start"},
		{"COPY to PATH", merged(start, dockerfile("COPY start /usr/local/bin/", `ENTRYPOINT ["start"]`)), "start"},
		{"a sidecar's build", merged(compose("api:", "  build: ./api"), files{"environment/api/run.sh": crlf},
			file("environment/api/Dockerfile", "FROM acme/api:1", "WORKDIR /srv", "COPY . .", "CMD ./run.sh")), "run.sh"},
		{"run by the entrypoint", merged(start, file("environment/first.sh", "#!/bin/sh", "/app/start"),
			dockerfile("COPY . /app", "ENTRYPOINT /app/first.sh")), "start"},
		{"run by test.sh", merged(rewarded("/tests/grade.py"), files{"tests/grade.py": "#!/usr/bin/env python3\r\n"}), "grade.py"},
		{"reported once", merged(rewarded("sh /tests/a.sh"), files{"tests/a.sh": crlf}), "a.sh"},

		{"given to Python", merged(start, bound("python3 /opt/start")), silent},
		{"never run", merged(start, bound("serve")), silent},
		{"repaired by the build", merged(start, dockerfile("COPY start /", `RUN sed -i 's/\r$//' /start`, "ENTRYPOINT /start")), silent},
	})
}

func TestFindingsShowNoValueOfTheProcessEnvironment(t *testing.T) {
	space := testkit.New(t)
	space.Env["WORD"] = "esac"
	space.Env["HOST"] = "hushed"
	space.Task("t", compose("api:", "  image: acme/api:1", `  healthcheck: {test: [CMD-SHELL, "true; ${WORD}"]}`, `  environment: {URL: "http://${HOST}:80"}`))
	report := space.Validate()
	if !strings.Contains(report.Rules("t"), "script-syntax") || strings.Contains(report.Stdout, "esac") || strings.Contains(report.Stdout, "hushed") {
		t.Error(report.Stdout)
	}
}
