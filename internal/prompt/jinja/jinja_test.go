package jinja

import (
	"strings"
	"testing"
)

const instruction = " Fix ß <a>,\n\n  now. \n"

func render(text string) (string, *Error) {
	template, failure := Parse(text)
	if failure != nil {
		return "", failure
	}
	return template.Render("instruction", instruction)
}

// The expected texts are those that Jinja2 3.1.6 gave.
var renderings = []struct{ text, want string }{
	{`{{ instruction.rstrip() }}|{{ instruction.lstrip(' F') }}|{{ instruction | trim | upper }}`,
		" Fix ß <a>,\n\n  now.|ix ß <a>,\n\n  now. \n|FIX SS <A>,\n\n  NOW."},
	{`{{ instruction.replace('x', 'yy') | replace(' ', '_', 2) | lower }}`,
		"_fiyy_ß <a>,\n\n  now. \n"},
	{`{{ 'Task: %s' % instruction.split()[0] }} {{ '%s-%s' | format(1, none) }} {{ '{}!'.format(true) }}`,
		"Task: Fix 1-None True!"},
	{`{{ instruction.splitlines()[2] }}{{ instruction.splitlines() | length }}{{ instruction[1:4] }}{{ instruction[-3] }}`,
		"  now. 3Fix."},
	{`{{ ('a' if true else 'b') ~ 1 }}{{ 'c' if false }}{{ '' or 'd' }}{{ 0 and who }}`,
		"a1d0"},
	{`{% set a, b = instruction.split(',', 1) %}{{ a }}|{{ '/'.join(instruction.split(none, 1)) }}`,
		" Fix ß <a>|Fix/ß <a>,\n\n  now. \n"},
	{`{% set d = {'a': 1, 'b': {'c': 2},} %}{{ d.a }}{{ d['b'].c }}{{ d.get('z', 3) }}{% for k, v in d.items() %}{{ k }}{% endfor %}`,
		"123ab"},
	{`{{ who | default('x') }}{{ '' | d('y', true) }}{{ who is defined }}{{ 1 is not none }}{{ 3 is odd }}`,
		"xyFalseTrueTrue"},
	{`{{ instruction | indent(2) }}|{{ instruction | indent('> ', true, true) }}`,
		" Fix ß <a>,\n\n    now. \n|>  Fix ß <a>,\n> \n>   now. \n> "},
	{`{{ instruction | e }}{{ instruction | safe }}`,
		" Fix ß &lt;a&gt;,\n\n  now. \n Fix ß <a>,\n\n  now. \n"},
	{`{% for i in range(1, 5) if i != 2 %}{{ loop.index }}:{{ i }}{{ ', ' if not loop.last }}{% endfor %}`,
		"1:1, 2:3, 3:4"},
	{`{% for i in [] %}a{% else %}b{% endfor %}{% set x = 1 %}{% for i in 'ab' %}{% set x = x + 1 %}{{ x }}{% endfor %}{{ x }}`,
		"b221"},
	{`{% if 'z' in instruction %}a{% elif instruction.startswith(' F') and 1 < 2 <= 2 %}b{% else %}c{% endif %}`,
		"b"},
	{`{% macro m(n, tail='.') %}{% if n %}{{ n }}{{ m(n - 1, tail=tail) }}{% else %}{{ tail }}{% endif %}{% endmacro %}{{ m(3) }}`,
		"321."},
	{`{% set x | trim %} a {% endset %}{% filter upper %}{{ x }}{% endfilter %}{% with y = 1 %}{{ y }}{% endwith %}{{ y is defined }}`,
		"A1False"},
	{`{% set instruction = instruction | trim %}{{ instruction | first }}{{ instruction | last }}`,
		"F."},
	{`a  {#- c -#}  b {%+ if true +%} c {%- endif %} {{- 1 -}} d {% raw -%}  {{ {% x %}  {%- endraw %}`,
		"ab  c1d {{ {% x %}"},
	{`{{ 'a\tb\x41\u00e9\101\d\'' "c" }}{{ 0x1F + 1_0 }}{{ [[1, 2]].0.1 }}{{ -7 // 2 }}{{ -7 % 3 }}{{ '=' * 3 }}`,
		"a\tbAéA\\d'c412-42==="},
	{`{{ (1, 2) == (1, 2) }}{{ [1] + [2] == [true, 2] }}{{ 2 not in [1] }}{% if false %}{{ 1 | nope }}{% include 'a' %}{% endif %}`,
		"TrueTrueTrue"},
}

func TestRender(t *testing.T) {
	for _, c := range renderings {
		if got, failure := render(c.text); got != c.want || failure != nil {
			t.Errorf("%s\ngives %q, %v\n want %q", c.text, got, failure, c.want)
		}
	}
}

func expectFailures(t *testing.T, kind Kind, conditional bool, cases map[string]string) {
	t.Helper()
	for text, says := range cases {
		_, got := render(text)
		if got == nil || got.Kind != kind || got.Conditional != conditional || !strings.Contains(got.Message, says) {
			t.Errorf("%.200s: got %#v, want %q", text, got, says)
		}
	}
}

