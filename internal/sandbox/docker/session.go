package docker

import (
	"bufio"
	"context"
	_ "embed" // for the session's script
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"

	"github.com/gym-prepare/gym/internal/guard"
)

//go:embed session.sh
var sessionScript string

// session is a shell in a container that runs one command at a time. An exec
// costs an engine a tenth of a second, and a command in a session a few milliseconds.
type session struct {
	// input is the shell's standard input.
	input  client.HijackedResponse
	events *eventReader
	// over is set once the shell has ended, as when a task kills every process.
	over  atomic.Bool
	close func()
}

// takeSession returns a session of that user which no one else is using. The empty user is the image's.
func (c *container) takeSession(ctx context.Context, user string) (*session, error) {
	c.mutex.Lock()
	for len(c.idle[user]) > 0 {
		s := c.idle[user][0]
		c.idle[user] = c.idle[user][1:]
		if !s.over.Load() {
			c.mutex.Unlock()
			return s, nil
		}
	}
	c.mutex.Unlock()
	return c.openSession(ctx, user)
}

func (c *container) releaseSession(user string, s *session) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.idle[user] = append(c.idle[user], s)
}

func (c *container) dropIdleSessions() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, sessions := range c.idle {
		for _, s := range sessions {
			s.close()
		}
	}
	clear(c.idle)
}

func (c *container) openSession(ctx context.Context, user string) (*session, error) {
	_, stream, err := c.exec(ctx, client.ExecCreateOptions{User: user, Cmd: []string{"/bin/sh"}})
	if err != nil {
		return nil, err
	}
	output, sink := io.Pipe()
	s := &session{input: stream, events: newEventReader(output, randomWord(16))}
	s.close = func() {
		stream.Close()
		_ = output.Close() // it cannot fail
	}
	stop := context.AfterFunc(c.life, s.close)
	go func() {
		defer stop()
		defer stream.Close()
		// The shell closes its standard error first, so only the runtime's complaints come that way.
		err := guard.Run(func() error {
			_, err := stdcopy.StdCopy(sink, sink, stream.Reader)
			return err
		})
		s.over.Store(true)
		sink.CloseWithError(err)
	}()
	if err := s.send("gym_mark=" + s.events.mark + "\n" + c.unsetUndeclared() + sessionScript); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// unsetUndeclared returns a line of shell, or nothing.
func (c *container) unsetUndeclared() string {
	names := c.undeclared()
	if len(names) == 0 {
		return ""
	}
	return "unset " + strings.Join(names, " ") + "\n"
}

// exec starts a program with its three streams attached. It runs on when ctx ends.
func (c *container) exec(ctx context.Context, options client.ExecCreateOptions) (id string, _ client.HijackedResponse, _ error) {
	options.AttachStdin = true
	options.AttachStdout = true
	options.AttachStderr = true
	made, err := c.engine.client.ExecCreate(ctx, c.name, options)
	if err != nil {
		return "", client.HijackedResponse{}, fault("start a command", err)
	}
	attached, err := c.engine.client.ExecAttach(ctx, made.ID, client.ExecAttachOptions{TTY: options.TTY})
	if err != nil {
		return "", client.HijackedResponse{}, fault("start a command", err)
	}
	return made.ID, attached.HijackedResponse, nil
}

func (s *session) send(text string) error {
	if _, err := io.WriteString(s.input.Conn, text); err != nil {
		return fault("pass on a command", err)
	}
	return nil
}

// event is a report from a session, amid its commands' output.
type event struct {
	name   string
	number int
}

// The events of one command, in order. eventNoDir takes the place of eventStarted.
const (
	eventStarted = "started" // with the process group
	eventNoDir   = "nodir"
	eventEnded   = "ended" // with the status
	eventIdle    = "idle"
)

// eventByte and a session's mark begin an event, and a line end closes it.
// No listing of processes or variables holds both, so a command cannot print them by accident.
const eventByte = 1

// eventReader splits a session's output into events and all else.
type eventReader struct {
	reader *bufio.Reader
	mark   string
}

func newEventReader(output io.Reader, mark string) *eventReader {
	return &eventReader{reader: bufio.NewReaderSize(output, 32<<10), mark: mark}
}

// next copies output to sink, up to the next event.
func (r *eventReader) next(sink io.Writer) (event, error) {
	for {
		chunk, err := r.reader.ReadSlice(eventByte)
		found := err == nil
		if found {
			chunk = chunk[:len(chunk)-1]
		}
		if _, err := sink.Write(chunk); err != nil {
			return event{}, err
		}
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		if !found {
			return event{}, err
		}
		// If the output ends too soon for a mark, the next round meets that end.
		following, _ := r.reader.Peek(len(r.mark))
		if string(following) == r.mark {
			return r.readEvent()
		}
		if _, err := sink.Write([]byte{eventByte}); err != nil {
			return event{}, err
		}
	}
}

func (r *eventReader) readEvent() (event, error) {
	line, err := r.reader.ReadSlice('\n')
	if err != nil {
		return event{}, fmt.Errorf("reading an event: %w", err)
	}
	name, digits, _ := strings.Cut(string(line[len(r.mark):len(line)-1]), " ")
	number, _ := strconv.Atoi(digits) // some events have none
	return event{name: name, number: number}, nil
}
