package table

import (
	"encoding/binary"
	"io"
	"math"
	"slices"
)

// This file decodes Parquet's encodings of byte arrays. Each function is told how many
// values there are, and makes room for no more, whatever the data announces.

// lengthSize is the size of the length before a plain value, and before a page's levels.
const lengthSize = 4

func decodePlain(data []byte, count int) ([][]byte, error) {
	if count > len(data)/lengthSize {
		return nil, io.ErrUnexpectedEOF
	}
	values := make([][]byte, count)
	for i := range values {
		if len(data) < lengthSize || int(binary.LittleEndian.Uint32(data)) > len(data)-lengthSize {
			return nil, io.ErrUnexpectedEOF
		}
		end := lengthSize + int(binary.LittleEndian.Uint32(data))
		values[i], data = data[lengthSize:end], data[end:]
	}
	return values, nil
}

func decodeIndexes(data []byte, count int, dictionary [][]byte) ([][]byte, error) {
	if len(data) == 0 {
		return nil, io.ErrUnexpectedEOF
	}
	indexes, err := decodeRuns(data[1:], int(data[0]), count)
	values := make([][]byte, len(indexes))
	for i, index := range indexes {
		if int(index) >= len(dictionary) {
			return nil, errImplausible
		}
		values[i] = dictionary[index]
	}
	return values, err
}

// decodeRuns decodes the hybrid of run lengths and packed bits.
func decodeRuns(data []byte, width, count int) ([]uint32, error) {
	in := cursor{data: data}
	values := make([]uint32, 0, count)
	for len(values) < count && in.err == nil {
		header := in.unsigned()
		length := int(min(header>>1, uint64(count)))
		if header&1 == 1 {
			values = in.unpack(values, width, min(8*length, count-len(values)), length*width)
			continue
		}
		repeated := in.unpack(nil, width, 1, (width+7)/8)
		values = append(values, slices.Repeat(repeated, min(length, count-len(values)))...)
	}
	return values, in.err
}

func decodeDeltaLengths(data []byte, count int) ([][]byte, error) {
	in := cursor{data: data}
	lengths := in.deltas(count)
	values := make([][]byte, len(lengths))
	for i, length := range lengths {
		values[i] = in.take(int(length))
	}
	return values, in.err
}

// decodeDeltaStrings decodes values that each start with a part of the one before.
func decodeDeltaStrings(data []byte, count int) ([][]byte, error) {
	in := cursor{data: data}
	prefixes := in.deltas(count)
	if in.err != nil {
		return nil, in.err
	}
	values, err := decodeDeltaLengths(in.data, count)
	var previous []byte
	total := 0
	for i := 0; err == nil && i < count; i++ {
		if total += int(prefixes[i]); int(prefixes[i]) > len(previous) || total > math.MaxInt32 {
			return nil, errImplausible
		}
		if prefixes[i] > 0 {
			values[i] = slices.Concat(previous[:prefixes[i]], values[i])
		}
		previous = values[i]
	}
	return values, err
}

// cursor reads from the start of data. After its first error it gives nothing more.
type cursor struct {
	data []byte
	err  error
}

func (c *cursor) fail() { c.data, c.err = nil, io.ErrUnexpectedEOF }

func (c *cursor) take(length int) (taken []byte) {
	if length > len(c.data) {
		c.fail()
		return nil
	}
	taken, c.data = c.data[:length], c.data[length:]
	return taken
}

func (c *cursor) unsigned() uint64 {
	value, length := binary.Uvarint(c.data)
	if length <= 0 {
		c.fail()
		return 0
	}
	c.data = c.data[length:]
	return value
}

// signed reads a zigzag number. Sums of these wrap around, as the format intends.
func (c *cursor) signed() uint32 {
	value := c.unsigned()
	return uint32(value>>1) ^ -uint32(value&1)
}

// unpack appends count values of width bits each. They take length bytes with their padding, which the last ones may lack.
func (c *cursor) unpack(values []uint32, width, count, length int) []uint32 {
	packed := c.take(min(length, len(c.data)))
	if c.err != nil || width > 32 || count*width > 8*len(packed) {
		c.fail()
		return values
	}
	for i := range count {
		var window [8]byte
		copy(window[:], packed[i*width/8:])
		values = append(values, uint32(binary.LittleEndian.Uint64(window[:])>>(i*width%8)&(1<<width-1)))
	}
	return values
}

// deltas reads count numbers, which are written as blocks of packed differences.
func (c *cursor) deltas(count int) []uint32 {
	blockSize, parts, total := c.unsigned(), c.unsigned(), c.unsigned()
	if total != uint64(count) || parts == 0 || parts > blockSize || blockSize > math.MaxInt32 {
		c.fail()
		return nil
	}
	partSize := int(blockSize / parts)
	values := append(make([]uint32, 0, count), c.signed())
	for len(values) < count && c.err == nil {
		least, first := c.signed(), len(values)
		for _, width := range c.take(int(parts)) {
			if len(values) < count {
				values = c.unpack(values, int(width), min(partSize, count-len(values)), partSize*int(width)/8)
			}
		}
		for i := first; i < len(values); i++ {
			values[i] += values[i-1] + least
		}
	}
	return values
}
