package taskfs

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var testLimits = Limits{Bytes: 1 << 20, Entries: 20}

// tarOf packs entries of the forms "dir/", "file=content", "link->target" and "hard=>earlier", each with the mode 0644.
func tarOf(entries ...string) []byte {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for _, entry := range entries {
		header, content := tar.Header{Typeflag: tar.TypeDir, Name: entry, Mode: 0o644}, ""
		if name, target, ok := strings.Cut(entry, "->"); ok {
			header.Typeflag, header.Name, header.Linkname = tar.TypeSymlink, name, target
		} else if name, target, ok := strings.Cut(entry, "=>"); ok {
			header.Typeflag, header.Name, header.Linkname = tar.TypeLink, name, target
		} else if name, text, ok := strings.Cut(entry, "="); ok {
			header.Typeflag, header.Name, header.Size, content = tar.TypeReg, name, int64(len(text)), text
		} else if !strings.HasSuffix(entry, "/") {
			header.Typeflag = tar.TypeFifo
		}
		_ = archive.WriteHeader(&header)
		_, _ = archive.Write([]byte(content))
	}
	_ = archive.Close()
	return packed.Bytes()
}

func zipped(plain []byte) []byte {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write(plain)
	_ = writer.Close()
	return packed.Bytes()
}

// describe lists all that a folder shows of itself.
func describe(t *testing.T, f *Folder) []string {
	t.Helper()
	all, err := f.Tree(".")
	must(t, err)
	var lines []string
	for _, entry := range all {
		info, err := f.Stat(entry)
		must(t, err)
		content, err := f.Bytes(entry.Path)
		line := fmt.Sprintf("%s %v %q %v", entry.Path, info.Mode, content, err)
		if entry.Kind() == Link {
			line = fmt.Sprintf("%s -> %v %q %v", entry.Path, f.Resolve(entry.Path).Kind, content, f.Resolve(entry.Path).Kind == Missing || f.Dangles(entry))
		}
		lines = append(lines, line)
	}
	return lines
}

func TestATarShowsWhatItsCopyOnDiskShows(t *testing.T) {
	t.Parallel()
	first := tarOf("./", "./a/b/file=old", "empty/", "same=>a/b/file", "link->a/b/file", "out->/etc/passwd", "loop->loop",
		"slash->a/b/file/", "climb->absent/../same", "none=")
	f, err := OpenTar(t.Context(), "/rows.parquet/task", testLimits, append(zipped(first), make([]byte, 100)...), tarOf("a/b/file=new"))
	must(t, err)
	for rel, want := range map[string]string{"a/b/file": "new", "same": "old", "link": "new", "out": ""} {
		if got, _ := f.Bytes(rel); string(got) != want {
			t.Errorf("%s holds %q, want %q", rel, got, want)
		}
	}
	f.Release()
	dir, remove, err := f.OnDisk(t.Context())
	must(t, err)
	if diff := cmp.Diff(describe(t, Open(t.Context(), dir)), describe(t, f)); diff != "" {
		t.Errorf("(-disk +memory):\n%s", diff)
	}
	remove()
	if _, err := os.Lstat(filepath.Dir(dir)); !IsMissing(err) {
		t.Errorf("the copy is still there: %v", err)
	}
}

func TestAFolderSurvivesACopyAndATar(t *testing.T) {
	t.Parallel()
	f := open(t, map[string]string{"run.sh": "true\n", "locked/file": "x", "absolute": "-> $DIR/run.sh", "around": "-> ../task/run.sh"})
	must(t, os.Chmod(f.Abs("run.sh"), 0o775))
	must(t, os.Chmod(f.Abs("locked"), 0o750))
	copied := filepath.Dir(f.Path) + "/copy"
	must(t, f.CopyTo(copied))
	var packed bytes.Buffer
	must(t, f.WriteTar(&packed))
	fromTar, err := OpenTar(t.Context(), "/elsewhere", testLimits, packed.Bytes())
	must(t, err)
	for name, got := range map[string]*Folder{"copy": Open(t.Context(), copied), "tar": fromTar} {
		if diff := cmp.Diff(describe(t, f), describe(t, got)); diff != "" {
			t.Errorf("(-original +%s):\n%s", name, diff)
		}
	}
}

