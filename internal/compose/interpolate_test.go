package compose

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// expandWith interpolates one value against a process environment.
func expandWith(env environ.Env, template string) (Value, finding.List) {
	in := scene{}.interpolator(&Sources{process: Process{Env: env}})
	return in.text(template, source.Pos{File: &source.File{Name: FileName}, Line: 1}), in.Findings
}

func TestInterpolation(t *testing.T) {
	env := environ.Env{"A": "a", "EMPTY": "", "REF": "${A}$$"}
	for template, want := range (texts{
		"$A-${A}_$A.":                  "a-a_a.",
		"${A-d}|${EMPTY-d}|${NO-d}":    "a||d",
		"${A:-d}|${EMPTY:-d}|${NO:-d}": "a|d|d",
		"${A+p}|${EMPTY+p}|${NO+p}":    "p|p|",
		"${A:+p}|${EMPTY:+p}|${NO:+p}": "p||",
		"${A?m}${EMPTY?m}${A:?m}":      "aa",
		"${NO:-${EMPTY:-<$A>}}":        "<a>",
		"${A:-${NO:?unused}${1}}":      "a",
		"$$A $${A} $$$A $ $1 $-$":      "$A ${A} $a $ $1 $-$",
		"$REF":                         "${A}$$",
		"${A:-{b}}":                    "a}",
		"${NO:-$${A}}":                 "${A}",
		"${NO:--}${NO-:-}":             "-:-",
		"[$NO${NO}] ${A:-d} ${B}":      "[] a  variable-unset:1 variable-unset:1",
		"${EMPTY:?}":                   " variable-required:1",
		"${NO?}${B?}":                  " variable-required:1 variable-required:1",
		"${A":                          " variable-syntax:1",
		"${NO:-${A}":                   " variable-syntax:1",
		"${}":                          " variable-syntax:1",
		"${1A}":                        " variable-syntax:1",
		"${A:}":                        " variable-syntax:1",
		"${A:=d}":                      " variable-syntax:1",
		"${A/b/c}":                     " variable-syntax:1",
		"${NO:-$}A":                    " variable-syntax:1",
		strings.Repeat("${NO:-", 102) + strings.Repeat("}", 102): " input-limit:1",
	}) {
		value, findings := expandWith(env, template)
		if got := strings.TrimSuffix(value.Text.Value+" "+places(findings), " "); got != want {
			t.Errorf("%s gives %q, want %q", template, got, want)
		}
	}
}

func TestInterpolationOfADocument(t *testing.T) {
	big := environ.Env{"BIG": strings.Repeat("x", 1<<20)}
	var sharing strings.Builder
	for i := range 20 {
		fmt.Fprintf(&sharing, ", s%d: *s", i)
	}
	run(t, map[string]example{
		"keys stay":       {scene{compose: mainWith("labels: {$A: $A}"), env: environ.Env{"A": "1"}}, "{labels:{$A:1}}", ""},
		"base 60":         {scene{compose: mainWith("expose:", "- 22:22", "- '22:22'", "- 22:60", "- 1:30.5")}, "", "compose-ambiguous:4 compose-ambiguous:7"},
		"one per name":    {scene{compose: mainWith("user: $A", "working_dir: $A$B")}, "", "variable-unset:3 variable-unset:4"},
		"one per alias":   {scene{compose: mainWith("user: &u ${A:?}", "working_dir: *u")}, "", "variable-required:3"},
		"final":           {scene{compose: mainWith("user: $A"), final: true}, "", "variable-unset-at-seed:3"},
		"bytes":           {scene{compose: mainWith("user: "+strings.Repeat("$BIG", 17), "command: $BIG"), env: big}, "", "input-limit:3"},
		"bytes of a name": {scene{compose: "services: {a: &s {environment: [BIG]}" + sharing.String() + "}", env: big}, "", "input-limit:1"},
		"bytes of a file": {scene{compose: "services: {a: &s {env_file: e}" + sharing.String() + "}", files: texts{"environment/e": "A=" + big["BIG"]}}, "", "input-limit:1"},
	})
}

