package fix_test

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax/source"
	"github.com/gym-prepare/gym/internal/testing/testkit"
	"github.com/gym-prepare/gym/prepare"
)

const (
	image      = "[environment]\ndocker_image = 'acme/task:1'\n"
	own        = "[verifier.environment]\ndocker_image = 'acme/api:1'\n"
	restricted = image + own + "network_mode = 'no-network'\n"
	fetched    = "[dataset]\nsource = 'git'\n"

	moved  = "[gym.tasks.t.verifier]\nnetwork_mode = \"no-network\"\n\n" + lifted
	lifted = "[gym.tasks.t.verifier.environment]\nnetwork_mode = \"public\"\n"
	config = "../dataset.toml"
)

func crlf(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }

func TestRepairsBeyondTheComposeFile(t *testing.T) {
	const grade = "#!/bin/bash\nbash /tests/b.sh\n"
	const starts = "services:\n  api: {image: 'acme/api:1', command: [/run.sh], volumes: ['./run.sh:/run.sh']}\n"
	for name, c := range map[string]struct {
		// changed holds the files that differ afterwards. All others must stay.
		files, changed testkit.Files
		says           string
	}{
		"scripts that run": {
			files:   testkit.Files{"tests/test.sh": crlf(grade), "tests/b.sh": crlf("true\n"), "tests/data.sh": crlf("a\n"), "environment/a.sh": crlf("a\n")},
			changed: testkit.Files{"tests/test.sh": grade, "tests/b.sh": "true\n"},
		},
		"a sidecar's command": {
			files:   testkit.Files{testkit.Compose: starts, "environment/run.sh": crlf("#!/bin/sh\nserve\n")},
			changed: testkit.Files{"environment/run.sh": "#!/bin/sh\nserve\n"},
		},
		"which is the exercise": {
			files: testkit.Files{testkit.Compose: starts, "environment/run.sh": crlf("#!/bin/sh\n"), "instruction.md": "Mend the line endings."},
		},
		"a patch with CRLF in a script": {files: testkit.Files{"solution/solve.sh": "patch <<E\n+a\r\nE\n"}},
		"what a BOM hides": {
			files:   testkit.Files{"task.toml": source.BOM + crlf(restricted), "tests/test.sh": crlf("true\n"), testkit.Compose: faulty},
			changed: testkit.Files{"task.toml": crlf(restricted), "tests/test.sh": "true\n", testkit.Compose: repaired, config: moved},
		},

		"the old spelling": {files: testkit.Files{"task.toml": image + own + "allow_internet = false"}, changed: testkit.Files{config: moved}},
		"an allowlist": {
			files: testkit.Files{"task.toml": image + own + "network_mode = 'allowlist'\nallowed_hosts = ['a.example']"},
			changed: testkit.Files{config: "[gym.tasks.t.verifier]\nnetwork_mode = \"allowlist\"\nallowed_hosts = [\"a.example\"]\n\n" +
				lifted + "allowed_hosts = []\n"},
		},
		"said twice":           {files: testkit.Files{"task.toml": "[verifier]\nnetwork_mode = 'no-network'\n" + restricted}, changed: testkit.Files{config: lifted}},
		"in an override":       {files: testkit.Files{"task.toml": image + own, config: strings.Replace(lifted, "public", "no-network", 1)}, changed: testkit.Files{config: lifted + "\n[gym.tasks.t.verifier]\nnetwork_mode = \"no-network\"\n"}},
		"tables that disagree": {files: testkit.Files{"task.toml": "[verifier]\nnetwork_mode = 'public'\n" + restricted}},
		"a range of addresses": {files: testkit.Files{"task.toml": image + own + "network_mode = 'allowlist'\nallowed_hosts = ['192.0.2.0/24']"}},
		"the agent's network":  {files: testkit.Files{"task.toml": image + "allow_internet = false\n[verifier]\nenvironment_mode = 'separate'"}},
		"a step with its own": {files: testkit.Files{
			"task.toml": restricted + "[[steps]]\nname = 'a'\nverifier.environment.docker_image = 'acme/api:1'", "steps/a/instruction.md": "Go."}},

		"a size that is multiplied": {
			files:   testkit.Files{"task.toml": image + "cpus = 2\nmemory_mb = 512\n" + own, config: "gym.defaults.resource_multiplier = 3\n"},
			changed: testkit.Files{config: "gym.defaults.resource_multiplier = 3\n\n[gym.tasks.t.verifier.environment]\ncpus = 2\n"},
		},

		"a fetched task": {
			files:   testkit.Files{"../manifest.toml": fetched, "task.toml": restricted, "tests/test.sh": crlf("true\n"), testkit.Compose: faulty},
			changed: testkit.Files{config: moved}, says: "it was fetched",
		},
		"a part of a fetched dataset": {files: testkit.Files{"../../manifest.toml": fetched, "task.toml": source.BOM + image}, says: "it was fetched"},
		"a local manifest": {
			files: testkit.Files{"../manifest.toml": "dataset.source = 'local'", "task.toml": source.BOM + image}, changed: testkit.Files{"task.toml": image}},
		"a copied dataset.toml": {files: testkit.Files{"task.toml": restricted, "../.gym-layer.json": "{}", config: ""}, says: "is a copy"},
		"a broken dataset.toml": {files: testkit.Files{"task.toml": restricted, config: "[gym"}, says: "has errors"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := testkit.New(t)
			dir := s.Task("t", c.files)
			isRepairable := func(f prepare.Finding) bool { return f.Repairable }
			promised := slices.ContainsFunc(s.Validate("--offline").Task("t").Findings, isRepairable)
			if promised != (len(c.changed) > 0) {
				t.Errorf("the report promises a repair: %v", promised)
			}
			if result := s.Run("dataset", "fix", s.Dataset, "--write"); result.Status != 0 || !strings.Contains(result.Stderr, c.says) {
				t.Errorf("got %+v", result)
			}
			want := testkit.Files{config: ""}
			maps.Copy(want, c.files)
			maps.Copy(want, c.changed)
			for file, text := range want {
				if got, _ := os.ReadFile(filepath.Join(dir, file)); string(got) != text {
					t.Errorf("%s is %q, want %q", file, got, text)
				}
			}
			if again := s.Run("dataset", "fix", s.Dataset); again.Stdout != "" {
				t.Errorf("a second run would change more:\n%s", again.Stdout)
			}
			for _, f := range s.Validate("--offline").Task("t").Findings {
				if f.Repairable || len(c.changed) > 0 && f.Rule == finding.TaskNetwork.ID {
					t.Errorf("left %+v", f)
				}
			}
		})
	}
}

