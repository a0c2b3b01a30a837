package prepare_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/testing/testkit"
	"github.com/gym-prepare/gym/prepare"
)

func TestAFindingHasItsPlaceItsFixAndAReason(t *testing.T) {
	s := testkit.New(t)
	s.Task("good", nil)
	s.Task("group/shop", testkit.Sidecar("acme/api:1", `ports: ["8080:80"]`, "cpus: 1"))
	report := s.Validate()
	want := []prepare.Finding{{
		Rule: "port-published", Severity: finding.Error, Owner: "task", Service: "api",
		File: "group/shop/environment/docker-compose.yaml", Line: 4, Column: 13, Repairable: true,
		Message: `service "api" publishes the fixed host port 8080`, Fix: `write "80" alone; other services reach it as api:80`,
	}}
	if diff := cmp.Diff(want, report.Tasks[1].Findings); diff != "" {
		t.Error(diff)
	}
	reason := "group/shop/environment/docker-compose.yaml:4: " + want[0].Message + "; " + want[0].Fix + " [port-published]"
	var reasons map[string]string
	var images []string
	s.Must(json.Unmarshal([]byte(s.Read("out/skipped.json")), &reasons))
	s.Must(json.Unmarshal([]byte(s.Read("out/images.json")), &images))
	if diff := cmp.Diff(map[string]string{"shop": reason}, reasons) + cmp.Diff([]string{"acme/task:1"}, images); diff != "" {
		t.Error(diff)
	}
}

func TestEveryReasonAtOnce(t *testing.T) {
	s := testkit.New(t)
	s.Task("t", testkit.Files{
		"task.toml": "[environment]\ndocker_image = \"acme/task:1\"\nos = \"windows\"\ncpus = 0.5\n", "task_data.json": "[]",
		testkit.Compose: "version: '3'\nservices:\n  a: {image: acme/gone:1, labels: [x=y]}\n  b: {image: acme/dns:1, volumes: [./absent:/x]}\n",
	})
	want := "compose-unknown-key image-unresolved port-expose service-labels task-data task-platform task-toml volume-source-missing"
	expectRules(t, s.Validate(), map[string]string{"t": want})
}

func TestTaskUsers(t *testing.T) {
	s := testkit.New(t)
	image := "[environment]\ndocker_image = \"acme/task:1\"\n"
	s.Task("agent", testkit.Files{"task.toml": image + "[agent]\nuser = \"1000:1000\"\n"})
	s.Task("root", testkit.Files{"task.toml": image + "[agent]\nuser = \"root:0\"\n"})
	s.Task("dockerfile", testkit.Files{"task.toml": "", "environment/Dockerfile": "FROM acme/api:1\nUSER app:staff\n"})
	s.Task("overruled", testkit.Files{"task.toml": "[agent]\nuser = \"app\"\n", "environment/Dockerfile": "FROM acme/api:1\nUSER app:staff\n"})
	expectRules(t, s.Validate(), map[string]string{"agent": "service-user-group", "root": "", "dockerfile": "service-user-group", "overruled": ""})
}

func TestAnOverlayKeepsADockerfilesStartup(t *testing.T) {
	s := testkit.New(t)
	s.Harbor(fmt.Sprintf("compose_overlay: {files: [%q]}", s.Write("overlay.yaml", "services: {notes: {image: acme/api:1}}")))
	s.Task("kept", testkit.Files{"task.toml": "", "environment/Dockerfile": "FROM acme/web:1\nWORKDIR /srv\nWORKDIR app\nUSER app\nRUN true\n"})
	s.Task("cleared", testkit.Files{"task.toml": "", "environment/Dockerfile": "FROM acme/web:1\nENTRYPOINT []\n"})
	for id, want := range map[string]string{
		"cleared": `"entrypoint":[],"command":["sh","-c","sleep infinity"],"expose":["80/tcp"]}`,
		"kept":    `"entrypoint":["/entry.sh"],"command":["sh","-c","sleep infinity"],"working_dir":"/srv/app","expose":["80/tcp"]}`,
	} {
		var plan bytes.Buffer
		s.Must(json.Compact(&plan, []byte(s.Run(s.Args("task plan", filepath.Join(s.Dataset, id), "--format", "json")...).Stdout)))
		if !strings.Contains(plan.String(), want) {
			t.Errorf("%s: %s", id, &plan)
		}
	}
}

func TestBaseline(t *testing.T) {
	s := testkit.New(t)
	privileged := testkit.Sidecar("acme/api:1", "privileged: true")
	for _, id := range []string{"fixed", "moved", "removed", "unselected", "worse"} {
		s.Task(id, privileged)
	}
	baseline := s.Write("baseline.json", s.Report("dataset audit", "--offline").Stdout)
	s.Task("fixed", testkit.Sidecar("acme/api:1"))
	s.Task("added", nil)
	s.Task("worse", testkit.Sidecar("acme/api:1", "privileged: true", "init: true"))
	s.Task("group/moved", testkit.Files{testkit.Compose: "# lower down\n" + privileged[testkit.Compose]})
	s.Must(os.RemoveAll(filepath.Join(s.Dataset, "moved")))
	s.Must(os.RemoveAll(filepath.Join(s.Dataset, "removed")))

	report := s.Report("dataset audit", "--offline", "--baseline", baseline, "--exclude-tasks", "unselected")
	var fresh []string
	for _, task := range report.Tasks {
		for _, f := range task.Findings {
			if !f.Known {
				fresh = append(fresh, task.ID+" "+f.Message)
			}
		}
	}
	got := fmt.Sprintln(report.Status, fresh, report.Changes.Added, report.Changes.Removed, report.Changes.Changed, len(report.Changes.Fixed), report.Changes.Fixed[0].Task)
	if want := `1 [worse service "api" sets "init", which Gym refuses] [added] [removed] [fixed moved worse] 1 fixed` + "\n"; got != want {
		t.Errorf("got  %swant %s", got, want)
	}
	if known := s.Report("dataset audit", "--offline", "--baseline", baseline, "--exclude-tasks", "worse"); known.Status != 0 || known.Summary.Skipped != 2 {
		t.Errorf("known findings give exit %d with %+v", known.Status, known.Summary)
	}
}

