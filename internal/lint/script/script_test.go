package script_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gym-prepare/gym/internal/lint/script"
)

func analyze(t *testing.T, text string) *script.Script {
	t.Helper()
	s := script.Analyze(script.Source{Text: text, Path: "/tests/test.sh"})
	if s.Opaque {
		t.Fatalf("%q is opaque: %+v", text, s.Error)
	}
	return s
}

// programs returns the names of the calls for which keep holds.
func programs(s *script.Script, keep func(script.Call) bool) string {
	var names []string
	for _, call := range s.Calls {
		if keep(call) {
			names = append(names, call.Name.String())
		}
	}
	return strings.Join(names, " ")
}

func checkCalls(t *testing.T, keep func(script.Call) bool, cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		if got := programs(analyze(t, text), keep); got != want {
			t.Errorf("%s\ngot %q, want %q", text, got, want)
		}
	}
}

func TestCallsComeInTheOrderInWhichTheyRun(t *testing.T) {
	checkCalls(t, func(c script.Call) bool { return c.Kind != script.Builtin }, map[string]string{
		`a $(b) | c`:                              "b a c",
		`f() { a; }; b; f`:                        "b f a",
		`f() { a; }; trap f EXIT; b`:              "b f a",
		`retry() { "$@" || "$@"; }; retry a`:      "retry a a",
		`f() { f; }; f`:                           "f f",
		`sudo -u app env A=1 timeout -k 1 5 a -x`: "sudo env timeout a",
		`uvx -p 3.13 --with x pytest`:             "uvx pytest",
		`bash -ec 'a; b'`:                         "bash a b",
		"sh <<'EOF'\na\nEOF":                      "sh a",
		`PY="python3 -u"; $PY x`:                  "python3",
		`command -v a`:                            "",
		`if a; then T=x; else T=y; fi; $T`:        "a ...",
	})
}

func TestVitalCallsAreThoseWhoseAbsenceFailsTheScript(t *testing.T) {
	checkCalls(t, func(c script.Call) bool { return c.Vital && c.Kind == script.External }, map[string]string{
		`a`:                            "a",
		`a; b`:                         "b",
		`a && b`:                       "a b",
		`a || b`:                       "",
		`a || true`:                    "",
		`a || exit 1`:                  "a",
		`a && b || exit 1`:             "a b",
		`a || b || exit 1`:             "",
		`a || { echo no; exit 2; }; b`: "a b",
		`a || exit 0; b`:               "",
		`a && exit 0; b`:               "",
		`a | b`:                        "b",
		`set -eo pipefail; a | b; c`:   "a b c",
		`set -e; a; if b; then c; fi`:  "a",
		`! a`:                          "",
		`a & wait`:                     "",
		`cd /srv && exec a`:            "a",
		`until a; do b; done; c`:       "c",
		`echo "$(a)"`:                  "",
		`sh -c 'a || b'`:               "sh",
	})
}

func TestGuards(t *testing.T) {
	under := func(guard script.Guards) func(script.Call) bool {
		return func(c script.Call) bool { return c.Kind == script.External && c.Guards.Has(guard) }
	}
	checkCalls(t, under(script.AfterFileTest), map[string]string{
		`if [ -f x ]; then a; else b; fi; c`:                  "a b",
		`[[ -n $x && -d y ]] && a; b`:                         "a",
		`a; test -e x || exit 1; b`:                           "b",
		`if [ -n "$x" ]; then a; fi`:                          "",
		`for i in $(seq 3); do [ -f x ] && break; a; done; b`: "a",
		`f() { [ -f x ] || return; a; }; f; b`:                "a",
		`for f in *.txt; do a; done`:                          "a",
	})
	checkCalls(t, under(script.AfterProbe), map[string]string{
		`command -v a >/dev/null || b; c`:        "b",
		`if ! python3 -c 'import x'; then a; fi`: "a",
	})
	checkCalls(t, under(script.Fallback), map[string]string{`a || b; c && d; e || exit 1`: "a"})
	checkCalls(t, under(script.Silenced), map[string]string{`a 2>/dev/null; b >/dev/null; c >/dev/null 2>&1; d &>/dev/null`: "a c d"})
}

