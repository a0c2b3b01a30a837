package code

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/episode"
)

// verifierOf reads a verifier whose tests/ holds the given test.sh and a few files that it might use.
func verifierOf(t *testing.T, testScript string) Program {
	t.Helper()
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, "tests"), 0o755); err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"test.sh":   testScript,
		"helper.sh": "python3 /tests/grade.py\n",
		"loop.sh":   "bash /tests/loop.sh\n",
		"broken.sh": "if then\n",
		"grade.py":  "import shared\n",
		"shared.py": "",
		"test_a.py": "",
	} {
		if err := os.WriteFile(filepath.Join(dir, "tests", name), []byte(text), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	e := &episode.Episode{Steps: []episode.Step{{Verifier: episode.Verifier{Dirs: []string{"tests"}, Script: "tests/test.sh"}}}}
	return Read(e, taskfs.Open(t.Context(), dir), "t", &Cache{}).Steps[0].Verifier
}

func TestOnlyTheFilesThatRunAreRead(t *testing.T) {
	for testScript, want := range map[string]string{
		"true":                          "test.sh",
		"cat /tests/broken.sh":          "test.sh",
		"bash /app/helper.sh":           "test.sh",
		"bash /tests/helper.sh":         "test.sh helper.sh grade.py shared.py",
		"cd /tests && source helper.sh": "test.sh helper.sh grade.py shared.py",
		"bash /tests/loop.sh":           "test.sh loop.sh",
		"pytest /tests":                 "test.sh test_a.py",
	} {
		verifier := verifierOf(t, testScript)
		var read []string
		for _, each := range verifier.Scripts {
			read = append(read, filepath.Base(each.Path))
		}
		for _, each := range verifier.Python {
			read = append(read, filepath.Base(each.Path))
		}
		if got := strings.Join(read, " "); got != want {
			t.Errorf("%s: read %q, want %q", testScript, got, want)
		}
	}
}

func TestAScriptThatDoesNotParseLeavesItsProgramPartial(t *testing.T) {
	for testScript, want := range map[string]bool{"bash /tests/helper.sh": false, "bash /tests/broken.sh": true} {
		if got := verifierOf(t, testScript).Partial; got != want {
			t.Errorf("%s: Partial is %t", testScript, got)
		}
	}
}

func TestCacheKeepsSharedCodeAndIsBounded(t *testing.T) {
	var cache Cache
	const shared = "import a"
	if first := cache.scanPython(shared); cache.scanPython(shared) == first {
		t.Error("code that one task has is kept")
	}
	kept := cache.scanPython(shared)
	if cache.scanPython(shared) != kept {
		t.Error("shared code is scanned again")
	}
	for _, letter := range "abc" {
		large := "#" + strings.Repeat(string(letter), maxMemoSize)
		cache.scanPython(large)
		cache.scanPython(large)
	}
	if cache.scanPython(shared) == kept {
		t.Error("the cache never forgets")
	}
}
