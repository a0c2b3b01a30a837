package dataset

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/gym-prepare/gym/internal/dataset/dockerfile"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// files maps paths to their content. Content of "-> x" makes a link.
type files map[string]string

// Content that stands for something else than a file.
const (
	absent = "<absent>"
	pipe   = "<pipe>"
)

const image = "[environment]\ndocker_image = \"a\"\n"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, dir string, tree files) string {
	t.Helper()
	for name, content := range tree {
		if content == absent {
			continue
		}
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			must(t, os.Symlink(target, path))
		} else if content == pipe {
			must(t, syscall.Mkfifo(path, 0o644))
		} else {
			must(t, os.WriteFile(path, []byte(content), 0o644))
		}
	}
	return dir
}

// dataset writes the sound task "t" with changes, and returns the folder above it.
func dataset(t *testing.T, changes files) string {
	t.Helper()
	tree := files{"task.toml": image, "instruction.md": "Say hi.\n", "tests/test.sh": "exit 0\n"}
	maps.Copy(tree, changes)
	return filepath.Dir(write(t, t.TempDir()+"/my café/t", tree))
}

// loadFirst loads and hashes the first task at target.
func loadFirst(t *testing.T, target string) *Task {
	t.Helper()
	d, err := Discover(target)
	must(t, err)
	must(t, d.ReadConfig(t.Context()))
	task := d.Load(t.Context(), d.Entries[0], nil)
	if task.Folder != nil {
		_, findings := task.Hash(nil)
		task.Findings = append(task.Findings, findings...)
	}
	return task
}

func load(t *testing.T, changes files) *Task {
	t.Helper()
	return loadFirst(t, dataset(t, changes))
}

// expect compares a task's findings with want: "rule file:line" for each, joined by commas.
func expect(t *testing.T, task *Task, want string, input any) {
	t.Helper()
	var got []string
	for _, f := range task.Findings.Sorted() {
		got = append(got, f.Rule.ID+" "+strings.TrimPrefix(f.Pos.String(), "t/"))
		if f.Remedy == "" || strings.Contains(f.Line(), "%!") {
			t.Errorf("badly worded: %v", f)
		}
	}
	if strings.Join(got, ", ") != want {
		t.Errorf("%.300s\ngot  %v\nwant %s", fmt.Sprintf("%q", input), task.Findings.Sorted(), want)
	}
}

type fileCase struct {
	changes files
	want    string
}

func expectEach(t *testing.T, cases []fileCase) {
	t.Helper()
	for _, tt := range cases {
		expect(t, load(t, tt.changes), tt.want, tt.changes)
	}
}

func TestEncodingsAndLimits(t *testing.T) {
	const utf16 = "\xff\xfea\x00"
	large := strings.Repeat("#", source.MaxSize+1)
	expectEach(t, []fileCase{
		{files{"task.toml": strings.ReplaceAll(image, "\n", "\r\n"), "instruction.md": source.BOM + "Café\r\n"}, ""},
		{files{"task.toml": source.BOM + image}, "task-toml task.toml:1"},
		{files{"task.toml": utf16}, "task-toml task.toml"},
		{files{"instruction.md": utf16, DockerfilePath: "# caf\xe9"}, "task-unreadable environment/Dockerfile, task-unreadable instruction.md"},
		{files{"task.toml": large, DockerfilePath: large}, "input-limit environment/Dockerfile, input-limit task.toml"},
		{files{"task.toml": "a = " + strings.Repeat("[", 101) + strings.Repeat("]", 101)}, "input-limit task.toml:1"},
		{files{"instruction.md": large, dataFile: `{"a": "` + large + `"}`}, ""},
		{files{"tests/test.sh": "exit 0\r\n", "environment/a.sh": "\r\n"}, "file-crlf-script tests/test.sh"},
		{files{"tests/data": "version https://git-lfs.github.com/spec/v1\n"}, "file-lfs-pointer tests/data"},
	})
}

func TestALinkOrPipeGivesOneFinding(t *testing.T) {
	expectEach(t, []fileCase{
		{files{"instruction.md": "-> notes.md", "notes.md": "a", "uncovered": "-> absent", "tests/pipe": pipe}, ""},
		{files{"instruction.md": "-> ../shared.md", "../shared.md": "a"}, "task-link instruction.md"},
		{files{"task.toml": "-> ../shared.toml", "../shared.toml": image}, "task-link task.toml"},
		{files{"task.toml": "", DockerfilePath: "-> absent"}, "task-link environment/Dockerfile"},
		{files{"tests/test.sh": absent, "tests": "-> ../shared", "../shared/test.sh": ""}, "task-link tests"},
		{files{"instruction.md": pipe, DockerfilePath: pipe}, "task-unreadable environment/Dockerfile, task-unreadable instruction.md"},
	})
}

func TestATaskNeedsAnImageOrADockerfile(t *testing.T) {
	expectEach(t, []fileCase{
		{files{"task.toml": "", "environment/dockerfile": "FROM a"}, "task-no-image task.toml"},
		{files{"task.toml": `environment.docker_image = ""`}, "task-no-image task.toml"},
		{files{"task.toml": "environment.docker_image = 1"}, "task-toml task.toml:1"},
	})
	task := load(t, files{"task.toml": "", DockerfilePath: "FROM a\nRUN b"})
	expect(t, task, "", "a Dockerfile")
	if task.Dockerfile.Mode != dockerfile.Overlay {
		t.Errorf("the mode is %s", task.Dockerfile.Mode)
	}
}

func TestHashIsSilentOnExplainedPaths(t *testing.T) {
	if hash, findings := load(t, files{"environment/.env": "-> absent"}).Hash([]string{"environment/.env"}); hash != "" || len(findings) > 0 {
		t.Errorf("got %q, %v", hash, findings)
	}
}
