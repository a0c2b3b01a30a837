package docker

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/gym-prepare/gym/internal/shell"
)

// Files travel through commands, and not through the engine's archive calls.
// Those act as the host's root, where the cluster acts as the image's user.

// The statuses by which the scripts below say what went wrong.
const (
	statusCannotWrite = 41
	statusNoFile      = 42
	statusCannotRead  = 43
)

// maxInline is the largest upload that travels in the command's own text. Escaped, it fits one argument.
const maxInline = 24 << 10

// Upload writes a file as the image's user.
func (r *runner) Upload(ctx context.Context, file string, mode fs.FileMode, content io.Reader, size int64) error {
	asked := request{plainShell: true, readsInput: size > maxInline}
	producer := "cat"
	if !asked.readsInput {
		small := make([]byte, size)
		if _, err := io.ReadFull(content, small); err != nil {
			return err
		}
		producer = "printf -- " + printfFormat(small)
	}
	asked.script = fmt.Sprintf("[ -d %[1]s ] || mkdir -p -- %[1]s && true >%[2]s || exit %[3]d\n%[4]s >%[2]s && chmod %[5]o -- %[2]s",
		shell.Quote(path.Dir(file)), shell.Quote(file), statusCannotWrite, producer, mode.Perm())
	started, err := r.begin(ctx, asked)
	if err != nil {
		return err
	}
	var sending error
	if asked.readsInput {
		sending = started.session.feed(ctx, content, size)
	}
	result, err := started.Wait(ctx)
	said := strings.TrimSpace(string(result.Output))
	switch {
	case result.Status == statusCannotWrite:
		return fmt.Errorf("%w: %s", fs.ErrPermission, said)
	case sending != nil || err != nil:
		return cmp.Or(context.Cause(r.life), sending, err)
	case result.Status != 0:
		return fmt.Errorf("writing %s ended with status %d: %s", file, result.Status, said)
	}
	return nil
}

// printfFormat returns a quoted word from which printf makes content.
func printfFormat(content []byte) string {
	var format strings.Builder
	for _, b := range content {
		if b < ' ' || b > '~' || strings.IndexByte(`'\%`, b) >= 0 {
			fmt.Fprintf(&format, `\%03o`, b)
		} else {
			format.WriteByte(b)
		}
	}
	return "'" + format.String() + "'"
}

// Download reads a file as the image's user.
func (r *runner) Download(ctx context.Context, file string) (io.ReadCloser, error) {
	content, sink := io.Pipe()
	buffered := bufio.NewWriterSize(sink, 64<<10)
	script := fmt.Sprintf("[ -f %[1]s ] || exit %[2]d\n[ -r %[1]s ] || exit %[3]d\nexec cat 2>/dev/null <%[1]s",
		shell.Quote(file), statusNoFile, statusCannotRead)
	started, err := r.begin(ctx, request{script: script, plainShell: true, output: buffered})
	if err != nil {
		return nil, err
	}
	go func() {
		err := downloadFailure(ctx, started, file)
		if err == nil {
			err = buffered.Flush()
		}
		sink.CloseWithError(err)
	}()

	// A file that is not there must be an error of this call, and not of the first read.
	reader := bufio.NewReader(content)
	opened := &download{Reader: reader, pipe: content, command: started}
	if _, err := reader.Peek(1); err != nil && !errors.Is(err, io.EOF) {
		_ = opened.Close() // it cannot fail
		return nil, err
	}
	return opened, nil
}

func downloadFailure(ctx context.Context, started *command, file string) error {
	result, err := started.Wait(ctx)
	switch {
	case err != nil:
		return err
	case result.Status == statusNoFile:
		return &fs.PathError{Op: "download", Path: file, Err: fs.ErrNotExist}
	case result.Status == statusCannotRead:
		return &fs.PathError{Op: "download", Path: file, Err: fs.ErrPermission}
	case result.Status != 0:
		return fmt.Errorf("reading %s ended with status %d", file, result.Status)
	}
	return nil
}

// download is a file that a command is still printing.
type download struct {
	io.Reader
	pipe    *io.PipeReader
	command *command
}

// Close stops the command, or it would go through the rest of a huge file.
func (d *download) Close() error {
	select {
	case <-d.command.done:
	default:
		go d.command.kill()
	}
	return d.pipe.Close()
}
