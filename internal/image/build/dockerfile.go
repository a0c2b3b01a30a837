package build

import (
	"path"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/dockerfile"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/suggest"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// This file finds a build's context and Dockerfile, and checks the one against the other.

func (r *sectionReader) locate(keys *syntax.Node) {
	dir, ok := r.find("context", keys.Get("context"), r.Dir, ".", taskfs.Dir)
	if !ok {
		return
	}
	file := dir + "/Dockerfile"
	if r.build.inline != "" {
		r.checkInline(dir, keys.Pair("dockerfile_inline").Pos)
	} else {
		file, ok = r.find("dockerfile", keys.Get("dockerfile"), dir, "Dockerfile", taskfs.File)
		if !ok {
			return
		}
		// If we cannot read it, the builder still may.
		text, parsed, err := r.readDockerfile(file)
		r.build.dockerfile = file
		if err == nil {
			r.build.file = text
			r.checkNeeds(dir, parsed.Needs(r.build.target, r.build.args))
		}
	}
	r.build.contextDir = dir
	r.build.settings["build_context"], _ = taskfs.Rel(r.Dir, dir)
	r.build.settings["dockerfile"], _ = taskfs.Rel(r.Dir, file)
}

func (r *sectionReader) readDockerfile(rel string) (*source.File, *dockerfile.File, error) {
	if parsed := r.Task.Dockerfile; rel == dataset.DockerfilePath && parsed != nil && parsed.WhyPos.File != nil {
		return parsed.WhyPos.File, parsed, nil
	}
	text, err := r.Task.Folder.Text(rel, r.Task.Name(rel))
	if err != nil {
		return nil, nil, err
	}
	return text, dockerfile.Read(text), nil
}

var remoteContext = lazyregexp.New(`^([A-Za-z][A-Za-z0-9+.-]*://|git@|github\.com/|~)`)

// find resolves the path under key, which is context or dockerfile, relative to base. It refuses a path that is not of that kind.
func (r *sectionReader) find(key string, written *syntax.Node, base, fallback string, kind taskfs.Kind) (string, bool) {
	name := fallback
	shown := fallback
	pos := r.build.Pos
	// Gym takes a null context for a folder named None.
	if written.Truthy() || key == "context" && written.Is(syntax.Null) {
		name = written.Value()
		shown = written.String()
		pos = written.Pos
	}
	isRemote := name != fallback && remoteContext.MatchString(name)
	isPath := name != ""
	if !path.IsAbs(name) {
		name = base + "/" + name
	}
	target := r.Task.Folder.Resolve(strings.TrimSuffix(strings.TrimRight(name, "/"), "/."))
	_, inside := taskfs.Rel(r.Dir, target.Path)
	switch {
	case isRemote, !inside, target.IsLink:
		r.refuse(finding.ImageBuildUnsafe, pos, "has the %s %q, which is remote, a symlink, or outside %s/", key, shown, r.Dir).
			Fix("keep everything that the build reads under %s/", r.Dir)
	case target.Kind != kind || !isPath:
		r.refuse(finding.BuildInvalid, pos, "has no %s %q", key, shown).
			Fix("add it, or correct the path; a context starts at %s/, and a dockerfile at its context", r.Dir)
	default:
		return target.Path, true
	}
	return "", false
}

// checkInline checks a dockerfile_inline, and places all that it finds at that key.
func (r *sectionReader) checkInline(dir string, pos source.Pos) {
	// A message must not show a word that came from the process's environment.
	if len(r.build.Values) > 0 {
		return
	}
	before := len(r.findings)
	parsed := dockerfile.Read(&source.File{Text: r.build.inline})
	r.checkNeeds(dir, parsed.Needs(r.build.target, r.build.args))
	for _, f := range r.findings[before:] {
		f.Pos = pos
	}
	for i := range r.build.Bases {
		r.build.Bases[i].Pos = pos
	}
}

func (r *sectionReader) checkNeeds(dir string, needs dockerfile.Needs) {
	for _, stray := range needs.Strays {
		r.findings.Add(finding.BuildInvalid, stray.Pos, "%q is not a Dockerfile instruction", stray.Text).
			For(r.build.Service).Fix("%s", strayFix(stray.Text))
	}
	for _, needed := range needs.Sources {
		// A builder resolves links from the context's own root, which we do not follow.
		target := r.Task.Folder.Resolve(path.Join(dir, needed.Path))
		if target.Kind == taskfs.Missing && len(target.Links) == 0 {
			r.findings.Add(finding.BuildInvalid, needed.Pos, "%s needs %q, which is not in the build context %s/",
				needed.Instruction, needed.Written, dir).
				For(r.build.Service).Fix("put it under %s/, or remove the line; a build sees nothing outside its context", dir)
		}
	}
	for _, base := range needs.Bases {
		if _, isService := r.build.contexts[base.Text]; !isService {
			r.build.Bases = append(r.build.Bases, Base{Reference: base.Text, Pos: base.Pos})
		}
	}
}

func strayFix(word string) string {
	instructions := strings.Fields("ADD ARG CMD COPY ENTRYPOINT ENV EXPOSE FROM HEALTHCHECK LABEL RUN SHELL USER VOLUME WORKDIR")
	if meant := suggest.Nearest(word, instructions); meant != "" && word == strings.ToUpper(word) {
		return "did you mean " + meant + "?"
	}
	return "if it continues the line above, end that line with a backslash; else start it with an instruction such as RUN"
}
