package prepare

import (
	"slices"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/image"
	"github.com/gym-prepare/gym/internal/image/inventory"
	"github.com/gym-prepare/gym/internal/plan"
)

// volumeHelper is the image in which Gym makes a group's volumes.
const volumeHelper = "alpine:3.22"

// ListImages adds to list every image that a task pulls or builds on, as far as its files show them.
func ListImages(shared *plan.Shared, t *Result, list *inventory.Inventory) {
	l := &lister{shared: shared, task: t, list: list, listed: map[string]bool{}}
	if t.Episode == nil || t.Episode.GroupUnknown {
		list.AddUnclear(t.ID)
	}
	if t.Episode != nil {
		l.addEpisode(t.Episode)
	}
	for _, want := range t.Wants {
		if !l.listed[want.Key] {
			l.addLeftOver(want)
		}
	}
	for _, b := range t.Builds {
		for _, base := range b.Bases {
			l.add(inventory.Base, base.Reference, false)
		}
	}
}

// lister lists the images of one task.
type lister struct {
	shared *plan.Shared
	task   *Result
	list   *inventory.Inventory
	// listed holds the names that were added so far, as written.
	listed map[string]bool
}

func (l *lister) addEpisode(e *episode.Episode) {
	isMadeByHelper := func(mount episode.Mount) bool { return !mount.External }
	for _, sandbox := range e.Sandboxes {
		if sandbox.Name == episode.Main {
			l.addSandbox(inventory.Main, sandbox.Image, e.Grouped || l.task.Mode != plan.Prebuilt)
		} else {
			l.addSandbox(inventory.Sidecar, sandbox.Image, true)
		}
		if slices.ContainsFunc(sandbox.Mounts, isMadeByHelper) {
			l.add(inventory.Helper, volumeHelper, false)
		}
	}
	for _, step := range e.Steps {
		if separate := step.Verifier.Sandbox; separate != nil {
			l.addSandbox(inventory.Verifier, separate.Image, false)
		}
	}
}

// addSandbox lists a sandbox's image. byPin says whether Gym records it, if it is not built.
func (l *lister) addSandbox(role inventory.Role, img episode.Image, byPin bool) {
	switch {
	case img.Built && (img.Reference.Unknown || img.Local):
		l.list.AddUnbuilt(l.task.ID)
	case img.Reference.Unknown:
		l.list.AddUnclear(l.task.ID)
	case img.Built || img.Config == nil:
		l.add(role, img.Reference.Value, byPin)
	default:
		for _, name := range l.namesOf(img.Reference.Value) {
			l.add(role, name, true)
		}
	}
}

// namesOf returns the names under which the task wrote an image that its episode has by its pin.
func (l *lister) namesOf(pin string) (names []string) {
	for _, want := range l.task.Wants {
		if want.Use != image.Plain && l.shared.Images[want.Key].Pinned == pin {
			names = append(names, want.Key)
		}
	}
	if names == nil {
		return []string{pin}
	}
	return names
}

// addLeftOver lists an image that no sandbox is known to run. It belongs to a
// broken task, or is the base of a Dockerfile of which Gym takes only the settings.
func (l *lister) addLeftOver(want image.Want) {
	role := inventory.Main
	switch {
	case want.Service != "" && want.Service != episode.Main:
		role = inventory.Sidecar
	case l.task.Dockerfile != nil && l.task.Dockerfile.Base == want.Key && l.task.Episode != nil:
		role = inventory.Base
	}
	l.add(role, want.Key, want.Use != image.Plain)
}

func (l *lister) add(role inventory.Role, name string, byPin bool) {
	ref, err := l.shared.ParseReference(name)
	if err != nil {
		l.list.AddUnclear(l.task.ID)
		return
	}
	use := inventory.Use{Task: l.task.ID, Role: role, Name: name, Ref: ref, ByPin: byPin}
	if byPin {
		// An outdated entry counts too, since Gym fetches it again at the same pin.
		use.Pin = l.shared.Images[name].Pinned
	}
	l.listed[name] = true
	l.list.Add(use)
}
