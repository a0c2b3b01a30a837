package hub

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

func TestReferences(t *testing.T) {
	hex := strings.Repeat("0123456789abcdef", 4)
	for written, want := range map[string]string{
		"org/n":                "harbor:org/n@latest n",
		"org/n@":               "harbor:org/n@latest n",
		"org/n@4.1.0":          "harbor:org/n@4.1.0 n-4.1.0",
		"org/n@" + hex:         "harbor:org/n@sha256:" + hex + " n-0123456789ab",
		"org/n@sha256:" + hex:  "harbor:org/n@sha256:" + hex + " n-0123456789ab",
		"org/n@sha256:../../a": "harbor:org/n@sha256:../../a n-sha256-..-..-a",
		"n@latest":             "harbor:n@latest n-latest",
		"n":                    "harbor:n n",
		"":                     "", "a/b/c": "", "/n": "", "../n": "", "n@a@b": "", "n@-1": "", "n\n": "",
	} {
		got := ""
		if ref, err := parseReference("harbor:" + written); err == nil {
			got = ref.String() + " " + ref.folderName()
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", written, got, want)
		}
	}
}

func TestQuoteIsPythons(t *testing.T) {
	if got, want := quote("a$\"\\\n\x7f/<é😀"), `"a$\"\\\n\u007f/<\u00e9\U0001f600"`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAManifestMayBeLargerThanOtherFiles(t *testing.T) {
	t.Parallel()
	dir, hash := t.TempDir(), strings.Repeat("0", 64)
	m := &manifest{Source: storeSource, Tasks: map[string]pin{}}
	for i := range 26_000 {
		m.Tasks[strconv.Itoa(i)] = pin{Digest: hash, Package: "a/b", ContentHash: "sha256:" + hash}
	}
	if err := m.save(dir); err != nil {
		t.Fatal(err)
	}
	if again, err := readManifest(dir); err != nil || !maps.Equal(again.Tasks, m.Tasks) {
		t.Errorf("it reads back otherwise: %v", err)
	}
}

func isOneName(name string) bool {
	return filepath.IsLocal(name) && filepath.Base(name) == name && name[0] != '.'
}

func FuzzReference(f *testing.F) {
	f.Add("harbor:org/n@sha256:/..")
	f.Add("harbor:n")
	f.Fuzz(func(t *testing.T, target string) {
		ref, err := parseReference(target)
		if err != nil {
			return
		}
		if again, _ := parseReference(ref.String()); again != ref || !isOneName(ref.folderName()) {
			t.Errorf("%+v reads back as %+v, and lands in %q", ref, again, ref.folderName())
		}
	})
}

func FuzzManifest(f *testing.F) {
	f.Add("schema_version = 1\n[dataset]\nref = 'harbor:a'\n[tasks.\"é\\U0001f600\\t\"]\ndigest = 'sha256:0'\npath = 'a'\n")
	f.Add("schema_version = [1]\ntasks = 1")
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		write := func(content []byte) {
			if err := os.WriteFile(filepath.Join(dir, manifestFile), content, 0o644); err != nil {
				t.Fatal(err)
			}
		}
		write([]byte(text))
		m, err := readManifest(dir)
		if err != nil || strings.Contains(text, "sha256:sha256:") {
			return
		}
		written, _, err := m.encode(dir)
		if err != nil {
			t.Fatal(err)
		}
		write(written)
		if again, err := readManifest(dir); err != nil || again.Source != m.Source || again.Ref != m.Ref || !maps.Equal(again.Tasks, m.Tasks) {
			t.Errorf("%+v reads back as %+v, %v", m, again, err)
		}
	})
}

func FuzzRegistry(f *testing.F) {
	f.Add(`[{"name": "a", "version": 1.0, "tasks": [{"name": "t", "git_url": "a@b:c", "git_commit_id": "HEAD", "path": "a/./b"}]}, {"name": "a", "version": "2"}]`)
	f.Fuzz(func(t *testing.T, text string) {
		all, _ := parseRegistry([]byte(text))
		listed, err := chooseVersion(all, reference{name: "a"})
		if _, refused := newRepositories(listed.Tasks, Options{}); err != nil || refused != nil {
			return
		}
		for _, task := range listed.Tasks {
			folder := reference{name: "a", version: string(listed.Version)}.folderName()
			if !isOneName(folder) || !isOneName(task.Name) || !filepath.IsLocal(task.Path) || task.GitURL[0] == '-' {
				t.Errorf("%+v in %q is accepted", task, folder)
			}
		}
	})
}

func FuzzStoreTasks(f *testing.F) {
	f.Add(`[{"task_version": {"content_hash": "` + strings.Repeat("0", 64) + `", "package": {"name": "a$b", "org": {"name": "o"}}}}]`)
	f.Fuzz(func(t *testing.T, text string) {
		var page []taskRow
		s := store{tasks: map[string]pin{}}
		if json.Unmarshal([]byte(text), &page) != nil || s.addTasks(page) != nil {
			return
		}
		for name := range s.tasks {
			if !isOneName(name) || len(s.tasks) != len(page) {
				t.Errorf("%q is accepted, as one of %d tasks in %d rows", name, len(s.tasks), len(page))
			}
		}
	})
}
