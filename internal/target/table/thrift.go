package table

import (
	"errors"

	"github.com/parquet-go/parquet-go/encoding/thrift"

	"github.com/gym-prepare/gym/internal/guard"
)

// maxOpen bounds the structures that are announced but not yet read. That bounds both memory and depth.
const maxOpen = 1 << 18

var errImplausible = errors.New("it announces more than it can hold")

// decodeThrift reads a footer or a page header from the start of encoded, and returns its length.
func decodeThrift(encoded []byte, into any) (int, error) {
	reader := &boundedReader{trustingReader: new(thrift.CompactProtocol).NewReaderFromBytes(encoded), size: len(encoded)}
	err := guard.Run(func() error { return thrift.NewDecoder(reader).Decode(into) })
	return reader.BytesRead(), err
}

// trustingReader lets boundedReader embed thrift.Reader. A field named Reader would hide the method Reader.
type trustingReader = thrift.Reader

// boundedReader refuses an implausible length before the decoder allocates memory for it.
type boundedReader struct {
	trustingReader
	size int
	open int
}

func (r *boundedReader) ReadField() (thrift.Field, error) {
	field, err := r.trustingReader.ReadField()
	switch field.Type {
	case thrift.STOP:
		r.open--
	case thrift.STRUCT:
		r.open++
	case thrift.SET, thrift.MAP: // Parquet has neither
		err = errImplausible
	}
	if r.open > maxOpen {
		err = errImplausible
	}
	return field, err
}

func (r *boundedReader) ReadList() (thrift.List, error) {
	list, err := r.trustingReader.ReadList()
	if list.Type == thrift.STRUCT {
		r.open += int(list.Size)
	}
	nested := list.Type == thrift.LIST || list.Type == thrift.SET || list.Type == thrift.MAP
	if nested || r.open > maxOpen || int(list.Size) > r.size-r.BytesRead() {
		err = errImplausible
	}
	return list, err
}