func TestALinkedDatasetTOMLIsNotWrittenThrough(t *testing.T) {
	s := testkit.New(t)
	s.Task("t", testkit.Files{"task.toml": restricted})
	s.Write("my-dataset/real.toml", "")
	s.Must(os.Symlink("real.toml", filepath.Join(s.Dataset, "dataset.toml")))
	if result := s.Run("dataset", "fix", s.Dataset); result.Stdout != "" || !strings.Contains(result.Stderr, "is a link") {
		t.Errorf("got %+v", result)
	}
}

func TestTasksWithNoFilesOfTheirOwnPointToExport(t *testing.T) {
	s := testkit.New(t)
	t.Chdir(s.Dir)
	template := s.Task("t", testkit.Files{"task.toml": image + "memory_mb = 8192\n" + own, "tests/test.sh": crlf("true\n")})
	if result := s.Run("dataset", "export", template, "--offline", "--to", "rows.parquet"); result.Status != 0 {
		t.Fatalf("got %+v", result)
	}
	s.Write("my-dataset/t/tasks.jsonl", `{"task_id": "a"}`)

	for _, target := range []string{template, "rows.parquet"} {
		for flag, status := range map[string]int{"--write=false": 0, "--write": 2} {
			result := s.Run("dataset", "fix", target, flag)
			if result.Status != status || result.Stdout != "" || !strings.Contains(result.Stderr, "dataset export") {
				t.Errorf("%s %s: got %+v", target, flag, result)
			}
		}
	}
	if s.Read("my-dataset/t/tests/test.sh") != crlf("true\n") {
		t.Error("the template was edited")
	}
}
