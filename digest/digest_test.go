package digest_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/gym-prepare/gym/digest"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
)

const (
	dockerfile  = "FROM alpine:3.20\nCOPY . /src\n"
	demoContext = "619c83977e2fc21611cf6e6c41931311"
	demoInputs  = "9cb324966de10fb4fb03e3a8c87bab7cf5c692e9d647c3eb60da1d25f861402c"
	demoContent = "1312d14f92a3269ca1eeb50fea4b0ee11d094354702b7a0882f3344f4637c9a5"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tree writes files with modes 0644 and 0755, whatever the umask.
func tree(t testing.TB, files map[string]string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "my café")
	for name, content := range files {
		must(t, os.MkdirAll(filepath.Dir(dir+"/"+name), 0o755))
		must(t, os.WriteFile(dir+"/"+name, []byte(content), 0o644))
	}
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
		return os.Chmod(path, map[bool]fs.FileMode{true: 0o755, false: 0o644}[entry.IsDir()])
	}))
	return dir
}

func demo(t *testing.T) string {
	t.Helper()
	return tree(t, map[string]string{
		"task.toml": "[environment]\ndocker_image = \"alpine:3.20\"\n", "instruction.md": "Say hi.\n", "notes.txt": "n\n", "tests/test.sh": "exit 0\n",
		"environment/Dockerfile": dockerfile, "environment/a.txt": "1\n", "environment/a/b.txt": "2\n", "environment/x.pyc": "c\n", "environment/.git/HEAD": "h\n",
	})
}

func sum(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func TestVectors(t *testing.T) {
	equals := func(want string) func(string, error) {
		return func(got string, err error) {
			t.Helper()
			if got != want || err != nil {
				t.Errorf("got %s, %v, want %s", got, err, want)
			}
		}
	}
	ctx, task := t.Context(), demo(t)
	equals(demoContent)(contentOf(ctx, task))
	equals(demoContext)(contextOf(ctx, task+"/environment"))
	equals("385a7e2ea1fe727fa9460f6a58b6996e")(contextOf(ctx, tree(t, map[string]string{"Dockerfile": dockerfile})))
	skippedOnly := tree(t, map[string]string{"environment/.DS_Store": "", "empty/.git/HEAD": ""})
	equals("ba5285161ba6eed0085fb13784ce5c92")(contextOf(ctx, skippedOnly+"/environment"))
	equals("2e1cfa82b035c26cbbbdae632cea0705")(contextOf(ctx, skippedOnly+"/empty/"))

	equals(demoInputs)(inputsOf(ctx, task+"/environment", nil))
	settings := map[string]string{"build": "{}", "build_context": ".", "dockerfile": "Dockerfile"}
	equals("182b67f5c3034d315414a604a5294043149536996be07287ac726ca7fac6d6fc")(inputsOf(ctx, task+"/environment", settings))
	settings["build"], settings["arg:V"] = `{"args":{"V":1}}`, "1"
	equals("189b64e6bae1d8145db543c1777cad97e577d82f588f9d856c708096e391fab7")(inputsOf(ctx, task+"/environment", settings))

	// A link to a file counts as that file's bytes, and bytes are not normalised.
	linked := tree(t, map[string]string{"data/é": "\uFEFFa\r\n"})
	must(t, os.Symlink("data/é", linked+"/README.md"))
	equals(sum("README.md\x00" + sum("\uFEFFa\r\n") + "\n"))(contentOf(ctx, linked))
}

func TestWhatEachDigestCovers(t *testing.T) {
	write := func(path string) error { return os.WriteFile(path, []byte("new"), 0o644) }
	for _, tt := range []struct {
		path    string
		change  func(path string) error
		changed string
	}{
		{"environment/a.txt", write, "content context inputs"},
		{"environment/.dockerignore", write, "content context inputs"},
		{"environment/x.pyc", write, "context inputs"},
		{"environment/a.txt~", write, "context inputs"},
		{"environment/.git/HEAD", write, "content inputs"},
		{"environment/a/.DS_Store", write, "inputs"},
		{"environment/a.txt", func(path string) error { return os.Chmod(path, 0o755) }, "inputs"},
		{"environment/empty", func(path string) error { return os.Mkdir(path, 0o755) }, "inputs"},
		{"environment/pipe", func(path string) error { return syscall.Mkfifo(path, 0o644) }, "inputs"},
		{"environment/link", func(path string) error { return os.Symlink("a.txt", path) }, "content inputs"},
		{"task_data.json", write, "content"},
		{".gitignore", write, ""},
		{"solution", write, ""},
	} {
		task := demo(t)
		must(t, tt.change(task+"/"+tt.path))
		var changed []string
		differs := func(name, from string) func(string, error) {
			return func(got string, err error) {
				must(t, err)
				if got != from {
					changed = append(changed, name)
				}
			}
		}
		differs("content", demoContent)(contentOf(t.Context(), task))
		differs("context", demoContext)(contextOf(t.Context(), task+"/environment"))
		differs("inputs", demoInputs)(inputsOf(t.Context(), task+"/environment", nil))
		if got := strings.Join(changed, " "); got != tt.changed {
			t.Errorf("%s changed [%s], want [%s]", tt.path, got, tt.changed)
		}
	}
}

func TestContentRefusesLinksThatGymCannotHash(t *testing.T) {
	for _, tt := range []struct{ link, target, want string }{
		{"tests/a", "absent", "tests/a is a link that leads nowhere"},
		{"tests/a", "a", "leads nowhere"},
		{"tests/a", "absent/../test.sh", "leads nowhere"},
		{"tests/a", "test.sh/", "leads nowhere"},
		{"tests/a.pyc", "absent", "leads nowhere"},
		{"tests/a", "../../outside", "leaves the task"},
		{"tests/a", "../environment", "link to a folder"},
		{"solution", "tests", "link to a folder"},
		{"tests/caf\xe9", "test.sh", "not UTF-8"},
	} {
		task := demo(t)
		must(t, os.WriteFile(task+"/../outside", nil, 0o644))
		if err := os.Symlink(tt.target, task+"/"+tt.link); errors.Is(err, syscall.EILSEQ) {
			continue // the file system takes only UTF-8
		}
		if got, err := contentOf(t.Context(), task); got != "" || err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%s -> %s: got %q, %v, want %q", tt.link, tt.target, got, err, tt.want)
		}
	}
}

