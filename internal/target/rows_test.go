package target

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
)

type row struct {
	Path     *string `parquet:"path"`
	Task     []byte  `parquet:"task_binary,optional"`
	Solution []byte  `parquet:"solution_binary,optional"`
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tarOf returns a gzipped tar of empty files.
func tarOf(t *testing.T, names ...string) []byte {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipped)
	for _, name := range names {
		must(t, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644}))
	}
	must(t, archive.Close())
	must(t, zipped.Close())
	return packed.Bytes()
}

func writeRows(t *testing.T, path string, rows ...row) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, parquet.WriteFile(path, rows))
}

func open(t *testing.T, path string) (*Target, error) {
	return Open(t.Context(), []string{path}, Options{})
}

func TestABadRowCostsOnlyItself(t *testing.T) {
	var bomb bytes.Buffer
	must(t, tar.NewWriter(&bomb).WriteHeader(&tar.Header{Name: "task.toml", Size: 1 << 32}))
	sound := tarOf(t, "./task.toml")
	cases := []struct {
		row
		id, refusal string
	}{
		{row{new("a/b.tar.gz"), sound, tarOf(t, "solution/solve.sh")}, "a__b", ""},
		{row{new("./a/b"), sound, nil}, ".row-2", `repeats the id "a__b"`},
		{row{nil, sound, nil}, ".row-3", "has no path"},
		{row{new("../up"), sound, nil}, ".row-4", "starts with a dot"},
		{row{new("dataset.toml"), sound, nil}, ".row-5", "own files"},
		{row{new("null"), nil, nil}, "null", "has no archive"},
		{row{new("bomb"), bomb.Bytes(), nil}, "bomb", "more than the limit of 256 MiB"},
		{row{new("short"), sound[:len(sound)-9], nil}, "short", "cut short"},
		{row{new("climbs"), sound, tarOf(t, "../x")}, "climbs", "leads out"},
		{row{new("wrapped"), tarOf(t, "wrapped/task.toml"), nil}, "wrapped", "no task.toml at its top"},
		{row{new("last.tgz"), sound, nil}, "last", ""},
	}
	var all []row
	for _, c := range cases {
		all = append(all, c.row)
	}
	path := filepath.Join(t.TempDir(), "tasks.parquet")
	writeRows(t, path, all...)
	found, err := open(t, path)
	must(t, err)
	for i, index := range ReadingOrder(found.Entries) {
		entry, want := found.Entries[index], cases[i]
		files, refusal := found.Dataset.Files(t.Context(), entry)
		switch {
		case entry.ID != want.id:
			t.Errorf("row %d has the id %q, want %q", i, entry.ID, want.id)
		case (refusal == nil) != (want.refusal == "") || refusal != nil && !strings.Contains(refusal.Message, want.refusal):
			t.Errorf("%s: got %+v, want %q", entry.ID, refusal, want.refusal)
		case refusal == nil && files.IsFile("solution/solve.sh") != (want.Solution != nil):
			t.Errorf("%s has the wrong solution", entry.ID)
		}
	}
}

func TestAFolderOfParquetFiles(t *testing.T) {
	dir := t.TempDir()
	one := row{Path: new("t"), Task: tarOf(t, "task.toml")}
	for _, name := range []string{"set/a/tasks.parquet", "set/b.PARQUET", "set/.cache/c.parquet", "blobs/0123", "private.parquet"} {
		writeRows(t, filepath.Join(dir, name), one)
	}
	must(t, os.Symlink("../blobs/0123", filepath.Join(dir, "set/cached.parquet")))
	found, err := open(t, filepath.Join(dir, "set"))
	must(t, err)
	var ids []string
	for _, entry := range found.Entries {
		ids = append(ids, entry.ID)
	}
	if got := strings.Join(ids, " "); got != "a__tasks__t b__t cached__t" {
		t.Errorf("the ids are %s", got)
	}
	must(t, os.Symlink("../private.parquet", filepath.Join(dir, "set/link.parquet")))
	if _, err := open(t, filepath.Join(dir, "set")); err == nil || !strings.Contains(err.Error(), "out of the folder") {
		t.Errorf("got %v", err)
	}
}