func TestWhatJinjaRefuses(t *testing.T) {
	expectFailures(t, Invalid, false, map[string]string{
		`{{ instruction }`:                             `"}" closes nothing`,
		`{{ instruction`:                               "the end of the file",
		`{{"a": 1}}`:                                   `expected "}}"`,
		`{{ }}`:                                        "expected a value",
		`${#array[@]}`:                                 "starts a comment",
		`{{ x | default(“a”) }}`:                       "curly quote",
		`{{ 'C:\users' }}`:                             "double a backslash",
		`{{ 'a }}`:                                     "not closed",
		`{% raw %}a`:                                   "no endraw",
		`{% for a in b %}{% endif %}`:                  "belongs to no tag",
		`{% do 1 %}`:                                   `no tag "do"`,
		`{% set true = 1 %}`:                           "a name to assign to",
		`{% macro m(a=1, b) %}{% endmacro %}`:          "a default",
		`{{ m(a=1, 2) }}`:                              "NAME=VALUE",
		`{% for a in [] %}{{a|no}}{% endfor %}`:        `no filter "no"`,
		`{% if true %}{{ 1 is no }}{% endif %}`:        `no test "no"`,
		`{% extends "a" %}`:                            "extends is not available",
		`{% import "a" as b %}`:                        "import is not available",
		`{% from "a" import b as c, d with context %}`: "from is not available",
	})
}

func TestUndefinedVariables(t *testing.T) {
	expectFailures(t, Undefined, false, map[string]string{
		`{{ who.name }}`:                 "who",
		`{{ instruction ~ who }}`:        "who",
		`{% set a = who %}{{ a }}`:       "who",
		`{{ who | trim }}`:               "who",
		`{{ a }}{% set a = 1 %}`:         "a",
		`{% for a in who %}{% endfor %}`: "who",
	})
	expectFailures(t, Undefined, true, map[string]string{
		`{{ who if instruction }}`:                                     "who",
		`{{ instruction and who }}`:                                    "who",
		`{% for line in instruction.split() %}{{ who }}{% endfor %}`:   "who",
		`{% set a = instruction %}{% if a %}{{ who }}{% endif %}`:      "who",
		`{% if "!" in instruction %}{% set a = 1 %}{% endif %}{{ a }}`: "a",
	})
}

func TestValidJinjaThatWeDoNotRender(t *testing.T) {
	expectFailures(t, Unsupported, false, map[string]string{
		`{{ instruction | truncate(9) }}`:                       "the filter truncate",
		`{{ instruction.title() }}`:                             "the method title",
		`{{ 1.5 }}`:                                             "a fraction",
		`{{ '%d' % 1 }}`:                                        "a format",
		`{{ instruction | safe ~ '<' }}`:                        "escaped",
		`{% block a scoped %}{% endblock a %}`:                  "the tag block",
		`{% call(a) m() %}{% endcall %}`:                        "the tag call",
		`{% for a in [] recursive %}{% endfor %}`:               "recursive",
		`{% set ns = namespace() %}{% set ns.a = ns %}{{ ns }}`: "namespace",
	})
}

func TestWorkIsBounded(t *testing.T) {
	const tooMuch = "time or memory"
	doubled := func(first, next string) string {
		return "{% set a = " + first + " %}" + strings.Repeat("{% set a = "+next+" %}", 60)
	}
	expectFailures(t, Unsupported, false, map[string]string{
		`{{ "=" * 1000000000 }}`:                           tooMuch,
		`{% for i in range(1000000000) %}{% endfor %}`:     tooMuch,
		`{{ instruction | indent(30000000, blank=true) }}`: tooMuch,
		doubled("'ab'", "a ~ a"):                           tooMuch,
		doubled("[1]", "a + a"):                            tooMuch,
		doubled("'aa'", "a.replace('a', a)"):               tooMuch,
		doubled("'aaa'", "a.join(a)"):                      tooMuch,
		doubled("[1]", "[a, a]") + "{{ a == a }}":          tooMuch,
		`{% macro m(a=m()) %}{% endmacro %}{{ m() }}`:      "calls itself",
		"{{ 1" + strings.Repeat(" + 1", 40_000) + " }}":    "deep",
		"{{ " + strings.Repeat("(", 90_000):                "deep",
		"{{ " + strings.Repeat("-", 90_000):                "deep",
		strings.Repeat("{% if 1 %}", 20_000):               "deep",
		strings.Repeat("{{ 1 }}", 40_000):                  "tokens",
		`{% macro m(n) %}{% if n %}{{ m(n - 1) }}{{ m(n - 1) }}{% endif %}{% endmacro %}{{ m(25) }}`: tooMuch,
	})
}

// FuzzTemplate holds that nothing panics, that an error has a line, and that a rendering keeps to the budget.
func FuzzTemplate(f *testing.F) {
	for _, c := range renderings {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, failure := render(strings.ToValidUTF8(text, ""))
		if len(got) > budget || failure != nil && (failure.Line < 0 || failure.Line > 1+strings.Count(text, "\n")) {
			t.Errorf("got %d bytes, %v", len(got), failure)
		}
	})
}
