package dockerfile

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

const stages = "FROM a AS Base\nCOPY base /\nFROM a AS unused\nCOPY unused /\nFROM a AS tools\nCOPY tools /\nFROM a\nCOPY third /\n" +
	"FROM base\nRUN --mount=type=bind,from=tools,target=/t true\nCOPY --from=3 x /\n"

var sourceLists = []struct{ name, text, target, want string }{
	{"several, cleaned", "FROM a\ncopy --chown=1 ./a/ /b \\\n ../tests/c . /to\nADD d.tar /", "", ".|a|b|d.tar|tests/c"},
	{"JSON form", "FROM a\nCOPY [\"my café\", \"/to\"]", "", "my café"},
	{"BOM and CRLF", "\uFEFFFROM a\r\nCOPY a /\r\n", "", "a"},
	{"not literal", "FROM a\nCOPY *.txt a? [ab] $A /\nADD https://h/a git@h:a /\nCOPY --from=b a /\nONBUILD COPY a /", "", ""},
	{"heredoc", "FROM a\nCOPY <<EOF /a\nCOPY b /\nEOF\n", "", ""},
	{"quotes that may join words", "FROM a\nCOPY \"a b c\" /", "", ""},
	{"only the stages that are needed", stages, "", "base|third|tools"},
	{"a target", stages, "UNUSED", "unused"},
	{"an unknown target", stages, "absent", ""},
	{"Docker's frontend", "# syntax=docker/dockerfile:1\nFROM a\nCOPY a /", "", "a"},
	{"another frontend", "# syntax=acme/frontend\nFROM a\nCOPY a /", "", ""},
	{"no stage", "COPY a /", "", ""},
}

func TestSourcesThatABuildIsSureToNeed(t *testing.T) {
	for _, tt := range sourceLists {
		var paths []string
		for _, each := range Read(fileOf(t, tt.text)).Needs(tt.target, nil).Sources {
			paths = append(paths, each.Path)
		}
		slices.Sort(paths)
		if strings.Join(paths, "|") != tt.want {
			t.Errorf("%s: got %q, want %q", tt.name, paths, tt.want)
		}
	}
}

func TestSourcesPointAtTheWholeWord(t *testing.T) {
	got := Read(fileOf(t, "FROM a\nCOPY --chown=app é app /app")).Needs("", nil).Sources
	if len(got) != 2 || got[1].Pos.Line != 2 || got[1].Pos.Column != 20 || got[1].Instruction != "COPY" {
		t.Errorf("got %+v", got)
	}
}

func placed(words []Word) string {
	var all []string
	for _, word := range words {
		all = append(all, fmt.Sprintf("%s@%d", word.Text, word.Pos.Line))
	}
	return strings.Join(all, " ")
}

func TestBases(t *testing.T) {
	for text, want := range map[string]string{
		"FROM a:1 AS x\nFROM b AS unused\nFROM a:1\nCOPY --from=X f /\nCOPY --from=c f /": "a:1@3 c@5",
		"FROM redis AS redis\nFROM scratch\nRUN --mount=from=redis,target=/r true":        "redis@1",
		"ARG V=1 GIVEN=no\nARG NAME=\"a:${V}\"\nFROM $NAME-$GIVEN":                        "a:1-yes@3",
		"ARG TARGETARCH\nFROM a:$TARGETARCH\nCOPY --from=$X f /":                          "",
		"FROM a:$GIVEN": "",
		"ARG A=aa\n" + strings.Repeat("ARG A=$A$A\n", 60) + "FROM $A": "",
	} {
		if got := placed(Read(fileOf(t, text)).Needs("", []string{"GIVEN=yes"}).Bases); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestStrayLines(t *testing.T) {
	for text, want := range map[string]string{
		"FROM a\nRUN python -c \"\nimport os\nprint(1)\n\"\nCMD a\nCOPPY a b":  "import@3 COPPY@7",
		"FROM a\nRUN a \\ \n  # note\n\n  && b\nmaintainer me":                 "",
		"FROM a\nRUN cat <<EOF >f\nimport os\nEOF\nRUN cat << 'END'\nx y\nEND": "",
		"# escape=`\nFROM a\nRUN a `\n  b":                                     "",
		"# syntax=acme/frontend\nFROM a\nINCLUDE b":                            "",
	} {
		if got := placed(Read(fileOf(t, text)).Needs("", nil).Strays); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
