// Package execd stands in for the daemon that OpenSandbox runs in every
// sandbox. It serves the part of the published API that a trial uses, with the
// habits of the real daemon where the API leaves them open.
package execd

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// Machine runs a sandbox's commands and holds its files.
type Machine interface {
	// Start begins a command. It returns ErrNoDir for a missing working directory.
	Start(command Command) (Process, error)
	WriteFile(path string, mode fs.FileMode, content io.Reader) error
	Open(path string) (io.ReadCloser, error)
}

// ErrNoDir is a Machine's error for a missing working directory.
var ErrNoDir = errors.New("working directory does not exist")

// Command is the body of POST /command.
type Command struct {
	Script     string            `json:"command"`
	Dir        string            `json:"cwd"`
	Background bool              `json:"background"`
	TimeoutMS  int64             `json:"timeout"`
	UID        *uint32           `json:"uid"`
	Env        map[string]string `json:"envs"`
}

// Process is a command that has started.
type Process interface {
	// Wait returns once the command has ended. For one that a signal ended, it returns -1 and words like "signal: killed".
	Wait() (status int, words string)
	// Output returns standard output and standard error so far.
	Output() ([]byte, error)
}

// state is the body of GET /command/status/ID.
type state struct {
	ID         string     `json:"id"`
	Running    bool       `json:"running"`
	ExitCode   *int       `json:"exit_code,omitempty"`
	Error      string     `json:"error,omitempty"`
	StartedAt  time.Time  `json:"started_at"`
	FinishedAt *time.Time `json:"finished_at,omitempty"`

	process Process
}

type daemon struct {
	machine Machine

	mu       sync.Mutex
	commands map[string]state
}

// Handler serves the API on a machine.
func Handler(machine Machine) http.Handler {
	d := &daemon{machine: machine, commands: map[string]state{}}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /ping", func(http.ResponseWriter, *http.Request) {})
	routes.HandleFunc("POST /command", d.run)
	routes.HandleFunc("GET /command/{first}/{second}", d.describe)
	routes.HandleFunc("POST /files/upload", d.upload)
	routes.HandleFunc("GET /files/download", d.download)
	return routes
}

// Answer writes a JSON body.
func Answer(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // a client may hang up
}

// Refuse writes a failure, in the form that both of OpenSandbox's APIs have.
func Refuse(w http.ResponseWriter, status int, code, message string) {
	Answer(w, status, map[string]string{"code": code, "message": message})
}

const (
	codeInvalidRequest = "INVALID_REQUEST_BODY"
	codeRuntimeError   = "RUNTIME_ERROR"
)

func (d *daemon) run(w http.ResponseWriter, r *http.Request) {
	var command Command
	if err := json.NewDecoder(r.Body).Decode(&command); err != nil || command.Script == "" || !command.Background {
		Refuse(w, http.StatusBadRequest, codeInvalidRequest, "the stand-in takes only a background command that is not empty")
		return
	}
	running := state{ID: rand.Text(), Running: true, StartedAt: time.Now()}
	process, err := d.machine.Start(command)
	if errors.Is(err, ErrNoDir) {
		Refuse(w, http.StatusBadRequest, codeInvalidRequest, fmt.Sprintf("invalid request, validation error %v: %s", err, command.Dir))
		return
	}

	// Events are bare JSON, with no "data:". The id comes first, so a failure to start is in a stream that began well.
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(w, "{\"type\":\"init\",\"text\":%q}\n\n", running.ID)
	if err != nil {
		d.finish(running, 255, err.Error())
		fmt.Fprintf(w, `{"code":%q,"message":%q}`, codeRuntimeError, "error running commands "+err.Error())
		return
	}
	running.process = process
	d.store(running)
	go func() {
		status, words := process.Wait()
		d.finish(running, status, words)
	}()
	fmt.Fprint(w, "{\"type\":\"execution_complete\"}\n\n")
}

func (d *daemon) finish(command state, status int, words string) {
	command.Running = false
	command.ExitCode = &status
	command.Error = words
	command.FinishedAt = new(time.Now())
	d.store(command)
}

func (d *daemon) store(command state) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.commands[command.ID] = command
}

// describe serves /command/status/ID and /command/ID/logs, which a ServeMux cannot tell apart.
func (d *daemon) describe(w http.ResponseWriter, r *http.Request) {
	wantsStatus := r.PathValue("first") == "status"
	id := r.PathValue("first")
	if wantsStatus {
		id = r.PathValue("second")
	}
	d.mu.Lock()
	command, known := d.commands[id]
	d.mu.Unlock()

	switch {
	case wantsStatus && known:
		Answer(w, http.StatusOK, command)
	case wantsStatus:
		Refuse(w, http.StatusNotFound, codeInvalidRequest, "command not found: "+id)
	case !known:
		Refuse(w, http.StatusBadRequest, codeInvalidRequest, "command not found: "+id)
	case command.process != nil:
		output, err := command.process.Output()
		if err != nil {
			Refuse(w, http.StatusBadRequest, codeInvalidRequest, err.Error())
			return
		}
		_, _ = w.Write(output)
	}
}

func (d *daemon) upload(w http.ResponseWriter, r *http.Request) {
	var metadata struct {
		Path string
		// Mode has the octal digits, written as a decimal number.
		Mode int
	}
	content, err := readUpload(r, &metadata)
	if err != nil {
		Refuse(w, http.StatusBadRequest, "INVALID_FILE", err.Error())
		return
	}
	mode, err := strconv.ParseUint(strconv.Itoa(metadata.Mode), 8, 32)
	if err == nil {
		err = d.machine.WriteFile(metadata.Path, fs.FileMode(mode), content)
	}
	if err != nil {
		Refuse(w, http.StatusInternalServerError, codeRuntimeError, err.Error())
	}
}

// readUpload decodes the form's first part into metadata, and returns its second.
func readUpload(r *http.Request, metadata any) (io.Reader, error) {
	form, err := r.MultipartReader()
	if err != nil {
		return nil, err
	}
	part, err := form.NextPart()
	if err != nil {
		return nil, err
	}
	if err := json.NewDecoder(part).Decode(metadata); err != nil {
		return nil, err
	}
	return form.NextPart()
}

func (d *daemon) download(w http.ResponseWriter, r *http.Request) {
	file, err := d.machine.Open(r.URL.Query().Get("path"))
	if errors.Is(err, fs.ErrNotExist) {
		Refuse(w, http.StatusNotFound, "FILE_NOT_FOUND", err.Error())
		return
	}
	if err != nil {
		Refuse(w, http.StatusInternalServerError, codeRuntimeError, err.Error())
		return
	}
	defer file.Close()
	w.Header().Set("Content-Type", "application/octet-stream")
	if _, err := io.Copy(w, file); err != nil {
		// A folder is not refused: its answer begins, and breaks off.
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}
}
