package trial

import (
	"context"
	"fmt"
	"slices"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/sandbox"
)

// volumeNames lists the volumes that are made for the episode.
func volumeNames(ep *episode.Episode) []string {
	var names []string
	for _, def := range ep.Sandboxes {
		for _, mount := range def.Mounts {
			if !mount.External {
				names = append(names, mount.Volume.Value)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// fillVolumes copies into each volume that is still empty what a service's image has at the mount's target.
func (p *play) fillVolumes(ctx context.Context) error {
	for _, def := range p.order {
		mounts := slices.DeleteFunc(slices.Clone(def.Mounts), func(m episode.Mount) bool { return m.External || m.NoCopy })
		if len(mounts) == 0 {
			continue
		}
		if err := p.fillFrom(ctx, def, mounts); err != nil {
			return err
		}
	}
	return nil
}

// fillFrom uses a throwaway sandbox, since in the service's own the volumes hide what is to be copied.
func (p *play) fillFrom(ctx context.Context, def *episode.Sandbox, mounts []episode.Mount) error {
	p.announce("filling the volumes of %s from its image", label(def))
	place := func(mount episode.Mount) string { return "/.gym-volumes/" + mount.Volume.Value }
	spec := p.spec(def, serviceKeepAlive)
	spec.Mounts = nil
	for _, mount := range mounts {
		aside := sandbox.Mount{Volume: mount.Volume.Value, Target: place(mount)}
		if !slices.Contains(spec.Mounts, aside) {
			spec.Mounts = append(spec.Mounts, aside)
		}
	}
	b, err := p.create(ctx, p.group, def, spec)
	if err != nil {
		return err
	}
	b.require(volumeNeeds...)
	for _, mount := range mounts {
		b.queue(chore{
			// A user who does not own the volume can fill it, but cp then fails to set its times.
			script: fmt.Sprintf(inTurn(
				`[ -e %[1]s ] || exit 0`,
				`[ -d %[1]s ] || { echo the image has a file there; exit 1; }`,
				`[ -n "$(ls -A %[2]s)" ] || cp -a %[1]s/. %[2]s/ || [ ! -O %[2]s ]`,
			), quote(mount.Target.Value), quote(place(mount))),
			what: fmt.Sprintf("fill the volume %q from %s", mount.Volume, mount.Target),
			pos:  mount.Target.Pos,
			fix:  "mount the volume on a folder",
		})
	}
	if err := b.flush(ctx); err != nil {
		return err
	}
	return b.Delete(ctx)
}
