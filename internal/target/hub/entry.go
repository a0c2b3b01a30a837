package hub

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
)

const (
	entriesFolder    = "environments/harbor"
	datasetsVariable = "NEMO_GYM_DATASETS_DIR"
)

// places is where Gym looks for entries, and where it keeps datasets. Its paths are absolute and free of links.
type places struct {
	workDir string
	// roots are searched in order.
	roots    []string
	datasets string
	// datasetsDirSet is set if the user has named the datasets folder, which then holds the tasks of every entry too.
	datasetsDirSet bool
}

func findPlaces(o Options) places {
	p := places{workDir: resolved("."), datasetsDirSet: o.Env[datasetsVariable] != ""}
	for _, root := range slices.Concat(o.SearchDirs, filepath.SplitList(o.Env["NEMO_GYM_EXTRA_ROOTS"]), []string{"."}) {
		root, _ = o.Env.ExpandHome(root)
		p.roots = append(p.roots, resolved(root))
	}
	datasets, _ := o.Env.ExpandHome(cmp.Or(o.Env[datasetsVariable], entriesFolder))
	p.datasets = resolved(datasets)
	return p
}

// resolved returns an absolute path, with the links in the part of it that exists followed.
func resolved(path string) string {
	if found, err := taskfs.Real(path); err == nil {
		return found
	}
	future, _ := taskfs.Future(path) // it fails only without a working directory
	return cmp.Or(future, path)
}

// entry is a folder environments/harbor/NAME, which gives a dataset a name and overrides.
type entry struct {
	name, dir string
	// source is nil if the entry's tasks are not fetched.
	source *reference
	// tasksDir is dir, or the folder elsewhere that holds the tasks and copies of the entry's root files.
	tasksDir string
}

// entryDir returns the folder of the first root that has the entry, or "".
func (p places) entryDir(name string) string {
	if !plainName.MatchString(name) {
		return ""
	}
	for _, root := range p.roots {
		dir := filepath.Join(root, entriesFolder, name)
		if info, err := os.Stat(dir); err == nil && info.IsDir() && !exists(filepath.Join(dir, copiesFile)) {
			return resolved(dir)
		}
	}
	return ""
}

// entry reads the entry of that name. It returns nil if no root has one.
func (p places) entry(ctx context.Context, name string) (*entry, error) {
	dir := p.entryDir(name)
	if dir == "" {
		return nil, nil
	}
	e := &entry{name: name, dir: dir, tasksDir: dir}
	var faults finding.List
	path := filepath.Join(dir, dataset.ConfigFile)
	written := dataset.ReadTOML(taskfs.Open(ctx, dir), dataset.ConfigFile, path, finding.DatasetConfig, &faults).Get("gym", "source")
	switch {
	case len(faults) > 0:
		return nil, faults[0].Fatal()
	case written == nil:
		return e, nil
	case !written.Is(syntax.String):
		return nil, fmt.Errorf("%s: source must be text, such as \"harbor:ORG/NAME@TAG\"", written.Pos)
	}
	ref, err := parseReference(written.Value())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", written.Pos, err)
	}
	e.source = &ref
	_, underWorkDir := taskfs.Rel(p.workDir, dir)
	installed := strings.Contains(dir, "/site-packages/") || strings.Contains(dir, "/dist-packages/")
	if p.datasetsDirSet || installed || !underWorkDir {
		e.tasksDir = filepath.Join(p.datasets, name)
	}
	return e, nil
}

// entryNames lists the names of all roots' entries, sorted.
func (p places) entryNames() []string {
	var names []string
	for _, root := range p.roots {
		folders, _ := os.ReadDir(filepath.Join(root, entriesFolder)) // most roots have none
		for _, folder := range folders {
			if p.entryDir(folder.Name()) != "" {
				names = append(names, folder.Name())
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// entryOf returns the entry whose source is the reference, or nil. It passes over entries that do not load.
func (p places) entryOf(ctx context.Context, ref reference) (*entry, error) {
	var found *entry
	for _, name := range p.entryNames() {
		e, _ := p.entry(ctx, name)
		if e == nil || e.source == nil || *e.source != ref {
			continue
		}
		if found != nil {
			return nil, fmt.Errorf("%s is the source of both %s and %s, which Gym refuses; keep one", ref, found.dir, e.dir)
		}
		found = e
	}
	return found, nil
}

// entryCopiedTo returns the entry that lies elsewhere and keeps its tasks in dir, or nil.
func (p places) entryCopiedTo(ctx context.Context, dir string) (*entry, error) {
	if filepath.Dir(dir) != p.datasets || p.entryDir(filepath.Base(dir)) == dir {
		return nil, nil
	}
	e, err := p.entry(ctx, filepath.Base(dir))
	if e == nil || e.tasksDir != dir {
		return nil, err
	}
	return e, nil
}

// updateCopies brings the root files beside the entry's tasks up to date, if those are elsewhere and their folder exists.
func (e *entry) updateCopies() error {
	if e.tasksDir == e.dir || !exists(e.tasksDir) {
		return nil
	}
	if err := refuseLink(e.tasksDir); err != nil {
		return err
	}
	return copyRootFiles(e.dir, e.tasksDir)
}

// checkPulled refuses an entry whose tasks have not all been fetched from its source.
func (e *entry) checkPulled() error {
	if e.source == nil {
		return nil
	}
	m, err := readManifest(e.tasksDir)
	switch {
	case err != nil:
		return err
	case m == nil:
		return fmt.Errorf("the entry %s has not been fetched; run `gym dataset pull %[1]s`", e.name)
	case !e.source.wasFetchedAs(m):
		return fmt.Errorf("the entry %s names %s, and %s holds something else; move its tasks and %s aside, and run `gym dataset pull %[1]s`",
			e.name, e.source, e.tasksDir, manifestFile)
	case !m.isComplete(e.tasksDir):
		return fmt.Errorf("the entry %s has been fetched only in part; run `gym dataset pull %[1]s`", e.name)
	}
	return nil
}
