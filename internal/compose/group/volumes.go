package group

import (
	"strings"

	"github.com/gym-prepare/gym/digest"
	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
)

func (g *Group) declareVolumes() {
	declared := g.root.Get("volumes")
	g.external, g.links = map[string]bool{}, map[string][]string{}
	g.volumesRefused = !declared.IsNull() && !declared.Is(syntax.Map)
	if g.volumesRefused && !declared.Is(syntax.Unknown) {
		g.Findings.Add(finding.VolumeDeclaration, declared.Pos, "the top-level volumes is %s, not a mapping", declared.Type()).
			Fix("write volumes: {NAME: {}}")
	}
	for _, volume := range declared.Entries() {
		if driver := volume.Value.Pair("driver"); driver.Value != nil {
			g.refuseVolumeKey(volume.Key, driver)
		} else if volume.Value.IsNull() {
			volume.Value = syntax.NewMap()
		} else if !volume.Value.Is(syntax.Map, syntax.Unknown) {
			g.Findings.Add(finding.VolumeDeclaration, volume.Pos,
				"volume %q is %s, not a mapping", volume.Key, volume.Value.Type()).
				Fix("write %s: {}", volume.Key)
		}
		g.volumes.Set(volume)
	}
}

func (g *Group) refuseVolumeKey(volume string, option syntax.Pair) {
	g.Findings.Add(finding.VolumeDeclaration, option.Pos,
		"volume %q sets %s, but a volume is only a folder on shared storage", volume, option.Key).
		Fix("remove %s", option.Key)
}

func (g *Group) planVolume(s *Service, m mount) {
	declaration := g.volumes.Get(m.source.Value)
	if declaration == nil {
		if !g.volumesRefused {
			g.refuse(s, finding.VolumeDeclaration, m.pos, "mounts the volume %q, which is not declared", m.source).
				Fix("add %s: {} under the top-level volumes, or write ./%[1]s for a path in the task", m.source)
		}
		return
	}
	if _, mounted := g.external[m.source.Value]; !mounted {
		g.external[m.source.Value] = declaration.Get("external").Truthy()
		for _, option := range declaration.Others("name", "external", "driver") {
			g.refuseVolumeKey(m.source.String(), option)
		}
		if declared := g.volumes.Pair(m.source.Value); declared.KeyNotText {
			g.Findings.Add(finding.VolumeDeclaration, declared.Pos,
				"volume %q has a name that YAML does not read as text", declared.Key).
				Fix("put the name in quotes")
		}
		if !validName.MatchString(m.source.Value) {
			g.refuse(s, finding.VolumeName, m.pos, "mounts the volume %q, whose name cannot be a folder's", m.source).
				Fix(`start it with a letter or digit, and use only those, "_", "." and "-"`)
		}
	}
	m.external = g.external[m.source.Value]
	s.mounts = append(s.mounts, m)
	if m.external {
		g.need(s, Need{Setting: VolumeSource, Key: m.source, Pos: m.pos, Why: "mounts the external volume"})
	} else {
		g.need(s, Need{Setting: Storage, Key: m.source, Pos: m.pos, Why: "mounts the volume"})
	}
}

func (g *Group) planBind(s *Service, m mount) {
	if isLogs(m.source.Value) {
		g.planLogs(s, m)
		return
	}
	expanded, known := g.Env.ExpandHome(m.source.Value)
	if !known {
		g.refuse(s, finding.VolumeSourceMissing, m.pos, "binds %q, the home of a user who does not exist", m.source).
			Fix("bind a path under environment/")
		return
	}
	target := g.Task.Folder.Resolve(compose.InTask(expanded))
	if target.Outside && len(target.Links) == 0 {
		m.external = true
		s.mounts = append(s.mounts, m)
		g.need(s, Need{Setting: VolumeSource, Key: m.source, Pos: m.pos, Why: "binds the outside path"})
		return
	}
	if !g.mayUpload(s, m, target) {
		return
	}
	s.uploads = append(s.uploads, episode.Upload{Source: m.at(m.source.Derive(target.Path)), Target: m.at(m.target)})
	if m.readOnly {
		g.refuse(s, finding.VolumeReadOnly, m.pos, "binds %q read-only at %q, but gets a writable copy", m.source, m.target).
			Fix("keep data that the verifier must trust in tests/")
	}
}

func (g *Group) mayUpload(s *Service, m mount, target taskfs.Target) bool {
	refuseLinks := func(links []string, how, link string) bool {
		g.ExplainedLinks = append(g.ExplainedLinks, links...)
		g.refuse(s, finding.VolumeSourceLink, m.pos, "binds %q, which %s %s", m.source, how, m.source.Derive(link)).
			Fix("replace the link with a copy of what it leads to")
		return false
	}
	problem, fix := compose.Unreachable(m.written, target)
	switch {
	case problem != "":
		g.refuse(s, finding.VolumeSourceMissing, m.pos, "binds %q, which %s", m.source, problem).Fix("%s", fix)
		return false
	case target.Outside:
		return refuseLinks(target.Links, "leaves the task by the link", target.Links[len(target.Links)-1])
	case target.AbsoluteLink != "":
		return refuseLinks(target.Links, "passes the absolute link", target.AbsoluteLink)
	case target.Kind != taskfs.File && target.Kind != taskfs.Dir:
		g.ExplainedLinks = append(g.ExplainedLinks, target.Links...)
		g.refuse(s, finding.VolumeSourceMissing, m.pos,
			"binds %q, but the task has no file or folder %s", m.source, m.source.Derive(target.Path)).
			Fix("add it, or correct the path, which starts at environment/; git keeps no empty folder")
		return false
	case !digest.Covered(target.Path):
		g.refuse(s, finding.VolumeSourceUncovered, m.pos, "binds %q, which the task's digest does not cover", m.source).
			Fix("move it under environment/, with a name that is not an editor's or a cache's")
		return false
	}
	links, searched := g.links[target.Path]
	if !searched {
		links = g.Task.Folder.Links(target.Path)
		g.links[target.Path], g.ExplainedLinks = links, append(g.ExplainedLinks, links...)
	}
	if len(links) > 0 {
		return refuseLinks(nil, "holds the link", strings.Join(links[:min(len(links), 3)], ", "))
	}
	return true
}
