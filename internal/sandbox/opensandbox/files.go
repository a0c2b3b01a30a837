package opensandbox

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"strings"
	"time"

	sdk "github.com/alibaba/OpenSandbox/sdks/sandbox/go"

	"github.com/gym-prepare/gym/internal/sandbox"
)

const (
	// maxHeld is the size up to which an upload is held in memory, so that it can be sent again.
	maxHeld = 256 << 10
	// slowestUpload, in bytes a second, gives a large upload more time than other requests.
	slowestUpload = 100 << 10
)

// Upload implements sandbox.Sandbox.
func (b *box) Upload(ctx context.Context, path string, mode fs.FileMode, content io.Reader, size int64) error {
	if err := b.checkPath(path); err != nil {
		return err
	}
	source, err := rereadable(content, size)
	if err != nil {
		return err
	}
	options := sdk.UploadFileOptions{Metadata: sdk.FileMetadata{Path: path, Mode: sdk.OctalMode(mode.Perm())}}
	timeout := b.server.settings.Connection.RequestTimeout + time.Duration(size/slowestUpload)*time.Second
	upload := func(content io.Reader) error {
		return withTimeout(ctx, timeout, func(ctx context.Context) error { return b.transfers.UploadFile(ctx, content, options) })
	}
	if source == nil {
		err = upload(io.LimitReader(content, size))
	} else {
		err = b.retryWhileAlive(ctx, func() error { return upload(io.NewSectionReader(source, 0, size)) })
	}
	return b.explainTransfer(ctx, "upload", path, err)
}

// rereadable returns content in a form that each attempt can read from its start, or nil for a large stream.
func rereadable(content io.Reader, size int64) (io.ReaderAt, error) {
	file, ok := content.(interface {
		io.ReaderAt
		io.Seeker
	})
	if ok {
		// Seeking fails on a pipe.
		if offset, err := file.Seek(0, io.SeekCurrent); err == nil {
			return io.NewSectionReader(file, offset, size), nil
		}
	}
	if size > maxHeld {
		return nil, nil
	}
	held := make([]byte, size)
	_, err := io.ReadFull(content, held)
	return bytes.NewReader(held), err
}

// Download implements sandbox.Sandbox.
func (b *box) Download(ctx context.Context, path string) (io.ReadCloser, error) {
	if err := b.checkPath(path); err != nil {
		return nil, err
	}
	var file io.ReadCloser
	err := b.retryWhileAlive(ctx, func() error {
		// The timeout is for the answer to begin. Only ctx bounds the reading of it.
		reading, cancel := context.WithCancelCause(ctx)
		timer := time.AfterFunc(b.server.settings.Connection.RequestTimeout, func() { cancel(context.DeadlineExceeded) })
		body, err := b.transfers.DownloadFile(reading, path, "")
		timer.Stop()
		if err != nil {
			cancel(nil)
			return err
		}
		file = &download{ctx: ctx, box: b, path: path, body: body, cancel: cancel}
		return nil
	})
	return file, b.explainTransfer(ctx, "download", path, err)
}

// download is a file on its way from a sandbox.
type download struct {
	ctx    context.Context
	box    *box
	path   string
	body   io.ReadCloser
	cancel context.CancelCauseFunc
}

func (d *download) Read(buffer []byte) (int, error) {
	n, err := d.body.Read(buffer)
	if errors.Is(err, io.EOF) {
		return n, io.EOF
	}
	return n, d.box.explainTransfer(d.ctx, "download", d.path, err)
}

func (d *download) Close() error {
	defer d.cancel(nil)
	return d.body.Close()
}

func (b *box) explainTransfer(ctx context.Context, verb, path string, err error) error {
	answer := answerOf(err).Response
	switch {
	// The server also answers 404, for a sandbox that is gone. That must not pass for a verifier that wrote no reward.
	case answer.Code == codeFileNotFound:
		return &fs.PathError{Op: verb, Path: path, Err: fs.ErrNotExist}
	case answer.Code == codeRuntimeError && strings.HasSuffix(answer.Message, "permission denied"):
		return &fs.PathError{Op: verb, Path: path, Err: fs.ErrPermission}
	}
	return b.server.explain(ctx, verb+" "+path, err)
}

// checkPath refuses a path that execd would take for another: it expands variables, and has no escape.
func (b *box) checkPath(path string) error {
	if strings.Contains(path, "$") {
		return b.server.fail(sandbox.ErrUnsupported, "OpenSandbox takes the $ in the path %s for a variable", path)
	}
	return nil
}
