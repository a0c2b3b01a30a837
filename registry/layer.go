package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/types"
)

// maxResumesInARow ends a download that keeps breaking off without getting any further.
const maxResumesInARow = 3

// Layer is a layer of an image, or its config, as the manifest describes it.
type Layer struct {
	Digest string `json:"digest"`
	// Size is the number of bytes as stored, which are usually compressed.
	Size      int64  `json:"size"`
	MediaType string `json:"mediaType"`
}

// IsForeign reports whether the layer is kept outside any registry, as those of old Windows images are.
func (l Layer) IsForeign() bool { return !types.MediaType(l.MediaType).IsDistributable() }

// OpenLayer streams a layer of ref's repository, as stored. The stream yields
// exactly layer.Size bytes or fails, and the caller verifies their digest.
//
// A download may take any time, as long as it does not stall. One that breaks
// off is resumed. It holds one of the host's jobs only until the answer begins,
// so the caller decides how many layers are open at once.
func (c *Client) OpenLayer(ctx context.Context, ref Reference, layer Layer) (io.ReadCloser, error) {
	if !isValidDigest(layer.Digest) || layer.Size < 0 {
		return nil, fail(ErrUnreachable, "its manifest names a layer that is not valid")
	}
	d := &download{ctx: ctx, client: c, ref: ref, layer: layer}
	if err := d.connect(); err != nil {
		return nil, err
	}
	return d, nil
}

// download streams one layer, over as many connections as that takes.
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
	// breaks counts how often the answer has broken off since the caller last got a byte.
	breaks int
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
		d.breaks = 0
	}
	if err != nil && d.delivered < d.layer.Size {
		d.brokeOff(err)
	}
	return count
}

// brokeOff drops the current answer, and ends the download unless it is worth resuming.
func (d *download) brokeOff(cause error) {
	d.disconnect()
	d.breaks++
	switch {
	case d.ctx.Err() != nil:
		d.err = d.ctx.Err()
	case d.breaks > maxResumesInARow:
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
	s := d.client.newSession(d.ref)
	_, err := s.run(d.ctx, func() error {
		err := d.request(s)
		if errors.Is(err, ErrNotFound) {
			return fail(ErrNotFound, "the registry has its manifest, but not its layer %s", d.layer.Digest).fix("push the image again")
		}
		return err
	})
	return err
}

func (d *download) request(s *session) error {
	// Without Accept-Encoding, net/http would unpack a blob that a server labels as gzip.
	header := http.Header{"Accept-Encoding": {"identity"}}
	if d.delivered > 0 {
		header.Set("Range", fmt.Sprintf("bytes=%d-", d.delivered))
	}
	response, err := s.open(d.ctx, http.MethodGet, "blobs/"+d.layer.Digest, header)
	if err != nil {
		return err
	}
	switch {
	case response.StatusCode == http.StatusOK:
		d.repeated = d.delivered
	case response.StatusCode == http.StatusRequestedRangeNotSatisfiable:
		defer response.Body.Close()
		return fail(ErrUnreachable, "a layer is shorter than its manifest says").fix("push the image again")
	case response.StatusCode != http.StatusPartialContent:
		defer response.Body.Close()
		return s.judge(d.ctx, s.readRefusal(response))
	case !strings.HasPrefix(response.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", d.delivered)):
		defer response.Body.Close()
		return fail(ErrUnreachable, "the registry sent another part of a layer than was asked for")
	}
	d.body = response.Body
	return nil
}
