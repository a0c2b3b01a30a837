package prompt

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/gym-prepare/gym/internal/finding"
)

func load(t *testing.T, text string) (*Template, *finding.Finding) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "prompt.j2")
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

// The expected texts are those of Jinja2 with strict undefined names.
func TestRender(t *testing.T) {
	const instruction = " <a> {{ b }}\nc"
	for text, want := range map[string]string{
		"{{ instruction }}\n":                                                    instruction,
		"{{ instruction }}\n\n":                                                  instruction + "\n",
		"one\r\ntwo\r\n{{ instruction }}\r\n":                                    "one\ntwo\n" + instruction,
		"\uFEFF{{ instruction }}":                                                "\uFEFF" + instruction,
		"{{ instruction | trim | upper }}":                                       "<A> {{ B }}\nC",
		`{{ who | default("x") ~ instruction }}`:                                 "x" + instruction,
		"{{ who is defined }}{{ instruction }}":                                  "False" + instruction,
		"{{ instruction if 1 != none }}":                                         instruction,
		"{% raw %}{%{% endraw %}{{instruction}}":                                 "{%" + instruction,
		"{% block a %}{{ instruction }}{% endblock %}":                           instruction,
		"{% for line in instruction.splitlines() -%}\n>{{ line }}\n{% endfor %}": "> <a> {{ b }}\n>c\n",
		"{% macro m(n) %}{% if n %}{{ n }}{{ m(n - 1) }}{% endif %}{% endmacro %}{{ m(3) ~ instruction }}": "321" + instruction,
		"{% macro m() %}[{{ caller() }}]{% endmacro %}{% call m() %}{{ instruction }}{% endcall %}":        "[" + instruction + "]",
		"{% for x in [[[]]] recursive %}({{ loop(x) }}){% endfor %}{{ instruction }}":                      "(())" + instruction,
	} {
		template, failure := load(t, text)
		if failure != nil {
			t.Errorf("%q: %v", text, failure)
		} else if got, failure := template.Render(instruction); got != want || failure != nil {
			t.Errorf("%q gives %q, %v; want %q", text, got, failure, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	const slot = "{{ instruction }}\n"
	invalid, undefined := finding.OverlayTemplate, finding.OverlayTemplateVariable
	for _, c := range []struct {
		text string
		rule *finding.Rule
		line int
		says string
	}{
		{"no slot", invalid, 0, "never uses"},
		{`{# {{ instruction }} #}{{ "instruction" }}{% raw %}{{ instruction }}{% endraw %}{{ {}.instruction }}`, invalid, 0, "never uses"},
		{slot + "{{ 1 + }}", invalid, 2, "not valid Jinja"},
		{slot + "{% if true %}", invalid, -1, "not valid Jinja"},
		{slot + "{{ 1 | shout }}", invalid, 2, "shout is not available"},
		{slot + "\n{{ who }}", undefined, 3, "uses who"},
		{slot + "{% if who %}{% endif %}", undefined, 2, "uses who"},
		{slot + "{% for x in [1] %}\n{{ who }}{% endfor %}", undefined, 3, "uses who"},
		{slot + `{% include "prompt.j2" %}`, invalid, 2, "include is not available"},
		{`{% extends "prompt.j2" %}` + slot, invalid, 1, "extends is not available"},
		{slot + `{% import "prompt.j2" as p %}`, invalid, 2, "import is not available"},
		{slot + `{% from "prompt.j2" import p %}`, invalid, 2, "from is not available"},
		{slot + "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", invalid, 0, "without end"},
		{slot + "{% for x in [1] recursive %}{{ loop([1]) }}{% endfor %}", invalid, 0, "without end"},
		{slot + "{% block a %}{{ self.a() }}{% endblock %}", invalid, 0, "without end"},
		{slot + "{% macro m(n) %}{% if n %}{{ m(n - 1) }}{{ m(n - 1) }}{% endif %}{% endmacro %}{{ m(60) }}", invalid, 0, "steps"},
		{slot + `{% for i in range(20) %}{{ "x" * 1000000 }}{% endfor %}`, invalid, -1, "16 MiB"},
		{slot + "\xff", invalid, 0, "UTF-8"},
	} {
		_, f := load(t, c.text)
		if f == nil || f.Rule != c.rule || c.line >= 0 && f.Pos.Line != c.line || !strings.Contains(f.Message, c.says) {
			t.Errorf("%q: got %v; want %s on line %d, saying %q", c.text, f, c.rule.ID, c.line, c.says)
		}
	}
}

func TestFaultThatOnlySomeInstructionsMeet(t *testing.T) {
	template, failure := load(t, `{% if "!" in instruction %}{{ who }}{% endif %}`)
	if failure != nil {
		t.Fatal(failure)
	}
	if _, failure := template.Render("Now!"); failure == nil || failure.Rule != finding.OverlayTemplateVariable {
		t.Errorf("got %v", failure)
	}
}

func TestRenderingsShareNothing(t *testing.T) {
	template, failure := load(t, "{% set seen = instruction %}{% for i in range(3) %}{% endfor %}{{ seen }}")
	if failure != nil {
		t.Fatal(failure)
	}
	template.effort.steps = maxSteps
	var group sync.WaitGroup
	for _, instruction := range []string{"a", "b", "c"} {
		group.Go(func() {
			if got, failure := template.Render(instruction); got != instruction {
				t.Errorf("got %q, %v; want %q", got, failure, instruction)
			}
		})
	}
	group.Wait()
}
