package build

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/syntax/masked"
	"github.com/gym-prepare/gym/registry"
)

// Runner runs builds, some at once. It is safe for concurrent use.
type Runner struct {
	Settings deployment.Builds
	Platform registry.Platform
	Env      environ.Env
	// Trust lets a build reach this machine and its private networks, and run where it cannot be isolated.
	Trust bool
	// Offered reports whether the user has offered a process variable to the dataset.
	Offered func(name string) bool
	// Self is this program, which can start a builder behind the fence. Without it no build has a route out.
	Self string
	// Builder names a buildx builder, or is empty.
	Builder string
	// Engine, if set, takes the builds that no other builder can, or all of them if InEngine is set.
	Engine   Engine
	InEngine bool
	// Registry reads the triggers of base images, and what buildx has pushed.
	Registry *registry.Client
	Jobs     int
	// Out is the output folder, which gets a log for each build, or is empty.
	Out string
	// Hidden holds further values that no log may show.
	Hidden []masked.Text
	Log    func(message string)

	prepare sync.Once
	slots   *semaphore.Weighted
	// Each builder is looked for, and tried, once in a run.
	findBuildx     func() (*buildx, string)
	findContainers func() *containers
}

// build returns an image, or a failure, or an error that ends the run. It returns both an image
// and a failure if the local engine has built an image that a missing builder should have pushed.
func (r *Runner) build(ctx context.Context, b *Build, contexts map[string]string) (*Result, *failure, error) {
	r.prepare.Do(func() {
		r.slots = semaphore.NewWeighted(int64(r.Jobs))
		r.findBuildx = sync.OnceValues(func() (*buildx, string) { return r.probeBuildx(ctx) })
		r.findContainers = sync.OnceValue(func() *containers { return r.probeContainers(ctx) })
	})
	if err := r.slots.Acquire(ctx, 1); err != nil {
		return nil, nil, err
	}
	defer r.slots.Release(1)
	builder, absent := r.findTool(b)
	if builder == nil {
		return nil, absent, ctx.Err()
	}
	w := r.newWork(b, contexts)
	defer w.close()
	if r.Out != "" {
		if err := w.log.create(filepath.Join(r.Out, w.logPath())); err != nil {
			return nil, nil, fmt.Errorf("cannot start a build: %w", err)
		}
	}
	r.Log(display.Sprintf("building %s of %s with %s", b.Service, b.taskID, builder.name()))
	image, err := w.run(ctx, builder)
	if err != nil {
		return nil, w.explain(err), ctx.Err()
	}
	image.InputsDigest = b.Inputs
	result := &Result{Image: image, tool: builder.name()}
	result.Pushed = w.push && !result.InEngine()
	return result, absent, nil
}

// proxyVariables are the variables that builders would pass to RUN lines by themselves.
var proxyVariables = []string{
	"HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY", "NO_PROXY",
	"http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "no_proxy",
}

func (r *Runner) newWork(b *Build, contexts map[string]string) *work {
	w := &work{
		Build: b, platform: r.Platform, push: r.Settings.Repository != "", env: maps.Clone(r.Env),
		contextImages: contexts, trusted: r.Trust || r.Builder != "",
	}
	// Builders would pass SOURCE_DATE_EPOCH to the build as an argument, and BUILDAH_ISOLATION would override our choice.
	delete(w.env, "SOURCE_DATE_EPOCH")
	delete(w.env, "BUILDAH_ISOLATION")
	for _, name := range proxyVariables {
		// A proxy is seldom within reach from behind the fence.
		if value, set := r.Env[name]; set && w.trusted && r.Offered(name) {
			w.proxies = append(w.proxies, name+"="+value)
		}
	}
	w.log.redactor = r.redactor(slices.Concat(b.Values, r.Hidden))
	return w
}

// redactor hides the texts' values, and the process's credentials.
func (r *Runner) redactor(hidden []masked.Text) *masked.Redactor {
	for name, value := range r.Env {
		if !masked.LooksSecret(name) {
			value = masked.Login(value)
		}
		hidden = append(hidden, masked.Hidden(name, value))
	}
	return masked.NewRedactor(hidden...)
}