func TestOrderOfSources(t *testing.T) {
	const line = "command: $TEST_DIR $A $B $C $D ${E:-default}"
	s := scene{
		compose: mainWith(line), taskEnv: `TEST_DIR = "toml", A = "toml"`, atSeed: true,
		env:    environ.Env{"TEST_DIR": "process", "A": "process", "B": "process"},
		files:  texts{"environment/.env": "TEST_DIR=file\nA=file\nB=file\nC=file\n"},
		server: texts{"TEST_DIR": "server", "A": "server", "B": "server", "C": "server", "D": "server"},
	}
	atPrepare, inOverlay := s, s
	atPrepare.atSeed, inOverlay.overlays = false, []string{mainWith(line, "environment: [A]")}
	bare := mainWith("environment: [A, B, C]")
	run(t, map[string]example{
		"at seed":                {s, "{command:/tests toml process file server default}", ""},
		"at prepare":             {atPrepare, "{command:/tests toml process file  default}", ""},
		"in an overlay":          {inOverlay, "{command:/tests server server server server default,environment:{A:server}}", ""},
		"server is not enough":   {scene{compose: mainWith("user: ${A:?}"), server: texts{"A": "1"}}, "", "variable-required:3"},
		"task env":               {scene{compose: bare, taskEnv: `A = "${E:-d}", B = "${NO:-d}", C = "x${E}"`, env: environ.Env{"E": ""}}, "{environment:{A:,B:d,C:x${E}}}", ""},
		"task env other forms":   {scene{compose: bare, taskEnv: `A = "x${NO}", B = "$NO", C = "${NO:?m}"`}, "{environment:{A:x${NO},B:$NO,C:${NO:?m}}}", ""},
		"task env unset":         {scene{compose: mainWith("user: ${A:?}"), taskEnv: `A = "${NO}"`}, "", "variable-task-env:task.toml:3"},
		".env reads above":       {scene{compose: bare, env: environ.Env{"P": "p"}, files: texts{"environment/.env": "P=file\nA=$P$C\nB=\"$A\\$A\"\nC='$A'"}}, "{environment:{A:p,B:p$A,C:$A}}", "variable-unset:.env:2"},
		".env is never quoted":   {scene{compose: bare, files: texts{"environment/.env": "A=${NO:?" + secret + "}"}}, "", "variable-required:.env:1"},
		"broken .env may set it": {scene{compose: mainWith("user: ${A:?}"), files: texts{"environment/.env": secret}}, "", "env-file-syntax:.env:1"},
	})
}

func FuzzInterpolate(f *testing.F) {
	for _, seed := range []string{"$A ${A} $$A", "${NO:-${A:+x$A}}", "${A:-{b}}", "${NO?$A}", "${A", "${NO:-$}A", "é$é"} {
		f.Add(seed)
	}
	// No template can spell the value, which also looks like a reference.
	const value = "\x00${EMPTY}"
	env := environ.Env{"A": value, "EMPTY": ""}
	f.Fuzz(func(t *testing.T, template string) {
		if strings.Contains(template, "\x00") {
			return
		}
		got, findings := expandWith(env, template)
		if got.Unknown != findings.Has(finding.Error) || len(got.Text.Value) > syntax.MaxBytes+len(template) {
			t.Errorf("got %+v with findings %q", got, places(findings))
		}
		if strings.Contains(got.Text.String(), "\x00") || strings.Count(got.Text.Value, "\x00") != strings.Count(got.Text.Value, value) {
			t.Errorf("the value is shown, or scanned again: %q as %q", got.Text.Value, got.Text)
		}
		if escaped, findings := expandWith(env, strings.ReplaceAll(template, "$", "$$")); escaped.Text.Value != template || len(findings) > 0 {
			t.Errorf("escaped, it gives %q and %q", escaped.Text.Value, places(findings))
		}
	})
}
