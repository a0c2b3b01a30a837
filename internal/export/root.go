package export

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/lint/python"
	"github.com/gym-prepare/gym/internal/syntax"
)

// legalFiles matches the files that say what a dataset is, and on what terms it may be used.
var legalFiles = lazyregexp.New(`(?i)^(readme|licen[cs]e|notice|copying|citation)\b`)

// readRootFiles returns the files beside the tasks that go with them, and the names of those that do not. These may be
// the user's own, such as a config with keys. A manifest stays behind too, since Gym writes a new one.
func readRootFiles(from *dataset.Dataset) (files []taskfs.Member, leftBehind []string, err error) {
	top, err := from.Folder.Top()
	if err != nil {
		return nil, nil, fmt.Errorf("%s cannot be listed: %w", from.Root, err)
	}
	// The folder around a single task is no dataset, and may hold anything.
	isDatasetFile := func(name string) bool { return !from.Single && from.Folder.IsFile(name) }
	var modules []string
	if !from.Single {
		modules = rootModules(from)
	}
	for _, entry := range top {
		name := entry.Path
		switch {
		case slices.Contains(dataset.RootFiles, name) && entry.Kind() != taskfs.Dir:
		case !isDatasetFile(name):
			continue
		case !legalFiles.MatchString(name) && !slices.Contains(modules, name):
			if name[0] != '.' && !slices.Contains(dataset.RecordFiles, strings.TrimSuffix(name, ".lock")) {
				leftBehind = append(leftBehind, name)
			}
			continue
		}
		content, err := from.Folder.Bytes(entry.Path)
		if err != nil {
			return nil, nil, fmt.Errorf("%s %w, so it cannot be exported", entry.Path, err)
		}
		file, _ := from.Folder.Entry(from.Folder.Resolve(entry.Path).Path) // it was just read
		info, err := from.Folder.Stat(file)
		if err != nil {
			return nil, nil, err
		}
		files = append(files, taskfs.Member{Path: entry.Path, Mode: info.Mode.Perm(), Content: content})
	}
	return files, leftBehind, nil
}

// rootModules names the Python files at the root that Gym runs or that [[files]] in dataset.toml lists, and all that those import.
func rootModules(from *dataset.Dataset) []string {
	var modules []string
	add := func(name string) {
		if path.Ext(name) == ".py" && !slices.Contains(modules, name) && from.Folder.IsFile(name) {
			modules = append(modules, name)
		}
	}
	for _, name := range dataset.RootFiles {
		add(name)
	}
	for _, file := range from.Document.Get("files").Elements() {
		add(file.Get("path").Value())
	}
	// The list grows while it is read.
	for i := 0; i < len(modules); i++ {
		text, _ := from.Folder.Content(modules[i]) // the export reports one that cannot be read
		for _, each := range python.Scan(text).Imports {
			add(strings.TrimPrefix(each.Module, ".") + ".py")
		}
	}
	return modules
}

// rootFor returns the root files, less what concerns other tasks.
func (e *Export) rootFor(tasks []task) ([]taskfs.Member, error) {
	var files []taskfs.Member
	for _, file := range e.root {
		if file.Path == dataset.ConfigFile {
			var err error
			if file.Content, err = withoutKeys(file.Content, e.unwantedKeys(tasks)); err != nil {
				return nil, fmt.Errorf("%s cannot be narrowed to the exported tasks: %w", dataset.ConfigFile, err)
			}
		}
		files = append(files, file)
	}
	return files, nil
}

// unwantedKeys lists the keys of dataset.toml that concern other tasks. It includes the hub source, since the export is
// not a copy of that dataset.
func (e *Export) unwantedKeys(tasks []task) keySet {
	ids, names := map[string]bool{}, map[string]bool{}
	for _, t := range tasks {
		ids[t.ID], names[e.uses.names[t.ID]] = true, true
	}
	document, unwanted := e.from.Dataset.Document, keySet{}
	if document.Get("gym", "source") != nil {
		unwanted.add("gym", "source")
	}
	for _, override := range document.Get("gym", "tasks").Entries() {
		if !ids[override.Key] {
			unwanted.add("gym", "tasks", override.Key)
		}
	}
	for i, listed := range document.Get("tasks").Elements() {
		if name := listed.Get("name"); name.Is(syntax.String) && !names[name.Value()] && !ids[path.Base(name.Value())] {
			unwanted.add("tasks", strconv.Itoa(i))
		}
	}
	return unwanted
}
