package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/testing/testkit"
)

// memoryCap returns a shell command that bounds a process's data, where that can work.
func memoryCap(mebibytes int) string {
	info, _ := debug.ReadBuildInfo()
	// The race detector maps terabytes, and macOS does not enforce the limit.
	if runtime.GOOS != "linux" || slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return ""
	}
	return fmt.Sprint("ulimit -d ", mebibytes<<10)
}

func repeat(count int, format string) string {
	var text strings.Builder
	for i := range count {
		text.WriteString(strings.NewReplacer("#", fmt.Sprint(i), "@", fmt.Sprint(i+1)).Replace(format))
	}
	return text.String()
}

func TestEachLimitIsAClearRefusalUnderAMemoryCap(t *testing.T) {
	t.Parallel()
	huge := strings.Repeat("# padding\n", 420_000)
	withEnv := "services: {main: {env_file: big.env}}"
	cases := map[string]testkit.Files{
		"compose-size":    {testkit.Compose: huge},
		"toml-size":       {"task.toml": huge},
		"dockerfile-size": {"environment/Dockerfile": huge},
		"dotenv-size":     {testkit.Compose: "services: {}", "environment/.env": huge},
		"env-file-size":   {testkit.Compose: withEnv, "environment/big.env": huge},
		"env-file-values": {testkit.Compose: withEnv, "environment/big.env": repeat(100_001, "K#=\n")},
		"yaml-depth":      {testkit.Compose: "services: " + strings.Repeat("[", 101) + strings.Repeat("]", 101)},
		"yaml-abyss":      {testkit.Compose: strings.Repeat("[", 1_000_000)},
		"toml-depth":      {"task.toml": "a = " + strings.Repeat("[", 100_000) + strings.Repeat("]", 100_000)},
		"yaml-nodes":      {testkit.Compose: "services: [" + strings.Repeat("a,", 2_000_000) + "]"},
		"alias-nodes":     {testkit.Compose: "a0: &a0 [x, x]\n" + repeat(40, "a@: &a@ [*a#, *a#]\n")},
		"alias-bytes":     {testkit.Compose: "a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 17) + "]"},
		"variable-bytes":  {testkit.Compose: "services: {}", "environment/.env": "V0=xxxxxxxx\n" + repeat(60, "V@=${V#}${V#}\n")},
		"variable-depth":  {testkit.Compose: "services: {main: {user: '" + strings.Repeat("${A:-", 50_000) + strings.Repeat("}", 50_000) + "'}}"},
		"services":        {testkit.Compose: "services:\n" + repeat(1001, "  s#: {image: acme/api:1}\n")},
	}
	s := testkit.New(t)
	s.Task("good", nil)
	s.Task("at-the-limit", testkit.Files{testkit.Compose: "services:\n  main: {}\n" + repeat(999, "  s#: {image: acme/api:1}\n")})
	for id, files := range cases {
		s.Task(id, files)
	}
	start(s, memoryCap(768), "--jobs", "2").expect(t, 1, "2 ready")
	said := s.Read("out/skipped.json")
	for id := range cases {
		_, reason, _ := strings.Cut(said, `"`+id+`": "`)
		reason, _, _ = strings.Cut(reason, "\n")
		if !strings.Contains(reason, "limit of") || !strings.HasSuffix(strings.TrimRight(reason, `",`), "[input-limit]") {
			t.Errorf("%s: %.300s", id, reason)
		}
	}
}

func TestALargeFileIsStreamed(t *testing.T) {
	t.Parallel()
	s := testkit.New(t)
	s.Must(os.Truncate(filepath.Join(s.Task("large", testkit.Files{"environment/weights.bin": ""}), "environment/weights.bin"), 600<<20))
	start(s, memoryCap(400)).expect(t, 0, "1 ready")
}
