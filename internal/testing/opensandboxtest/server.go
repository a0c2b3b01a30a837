// Package opensandboxtest stands in for an OpenSandbox server in tests. It is
// written from the published API, and corrected against the real server.
//
// Its sandboxes come from a Runtime: Podman makes real containers, and Memory
// only pretends to.
package opensandboxtest

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gym-prepare/gym/internal/testing/opensandboxtest/execd"
)

// The key that the server demands, and the header that carries it.
const (
	Key       = "made-up-api-key"
	KeyHeader = "OPEN-SANDBOX-API-KEY"
)

// Runtime makes the server's sandboxes.
type Runtime interface {
	// Start returns ErrPull if the image cannot be had.
	Start(id string, request Create) (Container, error)
}

// ErrPull is a Runtime's error for an image that it could not pull.
var ErrPull = errors.New("failed to pull the image")

// Container is a sandbox of a Runtime. Its handler is execd.
type Container interface {
	http.Handler
	Address() string
	ExitCode() (code int, exited bool)
	Remove() error
}

// Sandbox is what the server knows of one sandbox.
type Sandbox struct {
	ID      string
	Request Create
	Expires time.Time
	// Container is nil while the sandbox is pending.
	Container Container

	isPod bool
}

// Interceptor sees every request first, and may answer it in the place of next.
type Interceptor func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Server is a running stand-in on loopback. It is safe for concurrent use.
type Server struct {
	// Host is HOST:PORT. DirectHost is where sandboxes are reached without the server's proxy.
	Host       string
	DirectHost string

	runtime Runtime

	mu            sync.Mutex
	sandboxes     map[string]*Sandbox
	intercept     Interceptor
	peerAddresses bool
	kubernetes    bool
	// maxTimeout is the longest lifetime, in seconds.
	maxTimeout int
}

// Start serves the API until the test ends.
func Start(tb testing.TB, runtime Runtime) *Server {
	s := &Server{runtime: runtime, sandboxes: map[string]*Sandbox{}, maxTimeout: 86_400}
	api := http.NewServeMux()
	api.HandleFunc("POST /v1/sandboxes", s.create)
	api.HandleFunc("GET /v1/sandboxes", s.list)
	api.HandleFunc("GET /v1/sandboxes/{id}", s.about(s.get))
	api.HandleFunc("DELETE /v1/sandboxes/{id}", s.about(s.delete))
	api.HandleFunc("POST /v1/sandboxes/{id}/renew-expiration", s.about(s.renew))
	api.HandleFunc("GET /v1/sandboxes/{id}/endpoints/44772", s.about(s.endpoint))
	api.HandleFunc("/sandboxes/{id}/proxy/44772/", s.about(s.proxy))
	s.Host = s.serve(tb, requireKey(api))

	direct := http.NewServeMux()
	direct.HandleFunc("/sandboxes/{id}/proxy/44772/", s.about(s.proxy))
	s.DirectHost = s.serve(tb, direct)
	return s
}

func (s *Server) serve(tb testing.TB, next http.Handler) (host string) {
	listening := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		intercept := s.intercept
		s.mu.Unlock()
		if intercept != nil {
			intercept(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	}))
	tb.Cleanup(listening.Close)
	return listening.Listener.Addr().String()
}

// requireKey guards the proxy too. The real server leaves that open, but gateways in front of it do not.
func requireKey(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get(KeyHeader) != Key {
			execd.Refuse(w, http.StatusUnauthorized, "INVALID_API_KEY", "Authentication credentials are invalid.")
			return
		}
		next.ServeHTTP(w, r)
	})
}

// Env returns the variables that point Gym's shipped settings at the server.
func (s *Server) Env() map[string]string {
	return map[string]string{"OPENSANDBOX_DOMAIN": s.Host, "OPENSANDBOX_API_KEY": Key}
}

// Intercept sets the interceptor, or with nil removes it.
func (s *Server) Intercept(intercept Interceptor) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = intercept
}

// GivePeerAddresses makes a direct endpoint IP:44772, as Kubernetes does. Otherwise it is on loopback, as with Docker.
func (s *Server) GivePeerAddresses(give bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.peerAddresses = give
}

// ActAsKubernetes makes the server answer as its Kubernetes runtime does, and not as its Docker runtime.
func (s *Server) ActAsKubernetes() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.kubernetes, s.peerAddresses = true, true
}

// CapLifetime sets the longest lifetime that the server takes. At first it is a day, as in OpenSandbox's example configs.
func (s *Server) CapLifetime(seconds int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.maxTimeout = seconds
}

// Sandboxes returns the sandboxes that exist, in the order of their ids.
func (s *Server) Sandboxes() []Sandbox {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []Sandbox
	for _, id := range slices.Sorted(maps.Keys(s.sandboxes)) {
		all = append(all, *s.sandboxes[id])
	}
	return all
}

// Expire removes the sandboxes whose lifetime will have ended at a time.
func (s *Server) Expire(at time.Time) error {
	var failures []error
	for _, sandbox := range s.Sandboxes() {
		if sandbox.Expires.Before(at) {
			failures = append(failures, s.remove(sandbox.ID))
		}
	}
	return errors.Join(failures...)
}

