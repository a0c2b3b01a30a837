package opensandbox

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/internal/testing/opensandboxtest"
	"github.com/gym-prepare/gym/internal/testing/opensandboxtest/execd"
)

// quick takes the pauses out of Gym's settings, and leaves its numbers of retries.
const quick = `
sandbox:
  opensandbox:
    create: {retry_delay_s: 0}
    probe: {stable_delay_s: 0}
    operations: {retry_delay_s: 0, background_poll_initial_s: 0.001}
    shared_storage: {host_path: /mnt/shared}
`

// rig is a provider on a stand-in server whose sandboxes are in memory.
type rig struct {
	*testing.T
	server   *opensandboxtest.Server
	provider *Provider

	mu       sync.Mutex
	scripts  []string
	messages []string
}

// newRig starts a server on the runtime, and reads the configs over the quick settings.
func newRig(t *testing.T, runtime opensandboxtest.Memory, configs ...string) *rig {
	t.Helper()
	r := &rig{T: t}
	decide := runtime.OnCommand
	runtime.OnCommand = func(box *opensandboxtest.Box, command execd.Command) opensandboxtest.Outcome {
		r.mu.Lock()
		r.scripts = append(r.scripts, command.Script)
		r.mu.Unlock()
		if decide == nil || strings.HasPrefix(command.Script, "printf ") {
			return opensandboxtest.Outcome{}
		}
		return decide(box, command)
	}
	r.server = opensandboxtest.Start(t, &runtime)
	r.provider = r.newProvider(configs...)
	return r
}

func (r *rig) newProvider(configs ...string) *Provider {
	r.Helper()
	sources := deployment.Sources{Sandbox: deployment.OpenSandbox, Env: r.server.Env()}
	for _, text := range append([]string{quick}, configs...) {
		file := filepath.Join(r.TempDir(), "config.yaml")
		r.must(os.WriteFile(file, []byte(text), 0o600))
		sources.Files = append(sources.Files, file)
	}
	config, err := deployment.Load(sources)
	r.must(err)
	provider, err := New(config, func(message string) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.messages = append(r.messages, message)
	})
	r.must(err)
	r.Cleanup(func() { _ = provider.Close(context.Background()) })
	return provider
}

// providerConfig returns a config of the provider's keys, written as the inside of a flow mapping.
func providerConfig(text string) string { return "sandbox: {opensandbox: {" + text + "}}\n" }

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func plainSpec() sandbox.Spec {
	return sandbox.Spec{Role: "main", Image: "acme/task:1", Entrypoint: []string{"sleep", "1000"}, Lifetime: time.Hour}
}

func (r *rig) group(volumes ...string) sandbox.Group {
	r.Helper()
	group, err := r.provider.NewGroup(r.Context(), sandbox.GroupSpec{Task: "my task/1", Volumes: volumes})
	r.must(err)
	return group
}

func (r *rig) create(spec sandbox.Spec) (sandbox.Sandbox, error) {
	r.Helper()
	return r.group().Create(r.Context(), spec)
}

func (r *rig) box() sandbox.Sandbox {
	r.Helper()
	box, err := r.create(plainSpec())
	r.must(err)
	return box
}

func (r *rig) run(box sandbox.Sandbox, command sandbox.Command) (sandbox.Result, error) {
	process, err := box.Start(r.Context(), command)
	if err != nil {
		return sandbox.Result{}, err
	}
	return process.Wait(r.Context())
}

// runs counts the commands that reached a sandbox and hold the text.
func (r *rig) runs(text string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	count := 0
	for _, script := range r.scripts {
		if strings.Contains(script, text) {
			count++
		}
	}
	return count
}

func (r *rig) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Join(r.messages, "\n")
}

// always is the number of times for a fault that does not pass.
const always = 1 << 30

// fault lets handle answer the first few requests that have the method and a part of the path. It counts all such requests.
func (r *rig) fault(method, pathPart string, times int64, handle opensandboxtest.Interceptor) *atomic.Int64 {
	var seen atomic.Int64
	r.server.Intercept(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if request.Method == method && strings.Contains(request.URL.Path, pathPart) && seen.Add(1) <= times {
			handle(w, request, next)
			return
		}
		next.ServeHTTP(w, request)
	})
	return &seen
}

func refuse(status int, code, message string) opensandboxtest.Interceptor {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { execd.Refuse(w, status, code, message) }
}

// expectOutage checks that an error says the words, and passes for nothing that the runner would blame on a task.
func (r *rig) expectOutage(err error, words ...string) {
	r.Helper()
	r.expectError(err, nil, words...)
}

// expectError checks that an error is of the kind and of no other, and says the words.
func (r *rig) expectError(err, kind error, words ...string) {
	r.Helper()
	if err == nil {
		r.Fatal("there was no error")
	}
	for _, known := range []error{
		sandbox.ErrCannotStart, sandbox.ErrUserRefused, sandbox.ErrNoDir, sandbox.ErrUnsupported, sandbox.ErrPull, sandbox.ErrOutOfMemory,
		sandbox.ErrBadSpec, os.ErrNotExist, os.ErrPermission, context.DeadlineExceeded, context.Canceled,
	} {
		if errors.Is(err, known) != errors.Is(kind, known) {
			r.Errorf("%q: whether it is %q is %t", err, known, errors.Is(err, known))
		}
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			r.Errorf("%q lacks %q", err, word)
		}
	}
}

func (r *rig) expectCount(what string, got, want int) {
	r.Helper()
	if got != want {
		r.Errorf("%s: %d, want %d", what, got, want)
	}
}

// expectNothingLeft closes the provider, and checks that the server is empty.
func (r *rig) expectNothingLeft() {
	r.Helper()
	r.must(r.provider.Close(r.Context()))
	r.expectCount("sandboxes left", len(r.server.Sandboxes()), 0)
}

func (r *rig) eventually(what string, done func() bool) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatal("gave up waiting until " + what)
		}
	}
}
