package opensandbox

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/gym-prepare/gym/internal/sandbox"
	standin "github.com/gym-prepare/gym/internal/testing/opensandboxtest"
	"github.com/gym-prepare/gym/internal/testing/opensandboxtest/execd"
)

// echoTerminal replays a prompt, echoes two frames, and exits with 7.
func echoTerminal(w http.ResponseWriter, request *http.Request) {
	socket, err := websocket.Accept(w, request, nil)
	if err != nil {
		return
	}
	defer func() { _ = socket.Close(websocket.StatusNormalClosure, "") }()
	ctx := request.Context()
	_ = socket.Write(ctx, websocket.MessageBinary, []byte("\x03\x00\x00\x00\x00\x00\x00\x00\x00prompt$ "))
	_ = socket.Write(ctx, websocket.MessageText, []byte(`{"type": "connected"}`))
	for range 2 {
		_, data, _ := socket.Read(ctx)
		_ = socket.Write(ctx, websocket.MessageBinary, append([]byte{frameOutput}, data...))
	}
	_ = socket.Write(ctx, websocket.MessageText, []byte(`{"type": "exit", "exit_code": 7}`))
}

func TestAttach(t *testing.T) {
	r := newRig(t, standin.Memory{})
	box := r.box().(sandbox.Interactive)
	r.server.Intercept(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		switch {
		case strings.HasSuffix(request.URL.Path, "/pty"):
			var asked struct{ Cwd, Command string }
			body, _ := io.ReadAll(request.Body)
			if json.Unmarshal(body, &asked) != nil || asked.Cwd != "/app" || !strings.Contains(asked.Command, "export 'A=b c'") {
				t.Errorf("the terminal was asked for with %s", body)
			}
			execd.Answer(w, http.StatusCreated, map[string]string{"session_id": "one"})
		case strings.HasSuffix(request.URL.Path, "/pty/one/ws") && request.Header.Get(standin.KeyHeader) == standin.Key:
			echoTerminal(w, request)
		default:
			next.ServeHTTP(w, request)
		}
	})
	sizes := make(chan sandbox.WindowSize, 1)
	sizes <- sandbox.WindowSize{Columns: 100, Rows: 30}
	var out strings.Builder
	command := sandbox.Command{Script: "exec bash", Dir: "/app", Env: []string{"A=b c"}}
	status, err := box.Attach(t.Context(), command, sandbox.Terminal{In: strings.NewReader("ls\r"), Out: &out, Sizes: sizes})
	shown := out.String()
	if err != nil || status != 7 || !strings.HasPrefix(shown, "prompt$ ") ||
		!strings.Contains(shown, "\x00ls\r") || !strings.Contains(shown, `{"type":"resize","cols":100,"rows":30}`) {
		t.Errorf("got status %d, %v and %q", status, err, shown)
	}
}

func TestAttachNeedsBash(t *testing.T) {
	r := newRig(t, ending(standin.Outcome{Status: 1}))
	_, err := r.box().(sandbox.Interactive).Attach(t.Context(), sandbox.Command{Script: "exec sh"}, sandbox.Terminal{})
	r.expectError(err, sandbox.ErrUnsupported, "bash")
}
