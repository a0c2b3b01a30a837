package prepare

import (
	"context"

	"github.com/gym-prepare/gym/internal/mode"
	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/internal/sandbox/docker"
	"github.com/gym-prepare/gym/internal/sandbox/opensandbox"
)

// place is somewhere that trials can run.
type place struct {
	// name is the value of --trial.
	name string
	// isCluster is set if it needs the network, and can start only what is in a registry.
	isCluster bool
	// open does not contact the engine or cluster, since a run whose trials are all cached never needs it.
	open func(context.Context, *Options, *imageSource) (sandbox.Provider, error)
}

func places() []place {
	return []place{
		{name: "local", open: openEngine},
		{name: "cluster", isCluster: true, open: openCluster},
	}
}

func openEngine(ctx context.Context, o *Options, images *imageSource) (sandbox.Provider, error) {
	return docker.New(docker.Options{
		Env:         o.Config.Env,
		Registries:  images.client,
		Platform:    images.shared.Deployment.ImagePlatform(),
		Offline:     !o.Online(),
		Trust:       o.Trust,
		Addresses:   images.shared.Deployment.Addresses,
		Interrupted: ctx.Done(),
		Log:         o.Log,
	}), nil
}

func openCluster(_ context.Context, o *Options, images *imageSource) (sandbox.Provider, error) {
	return opensandbox.New(images.shared.Deployment, o.Log)
}

// TrialPlaces returns the names of the places where trials can run. The first is the default of `task run`.
func TrialPlaces() []string {
	var names []string
	for _, p := range places() {
		names = append(names, p.name)
	}
	return names
}

// place returns the place that On names, or the zero value.
func (o *TrialOptions) place() place {
	for _, p := range places() {
		if p.name == o.On {
			return p
		}
	}
	return place{}
}

// triesLocally reports whether the run is an author's trial on this machine, which needs no cluster and no registry of its own.
func (o *Options) triesLocally() bool {
	return o.Purpose == mode.Try && !o.Trial.place().isCluster
}
