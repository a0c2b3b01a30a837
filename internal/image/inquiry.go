package image

import (
	"context"
	"errors"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image/remote"
)

// inquiry is the work behind one Lookup.
type inquiry struct {
	*Resolver
	*Lookup
	Want
}

func (q *inquiry) fetch(ctx context.Context, ref remote.Reference) (remote.Image, error) {
	answer := once(q.Resolver, q.fetches, ref, func() (remote.Image, remote.Access, error) { return q.Client.Fetch(ctx, ref, q.Platform) })
	q.noteAccess(answer.access)
	return answer.value, answer.err
}

func (q *inquiry) head(ctx context.Context, ref remote.Reference) (string, error) {
	answer := once(q.Resolver, q.heads, ref, func() (string, remote.Access, error) { return q.Client.Digest(ctx, ref) })
	q.noteAccess(answer.access)
	return answer.value, answer.err
}

func (q *inquiry) run(ctx context.Context) {
	old, known := q.Record[q.Key]
	current := old.Current(q.Platform)
	switch {
	case q.Use == Built:
		q.checkPin(ctx, q.Ref)
	case q.Use == Plain:
		if !q.Offline && (!current || q.Audit) {
			q.verify(ctx)
		}
	case current:
		q.image = &old
		if q.Audit && !q.Offline {
			q.checkDrift(ctx, old)
		} else if q.Refresh && q.Ref.Digest == "" {
			q.refresh(ctx, old)
		}
	default:
		q.record(ctx, old, known)
	}
	if q.Use == RecordedTwice && q.image != nil && !q.Record[q.image.Pinned].Current(q.Platform) {
		q.recordPin(current)
	}
}

func (q *inquiry) verify(ctx context.Context) {
	_, err := q.head(ctx, q.Ref)
	if errors.Is(err, remote.ErrNotFound) {
		q.refuse(err)
	} else if err != nil {
		q.report(finding.ImageUnverified, "the image %q could not be verified: %v", q.Key, err).Fix("check that it exists; if it is private, add its login to images.auth")
	}
}

// record fetches an image that has no current record. An old entry keeps its pin.
func (q *inquiry) record(ctx context.Context, old remote.Image, known bool) {
	state := "has no record"
	if known {
		state = finding.Sprintf("has a record of version %d for %s/%s, where version 2 for %s is needed", old.RecordVersion, old.OS, old.Architecture, q.Platform)
	}
	switch {
	case q.AtSeed:
		q.report(finding.ImageRecord, "the image %q %s", q.Key, state).Fix("run `gym dataset validate` with the server's config, and keep %s with the dataset", remote.RecordFile)
		return
	case q.Offline:
		q.report(finding.ImageUnreachable, "the image %q %s, and --offline asks no registry", q.Key, state).Fix("run `gym dataset validate` once without --offline")
	default:
		q.fetchAndKeep(ctx, old)
	}
	// An image that cannot be read has no record for that reason, which is reported.
	if q.Audit && (known || q.image != nil) {
		q.report(finding.AuditRecordStale, "the image %q %s", q.Key, state).Fix("run `gym dataset validate`, and keep %s with the dataset", remote.RecordFile)
	}
}

func (q *inquiry) fetchAndKeep(ctx context.Context, old remote.Image) {
	ref := q.Ref
	if pin, err := remote.ParseReference(old.Pinned); err == nil && !q.Refresh {
		ref = pin
	}
	switch image, err := q.fetch(ctx, ref); {
	case err == nil:
		q.keep(image, old)
	case ref.String() == q.Ref.String() || !errors.Is(err, remote.ErrNotFound):
		q.refuse(err)
	case q.Audit:
		q.reportImageGone(ref)
	default:
		q.report(finding.ImageUnresolved, "the image %q has an old record whose pin, %s, cannot be pulled: %v", q.Key, ref, err).Fix("follow the tag with --refresh")
	}
}

func (q *inquiry) keep(image, old remote.Image) {
	moved := old.Pinned != "" && old.Pinned != image.Pinned && q.Refresh
	q.image = &image
	q.Saver.add(q.Key, image, moved)
	if moved {
		q.mutex.Lock()
		defer q.mutex.Unlock()
		q.moves = append(q.moves, Move{q.Key, old.Pinned, image.Pinned})
	}
}

// recordPin adds the entry that a group needs for its main, which runs the base by its pin.
func (q *inquiry) recordPin(baseWasCurrent bool) {
	const message, fix = "the image %q has no record under its pinned name, which a group's main needs", "run `gym dataset validate`"
	switch {
	case q.AtSeed:
		q.report(finding.ImageRecord, message, q.Key).Fix(fix)
	case q.Audit && baseWasCurrent:
		q.report(finding.AuditRecordStale, message, q.Key).Fix(fix)
	default:
		q.Saver.add(q.image.Pinned, *q.image, false)
	}
}
