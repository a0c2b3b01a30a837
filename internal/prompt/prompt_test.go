package prompt

import (
	"os"
	"path/filepath"
	"strings"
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

// The expected text is that of Jinja2. Package jinja tests the language.
func TestTemplateAsItIsSaved(t *testing.T) {
	const instruction = " <a> {{ b }}\nc"
	for text, want := range map[string]string{
		"{{ instruction }}\n":                 instruction,
		"{{ instruction }}\n\n":               instruction + "\n",
		"one\r\ntwo\r\n{{ instruction }}\r\n": "one\ntwo\n" + instruction,
		"\uFEFF{{ instruction }}":             "\uFEFF" + instruction,
	} {
		template, failure := load(t, text)
		if failure != nil || template.Warning != nil {
			t.Fatalf("%q: %v", text, failure)
		}
		if got, failure := template.Render(instruction); got != want || failure != nil {
			t.Errorf("%q gives %q, %v; want %q", text, got, failure, want)
		}
	}
}

const slot = "{{ instruction }}\n"

func TestRefusals(t *testing.T) {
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
		{slot + "{% if true %}\n\n", invalid, 2, "if has no endif"},
		{slot + "{{ 1 | shout }}", invalid, 2, `no filter "shout"`},
		{slot + "\n{{ who }}", undefined, 3, "uses who"},
		{slot + "{% if instruction %}{% endif %}{% if who %}{% endif %}", undefined, 2, "uses who"},
		{slot + "{% for x in [1] %}\n{{ who }}{% endfor %}", undefined, 3, "uses who"},
		{slot + `{% include "prompt.j2" %}`, invalid, 2, "include is not available"},
		{slot + "\xff", invalid, 0, "UTF-8"},
	} {
		_, f := load(t, c.text)
		if f == nil || f.Rule != c.rule || f.Pos.Line != c.line || !strings.Contains(f.Message, c.says) {
			t.Errorf("%q: got %v; want %s on line %d, saying %q", c.text, f, c.rule.ID, c.line, c.says)
		}
	}
}

func TestWhatWeCannotRenderOnlyWarns(t *testing.T) {
	for _, text := range []string{"{{ instruction | wordwrap }}", "{% set größe = instruction %}", `{{ instruction * 1000000000 }}`} {
		template, failure := load(t, text)
		if failure != nil || template.Warning == nil || template.Warning.Severity != finding.Warning {
			t.Fatalf("%q: got %+v, %v", text, template, failure)
		}
		if got, failure := template.Render("Do it."); got != "" || failure == nil || failure.Severity != finding.Warning {
			t.Errorf("%q gives %q, %v", text, got, failure)
		}
	}
}

func TestFaultThatOnlySomeInstructionsMeet(t *testing.T) {
	template, failure := load(t, `{% if "!" not in instruction %}{{ who }}{% endif %}`)
	if failure != nil || template.Warning == nil || template.Warning.Severity != finding.Warning {
		t.Fatalf("got %+v, %v", template, failure)
	}
	if _, failure := template.Render("Now!"); failure != nil {
		t.Errorf("got %v", failure)
	}
	if _, failure := template.Render("Later."); failure == nil || failure.Severity != finding.Error {
		t.Errorf("got %v", failure)
	}
}
