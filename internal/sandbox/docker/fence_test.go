package docker

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	api "github.com/moby/moby/api/types/container"

	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/sandbox"
)

func TestLocalAddresses(t *testing.T) {
	const routes = `Local:
  +-- 0.0.0.0/0 3 0 4
     |-- 0.0.0.0
        /0 universe UNICAST
     |-- 198.51.100.1
        /32 link UNICAST
        /32 host LOCAL
     |-- 203.0.113.7
        /32 host LOCAL
     |-- 203.0.113.255
        /32 link BROADCAST
     |-- 203.0.113.7
        /32 host LOCAL
`
	if got, want := fmt.Sprint(localAddresses(routes)), "[198.51.100.1 203.0.113.7]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTheFenceFailsClosed(t *testing.T) {
	// The engine starts no container, so no helper either. Its errors name its address.
	asked := make(chan api.CreateRequest, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		switch path := request.URL.Path; {
		case strings.HasSuffix(path, "/containers/create"):
			var container api.CreateRequest
			if json.NewDecoder(request.Body).Decode(&container) == nil && container.Labels[labelHelper] == "" {
				asked <- container
			}
			http.Error(w, "refused by "+request.Host, http.StatusInternalServerError)
		case strings.Contains(path, "/images/") && !strings.HasSuffix(path, "/images/json"):
			fmt.Fprint(w, `{"Id": "sha256:1"}`)
		case strings.HasSuffix(path, "/networks/create"):
			fmt.Fprint(w, "{}")
		default:
			emptyEngine(w, request)
		}
	}))
	defer server.Close()
	address := server.Listener.Addr().String()

	for _, test := range []struct {
		trust, peers bool
		want         string
	}{
		{want: "none, drops []"},
		{peers: true, want: "its own, drops [NET_ADMIN NET_RAW]"},
		{trust: true, want: "its own, drops []"},
	} {
		var said string
		provider := New(Options{Env: environ.Env{"DOCKER_HOST": address}, Trust: test.trust, Log: func(message string) { said += message }})
		group, err := provider.NewGroup(t.Context(), sandbox.GroupSpec{Peers: test.peers})
		if err != nil {
			t.Fatal(err)
		}
		_, err = group.Create(t.Context(), sandbox.Spec{Image: "sha256:1", Capabilities: []string{"NET_ADMIN"}})
		if err == nil || !strings.Contains(err.Error(), "refused by ${DOCKER_HOST}") {
			t.Fatalf("got %v", err)
		}
		host := (<-asked).HostConfig
		if host.NanoCPUs != 0 {
			t.Error("an engine without the CPU controller was asked for a limit")
		}
		network := string(host.NetworkMode)
		if strings.HasPrefix(network, namePrefix(provider.run.id)) {
			network = "its own"
		}
		got := strings.ReplaceAll(fmt.Sprintf("%s, drops %v", network, host.CapDrop), "CAP_", "")
		if got != test.want || strings.Contains(said, "--trust") == test.trust || strings.Contains(said, address) {
			t.Errorf("%+v: got %s, and it said %q", test, got, said)
		}
		if err := provider.Close(t.Context()); err != nil {
			t.Error(err)
		}
	}
}
