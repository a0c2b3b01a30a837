package image

import (
	"context"
	"errors"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/registry"
)

// inquiry is the work behind one Lookup.
type inquiry struct {
	resolver *Resolver
	want     Want

	// image is the entry that tasks will use, once there is one.
	image    *registry.Image
	findings finding.List
}

func (q *inquiry) run(ctx context.Context) {
	mode := q.resolver.Mode
	// Only an audit doubts that an image with a current record exists.
	inDoubt := mode.Online() && (mode.Audits() || !q.isRecorded(q.want.Key))
	switch q.want.Use {
	case Plain:
		if inDoubt {
			q.verifyPlain(ctx)
		}
	case BuildBase:
		if inDoubt {
			q.verifyBase(ctx)
		}
	case Built:
		if mode.Online() {
			q.checkPin(ctx, q.want.Ref)
		}
	case Recorded:
		q.resolve(ctx)
	case RecordedTwice:
		q.resolve(ctx)
		if q.image != nil && !q.isRecorded(q.image.Pinned) {
			q.recordUnderPin()
		}
	}
}

// isRecorded reports whether the record has an entry under key that Gym would reuse.
func (q *inquiry) isRecorded(key string) bool {
	return q.resolver.Record[key].Current(q.resolver.Platform)
}

func (q *inquiry) fetch(ctx context.Context, ref registry.Reference) (registry.Image, error) {
	reply := q.resolver.fetch(ctx, ref)
	q.reportAccess(reply.access)
	return reply.value, reply.err
}

func (q *inquiry) head(ctx context.Context, ref registry.Reference) (string, error) {
	reply := q.resolver.head(ctx, ref)
	q.reportAccess(reply.access)
	return reply.value, reply.err
}

// verifyPlain asks whether an image exists that Gym would first look for on the cluster.
func (q *inquiry) verifyPlain(ctx context.Context) {
	_, err := q.head(ctx, q.want.Ref)
	if errors.Is(err, registry.ErrNotFound) {
		q.reportError(err)
	} else if err != nil {
		q.report(finding.ImageUnverified, "the image %q could not be verified: %v", q.want.Key, err).Fix("%s", registry.Remedy(err))
	}
}

// verifyBase asks whether a builder could pull a base. A builder has Docker's login, so that is no fault here.
func (q *inquiry) verifyBase(ctx context.Context) {
	err := q.resolver.head(ctx, q.want.Ref).err
	switch {
	case errors.Is(err, registry.ErrNotFound):
		q.report(finding.BuildBaseMissing, "the base image %q cannot be pulled: %v", q.want.Key, err).
			Fix("%s; the build fails unless the builder already has it", registry.Remedy(err))
	case errors.Is(err, registry.ErrDenied) && !errors.Is(err, registry.ErrRefused):
		q.report(finding.BuildBaseMissing, "the base image %q is private or does not exist: %v", q.want.Key, err).
			Fix("correct the name, or run `docker login %s` where the image is built", q.want.Ref.Registry())
	}
}

// resolve finds the entry of an image that Gym records.
func (q *inquiry) resolve(ctx context.Context) {
	old, known := q.resolver.Record[q.want.Key]
	if !q.isRecorded(q.want.Key) {
		q.resolveUnrecorded(ctx, old, known)
		return
	}
	q.image = &old
	switch {
	case q.resolver.Mode.Audits() && q.resolver.Mode.Online():
		q.checkDrift(ctx, old)
	case q.resolver.Mode.Refresh && q.want.Ref.Digest == "":
		q.refresh(ctx, old)
	}
}

// resolveUnrecorded is for an image with no current entry. If known is set, old is its outdated one.
func (q *inquiry) resolveUnrecorded(ctx context.Context, old registry.Image, known bool) {
	state := "has no record"
	if known {
		state = display.Sprintf("has a record of version %d for %s/%s, where version 2 for %s is needed",
			old.RecordVersion, old.OS, old.Architecture, q.resolver.Platform)
	}
	mode := q.resolver.Mode
	switch {
	case mode.AtSeed:
		q.report(finding.ImageRecord, "the image %q %s", q.want.Key, state).
			Fix("run `gym dataset validate` with the server's config, and keep %s with the dataset", registry.RecordFile)
	case mode.Online():
		q.fetchAndKeep(ctx, old)
	default:
		q.report(finding.ImageUnreachable, "the image %q %s, and --offline asks no registry", q.want.Key, state).
			Fix("run `gym dataset validate --no-build` once without --offline").Because(finding.NotAsked)
	}
	// An image that cannot be read has no record for that reason, which is reported already.
	if mode.Audits() && (known || q.image != nil) {
		q.report(finding.AuditRecordStale, "the image %q %s", q.want.Key, state).
			Fix("run `gym dataset validate`, and keep %s with the dataset", registry.RecordFile)
	}
}

// fetchAndKeep reads an image for the record. An outdated entry keeps its pin, as it does in Gym.
func (q *inquiry) fetchAndKeep(ctx context.Context, old registry.Image) {
	ref := q.want.Ref
	if pin, ok := pinOf(old); ok && !q.resolver.Mode.Refresh {
		ref = pin
	}
	image, err := q.fetch(ctx, ref)
	pinIsGone := errors.Is(err, registry.ErrNotFound) && ref.String() != q.want.Ref.String()
	switch {
	case err == nil:
		q.keep(image, old)
	case !pinIsGone:
		q.reportError(err)
	case q.resolver.Mode.Audits() && q.resolver.Mode.Online():
		q.reportImageGone(ref)
	default:
		q.report(finding.ImageUnresolved, "the image %q has an old record whose pin, %s, cannot be pulled: %v", q.want.Key, ref, err).
			Fix("follow the tag with --refresh")
	}
}

// pinOf returns an entry's pin. There is none for no entry, or for a build that was not pushed.
func pinOf(entry registry.Image) (registry.Reference, bool) {
	pin, err := registry.ParseReference(entry.Pinned)
	return pin, err == nil && pin.Digest != ""
}

// keep makes a fetched image the answer, and records it in place of old.
func (q *inquiry) keep(image, old registry.Image) {
	q.image = &image
	if q.resolver.Mode.Refresh && old.Pinned != "" && old.Pinned != image.Pinned {
		q.resolver.Saver.replace(q.want.Key, image)
		q.resolver.addMove(Move{Key: q.want.Key, Old: old.Pinned, New: image.Pinned})
		return
	}
	q.resolver.Saver.add(q.want.Key, image)
}

// recordUnderPin adds the entry that a group needs for its main, which runs the base by its pin.
func (q *inquiry) recordUnderPin() {
	const (
		message = "the image %q has no record under its pinned name, which a group's main needs"
		fix     = "run `gym dataset validate`"
	)
	switch {
	case q.resolver.Mode.AtSeed:
		q.report(finding.ImageRecord, message, q.want.Key).Fix(fix)
	case q.resolver.Mode.Audits() && q.isRecorded(q.want.Key):
		q.report(finding.AuditRecordStale, message, q.want.Key).Fix(fix)
	default:
		q.resolver.Saver.add(q.image.Pinned, *q.image)
	}
}
