package hub

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/published"
	"github.com/gym-prepare/gym/internal/record"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

const (
	manifestFile   = published.ManifestFile
	storeSource    = "harbor-package-store"
	registrySource = "harbor-registry"
	// maxFileSize bounds the registry, and each root file.
	maxFileSize = 512 << 20
)

var errMalformed = errors.New("is not a valid manifest")

// manifest is Gym's manifest.toml, which says where a fetched folder's tasks came from.
type manifest struct {
	Source, Ref string
	Tasks       map[string]pin
}

// pin says where a task comes from: a commit's folder for the registry, and a package for the store.
type pin struct {
	// Digest is the content hash of the task's folder. It is empty until the task has been fetched.
	Digest               string
	GitURL, Commit, Path string
	Package, ContentHash string
}

// readManifest returns nil if the folder has none.
func readManifest(dir string) (*manifest, error) {
	const remedy = "move the folder aside, and fetch again"
	path := filepath.Join(dir, manifestFile)
	if isLink(path) {
		return nil, fmt.Errorf("%s is a symlink, which Gym refuses; remove it", path)
	}
	root, err := published.ReadManifest(dir, manifestFile)
	// The earliest manifests have no version.
	switch version := root.Get("schema_version"); {
	case err != nil:
		return nil, fmt.Errorf("%s %w (%w); %s", path, errMalformed, err, remedy)
	case root == nil:
		return nil, nil
	case version != nil && version.Value() != "1":
		return nil, fmt.Errorf("%s has a schema_version other than 1, and so comes from a newer Gym; %s", path, remedy)
	}
	m := &manifest{Source: root.Get("dataset", "source").Value(), Ref: root.Get("dataset", "ref").Value(), Tasks: map[string]pin{}}
	for _, entry := range root.Get("tasks").Entries() {
		task := entry.Value
		m.Tasks[entry.Key] = pin{
			Digest:      strings.TrimPrefix(task.Get("digest").Value(), "sha256:"),
			GitURL:      task.Get("git_url").Value(),
			Commit:      task.Get("git_commit_id").Value(),
			Path:        task.Get("path").Value(),
			Package:     task.Get("package").Value(),
			ContentHash: task.Get("content_hash").Value(),
		}
	}
	return m, nil
}

// isComplete reports whether the fetch that wrote the manifest in dir has finished, and all its tasks are still there.
func (m *manifest) isComplete(dir string) bool {
	for name, task := range m.Tasks {
		if task.Digest == "" || !exists(filepath.Join(dir, name)) {
			return false
		}
	}
	return len(m.Tasks) > 0
}

// encode returns the file as Gym writes it for the root files that dir has now, and the dataset's digest.
func (m *manifest) encode(dir string) (text []byte, digest string, err error) {
	root, err := readRootFiles(dir)
	if err != nil {
		return nil, "", err
	}
	var tasks, hashed bytes.Buffer
	for _, name := range slices.Sorted(maps.Keys(m.Tasks)) {
		task := m.Tasks[name]
		fmt.Fprintf(&tasks, "\n[tasks.%s]\n", quote(name))
		writeKey(&tasks, "digest", task.Digest)
		writeKey(&tasks, "git_url", task.GitURL)
		writeKey(&tasks, "git_commit_id", task.Commit)
		writeKey(&tasks, "path", task.Path)
		writeKey(&tasks, "package", task.Package)
		writeKey(&tasks, "content_hash", task.ContentHash)
		if task.Digest != "" {
			fmt.Fprintf(&hashed, "%s\x00%s\n", name, task.Digest)
		}
	}
	configDigest, pythonDigest := hashOf(root[dataset.ConfigFile]), root.pythonDigest()
	fmt.Fprintf(&hashed, "%s\x00%s\n", dataset.ConfigFile, configDigest)
	if pythonDigest != "" {
		fmt.Fprintf(&hashed, "dataset-files\x00%s\n", pythonDigest)
	}
	digest = hashOf(hashed.Bytes())

	file := bytes.NewBufferString("schema_version = 1\n\n[dataset]\n")
	writeKey(file, "source", m.Source)
	writeKey(file, "ref", m.Ref)
	writeKey(file, "digest", digest)
	writeKey(file, "dataset_toml_digest", configDigest)
	writeKey(file, "dataset_files_digest", pythonDigest)
	return append(file.Bytes(), tasks.Bytes()...), digest, nil
}

// save brings the file in dir up to date.
func (m *manifest) save(dir string) error {
	text, _, err := m.encode(dir)
	if err != nil {
		return err
	}
	return writeFile(dir, manifestFile, text)
}

func writeKey(out *bytes.Buffer, key, value string) {
	if value != "" {
		fmt.Fprintf(out, "%s = %s\n", key, quote(value))
	}
}

// quote writes text as Python's JSON does in ASCII, but with TOML's escape for a character above U+FFFF.
func quote(text string) string {
	out := []byte{'"'}
	for _, r := range text {
		switch short := strings.IndexRune("\"\\\b\f\n\r\t", r); {
		case short >= 0:
			out = append(out, '\\', `"\bfnrt`[short])
		case r > 0xffff:
			out = fmt.Appendf(out, `\U%08x`, r)
		case r < ' ' || r > '~':
			out = fmt.Appendf(out, `\u%04x`, r)
		default:
			out = append(out, byte(r))
		}
	}
	return string(append(out, '"'))
}

func hashOf(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func isLink(path string) bool {
	_, err := os.Readlink(path)
	return err == nil
}

// readFile reads a regular file, and follows no link out of dir. It returns nil if there is no such file.
func readFile(dir, name string) ([]byte, error) {
	path := filepath.Join(dir, name)
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular() || info.Size() > maxFileSize:
		return nil, fmt.Errorf("%s is not a regular file of at most %d MiB", path, maxFileSize>>20)
	}
	file, err := os.OpenInRoot(dir, name)
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, source.Cause(err))
	}
	defer file.Close()
	return io.ReadAll(file)
}

// writeFile replaces a file in one step, unless it has that content already.
func writeFile(dir, name string, content []byte) error {
	if old, _ := readFile(dir, name); old != nil && bytes.Equal(old, content) {
		return nil
	}
	return record.WriteFile(filepath.Join(dir, name), func(file *os.File) error {
		_, err := file.Write(content)
		return err
	})
}