func TestUnsoundTarsAreRefused(t *testing.T) {
	t.Parallel()
	sound := tarOf("file=" + strings.Repeat("x", 600))
	flipped := zipped(sound)
	flipped[len(flipped)-6] ^= 1
	large := "large=" + strings.Repeat("0", 400<<10)
	tests := []struct {
		packed []byte
		want   string
	}{
		{tarOf("../escaped=x"), "leads out"},
		{tarOf("a/../../escaped=x"), "leads out"},
		{tarOf("/escaped=x"), "leads out"},
		{tarOf("link->..", "link/escaped=x"), `"link" is not a folder`},
		{tarOf("link->../escaped", "link=x"), "twice"},
		{tarOf("file=x", "file/"), "twice"},
		{tarOf("hard=>../escaped"), "no earlier file"},
		{tarOf("pipe"), "not a file, folder or link"},
		{tarOf(strings.Repeat("n", 256) + "=x"), "too long"},
		{tarOf(strings.Repeat("d/", 21)), "20 entries"},
		{zipped(tarOf("bomb=" + strings.Repeat("0", 2<<20))), "limit of 1.0 MiB"},
		{zipped(append(tarOf("file=x"), make([]byte, 2<<20)...)), "limit of 1.0 MiB"},
		{tarOf(large, "b=>large", "c=>large"), "limit of 1.0 MiB"},
		{sound[:700], "cut short"},
		{sound[:1536], "cut short"},
		{zipped(sound)[:60], "cut short"},
		{flipped, "checksum"},
		{bytes.Repeat([]byte("text "), 200), "not a valid tar"},
	}
	for _, tt := range tests {
		if _, err := OpenTar(t.Context(), "/task", testLimits, tt.packed); err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("in memory: got %v, want %q", err, tt.want)
		}
		parent := t.TempDir()
		must(t, os.Mkdir(parent+"/task", 0o755))
		if err := Unpack(t.Context(), bytes.NewReader(tt.packed), parent+"/task", testLimits); err == nil {
			t.Errorf("on disk: got no error, want %q", tt.want)
		}
		if _, err := os.Lstat(parent + "/escaped"); !IsMissing(err) {
			t.Errorf("%s: a file left the folder", tt.want)
		}
	}
}

func TestUnpackIsPythonsDataFilter(t *testing.T) {
	t.Parallel()
	for _, link := range []string{"a/link->../..", "link->/etc", "link->../task/file"} {
		dir := t.TempDir() + "/task"
		must(t, os.Mkdir(dir, 0o755))
		if err := Unpack(t.Context(), bytes.NewReader(tarOf("file=x", link)), dir, testLimits); err == nil || !strings.Contains(err.Error(), "leads out") {
			t.Errorf("%s: got %v", link, err)
		}
	}
	for given, want := range map[int64]fs.FileMode{0o4777: 0o755, 0o011: 0o600, 0o666: 0o644} {
		var packed bytes.Buffer
		archive := tar.NewWriter(&packed)
		must(t, archive.WriteHeader(&tar.Header{Name: "file", Mode: given}))
		must(t, archive.Close())
		dir := t.TempDir()
		must(t, Unpack(t.Context(), &packed, dir, testLimits))
		if info, _ := os.Stat(dir + "/file"); info.Mode() != want {
			t.Errorf("%o became %v, want %v", given, info.Mode(), want)
		}
	}
}

// FuzzTar holds that a tar is refused, or is a folder that can be read whole and packed again.
func FuzzTar(f *testing.F) {
	f.Add(tarOf("a/b=c", "d/", "e->a/b", "f=>a/b"))
	f.Add(zipped(tarOf("./task.toml=", "l->..", "l/x=y")))
	f.Fuzz(func(t *testing.T, packed []byte) {
		folder, err := OpenTar(t.Context(), "/task", testLimits, packed)
		if err != nil {
			return
		}
		var again bytes.Buffer
		must(t, folder.WriteTar(&again))
		second, err := OpenTar(t.Context(), "/task", Limits{Bytes: 2 * testLimits.Bytes, Entries: testLimits.Entries}, again.Bytes())
		must(t, err)
		if diff := cmp.Diff(describe(t, folder), describe(t, second)); diff != "" {
			t.Error(diff)
		}
	})
}
