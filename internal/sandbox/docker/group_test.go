package docker

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/sandbox"
)

func TestAGroupWaitsForANetwork(t *testing.T) {
	// The engine has addresses for one network.
	var taken atomic.Bool
	refused := make(chan struct{}, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		switch {
		case request.Method == http.MethodDelete:
			taken.Store(false)
		case !strings.HasSuffix(request.URL.Path, "/networks/create"):
			emptyEngine(w, request)
		case taken.CompareAndSwap(false, true):
			fmt.Fprint(w, "{}")
		default:
			http.Error(w, "all address pools are in use", http.StatusBadRequest)
			select {
			case refused <- struct{}{}:
			default:
			}
		}
	}))
	defer server.Close()
	provider := New(Options{Env: environ.Env{"DOCKER_HOST": server.Listener.Addr().String()}})
	newGroup := func() *group {
		made, err := provider.NewGroup(t.Context(), sandbox.GroupSpec{})
		if err != nil {
			t.Fatal(err)
		}
		return made.(*group)
	}

	connect := func(g *group) error {
		_, err := g.awaitNetwork(t.Context(), false)
		return err
	}

	first := newGroup()
	if err := connect(first); err != nil {
		t.Fatal(err)
	}
	closed := make(chan error)
	go func() {
		<-refused
		closed <- first.Close(t.Context())
	}()
	second := newGroup()
	if err := errors.Join(connect(second), <-closed, second.Close(t.Context())); err != nil {
		t.Fatal(err)
	}

	// There is no point in waiting for the networks of others.
	taken.Store(true)
	if err := connect(newGroup()); err == nil {
		t.Error("got a network from an engine that has none")
	}
	if err := provider.Close(t.Context()); err != nil {
		t.Error(err)
	}
}
