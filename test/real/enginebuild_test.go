//go:build real

package real_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/image/build"
	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/internal/sandbox/docker"
	"github.com/gym-prepare/gym/internal/testing/sandboxtest"
	"github.com/gym-prepare/gym/registry"
)

var hostPlatform = registry.Platform{OS: "linux", Arch: runtime.GOARCH}

// buildRequest writes a context, and returns a request to build it and the request's log.
func (r *engineRun) buildRequest(files map[string]string) (build.EngineRequest, *bytes.Buffer) {
	r.Helper()
	dir := r.TempDir()
	for name, text := range files {
		r.must(os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		r.must(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	log := &bytes.Buffer{}
	return build.EngineRequest{Name: "hb__test", ContextDir: dir, DockerfilePath: dir + "/Dockerfile", Platform: hostPlatform, Log: log}, log
}

// cancelOn ends a context once a text has been written to it.
type cancelOn struct {
	text   string
	cancel context.CancelFunc
}

func (c cancelOn) Write(output []byte) (int, error) {
	if strings.Contains(string(output), c.text) {
		c.cancel()
	}
	return len(output), nil
}

func TestEngineBuilds(t *testing.T) {
	engine := sandboxtest.StartEngine(t)

	t.Run("a whole Dockerfile", func(t *testing.T) {
		r := newEngineRun(t, engine, docker.Options{Platform: hostPlatform})
		request, log := r.buildRequest(map[string]string{
			"Dockerfile": `# syntax=docker/dockerfile:1
ARG TAG=absent
FROM registry.example/acme/task:${TAG} AS first
ARG WORD
RUN --mount=type=secret,id=token echo "$WORD" >/word && echo said-$WORD
FROM acme/task:1 AS wanted
COPY --from=first /word /word
COPY --from=acme/nonroot:1 /srv/index.html /copied
COPY . /context
HEALTHCHECK --interval=7s CMD ["true"]
EXPOSE 81
FROM wanted
RUN false
`,
			".dockerignore": "*.key\nlogs\n!logs/kept\n",
			"secret.key":    "",
			"logs/dropped":  "",
			"logs/kept":     "",
		})
		request.Args = []string{"TAG=1", "WORD=hi"}
		request.Target = "wanted"
		id, config, err := r.provider.Build(t.Context(), request)
		if err != nil {
			t.Fatalf("%v\n%s", err, log)
		}
		for _, part := range []string{`"os":"linux"`, `"Interval":7000000000`, `"81/tcp"`, `"WorkingDir":"/app"`} {
			if !bytes.Contains(config, []byte(part)) {
				t.Errorf("%s is not in the config %s", part, config)
			}
		}
		if !strings.Contains(log.String(), "said-hi") {
			t.Errorf("the log lacks a RUN line's output:\n%s", log)
		}
		box := r.lone(sandbox.Spec{Image: id})
		r.expect(box, "cat /word /copied", "hi\nhello")
		r.expect(box, "cd /context; echo $(ls -A) logs/*", "Dockerfile logs logs/kept")
	})

	t.Run("whose fault", func(t *testing.T) {
		r := newEngineRun(t, engine, docker.Options{})
		for dockerfile, outage := range map[string]bool{
			"FROM acme/task:1\nRUN exit 3\n":                     false,
			"FROM acme/task:1\nCOPY absent /\n":                  false,
			"FROM acme/task:1\nRNU true\n":                       false,
			"FROM acme/absent:1\n":                               true,
			"FROM acme/task:1\nCOPY --lnik . /\n":                false,
			"FROM acme/task:1\nCOPY --unpack=x --device=y . /\n": true,
		} {
			request, _ := r.buildRequest(map[string]string{"Dockerfile": dockerfile})
			if _, _, err := r.provider.Build(t.Context(), request); err == nil || errors.Is(err, build.ErrEngineUnavailable) != outage {
				t.Errorf("%q gave %v", dockerfile, err)
			}
		}
	})

	t.Run("a network of its own, or none", func(t *testing.T) {
		for _, offline := range []bool{false, true} {
			r := newEngineRun(t, engine, docker.Options{Offline: offline, Platform: hostPlatform})
			request, log := r.buildRequest(nil)
			request.DockerfilePath = ""
			request.Inline = "FROM acme/task:1\nRUN ! timeout 5 wget -qO- " + engine.Registry.URL() + "/v2/\n"
			if offline {
				request.Inline += "RUN ! ip route | grep default\n"
			}
			if _, _, err := r.provider.Build(t.Context(), request); err != nil {
				t.Errorf("offline %t: %v\n%s", offline, err, log)
			}
		}
	})

	t.Run("a base that only the engine has", func(t *testing.T) {
		r := newEngineRun(t, engine, docker.Options{Platform: hostPlatform})
		request, _ := r.buildRequest(map[string]string{"Dockerfile": "FROM acme/task:1\nENV OWN=yes\n"})
		own, _, err := r.provider.Build(t.Context(), request)
		r.must(err)
		engine.Podman("tag", own, "own-base:1")
		if id, config, found := r.provider.Held(t.Context(), "own-base:1"); !found || id != own || !bytes.Contains(config, []byte("OWN=yes")) {
			t.Errorf("the engine holds %s with the config %s; want %s", id, config, own)
		}
		if _, _, found := r.provider.Held(t.Context(), "own-base:2"); found {
			t.Error("the engine holds an image that was never made")
		}
		request, log := r.buildRequest(map[string]string{"Dockerfile": "FROM own-base:1\nRUN test $OWN = yes\n"})
		if _, _, err := r.provider.Build(t.Context(), request); err != nil {
			t.Errorf("%v\n%s", err, log)
		}
	})

	t.Run("an interrupt", func(t *testing.T) {
		r := newEngineRun(t, engine, docker.Options{})
		request, _ := r.buildRequest(map[string]string{"Dockerfile": "FROM acme/task:1\nRUN echo began-$((6*7)); sleep 1\nRUN sleep 600\n"})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		request.Log = cancelOn{"began-42", cancel}
		if _, _, err := r.provider.Build(ctx, request); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
		r.close()
		// Podman lets the RUN line that it has begun come to its end.
		eventually(t, "the engine has dropped the build", func() bool { return len(engine.Leftovers()) == 0 })
	})
}
