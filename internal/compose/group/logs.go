package group

import (
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/masked"
)

// logShare is a sidecar's bind of /logs, which it shares with main through a volume.
type logShare struct {
	mount
	service *Service
}

func isLogs(source string) bool {
	// POSIX, and so Python, treats a path that starts with exactly two slashes as different from one with a single slash.
	if !path.IsAbs(source) || len(source)-len(strings.TrimLeft(source, "/")) == 2 {
		return false
	}
	for segment := range strings.SplitSeq(source, "/") {
		if segment != "" && segment != "." {
			return segment == "logs"
		}
	}
	return false
}

func (g *Group) planLogs(s *Service, m mount) {
	if hasDotDot(m.source.Value) {
		g.refuse(s, finding.VolumeLogsPath, m.pos, `binds the logs path %q, which holds ".."`, m.source).
			Fix("write the plain path below /logs")
		return
	}
	m.source = m.source.Derive(path.Clean(m.source.Value))
	if !s.IsMain() {
		g.logShares = append(g.logShares, logShare{m, s})
		return
	}
	from, to := m.source.Value, path.Clean(m.target.Value)
	_, below := taskfs.Rel(from, to)
	if _, above := taskfs.Rel(to, from); from != to && to != "/" && to != "." && (below || above) {
		g.refuse(s, finding.VolumeLogsPath, m.pos, "binds %q at %q, and one contains the other", m.source, m.target).
			Fix("bind it at the same path, or at one outside it")
	}
	s.logs = append(s.logs, episode.LogLink{Source: m.at(m.source), Target: m.at(m.target)})
}

// shareLogs gives each shared path a volume, in the order of first mention.
func (g *Group) shareLogs() {
	if len(g.logShares) == 0 {
		return
	}
	order := map[string]int{}
	for _, share := range g.logShares {
		if _, seen := order[share.source.Value]; !seen {
			order[share.source.Value] = len(order)
		}
	}
	slices.SortStableFunc(g.logShares, func(a, b logShare) int { return order[a.source.Value] - order[b.source.Value] })
	main, taken := g.byName[compose.Main], map[string]bool{}
	var name masked.Text
	for i, share := range g.logShares {
		logs := share.source
		if i == 0 || logs.Value != g.logShares[i-1].source.Value {
			name = g.declareLogsVolume(share, taken)
			main.mounts = append(main.mounts, mount{source: name, target: logs, noCopy: true, pos: share.pos})
			if main.block != share.service.block {
				g.need(main, Need{Setting: Storage, Key: logs, Pos: share.pos, Why: "shares the logs path"})
			}
		}
		s := share.service
		s.mounts = append(s.mounts, mount{source: name, target: share.target, readOnly: share.readOnly, noCopy: true, pos: share.pos})
		if share.target.Value == logs.Value {
			s.logs = append(s.logs, episode.LogLink{Source: share.at(logs), Target: share.at(logs)})
		}
		g.need(s, Need{Setting: Storage, Key: logs, Pos: share.pos, Why: "shares the logs path"})
	}
}

func (g *Group) declareLogsVolume(share logShare, taken map[string]bool) masked.Text {
	spelt := "nemo-gym" + strings.ReplaceAll(share.source.Value, "/", "-")
	if taken[spelt] {
		spelt += fmt.Sprintf("-%.4x", sha256.Sum256([]byte(share.source.Value)))
	}
	taken[spelt] = true
	name := share.source.Derive(spelt)
	switch {
	case !validName.MatchString(spelt):
		g.refuse(share.service, finding.VolumeLogsPath, share.pos, "shares %q, which cannot name a volume", share.source).
			Fix(`use only letters, digits, "_", "." and "-" in the path`)
	case g.volumes.Set(syntax.KeyedBy(name, share.pos, syntax.NewMap())):
		g.refuse(share.service, finding.VolumeLogsPath, share.pos,
			"shares %q through the volume %s, which is already declared", share.source, name).
			Fix("rename the declared volume")
	}
	return name
}
