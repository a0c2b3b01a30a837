package docker

import (
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/environ"
)

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

// writeContext makes a context as `docker context create` does, and returns the folder for its certificates.
func writeContext(t *testing.T, configDir, name, host string) string {
	id := fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	meta := fmt.Sprintf(`{"Name": %q, "Metadata": {}, "Endpoints": {"docker": {"Host": %q, "SkipTLSVerify": false}}}`, name, host)
	writeFile(t, filepath.Join(configDir, "contexts/meta", id, "meta.json"), meta)
	return filepath.Join(configDir, "contexts/tls", id, "docker")
}

func TestFindEndpoints(t *testing.T) {
	home := t.TempDir()
	writeFile(t, home+"/.docker/config.json", `{"auths": {}, "currentContext": "desktop"}`)
	writeContext(t, home+"/.docker", "desktop", "unix:///desktop.sock")
	writeContext(t, home+"/.docker", "far", "ssh://me@far")
	writeFile(t, home+"/broken/config.json", "{")

	for _, test := range []struct {
		env  environ.Env
		want string
	}{
		{environ.Env{}, "unix:///desktop.sock"},
		{environ.Env{"DOCKER_CONTEXT": "far"}, "ssh://me@far"},
		{environ.Env{"DOCKER_CONTEXT": "far", "DOCKER_HOST": "unix:///mine.sock"}, "unix:///mine.sock"},
		{environ.Env{"DOCKER_HOST": "engine:2375"}, "tcp://engine:2375"},
		{environ.Env{"DOCKER_CONTEXT": "default"}, "unix:///var/run/docker.sock"},
		{environ.Env{"DOCKER_CONFIG": home + "/broken"}, "unix:///var/run/docker.sock"},
	} {
		test.env["HOME"] = home
		if found, err := findEndpoints(test.env); err != nil || found[0].host != test.want {
			t.Errorf("%v: got %v, %v; want %s first", test.env, found, err, test.want)
		}
	}

	_, err := findEndpoints(environ.Env{"HOME": home, "DOCKER_CONTEXT": "absent"})
	if err == nil || !strings.Contains(err.Error(), "${DOCKER_CONTEXT} does not exist") {
		t.Errorf("a context that does not exist gave %v", err)
	}
	usual := usualSockets(environ.Env{"XDG_RUNTIME_DIR": "/run/user/7"}, home)
	if !slices.ContainsFunc(usual, func(e endpoint) bool { return e.host == "unix:///run/user/7/podman/podman.sock" }) {
		t.Errorf("the socket of a user's Podman is not among %v", usual)
	}
}

// emptyEngine answers as an engine that holds nothing.
func emptyEngine(w http.ResponseWriter, request *http.Request) {
	w.Header().Set("Api-Version", "1.44")
	switch filepath.Base(request.URL.Path) {
	case "info":
		fmt.Fprint(w, `{"OSType": "linux", "Architecture": "aarch64", "NCPU": 6, "MemTotal": 8589934592}`)
	case "volumes":
		fmt.Fprint(w, "{}")
	default:
		fmt.Fprint(w, "[]")
	}
}

func TestConnectOverTLS(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(emptyEngine))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	host := "tcp://" + server.Listener.Addr().String()
	authority := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	home := t.TempDir()
	writeFile(t, home+"/certificates/ca.pem", authority)
	writeFile(t, writeContext(t, home+"/.docker", "secure", host)+"/ca.pem", authority)

	for _, test := range []struct {
		env     environ.Env
		failure string
	}{
		{environ.Env{"DOCKER_HOST": host, "DOCKER_TLS_VERIFY": "1", "DOCKER_CERT_PATH": home + "/certificates"}, ""},
		{environ.Env{"DOCKER_CONTEXT": "secure"}, ""},
		{environ.Env{"DOCKER_HOST": host, "DOCKER_TLS": "1"}, ""},
		{environ.Env{"DOCKER_HOST": host, "DOCKER_TLS_VERIFY": "1"}, "its certificate is not trusted"},
	} {
		test.env["HOME"] = home
		provider := New(Options{Env: test.env, Log: func(message string) { t.Errorf("%v: %s", test.env, message) }})
		cpus, memoryMB, err := provider.Capacity(t.Context())
		switch {
		case test.failure != "" && (err == nil || !strings.Contains(err.Error(), test.failure)):
			t.Errorf("%v: got %v, want %q", test.env, err, test.failure)
		case test.failure == "" && (err != nil || cpus != 6 || memoryMB != 8192):
			t.Errorf("%v: got %d CPUs, %d MB, %v", test.env, cpus, memoryMB, err)
		}
		if err := provider.Close(t.Context()); err != nil {
			t.Error(err)
		}
	}
}

func TestNoEngine(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, dir+"/stale.sock", "")
	absent := endpoint{host: "unix://" + dir + "/absent.sock", name: "the first", guessed: true}
	stale := endpoint{host: "unix://" + dir + "/stale.sock", name: "the second", guessed: true}
	for want, endpoints := range map[string][]endpoint{
		"no Docker or Podman engine was found; start Docker": {absent},
		"no engine answers at the second: ":                  {absent, stale},
		"no engine answers at ${DOCKER_HOST}: ":              {hostEndpoint(environ.Env{"DOCKER_HOST": absent.host}, dir)},
	} {
		_, err := connect(t.Context(), endpoints)
		said := fmt.Sprint(err)
		if !strings.HasPrefix(said, want) || !strings.HasSuffix(said, howToStart) || strings.Contains(said, dir) {
			t.Errorf("got %v, want %q and a hint, with no path", err, want)
		}
	}

	server := httptest.NewServer(http.HandlerFunc(emptyEngine))
	defer server.Close()
	e, err := connect(t.Context(), []endpoint{absent, stale, {host: "tcp://" + server.Listener.Addr().String()}})
	if err != nil || e.arch != "arm64" {
		t.Errorf("behind a stale socket, got %+v, %v", e, err)
	}
}

func TestAnUnusedProviderNeedsNoEngine(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the engine was asked") }))
	defer server.Close()
	provider := New(Options{Env: environ.Env{"DOCKER_HOST": server.Listener.Addr().String()}})
	if err := provider.Close(t.Context()); err != nil {
		t.Error(err)
	}
}
