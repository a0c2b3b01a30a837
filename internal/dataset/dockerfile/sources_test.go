package dockerfile

import (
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
		for _, each := range Sources(fileOf(t, tt.text), tt.target) {
			paths = append(paths, each.Path)
		}
		if slices.Sort(paths); strings.Join(paths, "|") != tt.want {
			t.Errorf("%s: got %q, want %q", tt.name, paths, tt.want)
		}
	}
}

func TestSourcesPointAtTheWholeWord(t *testing.T) {
	got := Sources(fileOf(t, "FROM a\nCOPY --chown=app é app /app"), "")
	if len(got) != 2 || got[1].Pos.Line != 2 || got[1].Pos.Column != 20 || got[1].Instruction != "COPY" {
		t.Errorf("got %+v", got)
	}
}