func TestAFileAsPeopleSaveItGivesTheSamePlan(t *testing.T) {
	files := testkit.Files{
		"task.toml":              "[environment]\nenv = {CITY = \"Tromsø\"}\n",
		"environment/Dockerfile": "FROM acme/api:1\nRUN true \\\n && true\n",
		"environment/.env":       "SHADE=\"teal\"\n",
		"environment/mon é.env":  "STAGE=blue\nNOTE='two\nlines'\n",
		testkit.Compose:          "services:\n  api:\n    image: acme/api:1\n    env_file: mon é.env\n    environment: [SHADE, CITY]\n    command: |\n      run\n      more\n",
	}
	var clean string
	for _, saved := range []struct {
		name string
		save func(name, text string) string
	}{
		{"clean", func(_, text string) string { return text }},
		{"CRLF", func(_, text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }},
		{"CR", func(_, text string) string { return strings.ReplaceAll(text, "\n", "\r") }},
		{"BOM", func(name, text string) string {
			if name == "task.toml" || name == "environment/Dockerfile" { // there Gym itself trips over one
				return text
			}
			return "\uFEFF" + text
		}},
	} {
		s := testkit.New(t)
		s.Env["LC_ALL"] = "tr_TR.UTF-8"
		s.Configs = []string{s.Write("ma config.yaml", saved.save("", testkit.Deployment))}
		converted := testkit.Files{}
		for name, text := range files {
			converted[name] = saved.save(name, text)
		}
		result := s.Run(s.Args("task plan", s.Task("été 2", converted), "--reveal")...)
		if clean == "" {
			clean = result.Stdout
		}
		if result.Status != 0 || result.Stdout != clean || !strings.Contains(clean, "CITY: Tromsø") {
			t.Errorf("%s: exit %d\n%s%s", saved.name, result.Status, result.Stdout, result.Stderr)
		}
	}
}

func TestPipesAreNeverOpened(t *testing.T) {
	s := testkit.New(t)
	want := map[string]string{}
	for name, rule := range map[string]string{
		"instruction.md": "task-unreadable", testkit.Compose: "compose-invalid", "environment/Dockerfile": "task-unreadable",
		"environment/api.env": "env-file-missing", "environment/.env": "", "environment/data": "volume-source-missing", "tests/data": "",
	} {
		id := strings.ReplaceAll(name, "/", "-")
		files := testkit.Sidecar("acme/api:1", "env_file: api.env", "volumes: [./data:/data]")
		files["environment/api.env"], files["environment/data"], files[name] = "", "", ""
		path := filepath.Join(s.Task(id, files), name)
		s.Must(os.Remove(path))
		s.Must(syscall.Mkfifo(path, 0o644))
		want[id] = rule
	}
	expectRules(t, s.Validate(), want)
}

func TestANoBreakSpaceIsNamed(t *testing.T) {
	s := testkit.New(t)
	s.Task("yaml", testkit.Files{testkit.Compose: "services:\n  api:\n    image:\u00a0acme/api:1\n    cpus: 1\n"})
	s.Task("yaml-that-parses", testkit.Files{testkit.Compose: "services:\n  api:\n    image:\u00a0acme/api:1\n"})
	s.Task("toml", testkit.Files{"task.toml": "\n[environment]\ndocker_image\u00a0= \"acme/task:1\"\n"})
	report := s.Validate()
	for _, task := range report.Tasks {
		if reason := task.Findings[0].Fix; !strings.Contains(reason, "line 3 has a no-break space") {
			t.Errorf("%s: %s", task.ID, reason)
		}
	}
	s.Config("builds:\n  enabled:\u00a0false\n")
	if result := s.Run(s.Args("dataset validate", s.Dataset, "--out", s.Out)...); !strings.Contains(result.Stderr, "line 2 has a no-break space") {
		t.Errorf("config: %s", result.Stderr)
	}
}

func TestACheckoutElsewhereGivesTheSameReport(t *testing.T) {
	var reports []string
	for range 2 {
		s := testkit.New(t)
		s.Task("t", testkit.Files{testkit.Compose: "services:\n  api:\n    build: ${CONTEXT_DIR}/a\n    env_file: ${CONTEXT_DIR}/b\n    volumes: ['${CONTEXT_DIR}/c:/c']\n"})
		reports = append(reports, s.Report("dataset audit").Stdout)
	}
	if diff := cmp.Diff(reports[0], reports[1]); diff != "" || !strings.Contains(reports[0], `\"t/environment/c\"`) {
		t.Error(diff, reports[0])
	}
}
