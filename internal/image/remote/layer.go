package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
)

// maxFruitlessResumes ends a download that keeps breaking off without getting any further.
const maxFruitlessResumes = 3

// Layer is one layer of an image, as the manifest describes it.
type Layer struct {
	Digest string `json:"digest"`
	// Size is the number of bytes as stored, which are usually compressed.
	Size      int64  `json:"size"`
	MediaType string `json:"mediaType"`
}

// OpenLayer streams a layer of ref's repository, as stored. The stream yields
// exactly layer.Size bytes or fails, and the caller verifies their digest.
//
// A download may take any time, as long as it does not stall. One that breaks
// off is resumed. It holds one of the host's jobs only until the answer begins,
// so the caller decides how many layers are open at once.
func (c *Client) OpenLayer(ctx context.Context, ref Reference, layer Layer) (io.ReadCloser, error) {
	if digest.Digest(layer.Digest).Validate() != nil || layer.Size < 0 {
		return nil, fail(ErrUnreachable, "its manifest names a layer that is not valid")
	}
	d := &download{ctx: ctx, client: c, ref: ref, layer: layer}
	if err := d.connect(); err != nil {
		return nil, err
	}
	return d, nil
}

// download is one layer on its way, over as many connections as that takes.
type download struct {
	ctx    context.Context
	client *Client
	ref    Reference
	layer  Layer

	// body is the current answer. It is nil after a break, until the next Read resumes.
	body io.ReadCloser
	// delivered counts the bytes that the caller has.
	delivered int64
	// repeated counts those of them that body has yet to send again, because its server ignores Range.
	repeated int64
	// fruitless counts the breaks since the caller last got a byte.
	fruitless int
	// err ends the download.
	err error
}

func (d *download) Read(buffer []byte) (int, error) {
	for d.err == nil && len(buffer) > 0 {
		switch {
		case d.delivered == d.layer.Size:
			d.err = io.EOF
		case d.body == nil:
			d.err = d.connect()
		default:
			count := d.receive(buffer)
			if count > 0 {
				return count, nil
			}
		}
	}
	return 0, d.err
}

// receive reads from the current answer, and returns how many bytes of buffer are new to the caller.
func (d *download) receive(buffer []byte) int {
	var count int
	var err error
	if d.repeated > 0 {
		_, err = io.CopyN(io.Discard, d.body, d.repeated)
		d.repeated = 0
	} else {
		count, err = d.body.Read(buffer[:min(int64(len(buffer)), d.layer.Size-d.delivered)])
	}
	if count > 0 {
		d.delivered += int64(count)
		d.fruitless = 0
	}
	if err != nil && d.delivered < d.layer.Size {
		d.brokeOff(err)
	}
	return count
}

// brokeOff drops the current answer, and ends the download unless it is worth resuming.
func (d *download) brokeOff(cause error) {
	d.disconnect()
	d.fruitless++
	switch {
	case d.ctx.Err() != nil:
		d.err = d.ctx.Err()
	case d.fruitless > maxFruitlessResumes:
		d.err = fail(ErrUnreachable, "a layer keeps breaking off: %v", networkFailure(cause))
	}
}

func (d *download) Close() error {
	d.disconnect()
	d.err = io.ErrClosedPipe
	return nil
}

func (d *download) disconnect() {
	if d.body != nil {
		_ = d.body.Close()
		d.body = nil
	}
}

// connect asks for the bytes that the caller does not have yet.
func (d *download) connect() error {
	_, err := d.client.read(d.ctx, d.ref, func(s *session) error {
		reply, err := s.loggedIn(d.ctx, func() (answer, error) { return s.openBlob(d.ctx, d.layer.Digest, d.delivered) })
		if err != nil {
			return err
		}
		return d.accept(reply)
	})
	if errors.Is(err, ErrNotFound) {
		return fail(ErrNotFound, "the registry has its manifest, but not its layer %s", d.layer.Digest)
	}
	return err
}

func (d *download) accept(reply answer) error {
	switch reply.status {
	case http.StatusOK:
		d.repeated = d.delivered
	case http.StatusPartialContent:
		if !strings.HasPrefix(reply.header.Get("Content-Range"), fmt.Sprintf("bytes %d-", d.delivered)) {
			_ = reply.stream.Close()
			return fail(ErrUnreachable, "the registry sent another part of a layer than was asked for")
		}
		d.repeated = 0
	case http.StatusRequestedRangeNotSatisfiable:
		return fail(ErrUnreachable, "a layer is shorter than its manifest says")
	default:
		return reply.failure()
	}
	d.body = reply.stream
	return nil
}

// openBlob asks for a blob from offset on. Only a successful answer has a stream.
func (s *session) openBlob(ctx context.Context, digest string, offset int64) (answer, error) {
	// Without Accept-Encoding, net/http would unpack a blob that a server labels as gzip.
	header := http.Header{"Accept-Encoding": {"identity"}}
	if offset > 0 {
		header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	watch := newWatchdog(ctx, s.host.timeout)
	reply, err := s.open(watch.ctx, http.MethodGet, "blobs/"+digest, header)
	if err != nil {
		defer watch.cancel(nil)
		return answer{}, watch.explain(err)
	}
	watch.timer.Stop()
	reply.stream = watchedBody{reply.stream, watch}
	if reply.status != http.StatusOK && reply.status != http.StatusPartialContent {
		_ = reply.stream.Close()
		reply.stream = nil
	}
	return reply, nil
}

// watchdog cancels a request that makes no progress while its timer runs.
type watchdog struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	timer   *time.Timer
	timeout time.Duration
}

// newWatchdog returns a watchdog whose timer is running.
func newWatchdog(ctx context.Context, timeout time.Duration) *watchdog {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(timeout, func() { cancel(context.DeadlineExceeded) })
	return &watchdog{ctx: ctx, cancel: cancel, timer: timer, timeout: timeout}
}

// explain returns a timeout in place of err if it was the watchdog that ended the request.
func (w *watchdog) explain(err error) error {
	if err != nil && errors.Is(context.Cause(w.ctx), context.DeadlineExceeded) {
		return networkFailure(context.DeadlineExceeded)
	}
	return err
}

// watchedBody runs the watchdog only during a Read, so a slow consumer is not taken for a stall.
type watchedBody struct {
	body  io.ReadCloser
	watch *watchdog
}

func (b watchedBody) Read(buffer []byte) (int, error) {
	b.watch.timer.Reset(b.watch.timeout)
	defer b.watch.timer.Stop()
	count, err := b.body.Read(buffer)
	return count, b.watch.explain(err)
}

func (b watchedBody) Close() error {
	defer b.watch.cancel(nil)
	return b.body.Close()
}