func (s *Server) remove(id string) error {
	s.mu.Lock()
	sandbox := s.sandboxes[id]
	delete(s.sandboxes, id)
	s.mu.Unlock()
	if sandbox == nil || sandbox.Container == nil {
		return nil
	}
	return sandbox.Container.Remove()
}

// create answers once the sandbox runs. It can be listed and deleted before that, and is made even if the client hangs up.
func (s *Server) create(w http.ResponseWriter, r *http.Request) {
	var request Create
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err := errors.Join(decoder.Decode(&request), request.check()); err != nil {
		execd.Refuse(w, http.StatusBadRequest, "SANDBOX::INVALID_PARAMETER", err.Error())
		return
	}
	s.mu.Lock()
	kubernetes, maxTimeout := s.kubernetes, s.maxTimeout
	s.mu.Unlock()
	switch {
	case request.Timeout > maxTimeout:
		message := fmt.Sprintf("Sandbox timeout %ds exceeds configured maximum of %ds.", request.Timeout, maxTimeout)
		execd.Refuse(w, http.StatusBadRequest, "SANDBOX::INVALID_PARAMETER", message)
	case kubernetes && request.ResourceLimits["gpu_type"] != "":
		execd.Refuse(w, http.StatusInternalServerError, "KUBERNETES::API_ERROR", "gpu_type must be a standard resource for containers")
	default:
		s.start(w, request, kubernetes)
	}
}

func (s *Server) start(w http.ResponseWriter, request Create, isPod bool) {
	id := strings.ToLower(rand.Text())
	s.mu.Lock()
	s.sandboxes[id] = &Sandbox{ID: id, Request: request, Expires: time.Now().Add(time.Duration(request.Timeout) * time.Second), isPod: isPod}
	s.mu.Unlock()

	container, err := s.runtime.Start(id, request)
	s.mu.Lock()
	sandbox := s.sandboxes[id]
	if err != nil {
		delete(s.sandboxes, id)
	} else if sandbox != nil {
		sandbox.Container = container
	}
	s.mu.Unlock()

	var ended status
	if err == nil && isPod {
		ended = Sandbox{Container: container, isPod: true}.info().Status
	}
	switch {
	case errors.Is(err, ErrPull) && isPod:
		execd.Refuse(w, http.StatusGatewayTimeout, "KUBERNETES::POD_READY_TIMEOUT", "Timeout waiting for sandbox "+id+". Last state: Failed")
	case ended.State == "Failed":
		_ = s.remove(id) // the runtime's leftovers show a failure
		execd.Refuse(w, http.StatusInternalServerError, "KUBERNETES::POD_FAILED", ended.Message)
	case errors.Is(err, ErrPull):
		execd.Refuse(w, http.StatusInternalServerError, "DOCKER::SANDBOX_IMAGE_PULL_FAILED", err.Error())
	case err != nil:
		execd.Refuse(w, http.StatusInternalServerError, "DOCKER::SANDBOX_START_FAILED", err.Error())
	case sandbox == nil:
		_ = container.Remove() // the runtime's leftovers show a failure
		execd.Refuse(w, http.StatusGatewayTimeout, "KUBERNETES::POD_READY_TIMEOUT", "deleted while pending")
	default:
		execd.Answer(w, http.StatusAccepted, info{ID: id, Status: status{State: "Running"}, Metadata: request.Metadata})
	}
}

// info is a sandbox as the API shows it.
type info struct {
	ID       string            `json:"id"`
	Status   status            `json:"status"`
	Metadata map[string]string `json:"metadata"`
}

type status struct {
	State   string `json:"state"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

func (s Sandbox) info() info {
	shown := info{ID: s.ID, Status: status{State: "Pending"}, Metadata: s.Request.Metadata}
	if s.Container == nil {
		return shown
	}
	shown.Status.State = "Running"
	code, exited := s.Container.ExitCode()
	switch {
	case exited && s.isPod:
		shown.Status = status{State: "Failed", Reason: "FAILED", Message: fmt.Sprintf("container sandbox exited with code %d", code)}
		if box, ok := s.Container.(*Box); ok && box.killedForMemory() {
			shown.Status.Message += " (OOMKilled)"
		}
	case exited:
		message := fmt.Sprintf("Sandbox container exited with code %d.", code)
		shown.Status = status{State: "Failed", Reason: "CONTAINER_EXITED_ERROR", Message: message}
	}
	return shown
}

func (s *Server) list(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	filter, _ := url.ParseQuery(query.Get("metadata"))
	page, _ := strconv.Atoi(query.Get("page"))
	size, _ := strconv.Atoi(query.Get("pageSize"))
	if page < 1 || size < 1 || size > 200 {
		execd.Refuse(w, http.StatusBadRequest, "SANDBOX::INVALID_PARAMETER", "the stand-in needs page, and a pageSize up to 200")
		return
	}
	matching := slices.DeleteFunc(s.Sandboxes(), func(sandbox Sandbox) bool {
		for key := range filter {
			if sandbox.Request.Metadata[key] != filter.Get(key) {
				return true
			}
		}
		return false
	})
	items := []info{}
	for _, sandbox := range matching[min((page-1)*size, len(matching)):min(page*size, len(matching))] {
		items = append(items, sandbox.info())
	}
	pagination := map[string]bool{"hasNextPage": page*size < len(matching)}
	execd.Answer(w, http.StatusOK, map[string]any{"items": items, "pagination": pagination})
}
