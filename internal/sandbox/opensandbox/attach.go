package opensandbox

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/coder/websocket"

	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/internal/shell"
)

// The first byte of a binary frame on a terminal's WebSocket.
const (
	frameInput  = 0
	frameOutput = 1
	frameErrors = 2
	// frameReplay has what was printed before we connected, after an offset of 8 bytes.
	frameReplay = 3
)

// controlFrame is a text frame on a terminal's WebSocket, in either direction.
type controlFrame struct {
	Type     string `json:"type"`
	Columns  int    `json:"cols,omitempty"`
	Rows     int    `json:"rows,omitempty"`
	ExitCode int    `json:"exit_code,omitempty"`
	Error    string `json:"error,omitempty"`
}

// Attach implements sandbox.Interactive, through execd's terminals. These are
// not in the SDK, and they need bash in the image.
func (b *box) Attach(ctx context.Context, command sandbox.Command, terminal sandbox.Terminal) (int, error) {
	// A terminal knows no users and makes a missing folder, so an ordinary command checks both first.
	check, err := b.Start(ctx, sandbox.Command{Script: `[ -n "$BASH_VERSION" ]`, UID: command.UID, Dir: command.Dir})
	if err != nil {
		return 0, err
	}
	result, err := check.Wait(ctx)
	if err != nil {
		return 0, err
	}
	if result.Status != 0 {
		return 0, b.server.fail(sandbox.ErrUnsupported, "OpenSandbox opens a shell only in an image that has bash")
	}
	status, err := b.attach(ctx, command, terminal)
	return status, b.server.explain(ctx, "keep a shell open", err)
}

func (b *box) attach(ctx context.Context, command sandbox.Command, terminal sandbox.Terminal) (int, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	query := ""
	endOfInput := ""
	if terminal.Sizes == nil {
		query = "?pty=0"
		endOfInput = newID()
	}
	session, err := b.newTerminal(ctx, command.Dir, terminalScript(command, endOfInput))
	if err != nil {
		return 0, err
	}
	address := b.url + "/pty/" + url.PathEscape(session) + "/ws" + query
	//nolint:bodyclose // the answer's body becomes the connection
	socket, _, err := websocket.Dial(ctx, address, &websocket.DialOptions{HTTPClient: b.streams})
	if err != nil {
		return 0, err
	}
	defer func() { _ = socket.CloseNow() }()
	socket.SetReadLimit(maxAnswer)

	// A failure to send shows as the end of what is received.
	go func() {
		input := inputWriter{ctx: ctx, socket: socket}
		_, _ = io.Copy(input, terminal.In)
		if endOfInput != "" {
			_, _ = fmt.Fprintf(input, "\n%s\n", endOfInput)
		}
	}()
	go terminal.FollowSize(ctx, func(size sandbox.WindowSize) {
		frame, _ := json.Marshal(controlFrame{Type: "resize", Columns: size.Columns, Rows: size.Rows}) // it always encodes
		_ = socket.Write(ctx, websocket.MessageText, frame)
	})
	return receive(ctx, socket, terminal.Out)
}

// terminalScript gives a command its user and environment. The protocol cannot
// close a pipe, so if endOfInput is not empty, a line of that text ends the input.
func terminalScript(command sandbox.Command, endOfInput string) string {
	lines := []string{`export TERM="${TERM:-xterm}"`}
	for _, entry := range command.Env {
		lines = append(lines, "export "+shell.Quote(entry))
	}
	if endOfInput != "" {
		filter := `while IFS= read -r line && [ "$line" != ` + endOfInput + ` ]; do printf '%s\n' "$line"; done`
		lines = append(lines, "exec < <("+filter+" 2>/dev/null)")
	}
	run := `"$BASH" -c ` + shell.Quote(command.Script)
	if command.UID != nil {
		asUser := fmt.Sprintf(`su -s "$BASH" -c %s "$(getent passwd %d | cut -d: -f1)"`,
			shell.Quote(command.Script), *command.UID)
		run = fmt.Sprintf(`if [ "$UID" = %d ]; then %s; else %s; fi`, *command.UID, run, asUser)
	}
	// execd hangs up as soon as the command ends, and drops the output that it has not sent yet.
	return strings.Join(append(lines, run, "status=$?", "sleep 0.3 2>/dev/null", "exit $status"), "\n")
}

func (b *box) newTerminal(ctx context.Context, dir, script string) (session string, err error) {
	ctx, cancel := context.WithTimeout(ctx, b.server.settings.Connection.RequestTimeout)
	defer cancel()
	body, _ := json.Marshal(map[string]string{"cwd": dir, "command": script}) // it always encodes
	answer, err := b.send(ctx, http.MethodPost, "/pty", bytes.NewReader(body), http.StatusCreated)
	if err != nil {
		return "", err
	}
	defer answer.Close()
	var created struct {
		Session string `json:"session_id"`
	}
	err = json.NewDecoder(io.LimitReader(answer, maxAnswer)).Decode(&created)
	return created.Session, err
}

type inputWriter struct {
	ctx    context.Context
	socket *websocket.Conn
}

func (w inputWriter) Write(data []byte) (int, error) {
	return len(data), w.socket.Write(w.ctx, websocket.MessageBinary, append([]byte{frameInput}, data...))
}

// receive copies the command's output until it ends, and returns its status.
func receive(ctx context.Context, socket *websocket.Conn, out io.Writer) (int, error) {
	const replayHeader = 1 + 8
	for {
		kind, data, err := socket.Read(ctx)
		if err != nil {
			return 0, err
		}
		var control controlFrame
		switch {
		case kind == websocket.MessageText:
			err = json.Unmarshal(data, &control)
		case len(data) > 0 && (data[0] == frameOutput || data[0] == frameErrors):
			_, err = out.Write(data[1:])
		case len(data) > replayHeader && data[0] == frameReplay:
			_, err = out.Write(data[replayHeader:])
		}
		switch {
		case err != nil:
			return 0, err
		case control.Type == "error":
			return 0, errors.New(control.Error)
		case control.Type == "exit":
			return control.ExitCode, nil
		}
	}
}
