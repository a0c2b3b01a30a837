package image

import (
	"context"
	"errors"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image/remote"
)

// This file compares recorded pins with the registry, by HEAD requests, which cost no pull quota.

func (q *inquiry) checkDrift(ctx context.Context, recorded remote.Image) {
	pin, err := remote.ParseReference(recorded.Pinned)
	if err != nil || pin.Digest == "" {
		return // a local build, which no registry has
	}
	now, err := q.head(ctx, q.Ref)
	switch gone := errors.Is(err, remote.ErrNotFound); {
	case err != nil && !gone:
		q.refuse(err)
	case now == pin.Digest, !q.checkPin(ctx, pin):
	case gone:
		q.reportTagGone(recorded)
	default:
		q.report(finding.AuditTagMoved, "the tag %q now names %s, but the record pins %s", q.Key, now, pin.Digest).
			Fix("follow it with `gym dataset validate --refresh`, or write the pinned digest into the task")
	}
}

// checkPin reports whether a pinned image still resolves.
func (q *inquiry) checkPin(ctx context.Context, pin remote.Reference) bool {
	_, err := q.head(ctx, pin)
	if !errors.Is(err, remote.ErrNotFound) {
		q.refuse(err)
		return err == nil
	}
	q.reportImageGone(pin)
	return false
}

func (q *inquiry) reportImageGone(pin remote.Reference) {
	f := q.report(finding.AuditImageGone, "the recorded image %s no longer exists", pin).Fix("push it again, or name another and run `gym dataset validate --refresh`")
	if q.Use == Built {
		f.Fix("delete its entry in built-images.json, and run `gym dataset validate` to build it again")
	}
}

func (q *inquiry) reportTagGone(recorded remote.Image) {
	q.report(finding.AuditTagGone, "the tag %q is gone, though its pin %s still resolves", q.Key, recorded.Pinned).Fix("tag the image again, or move the task to another tag")
}

// refresh follows a tag. Whatever goes wrong, the old pin stays.
func (q *inquiry) refresh(ctx context.Context, old remote.Image) {
	pin, _ := remote.ParseReference(old.Pinned) // an unpushed build has none
	if pin.Digest == "" {
		return
	}
	now, err := q.head(ctx, q.Ref)
	if errors.Is(err, remote.ErrNotFound) {
		if q.checkPin(ctx, pin) {
			q.reportTagGone(old)
		}
		return
	}
	if err == nil && now != pin.Digest {
		var image remote.Image
		if image, err = q.fetch(ctx, q.Ref); err == nil {
			q.keep(image, old)
		}
	}
	q.refuse(err)
}
