package compose

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

func TestEnvFileGrammar(t *testing.T) {
	for text, want := range (texts{
		"\uFEFF# c\n\n  export A = 1 \nB=":   "3:A=1|4:B=|",
		"A=x#y\nB=x #y\nC=x\t# y\nD=a=b c":   "1:A=x#y|2:B=x|3:C=x|4:D=a=b c|",
		`A="\n\r\t\\\"\$\q #" # c`:           "1:A=\n\r\t\\\"$\\q #|",
		`A='\'\n"$B'`:                        `1:A='\n"$B|`,
		"A='one\ntwo'\nB=\"\n\"\nC=it's":     "1:A=one\ntwo|3:B=\n|5:C=it's|",
		"export=1":                           "1:export=1|",
		"A\n1A=x\na.b=x\nK: v\nB=1":          "5:B=1|env-file-syntax:1 env-file-syntax:2 env-file-syntax:3 env-file-syntax:4",
		"A=1\nB=\"open\nC=1":                 "1:A=1|env-file-syntax:2",
		strings.Repeat("not a line\n", 1000): "env-file-syntax:1 env-file-syntax:2 env-file-syntax:3 env-file-syntax:4 env-file-syntax:5",
	}) {
		var findings finding.List
		var got strings.Builder
		for _, entry := range parseEnv(&source.File{Name: FileName, Text: text}, &findings) {
			fmt.Fprintf(&got, "%d:%s=%s|", entry.pos.Line, entry.key, entry.value)
		}
		got.WriteString(places(findings))
		if got.String() != want {
			t.Errorf("%.60q gives %q, want %q", text, got.String(), want)
		}
	}
}

func TestEnvironment(t *testing.T) {
	files := texts{
		"environment/a": "A=a\nB=a\nC=a\nD=a", "environment/sub/b": "B=b\nC=b", "environment/link": "-> a", "environment/out": "-> ../tests",
		"environment/a.swp": "A=1", "environment/bad": "A=1\n" + secret, "tests/c": "C=c",
	}
	own := func(lines ...string) scene {
		return scene{compose: mainWith(lines...), files: files, env: environ.Env{"SET": secret}}
	}
	overlay := func(lines ...string) scene { return scene{overlays: []string{mainWith(lines...)}, files: files} }
	reset := own("env_file: absent")
	reset.overlays = []string{mainWith("env_file: !reset")}
	run(t, map[string]example{
		"text":           {own("environment: {A: yes, B: 0x10, C: 1.50, D: '', SET: null, NO: null}"), "{environment:{A:true,B:16,C:1.5,D:,SET:walrus}}", ""},
		"list":           {own("environment: [A=1=2, B=, SET, UNSET, A=3]"), "{environment:{A:3,B:,SET:walrus}}", ""},
		"order":          {own("env_file: [a, {path: sub/b}]", "environment: [C=own, D]"), "{environment:{A:a,B:b,C:own}}", ""},
		"optional":       {own("env_file: {path: absent, required: false}"), "{environment:{}}", ""},
		"text required":  {own("env_file: {path: absent, required: 'false'}"), "", "env-file-missing:3"},
		"missing":        {own("env_file:", "- $SET", "- sub"), "", "env-file-missing:4 env-file-missing:5"},
		"shape":          {own("environment: A="+secret, "env_file:", "- {required: false}", "- {path: a, format: raw}", "- 5"), "", "env-shape:3 env-shape:5 env-shape:6 env-shape:7"},
		"outside":        {own("env_file:", "- ../tests/c", "- out/c", "- link", "- a.swp", "- {path: /absent, required: false}"), "", "env-file-outside:4 env-file-outside:5 env-file-outside:6 env-file-outside:7 env-file-outside:8"},
		"syntax once":    {own("env_file: [bad, ./bad]"), "", "env-file-syntax:bad:2"},
		"reset":          {reset, "{}", ""},
		"overlay":        {overlay("env_file: [../tests/c, ../../e]"), "", "env-file-missing:overlay1:3"},
		"overlay folder": {overlay("env_file:", "- {path: ../.., required: false}", "- ../..", "- ../../overlay1/x"), "", "env-file-missing:overlay1:5 env-file-missing:overlay1:6"},
	})
}

func FuzzEnvFile(f *testing.F) {
	for _, seed := range []string{"A=1 # c\nexport B = 'x\ny'\n", `A="\n\$B\\" z`, "\uFEFF#\nA", `A='\'`} {
		f.Add(seed)
	}
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "\n", `\n`)
	f.Fuzz(func(t *testing.T, text string) {
		var findings finding.List
		entries := parseEnv(&source.File{Text: text}, &findings)
		var rewritten strings.Builder
		lines, previous := strings.Split(text, "\n"), 0
		for _, entry := range entries {
			if entry.pos.Line <= previous || !strings.Contains(lines[entry.pos.Line-1], entry.key) {
				t.Fatalf("%s is not on line %d", entry.key, entry.pos.Line)
			}
			previous = entry.pos.Line
			fmt.Fprintf(&rewritten, "%s=\"%s\"\n", entry.key, escape.Replace(entry.value))
		}
		again := parseEnv(&source.File{Text: rewritten.String()}, &findings)
		if len(findings) > maxEnvFindings || !slices.EqualFunc(entries, again, func(a, b envEntry) bool {
			expanded, _ := expandWith(nil, b.template)
			return a.key == b.key && a.value == b.value && expanded.Text.Value == a.value
		}) {
			t.Errorf("%+v is read back as %+v, with %q", entries, again, places(findings))
		}
	})
}
