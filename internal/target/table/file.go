// Package table reads and writes tasks as rows of Parquet: a path, a tar, and perhaps a second tar with the solution.
//
// The library's own reader trusts the sizes in a file, and grows its buffer without end for a damaged LZ4 page,
// so that one wrong byte ends the process. The task's columns are therefore decoded here, a page at a time and within bounds.
package table

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sort"
	"strings"
	"syscall"

	"github.com/parquet-go/parquet-go/format"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// The columns that make a task.
const (
	pathColumn     = "path"
	taskColumn     = "task_binary"
	solutionColumn = "solution_binary"
)

const (
	// Suffix ends the name of a Parquet file.
	Suffix = ".parquet"
	magic  = "PAR1"
	// rootKey names the metadata in which an export keeps the files of its dataset's root, as a tar in base64.
	rootKey = "gym.root_files"
	// maxFooter is ample for a hundred thousand row groups.
	maxFooter = 256 << 20
	// spareRows is how many more rows than bytes a file may have. Real rows take far more than a byte each.
	spareRows = 1 << 20
)

// Limits bound what one row unpacks to, which is held in memory while its task is checked.
var Limits = taskfs.Limits{Bytes: 256 << 20, Entries: 50_000}

// File is a Parquet file of tasks. It is safe for concurrent use, and holds no descriptor between reads.
type File struct {
	Path string
	Rows int
	// Root is a tar of the files that lie beside the tasks, or nil.
	Root []byte

	info   fs.FileInfo
	groups []group
	pages  *Cache
}

// group is a row group. Its solutions are nil if the file has no such column.
type group struct {
	firstRow                int
	paths, tasks, solutions *chunk
}

// ReadError is a failure to read the file as it was when it was opened. It is no fault of a row.
type ReadError struct{ error }

// Open reads a file's footer. Its errors are worded to follow the file's name.
func Open(path string, pages *Cache) (*File, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, source.Cause(err)
	}
	if !info.Mode().IsRegular() {
		return nil, source.ErrNotRegular
	}
	f := &File{Path: path, info: info, pages: pages}
	footer, err := f.readFooter()
	if err != nil {
		return nil, err
	}
	if err := f.findColumns(footer); err != nil {
		return nil, err
	}
	for _, pair := range footer.KeyValueMetadata {
		if pair.Key == rootKey {
			if f.Root, err = base64.StdEncoding.DecodeString(pair.Value); err != nil {
				return nil, fmt.Errorf("has damaged metadata under %s: %w", rootKey, err)
			}
		}
	}
	return f, nil
}

// open opens the file, unless it has changed since its footer was read.
func (f *File) open() (*os.File, error) {
	file, err := os.OpenFile(f.Path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, ReadError{source.Cause(err)}
	}
	if now, err := file.Stat(); err != nil || now.Size() != f.info.Size() || !now.ModTime().Equal(f.info.ModTime()) {
		_ = file.Close() // nothing was written
		return nil, ReadError{errors.New("changed during the run")}
	}
	return file, nil
}

// read returns a part of the file, which must lie within it.
func (f *File) read(offset, length int64) ([]byte, error) {
	if offset < 0 || length < 0 || length > f.info.Size()-offset {
		return nil, io.ErrUnexpectedEOF
	}
	file, err := f.open()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	part := make([]byte, length)
	if _, err := file.ReadAt(part, offset); err != nil {
		return nil, ReadError{source.Cause(err)}
	}
	return part, nil
}

func (f *File) readFooter() (*format.FileMetaData, error) {
	const tailSize = 8
	size := f.info.Size()
	head, err := f.read(0, min(size, 1024))
	switch {
	case err != nil:
		return nil, err
	case taskfs.IsLFSPointer(head):
		return nil, fmt.Errorf("%w; run git lfs pull", source.ErrLFSPointer)
	case bytes.HasPrefix(head, []byte("PARE")):
		return nil, errors.New("is encrypted; write a plain copy with the program that has its keys")
	case !bytes.HasPrefix(head, []byte(magic)):
		return nil, errors.New("is not Parquet; download it again, as a failed download may leave a web page or nothing")
	}
	tail, err := f.read(size-tailSize, tailSize)
	if err != nil || !bytes.HasSuffix(tail, []byte(magic)) {
		return nil, errors.New("is cut short; download it again")
	}
	var footer format.FileMetaData
	length := int64(binary.LittleEndian.Uint32(tail))
	encoded, err := f.read(size-tailSize-length, min(length, maxFooter))
	if err == nil {
		_, err = decodeThrift(encoded, &footer)
	}
	if err != nil {
		return nil, errors.New(display.Sprintf("has a damaged footer (%s); download it again", err.Error()))
	}
	return &footer, nil
}

