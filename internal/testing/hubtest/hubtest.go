// Package hubtest stands in for Harbor's package store in tests. It is written
// from what Gym's and Harbor's clients send and read, and not from the real service.
package hubtest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// Key is the key that the store demands.
const Key = "made-up-publishable-key"

// Files maps the paths in a task to their text. Each must be a path that the content hash covers.
type Files map[string]string

// Task returns the files of a small task that differs from those of other names.
func Task(name string) Files {
	return Files{
		"task.toml":      "[environment]\ndocker_image = \"acme/task:1\"\n",
		"instruction.md": "Say " + name + ".\n",
		"tests/test.sh":  "echo 0 >/logs/verifier/reward.txt\n",
	}
}

// Tasks returns so many tasks, named t0000 and up.
func Tasks(count int) map[string]Files {
	tasks := map[string]Files{}
	for i := range count {
		name := fmt.Sprintf("t%04d", i)
		tasks[name] = Task(name)
	}
	return tasks
}

// Hash returns the hash under which the store keeps the files.
func (files Files) Hash() string {
	sum := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		fmt.Fprintf(sum, "%s\x00%x\n", name, sha256.Sum256([]byte(files[name])))
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// Archive returns the files as a gzipped tar.
func (files Files) Archive() []byte {
	var packed bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&packed, gzip.HuffmanOnly) // the level is valid, and nothing below fails in memory
	archive := tar.NewWriter(zipped)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		_ = archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(files[name]))})
		_, _ = archive.Write([]byte(files[name]))
	}
	_ = archive.Close()
	_ = zipped.Close()
	return packed.Bytes()
}

// Interceptor sees a request first, and reports whether it has answered it.
type Interceptor func(w http.ResponseWriter, r *http.Request) bool

// Store is a running stand-in on loopback, all of whose packages belong to the org acme. It is safe for concurrent use.
type Store struct {
	URL string

	mu sync.Mutex
	// versions holds each version's rows by its hash, which is also its id. tags maps NAME@TAG to one.
	versions  map[string][]any
	tags      map[string]string
	packages  map[string]Files
	intercept Interceptor
	downloads int
}

// Start serves an empty store until the test ends.
func Start(tb testing.TB) *Store {
	s := &Store{versions: map[string][]any{}, tags: map[string]string{}, packages: map[string]Files{}}
	server := httptest.NewServer(http.HandlerFunc(s.serve))
	tb.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

// Env returns the variables that point a client at the store.
func (s *Store) Env() map[string]string {
	return map[string]string{"HARBOR_SUPABASE_URL": s.URL, "HARBOR_SUPABASE_PUBLISHABLE_KEY": Key}
}

// Publish points NAME@TAG at a version with these tasks, and returns the version's hash.
func (s *Store) Publish(nameAndTag string, tasks map[string]Files) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	rows := []any{}
	var hashes []string
	for _, name := range slices.Sorted(maps.Keys(tasks)) {
		hash := tasks[name].Hash()
		s.packages[hash] = tasks[name]
		hashes = append(hashes, hash)
		version := map[string]any{"content_hash": hash, "package": map[string]any{"name": name, "org": map[string]string{"name": "acme"}}}
		rows = append(rows, map[string]any{"task_version": version})
	}
	slices.Sort(hashes)
	id := fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(hashes, ","))))
	s.versions[id], s.tags[nameAndTag] = rows, id
	return id
}

// Intercept sets the interceptor, or with nil removes it.
func (s *Store) Intercept(intercept Interceptor) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = intercept
}

// Downloads counts the archives that the store itself has served.
func (s *Store) Downloads() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.downloads
}

// IsDownload reports whether a request is for the archive of a task whose name begins so.
func IsDownload(r *http.Request, task string) bool {
	return strings.HasPrefix(r.URL.Path, "/storage/v1/object/packages/packages/acme/"+task)
}

func (s *Store) serve(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	intercept := s.intercept
	s.mu.Unlock()
	if intercept != nil && intercept(w, r) {
		return
	}
	switch reply := s.reply(r).(type) {
	case int:
		http.Error(w, http.StatusText(reply), reply)
	case Files:
		_, _ = w.Write(reply.Archive())
	default:
		_ = json.NewEncoder(w).Encode(reply)
	}
}

// reply returns a status, the files of an archive, or a value for JSON.
func (s *Store) reply(r *http.Request) any {
	s.mu.Lock()
	defer s.mu.Unlock()
	filter := func(column string) string { return strings.TrimPrefix(r.URL.Query().Get(column), "eq.") }
	inOrg := filter("package.org.name") == "acme" && filter("package.type") == "dataset"
	switch endpoint := r.Method + " " + r.URL.Path; {
	case r.Header.Get("apikey") != Key:
		return http.StatusUnauthorized
	case endpoint == "GET /rest/v1/dataset_version_tag":
		if id := s.tags[filter("package.name")+"@"+filter("tag")]; id != "" && inOrg {
			return []any{map[string]any{"dataset_version": map[string]any{"id": id, "content_hash": id, "yanked_at": nil}}}
		}
		return []any{}
	case endpoint == "GET /rest/v1/dataset_version":
		if id := filter("content_hash"); s.versions[id] != nil && inOrg {
			return []any{map[string]any{"id": id, "content_hash": id}}
		}
		return []any{}
	case endpoint == "GET /rest/v1/dataset_version_task":
		rows := s.versions[filter("dataset_version_id")]
		offset, _ := strconv.Atoi(filter("offset"))
		return rows[min(offset, len(rows)):min(offset+1000, len(rows))]
	case endpoint == "POST /rest/v1/rpc/resolve_task_version":
		var asked map[string]string
		_ = json.NewDecoder(r.Body).Decode(&asked) // a malformed question names no package
		hash := strings.TrimPrefix(asked["p_ref"], "sha256:")
		if s.packages[hash] == nil || r.Header.Get("Content-Type") != "application/json" {
			return nil
		}
		return map[string]string{"content_hash": hash, "archive_path": "packages/" + asked["p_org"] + "/" + asked["p_name"] + "/" + hash + "/dist.tar.gz"}
	case IsDownload(r, ""):
		parts := strings.Split(r.URL.Path, "/")
		if files := s.packages[parts[len(parts)-2]]; files != nil {
			s.downloads++
			return files
		}
	}
	return http.StatusNotFound
}
