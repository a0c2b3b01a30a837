package group

import (
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/masked"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// mount is an entry of a service's volumes, in either form.
type mount struct {
	source, target         masked.Text
	bind, readOnly, noCopy bool
	// external is set for a mount that volume_sources must map.
	external bool
	pos      source.Pos
	// written is the source as the file has it.
	written *syntax.Node
}

// at returns text with the position of the mount.
func (m mount) at(text masked.Text) episode.Text { return episode.Text{Text: text, Pos: m.pos} }

const mountFix = "write SOURCE:TARGET, with :ro or :nocopy at most"

func (g *Group) decodeMounts(s *Service, written *syntax.Node) {
	if !written.Is(syntax.List, syntax.Null) {
		g.refuse(s, finding.VolumeOption, written.Pos, "has volumes that are %s, not a list", written.Type()).
			Fix(`write volumes: ["SOURCE:TARGET"]`)
	}
	for _, entry := range written.Items {
		m, ok := g.readMount(s, entry)
		if !ok {
			continue
		}
		if m.source.Value == "" {
			g.refuse(s, finding.VolumeAnonymous, m.pos, "mounts an anonymous volume at %q", m.target).
				Fix("remove it, as the sandbox's disk is already its own, or mount a named volume")
			continue
		}
		if target := m.target.Value; !path.IsAbs(target) || hasDotDot(target) || path.Clean(target) == "/" {
			g.refuse(s, finding.VolumeTarget, m.pos, "mounts at %q, which is not an absolute path below the root", m.target).
				Fix(`write an absolute target without "..", such as /data`)
		}
		if m.bind {
			g.planBind(s, m)
		} else {
			g.planVolume(s, m)
		}
	}
}

func hasDotDot(name string) bool {
	return strings.Contains(name, "..") && slices.Contains(strings.Split(name, "/"), "..")
}

func (g *Group) readMount(s *Service, entry *syntax.Node) (mount, bool) {
	switch {
	case entry.HasUnknown():
	case entry.Is(syntax.String):
		return g.readShortMount(s, entry)
	case entry.Is(syntax.Map):
		return g.readLongMount(s, entry)
	default:
		g.refuse(s, finding.VolumeOption, entry.Pos, "has %s in its volumes", entry.Type()).Fix(mountFix)
	}
	return mount{}, false
}

func (g *Group) readShortMount(s *Service, entry *syntax.Node) (mount, bool) {
	parts := entry.Text.SplitN(":", 4)
	switch len(parts) {
	case 1:
		return mount{target: parts[0], pos: entry.Pos}, true
	case 4:
		g.refuse(s, finding.VolumeOption, entry.Pos, "has the mount %q, which has more than three parts", entry).Fix(mountFix)
		return mount{}, false
	}
	rawSource, _, _ := strings.Cut(entry.Raw, ":")
	m := mount{source: parts[0], target: parts[1], pos: entry.Pos, written: &syntax.Node{Kind: syntax.String, Text: parts[0], Raw: rawSource}, bind: strings.IndexAny(parts[0].Value, "./~") == 0}
	if len(parts) < 3 {
		return m, true
	}
	start := 0
	for option := range strings.SplitSeq(parts[2].Value, ",") {
		switch strings.TrimSpace(option) {
		case "ro", "rw":
			m.readOnly = strings.TrimSpace(option) == "ro"
		case "nocopy":
			m.noCopy = true
		case "", "z", "Z", "cached", "delegated", "consistent":
		default:
			g.refuse(s, finding.VolumeOption, entry.Pos,
				"has the mount option %q, which Gym cannot apply", parts[2].Slice(start, start+len(option))).
				Fix(mountFix)
			return m, true
		}
		start += len(option) + 1
	}
	return m, true
}

func (g *Group) readLongMount(s *Service, entry *syntax.Node) (mount, bool) {
	kind := entry.Get("type")
	if kind != nil && kind.Value() != "bind" && kind.Value() != "volume" {
		g.refuse(s, finding.VolumeOption, kind.Pos, "has a mount of the type %q, and Gym has only bind and volume", kind).
			Fix("remove the mount, or use a named volume")
		return mount{}, false
	}
	refuseOption := func(prefix string, pairs []syntax.Pair) {
		for _, pair := range pairs {
			g.refuse(s, finding.VolumeOption, pair.Pos, "sets the mount option %s%s, which Gym cannot apply", prefix, pair.Key).
				Fix("keep only type, source, target, read_only and volume.nocopy")
		}
	}
	refuseOption("", entry.Others("type", "source", "target", "read_only", "consistency", "bind", "volume"))
	for _, known := range [][2]string{{"bind", "create_host_path"}, {"volume", "nocopy"}} {
		if options := entry.Pair(known[0]); !options.Value.IsNull() && !options.Value.Is(syntax.Map) {
			refuseOption("", []syntax.Pair{options})
		} else {
			refuseOption(known[0]+".", options.Value.Others(known[1]))
		}
	}
	m := mount{bind: kind.Value() == "bind", readOnly: entry.Get("read_only").Truthy(), noCopy: entry.Get("volume", "nocopy").Truthy(), pos: entry.Pos}
	if from := entry.Get("source"); from != nil {
		m.source = from.Text
		m.written = from
	}
	if to := entry.Get("target"); to != nil {
		m.target = to.Text
	}
	return m, true
}
