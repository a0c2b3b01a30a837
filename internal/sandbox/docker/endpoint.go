package docker

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gym-prepare/gym/internal/environ"
)

// endpoint is a place where an engine may be.
type endpoint struct {
	// host is a unix://, tcp:// or ssh:// address.
	host string
	// name stands for it in messages, which show no value from the environment.
	name string
	// guessed marks one of the usual sockets, which nobody has asked for and which need not exist.
	guessed bool
	tls     *tlsSettings
}

// tlsSettings say how to speak TLS to an engine.
type tlsSettings struct {
	// dir may hold ca.pem, cert.pem and key.pem.
	dir    string
	verify bool
}

// findEndpoints returns the places to try, in order. As for the docker command,
// DOCKER_HOST outranks DOCKER_CONTEXT, which outranks the current context.
func findEndpoints(env environ.Env) ([]endpoint, error) {
	home, _ := env.ExpandHome("~")
	configDir := cmp.Or(env["DOCKER_CONFIG"], filepath.Join(home, ".docker"))
	if env["DOCKER_HOST"] != "" {
		return []endpoint{hostEndpoint(env, configDir)}, nil
	}

	name := cmp.Or(env["DOCKER_CONTEXT"], currentContext(configDir), "default")
	if name == "default" {
		return usualSockets(env, home), nil
	}
	shown := fmt.Sprintf("Docker's context %q", name)
	if env["DOCKER_CONTEXT"] != "" {
		shown = "Docker's context ${DOCKER_CONTEXT}"
	}
	found, err := contextEndpoint(configDir, name)
	if err != nil {
		return nil, fmt.Errorf("%s %w; choose one from `docker context ls`", shown, err)
	}
	found.name = shown
	return []endpoint{found}, nil
}

func hostEndpoint(env environ.Env, configDir string) endpoint {
	found := endpoint{host: strings.TrimSpace(env["DOCKER_HOST"]), name: "${DOCKER_HOST}"}
	if !strings.Contains(found.host, "://") {
		found.host = "tcp://" + found.host
	}
	verify := env["DOCKER_TLS_VERIFY"] != ""
	if verify || env["DOCKER_TLS"] != "" {
		found.tls = &tlsSettings{dir: cmp.Or(env["DOCKER_CERT_PATH"], configDir), verify: verify}
	}
	return found
}

// currentContext is empty if Docker's config cannot be read. The docker command goes on without it too.
func currentContext(configDir string) string {
	var config struct{ CurrentContext string }
	if err := readJSON(filepath.Join(configDir, "config.json"), &config); err != nil {
		return ""
	}
	return config.CurrentContext
}

func contextEndpoint(configDir, name string) (endpoint, error) {
	id := fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	var meta struct {
		Endpoints struct {
			Docker struct {
				Host          string
				SkipTLSVerify bool
			}
		}
	}
	err := readJSON(filepath.Join(configDir, "contexts", "meta", id, "meta.json"), &meta)
	docker := meta.Endpoints.Docker
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return endpoint{}, errors.New("does not exist")
	case err != nil || docker.Host == "":
		return endpoint{}, errors.New("cannot be read")
	}
	found := endpoint{host: docker.Host}
	certificates := filepath.Join(configDir, "contexts", "tls", id, "docker")
	if exists(certificates) || docker.SkipTLSVerify {
		found.tls = &tlsSettings{dir: certificates, verify: !docker.SkipTLSVerify}
	}
	return found, nil
}

// usualSockets lists where Docker, its desktop versions and Podman listen by default.
func usualSockets(env environ.Env, home string) []endpoint {
	var found []endpoint
	for _, socket := range []struct{ dir, shown, path string }{
		{"/var/run", "/var/run", "docker.sock"},
		{env["XDG_RUNTIME_DIR"], "${XDG_RUNTIME_DIR}", "docker.sock"},
		{home, "~", ".docker/run/docker.sock"},
		{home, "~", ".docker/desktop/docker.sock"},
		{home, "~", ".colima/default/docker.sock"},
		{home, "~", ".rd/docker.sock"},
		{env["XDG_RUNTIME_DIR"], "${XDG_RUNTIME_DIR}", "podman/podman.sock"},
		{env["TMPDIR"], "${TMPDIR}", "podman/podman-machine-default-api.sock"},
		{"/run", "/run", "podman/podman.sock"},
	} {
		if socket.dir != "" {
			host := "unix://" + filepath.Join(socket.dir, socket.path)
			found = append(found, endpoint{host: host, name: socket.shown + "/" + socket.path, guessed: true})
		}
	}
	return found
}

func readJSON(path string, value any) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, value)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