func TestEveryDigestFailsOnAMissingFolderOrCancellation(t *testing.T) {
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	task := demo(t)
	for name, compute := range map[string]func(context.Context, string) (string, error){
		"Content": contentOf, "Context": contextOf,
		"Inputs": func(ctx context.Context, dir string) (string, error) { return inputsOf(ctx, dir, nil) },
	} {
		if _, err := compute(t.Context(), task+"/absent"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s of a missing folder: %v", name, err)
		}
		if _, err := compute(t.Context(), task+"/task.toml"); err == nil {
			t.Errorf("%s took a file for a folder", name)
		}
		if _, err := compute(cancelled, task); !errors.Is(err, context.Canceled) {
			t.Errorf("%s, cancelled: %v", name, err)
		}
	}
}

// BenchmarkContextOf4GiB also checks the wide size fields, which take too long for a test.
func BenchmarkContextOf4GiB(b *testing.B) {
	dir := tree(b, map[string]string{"a.txt": "1\n", "big": ""})
	must(b, os.Truncate(dir+"/big", 1<<32))
	b.SetBytes(1 << 32)
	for b.Loop() {
		if got, err := contextOf(b.Context(), dir); got != "5dc9eb081f8eed0060b37e8fd87132e8" || err != nil {
			b.Fatalf("got %s, %v", got, err)
		}
	}
}

func open(ctx context.Context, dir string) (*taskfs.Folder, error) {
	path, err := taskfs.Real(dir)
	return taskfs.Open(ctx, path), err
}

func contentOf(ctx context.Context, dir string) (string, error) {
	folder, err := open(ctx, dir)
	if err != nil {
		return "", err
	}
	content := digest.HashTask(folder)
	return content.Hash, content.Err()
}

func contextOf(ctx context.Context, dir string) (string, error) {
	folder, err := open(ctx, dir)
	if err != nil {
		return "", err
	}
	return digest.Context(folder, ".")
}

func inputsOf(ctx context.Context, dir string, settings map[string]string) (string, error) {
	folder, err := open(ctx, dir)
	if err != nil {
		return "", err
	}
	inputs, err := digest.ReadInputs(folder, ".")
	if err != nil {
		return "", err
	}
	return inputs.Digest(settings), nil
}
