package rootfs

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"
)

const (
	// readSize keeps the calls into the network and the hash few.
	readSize = 256 << 10
	// maxWindow is the most memory that zstd's own decoder grants a stream unless told otherwise.
	maxWindow = 128 << 20
	// maxPadding is how much is unpacked after the end of a tar, to reach the checksum that follows it.
	maxPadding = 1 << 20
)

var errDigest = errors.New("a layer does not match its digest")

// readLayer returns the encoded index of a layer as a registry stores it. A
// refusal is returned only for content that matches the digest.
func readLayer(ctx context.Context, stored io.Reader, want digest.Digest) ([]byte, error) {
	verifier := want.Verifier()
	source := &stickyReader{reader: io.TeeReader(stored, verifier)}
	encoded, unpackErr := decompressAndUnpack(ctx, bufio.NewReaderSize(source, readSize))
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if _, err := io.Copy(io.Discard, source); err != nil {
		return nil, err
	}
	switch {
	case !verifier.Verified():
		return nil, errDigest
	case unpackErr == nil || errors.Is(unpackErr, ErrTooLarge):
		return encoded, unpackErr
	case errors.Is(unpackErr, io.ErrUnexpectedEOF):
		return nil, malformed("a layer is cut short")
	}
	return nil, malformed("a layer cannot be unpacked: %v", unpackErr)
}

// decompressAndUnpack tells the compression by the first bytes, as engines do: a media type may be wrong.
func decompressAndUnpack(ctx context.Context, source *bufio.Reader) ([]byte, error) {
	var stream io.Reader = source
	start, _ := source.Peek(zstd.HeaderMaxSize)
	switch {
	case bytes.HasPrefix(start, []byte{0x1f, 0x8b}):
		inflated, err := gzip.NewReader(source)
		if err != nil {
			return nil, err
		}
		stream = inflated
	case new(zstd.Header).Decode(start) == nil:
		decoder, err := zstd.NewReader(source, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, err
		}
		defer decoder.Close()
		stream = decoder
	}

	stream = &boundedReader{ctx: ctx, reader: stream}
	encoded, err := unpack(stream)
	if err != nil {
		return nil, err
	}
	_, err = io.Copy(io.Discard, io.LimitReader(stream, maxPadding))
	return encoded, err
}

// stickyReader repeats its first error, so that a broken download is not mistaken for a broken layer.
type stickyReader struct {
	reader io.Reader
	err    error
}

func (r *stickyReader) Read(buffer []byte) (count int, err error) {
	if r.err == nil {
		count, r.err = r.reader.Read(buffer)
	}
	return count, r.err
}

// boundedReader ends an unpacked stream at the size limit, which a tar can pass with nothing but headers.
// It also ends it at an interrupt, since a decompression bomb can run for long without reading from the network.
type boundedReader struct {
	ctx    context.Context
	reader io.Reader
	used   usage
}

func (r *boundedReader) Read(buffer []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	if err := r.used.check(); err != nil {
		return 0, err
	}
	count, err := r.reader.Read(buffer)
	r.used.unpacked += int64(count)
	return count, err
}