func TestFiles(t *testing.T) {
	uses := []string{"read", "write", "append", "execute", "include", "bash", "sh", "python", "collect"}
	for text, want := range map[string][]string{
		`cat a < b > c 2>> d`:                                     {"read b", "append d", "read a", "write c"},
		`D=/logs; echo -n 1 > "$D"/r`:                             {"write /logs/r=1"},
		`echo "$x" | tee r`:                                       {"write r=..."},
		`printf '{"a": %s, "b": %.2f}' x $n > r`:                  {`write r={"a": x, "b": ...}`},
		`cd "$(dirname "$0")" && python3 -u grade.py`:             {"python /tests/grade.py"},
		`D=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd); . $D/x`: {"include /tests/x"},
		`if a; then cd /x; fi; cat b`:                             {"read .../b"},
		`(cd /x); ./run`:                                          {"execute run"},
		`python -m pytest --ctrf out.json -k x t.py::a`:           {"collect t.py"},
		`uv run --with x /tests/a.py`:                             {"python /tests/a.py"},
		`cp -r a b c`:                                             {"read a", "read b", "write c"},
		`grep -q /pattern/ a`:                                     {"read a"},
		`f() { echo "$1" > r; }; f PASS`:                          {"write r=PASS"},
		`{ echo a; echo b; } > r`:                                 {"write r", "write r", "write r"},
	} {
		var got []string
		for _, call := range analyze(t, text).Calls {
			for _, file := range call.Files {
				content := script.Word{Text: file.Content}.String()
				got = append(got, strings.TrimSuffix(fmt.Sprintf("%s %s=%s", uses[file.Use], file.Word, content), "="))
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s\n%s", text, diff)
		}
	}
}

func TestEffects(t *testing.T) {
	const fetches = script.Downloads | script.Installs
	for text, want := range map[string]script.Effects{
		`apt-get -y install jq`:                    fetches | script.SystemPackages,
		`apt list --installed`:                     0,
		`python3 -m pip install -r /tests/req.txt`: fetches,
		`pip install --no-index x`:                 script.Installs,
		`pip install -e .`:                         script.Installs,
		`uv pip install x`:                         fetches,
		`curl -s https://example.com/x | sh`:       fetches,
		`curl http://localhost:80 http://api/x`:    0,
		`git clone /srv/repo`:                      0,
		`npm ci`:                                   fetches,
		`npm test`:                                 0,
		`gcc --version`:                            0,
		`make -j4`:                                 script.Compiles,
	} {
		var got script.Effects
		for _, call := range analyze(t, text).Calls {
			got |= call.Effects
		}
		if got != want {
			t.Errorf("%s: got %04b, want %04b", text, got, want)
		}
	}
}

func TestCallsThatDependOnAStatusWhichErrexitHides(t *testing.T) {
	checkCalls(t, func(c script.Call) bool {
		return c.LostStatus != nil && c.LostStatus.Cause == script.Errexit && c.Kind == script.External
	}, map[string]string{
		`set -e; t; a $?; b`:                               "a",
		`set -e; t; if [ $? = 0 ]; then a; else b; fi; c`:  "a b",
		`set -e; t; s=$?; r=0; ((s == 0)) && r=1; a; b $r`: "b",
		`set -e; out=$(t); a $?`:                           "a",
		`set -eo pipefail; t | tee x; a ${PIPESTATUS[0]}`:  "a",
		`set -e; t | tee x; a ${PIPESTATUS[0]}`:            "",
		`set -e; t || s=$?; a $s`:                          "",
		`set -e; t && s=0 || s=$?; a $s`:                   "",
		`set -e; if t; then :; else a $?; fi`:              "",
		`set -e; set +e; t; s=$?; set -e; a $s`:            "",
		`set -e; f() { t; a $?; }; f || true`:              "",
		`set -e; t; f() { a $?; }; trap f EXIT`:            "",
		`set -e; s=$(t; echo $?); a $s`:                    "",
		"#!/bin/bash -e\nt; a $?":                          "",
	})
}

func TestRequiredVariables(t *testing.T) {
	for text, want := range map[string][]string{
		`a "$KEY" ${OTHER:?}`:                            {"KEY", "OTHER"},
		`a "${KEY:-}"; b $KEY`:                           nil,
		`if [ -z "${KEY:-}" ]; then echo no; exit 1; fi`: {"KEY"},
		`[[ -n $KEY ]] || exit 1`:                        {"KEY"},
		`if [ -z "$KEY" ]; then a; fi`:                   nil,
		`KEY=1; a $KEY`:                                  nil,
		`[ -n "$KEY" ] && a $KEY`:                        nil,
		`if x; then a "$KEY"; fi`:                        nil,
		`read -r KEY < file; a "$KEY"`:                   nil,
	} {
		var got []string
		for _, variable := range analyze(t, text).Requires {
			got = append(got, variable.Name)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", text, got, want)
		}
	}
}

func TestSyntaxErrors(t *testing.T) {
	for text, line := range map[string]int32{
		"a\nif b; then\n  c\n":                2,
		"echo 'it's'\n":                       1,
		"cat <<EOF\na\n  EOF\n":               1,
		"echo \"tests: \"t.py::a[b(c)]\"\"\n": 1,
		"if [[ a = ]]; then b; fi\n":          1,
		"a &&\n":                              1,
		"if [ -f \"x ]; then a; fi\n":         1,
		// Bash takes all of these.
		"\ufeff#!/bin/bash\na\n":          0,
		"echo \"use `a <b>` here\"\n":     0,
		"# caf\xe9\na\n":                  0,
		"a\nexit 0\n)( an archive\n":      0,
		"((cd x; a) | b)\n":               0,
		"x=$((a b) 2>&1)\n":               0,
		"declare -A m\nm[a b:c]=1\n":      0,
		"if a; then\r\n  b\r\nfi\r\n":     0,
		"case $x in\n@(a|b)) c;;\nesac\n": 0,
	} {
		var got int32
		if fault := script.Analyze(script.Source{Text: text}).Error; fault != nil {
			got = fault.Pos.Line
		}
		if got != line {
			t.Errorf("%q: error on line %d, want %d", text, got, line)
		}
	}
}

func TestHostileScriptsAreOpaque(t *testing.T) {
	doubling := "f0() { a; }\n"
	for i := range 60 {
		doubling += fmt.Sprintf("f%d() { f%d; f%d; }\n", i+1, i, i)
	}
	for name, text := range map[string]string{
		"binary":        "\x7fELF\x00\x01",
		"huge":          strings.Repeat("echo a\n", 200_000),
		"subshells":     strings.Repeat("( ", 400_000),
		"substitutions": strings.Repeat(`"$(`, 300_000),
		"arithmetic":    "echo $((" + strings.Repeat("(", 900_000),
		"defaults":      "echo " + strings.Repeat("${a:-", 1000) + strings.Repeat("}", 1000),
		"sums":          "((" + strings.Repeat("1+", 50_000) + "1))",
		"chain":         strings.Repeat("a && ", 20_000) + "a",
		"wrappers":      strings.Repeat("sudo ", 20_000) + "a",
		"eval":          `x='eval "$x"'; eval "$x"`,
		"doubling":      doubling + "f60",
	} {
		if s := script.Analyze(script.Source{Text: text}); !s.Opaque || s.Error != nil {
			t.Errorf("%s: opaque %v, error %v", name, s.Opaque, s.Error)
		}
	}
}

func FuzzAnalyze(f *testing.F) {
	f.Add("set -euo pipefail\ncd \"$(dirname \"$0\")\"\nf() { local a=$1; printf '%s\\n' \"$a\" | tee r; }\nf ${X:-1} || exit 1\n", false)
	f.Add("for ((i=0;i<2;i++)); do [[ -f $i ]] && sudo -u a sh -c 'b' <<EOF\n$((i+1))\nEOF\ndone\n", false)
	f.Add("case $1 in a) trap 'b' EXIT;; *) export A=(1) B; eval \"$A\" & ;; esac", true)
	f.Fuzz(func(t *testing.T, text string, posix bool) {
		source := script.Source{Text: text, Path: "/tests/test.sh", POSIX: posix}
		s := script.Analyze(source)
		if diff := cmp.Diff(s, script.Analyze(source)); diff != "" {
			t.Errorf("two analyses differ:\n%s", diff)
		}
		lines := int32(strings.Count(text, "\n") + 1)
		for _, call := range s.Calls {
			if call.Name.Pos.Line > lines || strings.Contains(call.Name.Text, script.Hole) && !call.Name.Unsure {
				t.Errorf("the call is not well formed: %+v", call)
			}
		}
	})
}
