package table

import (
	"bytes"
	"fmt"
	"io"
	"sync"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"
)

// decompressors fill a buffer of the size that a page's header gives, and return how much they wrote. None writes more.
var decompressors = map[format.CompressionCodec]func(into, packed []byte) (int, error){
	format.Uncompressed: func(into, packed []byte) (int, error) { return io.ReadFull(bytes.NewReader(packed), into) },
	format.Lz4Raw:       func(into, packed []byte) (int, error) { return lz4.UncompressBlock(packed, into) },
	format.Brotli: func(into, packed []byte) (int, error) {
		return io.ReadFull(brotli.NewReader(bytes.NewReader(packed)), into)
	},
	format.Gzip: func(into, packed []byte) (int, error) {
		inflated, err := gzip.NewReader(bytes.NewReader(packed))
		if err != nil {
			return 0, err
		}
		return io.ReadFull(inflated, into)
	},
	format.Snappy: func(into, packed []byte) (int, error) {
		if size, err := snappy.DecodedLen(packed); err != nil || size != len(into) {
			return 0, err
		}
		written, err := snappy.Decode(into, packed)
		return len(written), err
	},
	format.Zstd: func(into, packed []byte) (int, error) {
		written, err := zstdDecoder().DecodeAll(packed, into[:0])
		return len(written), err
	},
}

var zstdDecoder = sync.OnceValue(func() *zstd.Decoder {
	decoder, _ := zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true)) // the options are sound
	return decoder
})

func decompress(codec format.CompressionCodec, packed []byte, size int) ([]byte, error) {
	if decompressors[codec] == nil {
		return nil, fmt.Errorf("it is compressed with %v", codec)
	}
	into := make([]byte, size)
	written, err := decompressors[codec](into, packed)
	if err == nil && written != size {
		err = errImplausible
	}
	return into, err
}
