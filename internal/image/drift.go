package image

import (
	"context"
	"errors"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/registry"
)

// This file compares recorded pins with the registry, by HEAD requests, which cost no pull quota.

// checkDrift reports a tag that no longer names the recorded image.
func (q *inquiry) checkDrift(ctx context.Context, recorded registry.Image) {
	pin, now, moved := q.checkTag(ctx, recorded)
	if moved && q.checkPin(ctx, pin) {
		q.report(finding.AuditTagMoved, "the tag %q now names %s, but the record pins %s", q.want.Key, now, pin.Digest).
			Fix("no task needs a change, as runs keep the pin; to follow the tag, run `gym dataset validate --refresh` once")
	}
}

// refresh follows a tag. Whatever goes wrong, the old pin stays.
func (q *inquiry) refresh(ctx context.Context, old registry.Image) {
	_, _, moved := q.checkTag(ctx, old)
	if !moved {
		return
	}
	image, err := q.fetch(ctx, q.want.Ref)
	if err != nil {
		q.reportError(err)
		return
	}
	q.keep(image, old)
}

// checkTag returns a record's pin, the digest that its tag names now, and whether the two differ.
// A tag that is gone, or cannot be asked for, gets a finding and does not count as moved.
func (q *inquiry) checkTag(ctx context.Context, recorded registry.Image) (pin registry.Reference, now string, moved bool) {
	pin, ok := pinOf(recorded)
	if !ok {
		return pin, "", false
	}
	now, err := q.head(ctx, q.want.Ref)
	if errors.Is(err, registry.ErrNotFound) {
		q.checkPinOfGoneTag(ctx, pin)
	} else if err != nil {
		q.reportError(err)
	}
	return pin, now, err == nil && now != pin.Digest
}

// checkPin returns true if a pinned image still resolves, and otherwise adds a finding that says why not.
func (q *inquiry) checkPin(ctx context.Context, pin registry.Reference) bool {
	_, err := q.head(ctx, pin)
	if errors.Is(err, registry.ErrNotFound) {
		q.reportImageGone(pin)
	} else if err != nil {
		q.reportError(err)
	}
	return err == nil
}

func (q *inquiry) checkPinOfGoneTag(ctx context.Context, pin registry.Reference) {
	if q.checkPin(ctx, pin) {
		q.report(finding.AuditTagGone, "the tag %q is gone, though its pin %s still resolves", q.want.Key, pin).
			Fix("tag the image again, or move the task to another tag")
	}
}

func (q *inquiry) reportImageGone(pin registry.Reference) {
	fix := "push it again, or name another and run `gym dataset validate --refresh`"
	if q.want.Use == Built {
		fix = "delete its entry in built-images.json, and run `gym dataset validate` to build it again"
	}
	q.report(finding.AuditImageGone, "the recorded image %s no longer exists", pin).Fix("%s", fix)
}
