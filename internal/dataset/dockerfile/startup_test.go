package dockerfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/image/remote"
)

func TestStartupAppliesSettingsAsABuildWould(t *testing.T) {
	base := remote.Config{Entrypoint: []string{"init"}, WorkingDir: "/base", User: "root", Env: []string{"HOME=/home/a"}}
	for text, want := range map[string]string{
		"CMD []":                                "[init] in /base as root, line 1",
		"ENTRYPOINT []":                         "[] in /base as root, line 1",
		"WORKDIR a\nWORKDIR ../b":               "[init] in /base/b as root, line 1",
		"WORKDIR \"$HOME/my café/\"":            "[init] in /home/a/my café as root, line 1",
		"USER a\nUSER ${U:-1000}":               "[init] in /base as 1000, line 3",
		"ENV A=1\nENV A=2 B=$A\nUSER $A:$B":     "[init] in /base as 2:1, line 4",
		"ENV D /a b\nWORKDIR $D\nENV D=/unused": "[init] in /a b as root, line 1",
	} {
		s := Read(fileOf(t, "FROM a\n"+text)).Startup(base)
		if got := fmt.Sprintf("%v in %s as %s, line %d", s.Entrypoint, s.WorkingDir, s.User, s.UserPos.Line); got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestStartupBoundsValuesThatDouble(t *testing.T) {
	file := Read(fileOf(t, "FROM a\nENV A=a\n"+strings.Repeat("ENV A=$A$A\n", 60)+"USER $A"))
	if got := len(file.Startup(remote.Config{}).User); got != maxValue {
		t.Errorf("the user has %d bytes", got)
	}
}
