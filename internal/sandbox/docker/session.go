package docker

import (
	"bufio"
	"cmp"
	"context"
	_ "embed" // for the session's script
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

//go:embed session.sh
var sessionScript string

// session is a shell in a container that runs one command at a time. An exec
// costs an engine a tenth of a second, and a command in a session a few milliseconds.
type session struct {
	stream stream
	events *eventReader
}

// newSession sends a shell the preamble and the session's script.
func newSession(shell stream, preamble string) (*session, error) {
	s := &session{stream: shell, events: newEventReader(shell, randomWord(16))}
	if err := s.send("gym_mark=" + s.events.mark + "\n" + preamble + sessionScript); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *session) send(text string) error {
	_, err := io.WriteString(s.stream, text)
	return err
}

// feed sends content to the command that is running, and ends its input.
func (s *session) feed(ctx context.Context, content io.Reader, size int64) error {
	stop := context.AfterFunc(ctx, s.close)
	defer stop()
	_, err := io.CopyN(s.stream, content, size)
	return cmp.Or(err, s.stream.CloseWrite())
}

func (s *session) close() {
	_ = s.stream.Close() // nothing more is wanted of it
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
