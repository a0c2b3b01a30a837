package dockerfile

import (
	"path"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/syntax/source"
	"github.com/gym-prepare/gym/registry"
)

func fileOf(t *testing.T, text string) *source.File {
	t.Helper()
	file, err := source.Decode("Dockerfile", []byte(text))
	if err != nil {
		t.Skip("not text, so it never reaches the reader")
	}
	return file
}

// afterFrom holds what may follow FROM, by the mode that it gives.
var afterFrom = map[Mode][]string{
	Pull: {
		"", "LABEL a=b", "env A=1 B=\"x y\" C=", "ENV A x = y", "WORKDIR /café", "USER app", "ENTRYPOINT []", "CMD [ ]", "# escape=`",
		"ENV A=1 \\ \n\n# comment\n  B=2", "WORK\\\nDIR /a", "ENV A=${B} C=${B:-x} D=${B+${C}} E=$B", `ENV A='${B%x}' C=\${B%x}`,
	},
	Overlay: {"RUN true", "run\ttrue \\", `RUN ["a", "NaN"]`, "RUN [ -f a ]", "RUN cat << EOF", "RUN cat <<<EOF", `RUN echo "<<EOF"`, "RUN echo ${A%x}"},
	Build: {
		"COPY a /", "ARG A", "EXPOSE 80", "FROM b", "FORM b", `CMD ["a"]`, "CMD a", "ENTRYPOINT", "WORKDIR", "USER", "ENV", "ENV A", "ENV A=1 B", "ENV =1",
		"RUN", "RUN []", "RUN [1]", "RUN [NaN]", `RUN ["a", -Infinity]`, "RUN --network=none a", "RUN <<EOF", "RUN cat <<-'EOF' > a", "RUN a\nCOPY a /",
	},
}

func TestModeByInstruction(t *testing.T) {
	for want, texts := range afterFrom {
		for _, text := range texts {
			got := Read(fileOf(t, "FROM a\n"+text+"\n"))
			if got.Mode != want || (got.Base == "a") == (want == Build) || want == Build && got.WhyPos.Line != 2+strings.Count(text, "\n") {
				t.Errorf("%q: got %s on %q (line %d %s), want %s", text, got.Mode, got.Base, got.WhyPos.Line, got.Why, want)
			}
		}
	}
}

var openings = []struct {
	text string
	mode Mode
	base string
}{
	{"# syntax=docker/dockerfile:1\r\n\r\n  from a:1 as b\r\n", Pull, "a:1"},
	{"FROM \\\r\n a", Pull, "a"},
	{"", Build, ""},
	{"\uFEFF# comment\nFROM a", Build, ""},
	{"# comment\n# escape=`\nFROM a", Build, ""},
	{"ARG V\nFROM a", Build, ""},
	{"FROM", Build, ""},
	{"FROM --platform=linux/amd64 a", Build, ""},
	{"FROM a:$V", Build, ""},
	{"FROM a b", Build, ""},
	// Gym records the base before it meets an expansion that it cannot do.
	{"FROM a\nENV A=${B%x}", Build, "a"},
	{"FROM a\nWORKDIR \"${B\"", Build, "a"},
	{"FROM a\nUSER ${}", Build, "a"},
	{"FROM a\nUSER ${B:-x", Build, "a"},
	{"FROM a\nENV A=${B:?}\nCOPY a /", Build, ""},
}

func TestModeAndRecordedBase(t *testing.T) {
	for _, tt := range openings {
		if got := Read(fileOf(t, tt.text)); got.Mode != tt.mode || got.Base != tt.base {
			t.Errorf("%q: got %s on %q, want %s on %q", tt.text, got.Mode, got.Base, tt.mode, tt.base)
		}
	}
}

func TestENVLinesAreNeverQuoted(t *testing.T) {
	for _, text := range []string{"FROM a\nENV A=hunter2 B", "# first\nENV A=hunter2\nFROM a"} {
		file := fileOf(t, text)
		if pos := Read(file).WhyPos; pos.Line != 2 || file.Quote(2) != "" || file.Quote(1) == "" {
			t.Errorf("%q: points at line %d, and quotes %q", text, pos.Line, file.Quote(2))
		}
	}
}

// FuzzDockerfile holds that every place is in the file, a build has a reason, and no source leaves the context.
func FuzzDockerfile(f *testing.F) {
	for _, mode := range []Mode{Pull, Overlay, Build} {
		for _, text := range afterFrom[mode] {
			f.Add("FROM a\n" + text)
		}
	}
	for _, tt := range openings {
		f.Add(tt.text)
	}
	for _, tt := range sourceLists {
		f.Add(tt.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		file := fileOf(t, text)
		inside := func(pos source.Pos) {
			if pos.Line < 1 || pos.Line > strings.Count(file.Text, "\n")+1 || pos.Column < 1 || pos.Column > len(file.Line(pos.Line))+1 {
				t.Fatalf("%d:%d is not in the file", pos.Line, pos.Column)
			}
		}
		got := Read(file)
		if (got.Mode == Build) != (got.Why != "") || got.Mode != Build && got.Base == "" {
			t.Fatalf("got %+v", got)
		}
		if got.Mode == Build {
			inside(got.WhyPos)
		} else {
			inside(got.Startup(&registry.Config{Env: []string{"B=b"}}).User.Pos)
		}
		for _, each := range Read(file).Needs("", nil).Sources {
			inside(each.Pos)
			if path.IsAbs(each.Path) || strings.HasPrefix(each.Path+"/", "../") {
				t.Fatalf("%q leaves the context", each.Path)
			}
		}
	})
}
