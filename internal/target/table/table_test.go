package table

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/parquet-go/parquet-go"
)

// sampleRows is the number of rows in each file of testdata, and sampleRow gives one of them.
const sampleRows = 200

func sampleRow(n int) (path string, task []byte) {
	if n%11 != 3 {
		task = bytes.Repeat(fmt.Appendf(nil, "%d;", n%50), n%7+1)
	}
	return fmt.Sprint("group/task-", n), task
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func samples() []string { return must(filepath.Glob("testdata/*.parquet")) }

func save(tb testing.TB, content []byte) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "tasks.parquet")
	if err := os.WriteFile(path, content, 0o644); err != nil {
		tb.Fatal(err)
	}
	return path
}

// wrongRows returns the rows that give an error. It fails the test for one that gives other bytes than the sample's.
func wrongRows(t *testing.T, file *File) (rows []int) {
	t.Helper()
	for n := file.Rows - 1; n >= 0; n-- {
		name, nameErr := file.Name(n)
		task, solution, err := file.Tars(n)
		if wantName, wantTask := sampleRow(n); nameErr != nil || err != nil {
			rows = append(rows, n)
		} else if name != wantName || !bytes.Equal(task, wantTask) || solution != nil {
			t.Fatalf("row %d is %q, %q, %q", n, name, task, solution)
		}
	}
	return rows
}

func TestEachCodecAndEncodingOfPyarrow(t *testing.T) {
	if len(samples()) != 7 {
		t.Fatalf("the samples are %v", samples())
	}
	for _, path := range samples() {
		file := must(Open(path, &Cache{}))
		if wrong := wrongRows(t, file); file.Rows != sampleRows || len(wrong) > 0 {
			t.Errorf("%s has %d rows, and fails at %v", path, file.Rows, wrong)
		}
	}
}

func TestADamagedPageCostsOnlyItsRows(t *testing.T) {
	content := must(os.ReadFile("testdata/none-plain.parquet"))
	content[bytes.Index(content, []byte("26;26;26;"))] ^= 1
	wrong := wrongRows(t, must(Open(save(t, content), &Cache{})))
	if len(wrong) != 20 || wrong[0] != 39 {
		t.Errorf("the rows %v fail, and not the page of 20 to 39", wrong)
	}
}

func TestARowReadsOnlyItsOwnGroup(t *testing.T) {
	file := must(Open("testdata/none-plain.parquet", &Cache{}))
	if _, _, err := file.Tars(sampleRows - 1); err != nil || file.groups[0].tasks.pages != nil {
		t.Errorf("the first group was read, or: %v", err)
	}
}

func TestAFileThatChangesIsNoFaultOfARow(t *testing.T) {
	path := save(t, must(os.ReadFile("testdata/none-plain.parquet")))
	file := must(Open(path, &Cache{}))
	if err := os.Truncate(path, 100); err != nil {
		t.Fatal(err)
	}
	if _, _, err := file.Tars(0); !errors.As(err, new(ReadError)) {
		t.Errorf("got %v", err)
	}
}

func written[Row any](rows ...Row) []byte {
	var content bytes.Buffer
	if err := parquet.Write(&content, rows); err != nil {
		panic(err)
	}
	return content.Bytes()
}

func TestARefusalNamesTheCause(t *testing.T) {
	type otherNames struct {
		ID string `parquet:"id"`
	}
	type otherTypes struct {
		Path string `parquet:"path"`
		Task int    `parquet:"task_binary"`
	}
	sound := must(os.ReadFile("testdata/none-plain.parquet"))
	for words, content := range map[string][]byte{
		"is not Parquet":             []byte("<html>Not found</html>"),
		"git lfs pull":               []byte("version https://git-lfs.github.com/spec/v1\noid sha256:" + strings.Repeat("0", 64) + "\nsize 9\n"),
		"is cut short":               sound[:len(sound)-1],
		"is encrypted":               []byte("PARE....PARE"),
		"damaged footer":             []byte("PAR1\xff\xff\xff\x7fPAR1"),
		`no column "path", only: id`: written(otherNames{"a"}),
		"neither strings nor bytes":  written(otherTypes{"a", 1}),
		"a web page or nothing":      nil,
	} {
		if _, err := Open(save(t, content), &Cache{}); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %q", err, words)
		}
	}
}

func TestWritingKeepsTheOtherColumns(t *testing.T) {
	source := must(Open("testdata/other-columns.parquet", &Cache{}))
	var content bytes.Buffer
	writer := must(NewWriter(&content, []*File{source}, []byte("root")))
	kept := []int{0, 1, 2, 44, 149, 152, 199}
	for _, n := range kept {
		if err := writer.Write(Row{Path: fmt.Sprint(n), Task: []byte("tar"), From: source, Index: n}); err != nil {
			t.Fatal(err)
		}
	}
	if err := writer.Close(); err != nil {
		t.Fatal(err)
	}
	path := save(t, content.Bytes())
	if file := must(Open(path, &Cache{})); file.Rows != len(kept) || string(file.Root) != "root" || must(file.Name(3)) != "44" {
		t.Errorf("read back %+v", file)
	}
	type others struct {
		Tags  []string `parquet:"tags,list"`
		About struct {
			Score float64 `parquet:"score"`
		} `parquet:"about"`
		Number int `parquet:"number"`
	}
	before, after := must(parquet.ReadFile[others](source.Path)), must(parquet.ReadFile[others](path))
	for i, n := range kept {
		if diff := cmp.Diff(before[n], after[i]); diff != "" || after[i].Number != n {
			t.Errorf("row %d is %+v: %s", n, after[i], diff)
		}
	}
}

func TestFilesThatDisagreeOnAColumnAreNotJoined(t *testing.T) {
	type row struct {
		Path   string `parquet:"path"`
		Task   []byte `parquet:"task_binary"`
		Number string `parquet:"number"`
	}
	sources := []*File{must(Open("testdata/other-columns.parquet", &Cache{})), must(Open(save(t, written(row{})), &Cache{}))}
	if _, err := NewWriter(&bytes.Buffer{}, sources, nil); err == nil || !strings.Contains(err.Error(), `disagree on the column "number"`) {
		t.Errorf("got %v", err)
	}
}

// FuzzOpen holds that no file crashes the reader or the export of its other columns, or makes them run without end.
func FuzzOpen(f *testing.F) {
	for _, path := range samples() {
		f.Add(must(os.ReadFile(path)))
	}
	path := save(f, nil)
	f.Fuzz(func(t *testing.T, content []byte) {
		if err := os.WriteFile(path, content, 0o644); err != nil {
			t.Fatal(err)
		}
		file, err := Open(path, &Cache{})
		if err != nil {
			return
		}
		writer, unwritable := NewWriter(&bytes.Buffer{}, []*File{file}, nil)
		for n := 0; n < min(file.Rows, sampleRows); n += 9 {
			name, nameErr := file.Name(n)
			task, _, err := file.Tars(n)
			if err := errors.Join(nameErr, err); err != nil && strings.Contains(err.Error(), "runtime error") {
				t.Fatalf("row %d: %v", n, err)
			}
			if unwritable == nil {
				unwritable = writer.Write(Row{Path: name, Task: task, From: file, Index: n})
			}
		}
		if writer != nil {
			_ = writer.Close() // only a crash matters
		}
	})
}
