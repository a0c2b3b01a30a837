package inspect

import (
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// reporter collects the findings about one sandbox.
type reporter struct {
	// title names the sandbox in a message. service is its name in a group, or else empty.
	title    display.Whole
	service  string
	imagePos source.Pos

	findings finding.List
	seen     map[subject]bool
}

// subject is a thing that is reported or looked at only once for a sandbox, such as the "user" named "app".
type subject struct{ kind, name string }

func (r *reporter) hasSeen(kind, name string) bool { return r.seen[subject{kind, name}] }

// isNew reports whether a subject has not been seen yet, and notes that it now has.
func (r *reporter) isNew(kind, name string) bool {
	known := r.hasSeen(kind, name)
	r.seen[subject{kind, name}] = true
	return !known
}

// report adds a finding at pos. With no pos, as for what comes from the image, it goes where the image is named.
func (r *reporter) report(rule *finding.Rule, pos source.Pos, format string, args ...any) *finding.Finding {
	if pos.File == nil {
		pos = r.imagePos
	}
	return r.findings.Add(rule, pos, format, args...).For(r.service)
}

// mayHint reports whether a finding is worth a search for its best fix. Only the first few are.
func (r *reporter) mayHint() bool { return len(r.findings) <= 10 }

// ImagePos returns the place of a finding about a sandbox's image.
func ImagePos(e *episode.Episode, sandbox *episode.Sandbox) source.Pos {
	for _, pos := range []source.Pos{sandbox.Image.Reference.Pos, sandbox.Pos} {
		if pos.File != nil {
			return pos
		}
	}
	return e.Pos
}
