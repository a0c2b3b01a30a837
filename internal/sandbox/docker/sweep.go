package docker

import (
	"cmp"
	"context"
	"encoding/json"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"
)

// kind is a sort of thing in an engine.
type kind string

const (
	kindContainer kind = "container"
	kindNetwork   kind = "network"
	kindVolume    kind = "volume"
	kindImage     kind = "image"
)

// thing is something that a run has made.
type thing struct {
	kind   kind
	name   string
	labels map[string]string
}

// ours is false for a thing that has only inherited our labels, as a user's container does from a snapshot.
func (t thing) ours() bool {
	id := t.labels[labelRun]
	return id != "" && strings.HasPrefix(path.Base(t.name), namePrefix(id))
}

// sweepTimeout keeps a stuck container of an earlier run from holding up this one.
const sweepTimeout = 2 * time.Minute

// sweep removes what dead runs have left. If it fails, this run can still go on.
func (p *Provider) sweep(e *engine) {
	ctx, cancel := context.WithTimeout(p.life, sweepTimeout)
	defer cancel()
	things, err := e.list(ctx, labelRun)
	left := leftByDeadRuns(things, p.run.process, time.Now())
	if len(left) > 0 {
		p.options.Log("removing what an earlier run has left in the engine")
		err = e.removeAll(ctx, left)
	}
	if err != nil && p.life.Err() == nil {
		p.options.Log("cannot clear up after earlier runs: " + err.Error())
	}
}

func leftByDeadRuns(things []thing, self process, now time.Time) []thing {
	byRun := map[run][]thing{}
	for _, t := range things {
		owner := runOf(t.labels)
		byRun[owner] = append(byRun[owner], t)
	}
	var left []thing
	for _, made := range byRun {
		if abandoned(made, self, now) {
			left = append(left, made...)
		}
	}
	return left
}

// list returns all of ours that has the label, which is a NAME or a NAME=value.
func (e *engine) list(ctx context.Context, label string) ([]thing, error) {
	filters := client.Filters{}.Add("label", label)
	things, err := e.listNetworks(ctx, filters)
	if err != nil {
		return nil, fault("list its networks", err)
	}
	containers, err := e.client.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: filters})
	if err != nil {
		return nil, fault("list its containers", err)
	}
	for _, container := range containers.Items {
		for _, name := range container.Names {
			things = append(things, thing{kindContainer, strings.TrimPrefix(name, "/"), container.Labels})
		}
	}
	volumes, err := e.client.VolumeList(ctx, client.VolumeListOptions{Filters: filters})
	if err != nil {
		return nil, fault("list its volumes", err)
	}
	for _, volume := range volumes.Items {
		things = append(things, thing{kindVolume, volume.Name, volume.Labels})
	}
	images, err := e.client.ImageList(ctx, client.ImageListOptions{Filters: filters})
	if err != nil {
		return nil, fault("list its images", err)
	}
	for _, image := range images.Items {
		for _, name := range image.RepoTags {
			things = append(things, thing{kindImage, name, image.Labels})
		}
	}
	return slices.DeleteFunc(things, func(t thing) bool { return !t.ours() }), nil
}

// listNetworks reads the answer itself. The client refuses Podman's whole list
// if it holds an internal network, whose gateway is given as "<nil>".
func (e *engine) listNetworks(ctx context.Context, filters client.Filters) ([]thing, error) {
	encoded, err := json.Marshal(filters)
	if err != nil {
		return nil, err
	}
	var networks []struct {
		Name   string
		Labels map[string]string
	}
	query := "/v" + e.client.ClientVersion() + "/networks?filters=" + url.QueryEscape(string(encoded))
	if err := e.get(ctx, query, &networks); err != nil {
		return nil, err
	}
	var things []thing
	for _, network := range networks {
		things = append(things, thing{kindNetwork, network.Name, network.Labels})
	}
	return things, nil
}

// removeAll removes the containers first, since they hold the rest.
func (e *engine) removeAll(ctx context.Context, things []thing) error {
	var containers, rest []thing
	for _, t := range things {
		if t.kind == kindContainer {
			containers = append(containers, t)
		} else {
			rest = append(rest, t)
		}
	}
	err := inParallel(containers, func(t thing) error { return e.remove(ctx, t) })
	for _, t := range rest {
		err = cmp.Or(err, e.remove(ctx, t))
	}
	return err
}

// remove removes a thing at once. One that is already gone is no error.
func (e *engine) remove(ctx context.Context, t thing) error {
	var err error
	switch t.kind {
	case kindContainer:
		// RemoveVolumes takes the unnamed ones that the image's VOLUME lines have made.
		_, err = e.client.ContainerRemove(ctx, t.name, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
	case kindNetwork:
		_, err = e.client.NetworkRemove(ctx, t.name, client.NetworkRemoveOptions{})
	case kindVolume:
		_, err = e.client.VolumeRemove(ctx, t.name, client.VolumeRemoveOptions{})
	case kindImage:
		_, err = e.client.ImageRemove(ctx, t.name, client.ImageRemoveOptions{})
	}
	if err != nil && !errdefs.IsNotFound(err) {
		return fault("remove a "+string(t.kind), err)
	}
	return nil
}
