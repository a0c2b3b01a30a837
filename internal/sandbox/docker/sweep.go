package docker

import (
	"cmp"
	"context"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"github.com/gym-prepare/gym/internal/parallel"
)

// kind is a sort of object in an engine.
type kind string

const (
	kindContainer kind = "container"
	kindNetwork   kind = "network"
	kindVolume    kind = "volume"
	kindImage     kind = "image"
)

// object is something that a run has made.
type object struct {
	kind   kind
	name   string
	labels map[string]string
}

// ours is false for an object that has only inherited our labels, as a user's container does from a snapshot.
func (o object) ours() bool {
	id := o.labels[labelRun]
	return id != "" && strings.HasPrefix(path.Base(o.name), namePrefix(id))
}

// sweepTimeout keeps a stuck container of an earlier run from holding up this one.
const sweepTimeout = 2 * time.Minute

// sweep removes what dead runs have left. If it fails, this run can still go on.
func (p *Provider) sweep(e *engine) {
	ctx, cancel := context.WithTimeout(p.life, sweepTimeout)
	defer cancel()
	objects, err := e.list(ctx, labelRun)
	left := leftByDeadRuns(objects, p.run.process, time.Now())
	if len(left) > 0 {
		p.options.Log("removing what an earlier run has left in the engine")
		err = e.removeAll(ctx, left)
	}
	if err != nil && p.life.Err() == nil {
		p.options.Log("cannot clear up after earlier runs: " + err.Error())
	}
}

func leftByDeadRuns(objects []object, self process, now time.Time) []object {
	byRun := map[run][]object{}
	for _, o := range objects {
		owner := runOf(o.labels)
		byRun[owner] = append(byRun[owner], o)
	}
	var left []object
	for _, made := range byRun {
		if abandoned(made, self, now) {
			left = append(left, made...)
		}
	}
	return left
}

// list returns all of ours that has the label, which is a NAME or a NAME=value.
func (e *engine) list(ctx context.Context, label string) ([]object, error) {
	filters := client.Filters{}.Add("label", label)
	networks, err := e.listOf(ctx, kindNetwork, "/networks?", filters)
	if err != nil {
		return nil, err
	}
	containers, err := e.listOf(ctx, kindContainer, "/containers/json?all=true&", filters)
	if err != nil {
		return nil, err
	}
	objects := slices.Concat(networks, containers)
	volumes, err := e.client.VolumeList(ctx, client.VolumeListOptions{Filters: filters})
	if err != nil {
		return nil, e.failedTo("list its volumes", err)
	}
	for _, volume := range volumes.Items {
		objects = append(objects, object{kindVolume, volume.Name, volume.Labels})
	}
	images, err := e.client.ImageList(ctx, client.ImageListOptions{Filters: filters})
	if err != nil {
		return nil, e.failedTo("list its images", err)
	}
	for _, image := range images.Items {
		for _, name := range image.RepoTags {
			objects = append(objects, object{kindImage, name, image.Labels})
		}
	}
	return slices.DeleteFunc(objects, func(o object) bool { return !o.ours() }), nil
}

// listOf lists networks or containers. The client refuses Podman's whole list if it
// mentions an internal network, whose gateway is given as "<nil>".
func (e *engine) listOf(ctx context.Context, listed kind, query string, filters client.Filters) ([]object, error) {
	var items []struct {
		// A network has Name, and a container Names.
		Name   string
		Names  []string
		Labels map[string]string
	}
	if err := e.get(ctx, e.versioned(query+"filters="+url.QueryEscape(jsonText(filters))), &items); err != nil {
		return nil, e.failedTo("list its "+string(listed)+"s", err)
	}
	var objects []object
	for _, item := range items {
		name := item.Name
		if len(item.Names) > 0 {
			name = strings.TrimPrefix(item.Names[0], "/")
		}
		objects = append(objects, object{listed, name, item.Labels})
	}
	return objects, nil
}

// parallelCalls bounds the requests that one clean-up has open.
const parallelCalls = 16

// removeAll removes each object before those that it uses.
func (e *engine) removeAll(ctx context.Context, objects []object) error {
	var err error
	for _, next := range []kind{kindContainer, kindNetwork, kindVolume, kindImage} {
		ofKind := slices.DeleteFunc(slices.Clone(objects), func(o object) bool { return o.kind != next })
		limit := parallelCalls
		if next == kindImage {
			// One snapshot may lie on another.
			limit = 1
		}
		err = cmp.Or(err, parallel.Each(ofKind, limit, func(_ int, o object) error { return e.remove(ctx, o) }))
	}
	return err
}

// remove removes an object at once. One that is already gone is no error.
func (e *engine) remove(ctx context.Context, o object) error {
	var err error
	switch o.kind {
	case kindContainer:
		// RemoveVolumes takes the unnamed ones that the image's VOLUME lines have made.
		options := client.ContainerRemoveOptions{Force: true, RemoveVolumes: true}
		_, err = e.client.ContainerRemove(ctx, o.name, options)
		// Podman fails to kill a container that has just ended by itself, and then does not remove it. A second try works.
		if err != nil && strings.Contains(err.Error(), "container state improper") {
			_, err = e.client.ContainerRemove(ctx, o.name, options)
		}
	case kindNetwork:
		_, err = e.client.NetworkRemove(ctx, o.name, client.NetworkRemoveOptions{})
	case kindVolume:
		_, err = e.client.VolumeRemove(ctx, o.name, client.VolumeRemoveOptions{})
	case kindImage:
		_, err = e.client.ImageRemove(ctx, o.name, client.ImageRemoveOptions{})
	}
	if err != nil && !errdefs.IsNotFound(err) {
		return e.failedTo("remove a "+string(o.kind), err)
	}
	return nil
}
