package image

import (
	"context"
	"errors"
	"slices"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax/source"
	"github.com/gym-prepare/gym/registry"
)

// search is the work behind one Lookup. This file is for images that are not on record, and recorded.go for those that are.
type search struct {
	*Resolver
	want Want
	Answer
}

func (s *search) run(ctx context.Context) {
	switch s.want.Use {
	case Plain:
		s.verifyPlain(ctx)
	case BuildBase:
		s.verifyBase(ctx)
	case Built:
		s.checkRecorded(ctx, s.Record[s.want.Key])
	case Recorded, RecordedTwice:
		if old, known := s.Record[s.want.Key]; s.isRecorded(s.want.Key) {
			s.checkRecorded(ctx, old)
		} else {
			s.resolve(ctx, old, known)
		}
	}
	if s.want.Use == RecordedTwice && s.Image != nil && !s.isRecorded(s.Image.Pinned) {
		s.recordUnderPin()
	}
	isFault := s.Findings.Has(finding.Error) || s.Findings.Has(finding.Unchecked)
	// A plain image is pulled by its name, so we have no way to put another in its place.
	if s.Held != nil && s.want.Use != Plain && (isFault || s.want.Use == BuildBase && len(s.Findings) > 0) && s.useHeld(ctx) {
		return
	}
	s.Unavailable = isFault
}

// useHeld answers with the local engine's image of that name, if it has one. What a cluster would stumble over stays as warnings.
func (s *search) useHeld(ctx context.Context) bool {
	id, config, found := s.Held(ctx, s.want.Key)
	if !found {
		return false
	}
	image, err := registry.NewImage(id, id, config)
	if err != nil || !image.Current(s.Platform) {
		return false
	}
	for _, f := range s.Findings {
		f.WithSeverity(finding.Warning).Because("")
		f.Message += "; this run uses the local engine's image of that name"
	}
	s.Answer = Answer{Image: &image, Findings: s.Findings}
	return true
}

func (s *search) report(rule *finding.Rule, format string, args ...any) *finding.Finding {
	return s.Findings.Add(rule, source.Pos{}, format, args...)
}

func (s *search) reportError(err error) {
	s.Findings = append(s.Findings, Explain(s.want.Key, s.Platform, err))
}

// reportAccess warns, once, if the cluster lacks the login that it took to read the image.
func (s *search) reportAccess(access registry.Access) {
	isWarning := func(f *finding.Finding) bool { return f.Rule == finding.ImageAuthMissing }
	if access.OnlyDockerLogin && !slices.ContainsFunc(s.Findings, isWarning) {
		s.report(finding.ImageAuthMissing,
			"only this machine's Docker login could read the image %q, and the cluster does not have it", s.want.Key).
			Fix("add a login to images.auth under %q", s.want.Ref.Name())
	}
}

func (s *search) reportUnverified(err error) {
	s.report(finding.ImageUnverified, "the image %q could not be verified: %v", s.want.Key, err).Fix("%s", registry.Remedy(err))
}

// ask returns the digest that a name has now.
func (s *search) ask(ctx context.Context, ref registry.Reference) (string, error) {
	reply := s.head(ctx, ref)
	s.reportAccess(reply.access)
	return reply.value, reply.err
}

// read returns an image's entry as its registry has it.
func (s *search) read(ctx context.Context, ref registry.Reference) (registry.Image, error) {
	reply := s.fetch(ctx, ref)
	s.reportAccess(reply.access)
	return reply.value, reply.err
}

// verifyPlain asks whether a docker_image exists. Gym does not record one, and would notice only when the cluster pulls it.
func (s *search) verifyPlain(ctx context.Context) {
	if !s.asksAbout(s.want) {
		return
	}
	_, err := s.ask(ctx, s.want.Ref)
	switch {
	case err == nil:
	case errors.Is(err, registry.ErrNotFound):
		s.reportError(err)
	case errors.Is(err, registry.ErrDenied):
		// The cluster may have a login of its own.
		s.report(finding.ImageUnreachable, "the image %q is private or does not exist: %v", s.want.Key, err).
			Fix("%s", registry.Remedy(err)).Because(finding.Unjudgeable)
	default:
		s.reportUnverified(err)
	}
}

