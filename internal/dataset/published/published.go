// Package published compares a dataset's tasks with the digests that were published for them.
package published

import (
	"errors"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

const (
	refetch = "fetch the dataset again, or delete manifest.toml to make it a local one"
	// maxGroupDepth is how far below a dataset's root a folder of tasks can lie.
	maxGroupDepth = dataset.MaxDepth - 1
)

// Published is what dataset.toml and manifest.toml say that the tasks are. It is safe for concurrent use.
type Published struct {
	// Findings concern the dataset as a whole.
	Findings finding.List

	// harbor holds the digests of dataset.toml by a task's full name, and by the last part of it.
	harbor   map[string]*syntax.Node
	manifest map[string]*syntax.Node
	// fetched is set if Gym refuses any difference from the manifest.
	fetched bool
	// everyTask holds the findings for which Gym refuses the whole dataset. Check gives them to each task.
	everyTask finding.List
}

// Read reads the digests of a dataset whose config has been read.
func Read(d *dataset.Dataset) *Published {
	p := &Published{harbor: map[string]*syntax.Node{}, manifest: map[string]*syntax.Node{}}
	for _, entry := range d.Document.Get("tasks").Elements() {
		if name, digest := entry.Get("name").Value(), entry.Get("digest"); digest.Is(syntax.String) {
			p.harbor[name], p.harbor[path.Base(name)] = digest, digest
		}
	}
	manifest, err := readManifest(d.Folder, ManifestFile)
	switch malformed, isMalformed := errors.AsType[*syntax.Error](err); {
	case isMalformed:
		p.everyTask.AddParseError(finding.DatasetDigest, malformed)
	case err != nil:
		p.everyTask.AddReadError(finding.DatasetDigest, ManifestFile, err)
	case manifest != nil:
		p.takeManifest(manifest, d)
	case !d.Single:
		p.checkGroupFolder(d.Root)
	}
	for _, f := range p.everyTask {
		f.Severity = finding.Error
	}
	return p
}

func isFetched(origin *syntax.Node) bool {
	return slices.Contains([]string{"git", "harbor-registry", "harbor-package-store"}, origin.Value())
}

func (p *Published) takeManifest(manifest *syntax.Node, d *dataset.Dataset) {
	origin := manifest.Get("dataset", "source")
	if version := manifest.Get("schema_version"); version != nil && version.Value() != "1" {
		p.everyTask.Add(finding.DatasetDigest, version.Pos,
			"manifest.toml has the schema_version %s, and Gym knows only 1", version).
			Fix(refetch)
		return
	}
	p.fetched = isFetched(origin)
	if !p.fetched && origin != nil && origin.Value() != "local" {
		p.everyTask.Add(finding.DatasetDigest, origin.Pos, "manifest.toml names the source %q, which Gym does not know", origin).
			Fix(refetch)
		return
	}
	for _, entry := range manifest.Get("tasks").Entries() {
		p.manifest[entry.Key] = entry.Value
	}
	for _, id := range slices.Sorted(maps.Keys(p.manifest)) {
		if p.fetched && !d.Single && !d.Has(id) {
			p.Findings.Add(finding.DatasetDigest, p.manifest[id].Pos,
				"the fetched dataset lacks the task %q, so Gym refuses all of it", id).
				WithSeverity(finding.Error).Fix(refetch)
		}
	}
}

// checkGroupFolder refuses a target that is only a part of a fetched dataset.
func (p *Published) checkGroupFolder(root string) {
	for up, dir := 1, filepath.Dir(root); up <= maxGroupDepth && dir != "/"; up, dir = up+1, filepath.Dir(dir) {
		name := strings.Repeat("../", up) + ManifestFile
		if manifest, err := ReadManifest(dir, name); manifest != nil || err != nil {
			if isFetched(manifest.Get("dataset", "source")) {
				p.everyTask.Add(finding.DatasetDigest, source.In(name),
					"the target is a folder inside a fetched dataset, which Gym refuses").
					Fix("name the dataset's root, and select with --only-tasks")
			}
			return
		}
	}
}

// Check compares a task's content hash, which is empty if it has none, with the published ones.
func (p *Published) Check(t *dataset.Task, hash string) finding.List {
	findings := slices.Clone(p.everyTask)
	differs := func(published *syntax.Node) bool {
		return published != nil && hash != "" && strings.TrimPrefix(published.Value(), "sha256:") != hash
	}
	entry := p.manifest[t.ID]
	switch digest := entry.Get("digest"); {
	case len(findings) > 0:
	case p.fetched && entry == nil:
		findings.Add(finding.DatasetDigest, t.At("."), "the task is not part of the fetched dataset, so Gym refuses all of it").
			WithSeverity(finding.Error).Fix("move the task out, or " + refetch)
	case p.fetched && !digest.Truthy():
		findings.Add(finding.DatasetDigest, entry.Pos, "the task's fetch did not finish, so Gym refuses the dataset").
			WithSeverity(finding.Error).Fix(refetch)
	case p.fetched && differs(digest):
		findings.Add(finding.DatasetDigest, digest.Pos, "the task has changed since it was fetched, so Gym refuses the dataset").
			WithSeverity(finding.Error).Fix(refetch)
	case differs(digest):
		findings.Add(finding.DatasetDigest, digest.Pos, "the task has changed since manifest.toml was written").
			Fix("if that is meant, do nothing: Gym's next prepare rewrites the manifest")
	}
	if digest := p.harborDigest(t); differs(digest) {
		if file := coveredDifferently(t.Folder); file != "" {
			findings.Add(finding.DatasetDigest, digest.Pos,
				"the task's digest is not the published one, but with a %s Harbor's digest and Gym's cover different files, so it may be unchanged", file).
				Fix("compare it with Harbor's own tools")
		} else {
			findings.Add(finding.DatasetDigest, digest.Pos, "the task has changed since its digest was published").
				Fix("restore the task, or publish the digest that `gym task digest` prints")
		}
	}
	return findings
}

func (p *Published) harborDigest(t *dataset.Task) *syntax.Node {
	if t.Settings != nil && t.Settings.Name != "" && p.harbor[t.Settings.Name] != nil {
		return p.harbor[t.Settings.Name]
	}
	return p.harbor[t.ID]
}

// coveredDifferently names a file with which Harbor's packager hashes other files than Gym does.
func coveredDifferently(dir *taskfs.Folder) string {
	for _, name := range []string{"task_data.json", ".gitignore"} {
		if dir.Kind(name) != taskfs.Missing {
			return name
		}
	}
	return ""
}
