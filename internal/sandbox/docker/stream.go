package docker

import (
	"context"
	"io"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"

	"github.com/gym-prepare/gym/internal/guard"
)

// stream is the input and output of a program in a container.
type stream interface {
	io.ReadWriteCloser
	// CloseWrite ends the program's input.
	CloseWrite() error
	// ended reports whether the program's output has come to its end.
	ended() bool
}

// attachment is a stream on a connection to the engine. It merges standard output and standard error.
type attachment struct {
	connection client.HijackedResponse
	output     *io.PipeReader
	done       chan struct{}
}

// openStream attaches to a program, within ctx. The stream is closed when life ends.
func openStream(ctx, life context.Context, attach func() (client.HijackedResponse, error)) (stream, error) {
	connection, err := hijack(ctx, attach)
	if err != nil {
		return nil, err
	}
	output, sink := io.Pipe()
	a := &attachment{connection: connection, output: output, done: make(chan struct{})}
	stop := context.AfterFunc(life, func() { _ = a.Close() })
	go func() {
		defer stop()
		defer connection.Close()
		// However the copy ends, the reader sees the end of the output.
		_ = guard.Run(func() error {
			_, err := stdcopy.StdCopy(sink, sink, connection.Reader)
			return err
		})
		close(a.done)
		_ = sink.Close() // it cannot fail
	}()
	return a, nil
}

// hijack calls attach, but returns as soon as ctx ends. The client's attach calls ignore their context once they are connected.
func hijack(ctx context.Context, attach func() (client.HijackedResponse, error)) (client.HijackedResponse, error) {
	type answer struct {
		connection client.HijackedResponse
		err        error
	}
	answered := make(chan answer)
	go func() {
		connection, err := attach()
		select {
		case answered <- answer{connection, err}:
		case <-ctx.Done():
			if err == nil {
				connection.Close()
			}
		}
	}()
	select {
	case a := <-answered:
		return a.connection, a.err
	case <-ctx.Done():
		return client.HijackedResponse{}, context.Cause(ctx)
	}
}

func (a *attachment) Read(buffer []byte) (int, error) { return a.output.Read(buffer) }

// Write and CloseWrite drop the cause of a failure, which names the engine's address.
func (a *attachment) Write(data []byte) (int, error) {
	size, err := a.connection.Conn.Write(data)
	if err != nil {
		return size, errConnection
	}
	return size, nil
}

func (a *attachment) CloseWrite() error {
	if a.connection.CloseWrite() != nil {
		return errConnection
	}
	return nil
}

func (a *attachment) Close() error {
	a.connection.Close()
	return a.output.Close()
}

func (a *attachment) ended() bool {
	select {
	case <-a.done:
		return true
	default:
		return false
	}
}
