package table

import (
	"encoding/base64"
	"errors"
	"io"
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/encoding"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/guard"
)

// groupBytes is the size at which a row group ends. The writer holds one in memory.
const groupBytes = 32 << 20

// Row is a task to be written.
type Row struct {
	Path string
	// Task and Solution are tars. Solution is nil unless From has a column of solutions.
	Task, Solution []byte
	// From, if set, is the source file, whose other columns are copied from row Index. Its rows must be written in order.
	From  *File
	Index int
}

// Writer writes rows to a new Parquet file.
type Writer struct {
	writer *parquet.GenericWriter[any]
	// leaves holds the path of each column that has values.
	leaves  [][]string
	others  *otherColumns
	pending int
}

// NewWriter starts a file that has every column of the sources. Root is as in File.
func NewWriter(to io.Writer, sources []*File, root []byte) (w *Writer, err error) {
	err = catchPanic(func() (err error) {
		w, err = newWriter(to, sources, root)
		return err
	})
	return w, err
}

// catchPanic turns a panic into an error, since that is how the library refuses a source's odd schema or value.
func catchPanic(write func() error) error {
	err := guard.Run(write)
	if crash, crashed := errors.AsType[*guard.Crash](err); crashed {
		return errors.New(display.Sprintf("the source's other columns cannot be written (%s); export to a folder, which needs none", crash.Cause))
	}
	return err
}

func newWriter(to io.Writer, sources []*File, root []byte) (*Writer, error) {
	columns, err := unionOf(sources)
	if err != nil {
		return nil, err
	}
	schema := parquet.NewSchema("schema", columns)
	options := []parquet.WriterOption{
		schema,
		parquet.Compression(&parquet.Zstd),
		parquet.DefaultEncoding(&parquet.Plain),
		parquet.DataPageStatistics(false),
	}
	for _, name := range []string{taskColumn, solutionColumn} {
		options = append(options, parquet.SkipPageBounds(name)) // they would be whole tars
	}
	if root != nil {
		options = append(options, parquet.KeyValueMetadata(rootKey, base64.StdEncoding.EncodeToString(root)))
	}
	return &Writer{writer: parquet.NewGenericWriter[any](to, options...), leaves: schema.Columns()}, nil
}

// Write adds a row.
func (w *Writer) Write(row Row) error {
	return catchPanic(func() error { return w.write(row) })
}

func (w *Writer) write(row Row) (err error) {
	if row.From != nil && (w.others == nil || w.others.file != row.From) {
		w.others.close()
		if w.others, err = openOthers(row.From); err != nil {
			return err
		}
	}
	own := map[string][]byte{pathColumn: []byte(row.Path), taskColumn: row.Task, solutionColumn: row.Solution}
	var values parquet.Row
	for column, path := range w.leaves {
		var cell []parquet.Value
		if content, isOwn := own[path[0]]; !isOwn {
			if cell, err = w.others.cell(path, row.Index); err != nil {
				return err
			}
		} else if content != nil {
			cell = []parquet.Value{parquet.ByteArrayValue(content).Level(0, 1, column)}
		}
		if cell == nil {
			cell = []parquet.Value{parquet.NullValue()}
		}
		for _, value := range cell {
			values = append(values, value.Level(value.RepetitionLevel(), value.DefinitionLevel(), column))
			if value.Kind() == parquet.ByteArray {
				w.pending += len(value.ByteArray())
			}
		}
	}
	if _, err := w.writer.WriteRows([]parquet.Row{values}); err != nil || w.pending < groupBytes {
		return err
	}
	w.pending = 0
	return w.writer.Flush()
}

// Close writes the footer.
func (w *Writer) Close() error {
	w.others.close()
	return catchPanic(w.writer.Close)
}

// columns is a group that keeps the order of its fields, where parquet.Group sorts them.
type columns struct {
	parquet.Group
	order []string
}

func (c *columns) Fields() []parquet.Field {
	fields := c.Group.Fields()
	slices.SortFunc(fields, func(a, b parquet.Field) int { return slices.Index(c.order, a.Name()) - slices.Index(c.order, b.Name()) })
	return fields
}

func (c *columns) add(name string, node parquet.Node) {
	if c.Group[name] == nil {
		c.Group[name] = node
		c.order = append(c.order, name)
	}
}

// typeOnly hides a source column's encoding and codec, as the library can mistake the levels' encoding for the values'.
type typeOnly struct{ parquet.Field }

func (typeOnly) Encoding() encoding.Encoding { return nil }
func (typeOnly) Compression() compress.Codec { return nil }

func (t typeOnly) Fields() (fields []parquet.Field) {
	for _, field := range t.Field.Fields() {
		fields = append(fields, typeOnly{field})
	}
	return fields
}

// unionOf returns the columns of all sources. One that a source lacks is null in its rows.
func unionOf(sources []*File) (*columns, error) {
	bytes := parquet.Optional(parquet.Leaf(parquet.ByteArrayType))
	own := map[string]parquet.Node{pathColumn: parquet.Optional(parquet.String()), taskColumn: bytes, solutionColumn: bytes}
	union, users := &columns{Group: parquet.Group{}}, map[string]int{}
	for _, source := range sources {
		others, err := openOthers(source)
		if err != nil {
			return nil, err
		}
		others.close()
		for _, field := range others.library.Schema().Fields() {
			name := field.Name()
			users[name]++
			if own[name] != nil {
				union.add(name, own[name])
			} else if union.add(name, typeOnly{field}); !parquet.EqualNodes(union.Group[name], field) {
				return nil, mismatch(name)
			}
		}
	}
	for name, count := range users {
		if count < len(sources) && union.Group[name].Required() {
			return nil, mismatch(name)
		}
	}
	union.add(pathColumn, own[pathColumn])
	union.add(taskColumn, own[taskColumn])
	return union, nil
}

func mismatch(column string) error {
	return errors.New(display.Sprintf("the files disagree on the column %q, so one file cannot hold them; export each by itself, or all to a folder", column))
}
