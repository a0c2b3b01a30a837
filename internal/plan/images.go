package plan

import (
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image/build"
	"github.com/gym-prepare/gym/registry"
)

// Images holds a task's fetched and built images. An image that is unavailable is nil.
type Images struct {
	// Recorded is by the reference as written.
	Recorded map[string]*registry.Image
	// Unavailable holds the references that could not be had, for a reason in Findings.
	Unavailable map[string]bool
	Built       map[*build.Build]*build.Result
	// Withheld holds the builds that were not made because the task had an error.
	Withheld []*build.Build
	Findings finding.List
}

// RecordedImages returns those of a task's images that the records have, with no finding for the others.
func RecordedImages(t *Checked) Images {
	s := t.shared
	found := Images{Recorded: map[string]*registry.Image{}, Built: map[*build.Build]*build.Result{}}
	for _, want := range t.Wants {
		found.Recorded[want.Key] = s.recorded(want.Key)
	}
	for _, b := range t.Builds {
		found.Built[b] = s.Builds.Reusable(b, s.Images, s.Deployment.Platform, s.Deployment.Builds.Repository)
	}
	return found
}
