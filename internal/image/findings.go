package image

import (
	"errors"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image/remote"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

func (q *inquiry) report(rule *finding.Rule, format string, args ...any) *finding.Finding {
	return q.findings.Add(rule, source.Pos{}, format, args...)
}

// refuse reports a registry's error, if there is one, under its rule.
func (q *inquiry) refuse(err error) {
	switch {
	case err == nil:
	case errors.Is(err, remote.ErrNotFound):
		q.report(finding.ImageUnresolved, "the image %q cannot be pulled: %v", q.Key, err).Fix("correct the name and tag, or push the image")
	case errors.Is(err, remote.ErrDenied):
		q.report(finding.ImageUnresolved, "the image %q is private or does not exist: %v", q.Key, err).Fix("correct the name, or add a login to images.auth under %q", q.Ref.Name())
	case errors.Is(err, remote.ErrPlatform):
		q.report(finding.ImagePlatform, "the image %q does not fit the sandboxes: %v", q.Key, err).Fix("use an image that is built for %s", q.Platform)
	default:
		q.report(finding.ImageUnreachable, "the image %q could not be read: %v", q.Key, err).Fix("run again, which asks only for what is missing; see also --registry-wait and --registry-mirror")
	}
}

func (q *inquiry) noteAccess(access remote.Access) {
	if access.OnlyDockerLogin {
		q.report(finding.ImageAuthMissing, "only this machine's Docker login could read the image %q, and the cluster does not have it", q.Key).
			Fix("add a login to images.auth under %q", q.Ref.Name())
	}
}
