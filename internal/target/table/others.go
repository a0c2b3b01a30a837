package table

import (
	"cmp"
	"errors"
	"io"
	"math"
	"os"
	"strings"

	"github.com/parquet-go/parquet-go"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/guard"
)

// otherColumns reads, for an export, the columns of a file that are not the task's. They may be of any type, so the library decodes them.
type otherColumns struct {
	file    *File
	opened  *os.File
	library *parquet.File
	// cursors are those of one row group, by the path of their column.
	group   int
	cursors map[string]*columnCursor
}

func openOthers(file *File) (*otherColumns, error) {
	o := &otherColumns{file: file, cursors: map[string]*columnCursor{}}
	err := guard.Run(func() (err error) {
		if o.opened, err = file.open(); err == nil {
			o.library, err = parquet.OpenFile(o.opened, file.info.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
		}
		return err
	})
	if err != nil {
		o.close()
		return nil, ReadError{errors.New(display.Sprintf("%s: %s", file.Path, err.Error()))}
	}
	return o, nil
}

func (o *otherColumns) close() {
	if o != nil {
		_ = o.opened.Close() // nothing was written
	}
}

// cell returns a row's values in a column, or nil if the file has no such column.
func (o *otherColumns) cell(path []string, row int) (cell []parquet.Value, err error) {
	leaf, found := o.library.Schema().Lookup(path...)
	if !found {
		return nil, nil
	}
	group, place := o.file.locate(row)
	if group != o.group {
		o.group = group
		clear(o.cursors)
	}
	name := strings.Join(path, "\x00")
	err = guard.Run(func() (err error) {
		if o.cursors[name] == nil {
			if err := o.checkPages(leaf.ColumnIndex); err != nil {
				return err
			}
			o.cursors[name] = &columnCursor{values: parquet.NewColumnChunkValueReader(o.library.RowGroups()[group].ColumnChunks()[leaf.ColumnIndex])}
		}
		cell, err = o.cursors[name].read(place)
		return err
	})
	if err != nil {
		return nil, ReadError{errors.New(display.Sprintf("%s: the column %q cannot be read (%s); export to a folder, which needs no other column",
			o.file.Path, strings.Join(path, "."), err.Error()))}
	}
	return cell, nil
}

// checkPages makes sure that each page of a column decompresses to its size. On a damaged one, the library may never return.
func (o *otherColumns) checkPages(column int) error {
	c := newChunk(o.file, &o.library.Metadata().RowGroups[o.group].Columns[column].MetaData, math.MaxInt32, false)
	if err := c.findPages(); !errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	if c.dictionary != nil {
		c.pages = append(c.pages, c.dictionary)
	}
	for _, p := range c.pages {
		if _, _, err := c.content(p); err != nil {
			return err
		}
	}
	return nil
}

// columnCursor goes forward through the rows of one column.
type columnCursor struct {
	values parquet.ValueReader
	// row counts the rows that were read, and ahead holds the first value of the next.
	row   int
	ahead []parquet.Value
}

func (c *columnCursor) read(row int) (cell []parquet.Value, err error) {
	for ; c.row <= row && err == nil; c.row++ {
		cell, err = c.next()
	}
	return cell, err
}

// next returns the next row's values. A list has several, and only the first has the repetition level 0.
func (c *columnCursor) next() ([]parquet.Value, error) {
	cell := c.ahead
	for c.ahead = nil; c.ahead == nil; {
		var one [1]parquet.Value
		n, err := c.values.ReadValues(one[:])
		switch {
		case n == 0 && errors.Is(err, io.EOF) && cell != nil:
			return cell, nil
		case n == 0:
			return nil, cmp.Or(err, io.ErrNoProgress)
		case one[0].RepetitionLevel() == 0 && cell != nil:
			c.ahead = []parquet.Value{one[0].Clone()}
		default:
			cell = append(cell, one[0].Clone())
		}
	}
	return cell, nil
}
