package image

import (
	"context"
	"errors"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/registry"
)

// This file checks an entry of the record against its registry, since a record may be old or have come with the dataset.
// Unless the config is to be read, it sends only HEAD requests, which cost no pull quota.

func (s *search) checkRecorded(ctx context.Context, old registry.Image) {
	s.Image = &old
	pin, pinned := pinOf(old)
	if !pinned {
		return
	}
	byTag := s.want.Ref.Digest == ""
	switch {
	case !s.asksAbout(s.want):
	case s.Mode.Audits() && byTag:
		s.checkDrift(ctx, pin)
	case s.Mode.Audits():
		s.checkPin(ctx, pin)
	case s.Mode.Refresh && byTag:
		s.refresh(ctx, pin)
	default:
		s.verifyPin(ctx, pin)
	}
	if s.Image == &old && !s.Gone && !s.Unanswered {
		s.checkConfig(ctx, pin)
	}
}

// verifyPin asks once whether a pin is still there. An outage must not keep a dataset with complete records from running.
func (s *search) verifyPin(ctx context.Context, pin registry.Reference) {
	err := s.probe(ctx, pin, s.want.Own).err
	switch {
	case errors.Is(err, registry.ErrNotFound):
		s.reportGone(pin)
	case err != nil:
		s.Unanswered = true
		s.reportUnverified(err)
	}
}

// checkDrift reports a tag that no longer names the recorded image.
func (s *search) checkDrift(ctx context.Context, pin registry.Reference) {
	if now, moved := s.checkTag(ctx, pin); moved && s.checkPin(ctx, pin) {
		s.report(finding.AuditTagMoved, "the tag %q now names %s, but the record pins %s", s.want.Key, now, pin.Digest).
			Fix("no task needs a change, as runs keep the pin; to follow the tag, run `gym dataset validate --refresh` once")
	}
}

// refresh follows a tag. Whatever goes wrong, the old pin stays.
func (s *search) refresh(ctx context.Context, pin registry.Reference) {
	if _, moved := s.checkTag(ctx, pin); !moved {
		return
	}
	image, err := s.read(ctx, s.want.Ref)
	if err != nil {
		s.Unanswered = true
		s.reportError(err)
		return
	}
	s.keep(image, *s.Image)
}

// checkTag returns the digest that a tag names now, and whether that differs from its pin.
// A tag that is gone, or cannot be asked for, gets a finding and does not count as moved.
func (s *search) checkTag(ctx context.Context, pin registry.Reference) (now string, moved bool) {
	now, err := s.ask(ctx, s.want.Ref)
	switch {
	case err == nil:
	case !errors.Is(err, registry.ErrNotFound):
		s.Unanswered = true
		s.reportError(err)
	case s.checkPin(ctx, pin):
		s.report(finding.AuditTagGone, "the tag %q is gone, though its pin %s still resolves", s.want.Key, pin).
			Fix("tag the image again, or move the task to another tag")
	}
	return now, err == nil && now != pin.Digest
}

// checkPin returns true if a pinned image still resolves, and otherwise adds a finding that says why not.
func (s *search) checkPin(ctx context.Context, pin registry.Reference) bool {
	_, err := s.ask(ctx, pin)
	switch {
	case errors.Is(err, registry.ErrNotFound):
		s.reportGone(pin)
	case err != nil:
		s.Unanswered = true
		s.reportError(err)
	}
	return err == nil
}

func (s *search) reportGone(pin registry.Reference) {
	s.Gone = true
	fix := "push it again, or run `gym dataset validate --refresh` to follow its tag, or name another"
	if s.want.Use == Built {
		fix = "run `gym dataset validate` with builds.repository set, and builds on, to build it again"
	}
	s.report(finding.AuditImageGone, "the recorded image %s no longer exists", pin).Fix("%s", fix)
}

// checkConfig compares the recorded config with the image's own, if the run reads configs. Where they differ, the image's own is used.
func (s *search) checkConfig(ctx context.Context, pin registry.Reference) {
	var actual registry.Image
	var err error
	switch {
	case s.Read != nil:
		var contents registry.Contents
		contents, err = s.Read(ctx, pin)
		actual = contents.Image
	case s.Mode.Refresh:
		reply := s.fetch(ctx, pin)
		actual, err = reply.value, reply.err
	default:
		return
	}
	if err != nil {
		// With --inspect, that stage reports why the image cannot be read.
		if s.Read == nil {
			s.reportUnverified(err)
		}
		return
	}
	mended := s.Image.Mended(actual)
	if s.Mode.Refresh && s.want.Use == RecordedTwice {
		s.Saver.Add(Entry{key: mended.Pinned, image: mended, replaces: true})
	}
	if mended.Equal(*s.Image) {
		return
	}
	s.Image = &mended
	if s.Mode.Refresh {
		s.Saver.Add(Entry{key: s.want.Key, image: mended, replaces: true})
		return
	}
	s.report(finding.AuditRecordStale, "the record of the image %q contradicts the image's own config, and Gym would go by the record", s.want.Key).
		Fix("run `gym dataset validate --refresh`")
}
