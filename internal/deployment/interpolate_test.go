package deployment

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// resolveBeside resolves text as the value of at.key, on line 1 of a config that also holds others.
func resolveBeside(t *testing.T, text, others string) (*syntax.Node, error) {
	t.Helper()
	parsed, err := syntax.ParseYAML(&source.File{Name: "c", Text: "at: {sibling: s, key: " + syntax.Quote(text) + "}\n" + others}, false)
	if err != nil {
		t.Skip("not a value that a file can hold")
	}
	config := newTree(parsed.Root, environ.Env{"SET": secret, "EMPTY": "", "FLAG": "true", secret: "x"}, nil)
	return config.top().At("at", "key").resolvedTo(2), config.err
}

const neighbours = `
num: 3
name: num
map: {list: [a, b], near: "${.list.0}"}
alias: ${map}
unread: ${oc.env:UNSET}
unset: ???
loop: ${at.key}
`

var interpolations = []struct{ text, json string }{
	{"${oc.env:SET}", `"hunter2"`}, {"${oc.env:${oc.env:SET}}", `"x"`}, {"${oc.env:FLAG}", `"true"`}, {"${oc.env:EMPTY,d}", `""`},
	{"${oc.env:UNSET,3}", `"3"`}, {"${oc.env:UNSET,null}", `null`}, {"${oc.env:UNSET, 'a,}'}", `"a,}"`}, {"${oc.env:UNSET,''}", `""`},
	{"${oc.env:UNSET,http://h:1/v1}", `"http://h:1/v1"`}, {"${oc.env:UNSET,${oc.env:SET}}", `"hunter2"`},
	{"${num}", `3`}, {"x-${num}${ num }", `"x-33"`}, {"${${name}}", `3`}, {"${map.list}", `["a","b"]`}, {"${map.list[1]}", `"b"`},
	{"${.sibling}", `"s"`}, {"${..num}", `3`}, {"${alias.near}", `"a"`},
	{"${oc.select:num,4}", `3`}, {"${oc.select:absent,4}", `4`}, {"${oc.select:unset}", `null`},
	{"${oc.decode:${oc.env:FLAG}}", `true`}, {"${oc.decode:'[1, a]'}", `[1,"a"]`},
	{"${oc.env:UNSET,true}", `"True"`}, {"x-${oc.decode:${oc.env:FLAG}}", `"x-True"`}, {`${oc.env:UNSET,a\,b}`, `"a,b"`},
	{"${oc.select:absent,[1,2]}", `[1,2]`}, {"${oc.select:absent,'${num}'}", `"3"`}, {"${oc.env:UNSET,1_0}", `"10"`},
	{"???", `null`}, {`\${num}`, `"${num}"`}, {`\\${num}`, `"\\3"`}, {`a\b $num`, `"a\\b $num"`},
}

func TestInterpolation(t *testing.T) {
	for _, tt := range interpolations {
		got, err := resolveBeside(t, tt.text, neighbours)
		if err != nil || string(got.JSON(true)) != tt.json || strings.Contains(string(got.JSON(false)), secret) {
			t.Errorf("%s: got %s, %v, want %s", tt.text, got.JSON(false), err, tt.json)
		}
	}
}

var unresolvable = []struct{ text, why string }{
	{"${unread}", "the environment variable UNSET is not set"},
	{"${absent}", "no key absent"},
	{"${unset}", "no key unset"},
	{"${loop}", "its references form a cycle"},
	{"${num", "a ${ is not closed"},
	{"x${map}", "it joins text with something that is not text"},
	{"${at}", "it refers to a mapping or a list that it is part of"},
	{"${...num}", "a reference has more leading dots"},
	{"${oc.env:SET,a,b}", "oc.env has too many arguments"},
	{"${oc.env:SET,${oc.env:UNSET}}", "the environment variable UNSET is not set"},
	{"${vault:a}", "the resolver vault"},
	{"${oc.env:A${oc.env:SET}}", "the environment variable A${SET} is not set"},
}

func TestAKeyThatDoesNotResolveIsNamedWithItsLine(t *testing.T) {
	for _, tt := range unresolvable {
		_, err := resolveBeside(t, tt.text, neighbours)
		wantError(t, tt.text, err, "c:1: at.key does not resolve: "+tt.why)
	}
}

func TestReferencesThatDoubleAreBounded(t *testing.T) {
	doubling := ""
	for i := range 60 {
		doubling += fmt.Sprintf("a%d: ${a%d}${a%[2]d}\n", i+1, i)
	}
	_, err := resolveBeside(t, "${a60}", "a0: x\n"+doubling)
	wantError(t, "text", err, "16 MiB")
	// Empty text never grows, but the notes of where it came from would.
	if got, err := resolveBeside(t, "${a60}", "a0: ${oc.env:EMPTY}\n"+doubling); err != nil || got.Value() != "" {
		t.Errorf("got %v, %v", got, err)
	}
}

// FuzzInterpolation holds that an error has a place, that nothing shows a value
// from the environment, and that text with no ${ stays as it is.
func FuzzInterpolation(f *testing.F) {
	for _, tt := range interpolations {
		f.Add(tt.text)
	}
	for _, tt := range unresolvable {
		f.Add(tt.text)
	}
	f.Add("${oc.env:${oc.env:SET},${oc.decode:'{${oc.env:SET}:1}'}}")
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ToValidUTF8(text, "")
		if strings.Contains(text, "hunt") {
			t.Skip()
		}
		got, err := resolveBeside(t, text, neighbours)
		shown := fmt.Sprint(err)
		got.Walk(func(n *syntax.Node) { shown += n.String() })
		if strings.Contains(shown, secret) || err != nil && !strings.HasPrefix(err.Error(), "c:") {
			t.Fatal(shown)
		}
		if !strings.Contains(text, "${") && text != missingValue && (err != nil || got.Value() != text) {
			t.Fatalf("got %v, %v", got, err)
		}
	})
}

func TestANoBreakSpaceBehindAReferenceIsNamed(t *testing.T) {
	const text = "base:\n  enabled:\u00a0true\n\n\nbuilds: ${base}\n"
	_, err := load(t, text, Sources{})
	wantError(t, text, err, "line 2 has a no-break space")
}
