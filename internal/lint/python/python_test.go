package python_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/lint/python"
)

var valid = []string{
	`x = "a(" + 'b"' + """c"'
]""" # it's (`,
	`x = r'\'' + rb"\"" + '\\'`,
	"x = 'a\\\nb' + \\\n  'c'",
	`f"{row["a"]:{'>'}{4}} {{("`,
	`t"{x!r:>{w}}" rf"\{x}" f"\N{EM DASH}{y}" f"{x:%H:%M #(}"`,
	"f'{x # it's\n}' f'''{\n{1: 2}[1]:'>3}'''",
	`f"{(lambda a: a)(1)}" f"{x[1:2]}" f"{f"{f"{1}"}"}"`,
	`x = 1 if"{"else 2; assert"{"`,
	"\ufeffx = (1,\r\n 2)\r\n",
	"# coding: shift_jis\nx = '\x95\x5c'",
	strings.Repeat("(", 100_000),
	"\x00'",
}

func TestValidCodeHasNoError(t *testing.T) {
	for _, text := range valid {
		if err := python.Scan(text).Error; err != nil {
			t.Errorf("%.60q: %+v", text, err)
		}
	}
}

func TestErrorsPointAtWhatIsOpen(t *testing.T) {
	for text, want := range map[string]string{
		"a = 1\nb = get('x', ') == ''\n": "2:21 the string is never closed",
		"a = 1\n\"\"\"doc\n\n":           "2:1 the string is never closed",
		"import a\nb(1,\nc = 2\n":        "2:2 '(' is never closed",
		"a = [1,\n 2)\n":                 "1:5 '[' is closed by ')'",
		"a = 1)\n":                       "1:6 ')' closes nothing",
		"f'{a:>3'\n":                     "1:3 '{' in the f-string is never closed",
		"'\\":                            "1:1 the string is never closed",
	} {
		got := "none"
		if err := python.Scan(text).Error; err != nil {
			got = fmt.Sprintf("%d:%d %s", err.Pos.Line, err.Pos.Column, err.Message)
		}
		if got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

const module = `"""
import not_code
"""
import a.b as c, \
    d; from .e import (
f, g)
try: import h
except ImportError:
    import i
# comment
if TYPE_CHECKING:
    import j

class K:
    import l
    def m(self, x: int = 1):
        import n
        yield from o
if __name__ == "__main__":
    import p
pytest.importorskip("q")
import q
`

func TestImports(t *testing.T) {
	var got []string
	for _, each := range python.Scan(module).Imports {
		text := fmt.Sprintf("%d:%s", each.Pos.Line, each.Module)
		if each.Guarded {
			text += "?"
		}
		if each.InFunction {
			text += "()"
		}
		got = append(got, text)
	}
	if want := "4:a.b 5:d 5:.e 7:h? 9:i? 12:j? 15:l 17:n() 20:p 22:q?"; strings.Join(got, " ") != want {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestRequiredVariables(t *testing.T) {
	for text, want := range map[string]int{
		"key = os.environ['KEY']":                                 1,
		"def f():\n    return Client(key=os.environ[\"KEY\"])":    1,
		"k = os.getenv('KEY')\nif not k:\n    sys.exit('no key')": 1,
		"k = os.getenv('KEY')\nif not k:\n    k = other()":        0,
		"c = Client(api_key=os.getenv('KEY'))":                    1,
		"c = Client(api_key=os.getenv('KEY') or other)":           0,
		"c = anthropic.Anthropic()":                               1,
		"c = OpenAI(api_key=k); d = FakeOpenAI()":                 0,
		"os.environ['KEY'] = 'a'\nos.environ['KEY']":              0,
		"try:\n    os.environ['KEY']\nexcept KeyError: pass":      0,
		"k = os.environ['KEY'] if 'KEY' in os.environ else ''":    0,
		"os.environ.setdefault('KEY', '')\nos.environ['KEY']\n":   0,
		"os.environ[name]; os.environ.get('KEY')":                 0,
	} {
		if got := python.Scan(text).Requires; len(got) != want {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

func FuzzScan(f *testing.F) {
	f.Add(module)
	f.Add("os.environ['KEY']")
	f.Add("def f():\n return ({'a': 0.5 * b, 'c': 1 if d else 0}, e)\nr, _ = f()\nr['g'] = []\nwith open('/logs/verifier/reward.json') as o: json.dump(r, o)\nprint(json.dumps(r), file=o)")
	for _, text := range valid[:10] {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		lines := int32(strings.Count(text, "\n") + strings.Count(text, "\r") + 1)
		file := python.Scan(text)
		if file.Error != nil && (file.Error.Pos.Line < 1 || file.Error.Pos.Line > lines) {
			t.Errorf("the error is outside the file: %+v", file.Error)
		}
		if again := python.Scan(text + "\n\n# '(\n"); file.Error == nil && again.Error != nil {
			t.Errorf("a comment broke the file: %+v", again.Error)
		}
	})
}
