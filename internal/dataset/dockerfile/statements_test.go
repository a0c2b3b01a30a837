package dockerfile

import (
	"slices"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/syntax/source"
)

var plainFiles = []string{
	"FROM a AS b\nCOPY --chown=1:1 x y /z\n",
	"# syntax=docker/dockerfile:1\nARG A=1 B\n\n  from --platform=$P a\nRUN --mount=from=b echo \"a\" \\ \n# between\n\n && b\nadd a \\\n b",
	"FROM a\nENV A=\"b c\"\nCMD [\"a\"]\nHEALTHCHECK --retries=3 CMD a\nCOPY a \\",
}

func TestOrdinaryFilesAreSplitAtBlanks(t *testing.T) {
	for _, text := range plainFiles {
		if _, ok := Read(&source.File{Text: text}).splitAtBlanks(); !ok {
			t.Errorf("%q was left to BuildKit", text)
		}
	}
}

func FuzzSplittingAgreesWithBuildKit(f *testing.F) {
	for _, text := range plainFiles {
		f.Add(text)
	}
	f.Add("# escape=`\nFROM a\nCOPY a `\n b\n")
	f.Add("FROM a\nRUN cat <<E\nCOPY a b\nE\nRUN a \\\\\nCOPY [\"a b\", \"c\"]\n")
	f.Fuzz(func(t *testing.T, text string) {
		file := &source.File{Text: text}
		got, ok := Read(file).splitAtBlanks()
		want, _ := parseWithBuildKit(file)
		// A line that is nothing but a continuation is no instruction to us.
		want = slices.DeleteFunc(want, func(s statement) bool { return s.name == "" })
		if !ok || len(want) == 0 {
			return
		}
		same := func(a, b statement) bool {
			hasWords := slices.Contains([]string{"FROM", "ARG", "COPY", "ADD"}, a.name)
			return strings.EqualFold(a.name, b.name) && a.line == b.line &&
				slices.Equal(a.flags, b.flags) && (!hasWords || slices.Equal(a.words, b.words))
		}
		if !slices.EqualFunc(got, want, same) {
			t.Errorf("%q gives %+v, and BuildKit %+v", text, got, want)
		}
	})
}
