package dockerfile

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/registry"
)

func TestStartupAppliesSettingsAsABuildWould(t *testing.T) {
	base := registry.Config{Entrypoint: []string{"init"}, WorkingDir: "/base", User: "root", Env: []string{"HOME=/home/a"}}
	for text, want := range map[string]string{
		"CMD []":                                "[init] in /base as root, line 1",
		"ENTRYPOINT []":                         "[] in /base as root, line 1",
		"WORKDIR a\nWORKDIR ../b":               "[init] in /base/b as root, line 1",
		"WORKDIR \"$HOME/my café/\"":            "[init] in /home/a/my café as root, line 1",
		"USER a\nUSER ${U:-1000}":               "[init] in /base as 1000, line 3",
		"ENV A=1\nENV A=2 B=$A\nUSER $A:$B":     "[init] in /base as 2:1, line 4",
		"ENV D /a b\nWORKDIR $D\nENV D=/unused": "[init] in /a b as root, line 1",
	} {
		s := Read(fileOf(t, "FROM a\n"+text)).Startup(&base)
		if got := fmt.Sprintf("%v in %s as %s, line %d", s.Entrypoint, s.Workdir, s.User, s.User.Pos.Line); got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestStartupBoundsValuesThatDouble(t *testing.T) {
	file := Read(fileOf(t, "FROM a\nENV A=a\n"+strings.Repeat("ENV A=$A$A\n", 60)+"USER $A"))
	if user := file.Startup(&registry.Config{}).User; len(user.Value) > maxValue || !user.Unknown {
		t.Errorf("the user has %d bytes, and Unknown is %v", len(user.Value), user.Unknown)
	}
}

func TestEachRunLineHasTheSettingsOfItsPlace(t *testing.T) {
	file := Read(fileOf(t, "FROM a\nENV N=41\nRUN one\nWORKDIR /data\nUSER app\nENV M=$N HOME=/b\nRUN [\"two\", \"a b\"]\nENV N=0\n"))
	startup := file.Startup(&registry.Config{Env: []string{"HOME=/a"}, Shell: []string{"bash", "-c"}})
	var got []string
	for _, line := range startup.RunLines {
		var env []string
		for _, variable := range line.Env {
			env = append(env, variable.Name+"="+variable.Value.Value)
		}
		got = append(got, fmt.Sprintf("%d: %q in %q as %q with %v",
			line.Command.Pos.Line, line.Command.Argv, line.Workdir, line.User, env))
	}
	want := []string{
		`3: ["bash" "-c" "one"] in "" as "" with [N=41]`,
		`7: ["two" "a b"] in "/data" as "app" with [N=41 M=41 HOME=/b]`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
	if dirs := startup.RunDirs; len(dirs) != 1 || dirs[0].Path.Value != "/data" || dirs[0].Before != 1 || dirs[0].User.Value != "" {
		t.Errorf("the folders are %+v", dirs)
	}
}

func TestWhatDependsOnAnUnknownBaseIsUnknown(t *testing.T) {
	for text, want := range map[string]bool{
		"": true, "WORKDIR app": true, "WORKDIR $HOME/app": true, "ENV A=$HOME\nWORKDIR /$A": true,
		"WORKDIR /app": false, "ENV A=app\nWORKDIR /$A\nWORKDIR sub": false,
	} {
		if got := Read(fileOf(t, "FROM a\n"+text)).Startup(nil).Workdir.Unknown; got != want {
			t.Errorf("%q: Unknown is %v", text, got)
		}
	}
}
