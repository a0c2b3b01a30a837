package table

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"sort"
	"sync"

	"github.com/parquet-go/parquet-go/format"

	"github.com/gym-prepare/gym/internal/guard"
)

// chunk is one column of one row group.
type chunk struct {
	file       *File
	codec      format.CompressionCodec
	start, end int64
	rows       int
	optional   bool

	// The pages are found when the first value is asked for, so a shard never looks at another's row groups.
	findOnce   sync.Once
	pages      []*page
	dictionary *page
	// endErr is the error that ended the search for pages. A row beyond the last page gets it.
	endErr error
}

// page is what a page's header says.
type page struct {
	offset, length int64
	size           int
	checksum       uint32
	firstRow       int
	values         int
	encoding       format.Encoding
	// levels is the length of the definition levels in a page of version 2, which are never compressed. It is -1 in any other.
	levels     int
	compressed bool
}

func newChunk(file *File, meta *format.ColumnMetaData, rows int, optional bool) *chunk {
	start := meta.DataPageOffset
	if meta.DictionaryPageOffset > 0 {
		start = min(start, meta.DictionaryPageOffset)
	}
	return &chunk{file: file, codec: meta.Codec, start: start, end: start + meta.TotalCompressedSize, rows: rows, optional: optional}
}

// value returns the value of a row of the group, or nil if it is null. The bytes belong to the cache.
func (c *chunk) value(row int) ([]byte, error) {
	c.findOnce.Do(func() { c.endErr = c.findPages() })
	i := sort.Search(len(c.pages), func(i int) bool { return c.pages[i].firstRow+c.pages[i].values > row })
	if i == len(c.pages) {
		return nil, c.endErr
	}
	values, err := c.decoded(c.pages[i])
	if err != nil {
		return nil, err
	}
	return values[row-c.pages[i].firstRow], nil
}

// findPages reads the pages' headers. It returns why there are no more, which is io.ErrUnexpectedEOF after the last.
func (c *chunk) findPages() error {
	row := 0
	for offset := c.start; offset < c.end; {
		header, length, err := c.readHeader(offset)
		if err != nil {
			return err
		}
		next := &page{
			offset: offset + length, length: int64(header.CompressedPageSize), size: int(header.UncompressedPageSize),
			checksum: uint32(header.CRC), firstRow: row, levels: -1, compressed: true,
		}
		switch header.Type {
		case format.DictionaryPage:
			next.values, next.encoding = int(header.DictionaryPageHeader.V.NumValues), format.Plain
			c.dictionary = next
		case format.DataPage:
			next.values, next.encoding = int(header.DataPageHeader.V.NumValues), header.DataPageHeader.V.Encoding
		case format.DataPageV2:
			v2 := header.DataPageHeaderV2.V
			next.values, next.encoding = int(v2.NumValues), v2.Encoding
			next.levels = int(v2.RepetitionLevelsByteLength) + int(v2.DefinitionLevelsByteLength)
			next.compressed = !v2.IsCompressed.Valid || v2.IsCompressed.V
		}
		maxValues := c.rows - row
		if next == c.dictionary { // Arrow keeps values that no row uses
			maxValues = c.file.Rows + spareRows
		}
		if next.length < 0 || next.size < 0 || next.values < 0 || next.values > maxValues {
			return errImplausible
		}
		if next != c.dictionary && next.values > 0 {
			c.pages = append(c.pages, next)
			row += next.values
		}
		offset = next.offset + next.length
	}
	return io.ErrUnexpectedEOF
}

// readHeader returns a page's header and its length. The length is not stored, and statistics in the header
// can hold whole values, so it reads more and more bytes until the header decodes.
func (c *chunk) readHeader(offset int64) (*format.PageHeader, int64, error) {
	for window := int64(1 << 10); ; window *= 16 {
		encoded, err := c.file.read(offset, min(window, c.end-offset))
		if err != nil {
			return nil, 0, err
		}
		var header format.PageHeader
		length, err := decodeThrift(encoded, &header)
		if !errors.Is(err, io.ErrUnexpectedEOF) && !errors.Is(err, io.EOF) || window >= min(c.end-offset, maxFooter) {
			return &header, int64(length), err
		}
	}
}

// content returns a page's decompressed body and, for version 2, the levels that are stored before it.
func (c *chunk) content(p *page) (levels, body []byte, err error) {
	body, err = c.file.read(p.offset, p.length)
	switch {
	case err != nil:
		return nil, nil, err
	case p.checksum != 0 && p.checksum != crc32.ChecksumIEEE(body):
		return nil, nil, errors.New("its checksum is wrong")
	case p.levels > min(len(body), p.size):
		return nil, nil, errImplausible
	case p.levels > 0:
		levels, body = body[:p.levels], body[p.levels:]
	}
	if p.compressed && len(body) > 0 {
		body, err = decompress(c.codec, body, p.size-len(levels))
	}
	return levels, body, err
}

func (c *chunk) decoded(p *page) ([][]byte, error) {
	return c.file.pages.get(p, func() (values [][]byte, err error) {
		err = guard.Run(func() (err error) {
			values, err = c.decode(p)
			return err
		})
		return values, err
	})
}

// decode returns a page's values, with nil for each null.
func (c *chunk) decode(p *page) ([][]byte, error) {
	levels, body, err := c.content(p)
	if err != nil {
		return nil, err
	}
	if !c.optional || p == c.dictionary {
		return c.decodeValues(p.encoding, body, p.values)
	}
	if p.levels < 0 {
		// In a page of version 1, the levels come first, after their length.
		first, err := decodePlain(body, 1)
		if err != nil {
			return nil, err
		}
		levels, body = first[0], body[lengthSize+len(first[0]):]
	}
	defined, err := decodeRuns(levels, 1, p.values)
	if err != nil {
		return nil, err
	}
	count := 0
	for _, level := range defined {
		count += int(level)
	}
	present, err := c.decodeValues(p.encoding, body, count)
	if err != nil {
		return nil, err
	}
	values := make([][]byte, p.values)
	for i, level := range defined {
		if level == 1 {
			values[i], present = present[0], present[1:]
		}
	}
	return values, nil
}

func (c *chunk) decodeValues(encoding format.Encoding, body []byte, count int) ([][]byte, error) {
	switch {
	case count == 0:
		return nil, nil
	case encoding == format.Plain:
		return decodePlain(body, count)
	case encoding == format.DeltaLengthByteArray:
		return decodeDeltaLengths(body, count)
	case encoding == format.DeltaByteArray:
		return decodeDeltaStrings(body, count)
	case c.dictionary != nil && (encoding == format.RLEDictionary || encoding == format.PlainDictionary): //nolint:staticcheck // older files have it
		dictionary, err := c.decoded(c.dictionary)
		if err != nil {
			return nil, err
		}
		return decodeIndexes(body, count, dictionary)
	}
	return nil, fmt.Errorf("it has the encoding %v", encoding)
}
