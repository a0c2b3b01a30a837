package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	api "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/gym-prepare/gym/internal/sandbox/docker/kernel"
)

// helper is a container that runs nothing but the program of package kernel.
type helper struct {
	*kernel.Conn
	name string
	// outliveGroup keeps it running when its group is closed. It reports false if the group is closed already.
	outliveGroup func() bool
}

// helperSpec says where a helper runs.
type helperSpec struct {
	access   access
	hostname string
	// netAdmin lets it set the packet filter of its own network namespace.
	netAdmin bool
}

const helperProgram = "helper"

// startHelper starts a helper, which lasts until the group is closed. The caller must have entered the group.
func (g *group) startHelper(ctx context.Context, spec helperSpec) (*helper, error) {
	e, p := g.engine, g.provider
	processor, known := kernel.ProcessorFor(e.arch)
	if !known {
		return nil, fmt.Errorf("our helper container does not run on %s", e.arch)
	}
	imageID, err := p.helperImage.get(ctx, "", func() (string, error) { return e.loadHelperImage(p.life, processor) })
	if err != nil {
		return nil, err
	}

	options := client.ContainerCreateOptions{
		Name: p.newName(),
		Config: &api.Config{
			Image:       imageID,
			Hostname:    spec.hostname,
			Entrypoint:  []string{"/" + helperProgram},
			Labels:      g.labels(),
			OpenStdin:   true,
			StopSignal:  "SIGKILL",
			StopTimeout: new(0),
		},
		HostConfig: spec.access.hostConfig(e),
	}
	options.HostConfig.CapDrop = []string{"ALL"}
	options.Config.Labels[labelHelper] = "true"
	if spec.netAdmin {
		options.HostConfig.CapAdd = []string{"NET_ADMIN"}
	}
	if spec.access.network == hostNetwork && !e.podman {
		// Where Docker remaps users, it gives the host's network only to a container in the host's user namespace.
		options.HostConfig.UsernsMode = "host"
	}
	g.addHelper(options.Name)
	if err := e.startContainer(ctx, options); err != nil {
		return nil, e.failedTo("start our helper container", err)
	}
	attached, err := openStream(ctx, p.life, func() (client.HijackedResponse, error) {
		answer, err := e.client.ContainerAttach(ctx, options.Name, client.ContainerAttachOptions{Stream: true, Stdin: true, Stdout: true})
		return answer.HijackedResponse, err
	})
	if err != nil {
		return nil, e.failedTo("attach to our helper container", err)
	}
	outliveGroup := context.AfterFunc(g.life, func() { _ = attached.Close() })
	return &helper{Conn: kernel.NewConn(processor, attached), name: options.Name, outliveGroup: outliveGroup}, nil
}

// loadHelperImage returns the ID of the helpers' image. It stays in the engine, as built images do.
func (e *engine) loadHelperImage(ctx context.Context, processor kernel.Processor) (string, error) {
	program := processor.Program()
	reference := fmt.Sprintf("localhost/gym-helper:%.8x", sha256.Sum256(program))
	if held, err := e.client.ImageInspect(ctx, reference); err == nil {
		return held.ID, nil
	}
	var archive bytes.Buffer
	if err := writeHelperImage(&archive, reference, e.arch, program); err != nil {
		return "", err
	}
	answer, err := e.client.ImageLoad(ctx, &archive)
	if err == nil {
		err = errors.Join(readProgress(answer, io.Discard), answer.Close())
	}
	if err != nil {
		return "", e.failedTo("load our helper image", err)
	}
	held, err := e.client.ImageInspect(ctx, reference)
	if err != nil {
		return "", e.failedTo("describe our helper image", err)
	}
	return held.ID, nil
}

// writeHelperImage writes an image of one file, as `docker save` would.
func writeHelperImage(out io.Writer, reference, arch string, program []byte) error {
	var files bytes.Buffer
	archive := tar.NewWriter(&files)
	if err := errors.Join(packFile(archive, helperProgram, 0o755, program), archive.Close()); err != nil {
		return err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files.Bytes())), nil })
	if err != nil {
		return err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS:           "linux",
		Architecture: arch,
		Config:       v1.Config{Labels: map[string]string{labelBuilt: "true"}},
		RootFS:       v1.RootFS{Type: "layers"},
	})
	if err != nil {
		return err
	}
	image, err = mutate.AppendLayers(image, layer)
	if err != nil {
		return err
	}
	tag, err := name.NewTag(reference)
	if err != nil {
		return err
	}
	return tarball.Write(tag, image, out)
}