func (f *File) findColumns(footer *format.FileMetaData) error {
	names, columns := topColumns(footer.Schema)
	for _, name := range []string{pathColumn, taskColumn, solutionColumn} {
		column, found := columns[name]
		switch {
		case !found && name != solutionColumn:
			return errors.New(display.Sprintf("has no column %q, only: %s; each task is a row with a %s and a tar in %s",
				name, strings.Join(names, ", "), pathColumn, taskColumn))
		case name == solutionColumn && isAlwaysNull(column):
			delete(columns, name)
		case found && (column.Type.V != format.ByteArray || column.RepetitionType.V == format.Repeated):
			return fmt.Errorf("has a column %q that holds neither strings nor bytes", name)
		}
	}
	for _, written := range footer.RowGroups {
		if written.NumRows < 0 || written.NumRows > spareRows+f.info.Size()-int64(f.Rows) {
			return errors.New("claims more rows than it can hold")
		}
		chunks := map[string]*chunk{}
		for _, each := range written.Columns {
			if path := each.MetaData.PathInSchema; len(path) == 1 {
				chunks[path[0]] = newChunk(f, &each.MetaData, int(written.NumRows), columns[path[0]].RepetitionType.V == format.Optional)
			}
		}
		added := group{f.Rows, chunks[pathColumn], chunks[taskColumn], chunks[solutionColumn]}
		if _, found := columns[solutionColumn]; !found {
			added.solutions = nil
		}
		if added.paths == nil || added.tasks == nil {
			return errors.New("has a damaged footer (a row group lacks a column); download it again")
		}
		if decompressors[added.tasks.codec] == nil {
			return fmt.Errorf("is compressed with %v, which Parquet has given up; write it again with zstd or snappy", added.tasks.codec)
		}
		f.groups = append(f.groups, added)
		f.Rows += int(written.NumRows)
	}
	return nil
}

// isAlwaysNull reports whether a column has the type that pyarrow gives one of nothing but None.
func isAlwaysNull(column format.SchemaElement) bool {
	_, isNull := column.LogicalType.Value.(*format.NullType)
	return isNull
}

// topColumns returns the columns that are not part of another. The schema is a tree, listed depth first.
func topColumns(schema []format.SchemaElement) (names []string, byName map[string]format.SchemaElement) {
	byName = map[string]format.SchemaElement{}
	nested := 0
	for _, element := range schema[min(1, len(schema)):] {
		if nested == 0 {
			names = append(names, element.Name)
			byName[element.Name] = element
		} else {
			nested--
		}
		nested += int(element.NumChildren.V)
	}
	return names, byName
}

// locate returns the group that holds a row, and the row's place in it.
func (f *File) locate(row int) (index, place int) {
	index = sort.Search(len(f.groups), func(i int) bool { return f.groups[i].firstRow > row }) - 1
	return index, row - f.groups[index].firstRow
}

// Name returns a row's path, which is empty if it is null.
func (f *File) Name(row int) (string, error) {
	index, place := f.locate(row)
	name, err := f.groups[index].paths.value(place)
	return string(name), err
}

// Tars returns a row's task and its solution. Each is nil if it is null.
func (f *File) Tars(row int) (task, solution []byte, err error) {
	index, place := f.locate(row)
	task, err = f.groups[index].tasks.value(place)
	if solutions := f.groups[index].solutions; err == nil && solutions != nil {
		solution, err = solutions.value(place)
	}
	// Without the copies, a task would keep its whole page in memory.
	return bytes.Clone(task), bytes.Clone(solution), err
}

// Unpack returns the task of a row's tars, under that path. Its errors are worded to follow "the archive".
func Unpack(ctx context.Context, path string, task, solution []byte) (*taskfs.Folder, error) {
	tars := [][]byte{task}
	if len(solution) > 0 {
		tars = append(tars, solution)
	}
	files, err := taskfs.OpenTar(ctx, path, Limits, tars...)
	if err == nil && !files.IsFile("task.toml") {
		return nil, errors.New("has no task.toml at its top")
	}
	return files, err
}
