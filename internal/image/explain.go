package image

import (
	"errors"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax/source"
	"github.com/gym-prepare/gym/registry"
)

// Explain returns the finding, with no position, for a registry's error about the image of that name.
func Explain(name string, platform registry.Platform, err error) *finding.Finding {
	rule := finding.ImageUnreachable
	problem := "could not be read"
	remedy := registry.Remedy(err)
	switch {
	case errors.Is(err, registry.ErrNotFound), errors.Is(err, registry.ErrRefused):
		rule = finding.ImageUnresolved
		problem = "cannot be pulled"
	case errors.Is(err, registry.ErrDenied):
		rule = finding.ImageUnresolved
		problem = "is private or does not exist"
	case errors.Is(err, registry.ErrPlatform):
		rule = finding.ImagePlatform
		problem = "does not fit the sandboxes"
		remedy = "use an image that is built for " + platform.String()
	}
	f := finding.New(rule, source.Pos{}, "the image %q %s: %v", name, problem, err).Fix("%s", remedy)
	if rule == finding.ImageUnreachable {
		f.Because(finding.Outage)
	}
	return f
}