// verifyBase asks whether a builder could pull a base. A builder has Docker's login, so needing that gets no warning here.
func (s *search) verifyBase(ctx context.Context) {
	if !s.asksAbout(s.want) {
		return
	}
	err := s.head(ctx, s.want.Ref).err
	switch {
	case errors.Is(err, registry.ErrNotFound):
		s.report(finding.BuildBaseMissing, "the base image %q cannot be pulled: %v", s.want.Key, err).
			Fix("%s; the build fails unless the builder already has it", registry.Remedy(err))
	case errors.Is(err, registry.ErrDenied) && !errors.Is(err, registry.ErrRefused):
		s.report(finding.BuildBaseMissing, "the base image %q is private or does not exist: %v", s.want.Key, err).
			Fix("correct the name, or run `docker login %s` where the image is built", s.want.Ref.Registry())
	}
}

// resolve is for an image that Gym records, and that has no current entry. If known is set, old is its outdated one.
func (s *search) resolve(ctx context.Context, old registry.Image, known bool) {
	state := "has no record"
	if known {
		state = display.Sprintf("has a record of version %d for %s/%s, where version 2 for %s is needed",
			old.RecordVersion, old.OS, old.Architecture, s.Platform)
	}
	switch {
	case s.Mode.AtSeed:
		s.report(finding.ImageRecord, "the image %q %s", s.want.Key, state).
			Fix("run `gym dataset validate` with the server's config, and keep %s with the dataset", registry.RecordFile)
	case s.Mode.Online():
		s.fetchAndKeep(ctx, old)
	default:
		s.report(finding.ImageUnreachable, "the image %q %s, and --offline asks no registry", s.want.Key, state).
			Fix("run `gym dataset validate --no-build` once without --offline").Because(finding.NotAsked)
	}
	// If the image has no entry and cannot be read either, that error is enough.
	if s.Mode.Audits() && (known || s.Image != nil) {
		s.report(finding.AuditRecordStale, "the image %q %s", s.want.Key, state).
			Fix("run `gym dataset validate`, and keep %s with the dataset", registry.RecordFile)
	}
}

// fetchAndKeep reads an image for the record. An outdated entry keeps its pin, as it does in Gym.
func (s *search) fetchAndKeep(ctx context.Context, old registry.Image) {
	ref := s.want.Ref
	if pin, ok := pinOf(old); ok && !s.Mode.Refresh {
		ref = pin
	}
	image, err := s.read(ctx, ref)
	pinIsGone := errors.Is(err, registry.ErrNotFound) && ref.String() != s.want.Ref.String()
	switch {
	case err == nil:
		s.keep(image, old)
	case !pinIsGone:
		s.reportError(err)
	case s.Mode.Audits():
		s.reportGone(ref)
	default:
		s.report(finding.ImageUnresolved, "the image %q has an old record whose pin, %s, cannot be pulled: %v", s.want.Key, ref, err).
			Fix("follow the tag with --refresh")
	}
}

// pinOf returns an entry's pin. There is none for no entry, or for a build that was not pushed.
func pinOf(entry registry.Image) (registry.Reference, bool) {
	pin, err := registry.ParseReference(entry.Pinned)
	return pin, err == nil && pin.Digest != ""
}

// keep makes a fetched image the answer, and records it in place of old.
func (s *search) keep(image, old registry.Image) {
	s.Image = &image
	moves := s.Mode.Refresh && old.Pinned != "" && old.Pinned != image.Pinned
	s.Saver.Add(Entry{key: s.want.Key, image: image, replaces: moves})
	if moves {
		s.addMove(Move{Key: s.want.Key, Old: old.Pinned, New: image.Pinned})
	}
}

// recordUnderPin adds the entry that a group needs for its main, which runs the base by its pin.
func (s *search) recordUnderPin() {
	const (
		message = "the image %q has no record under its pinned name, which a group's main needs"
		fix     = "run `gym dataset validate`"
	)
	switch {
	case s.Mode.AtSeed:
		s.report(finding.ImageRecord, message, s.want.Key).Fix(fix)
	case s.Mode.Audits() && s.isRecorded(s.want.Key):
		s.report(finding.AuditRecordStale, message, s.want.Key).Fix(fix)
	default:
		s.Saver.Add(Entry{key: s.Image.Pinned, image: *s.Image})
	}
}
