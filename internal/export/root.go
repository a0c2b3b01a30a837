package export

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/syntax"
)

// legalFiles matches the files that say what a dataset is, and on what terms it may be used.
var legalFiles = regexp.MustCompile(`(?i)^(readme|licen[cs]e|notice|copying|citation)\b`)

// readRootFiles returns the files beside the tasks that go with them. Other files there may be the user's own, such
// as a config with keys. A manifest stays behind too: it describes the whole source, and Gym writes a new one.
func readRootFiles(from *dataset.Dataset) ([]taskfs.Member, error) {
	top, err := from.Folder.Top()
	if err != nil {
		return nil, fmt.Errorf("%s cannot be listed: %w", from.Root, err)
	}
	wanted := slices.Clone(dataset.RootFiles)
	for _, listed := range from.Document.Get("files").Elements() {
		// The dataset chooses these names. Only Python files are taken, so that it cannot name a user's config or keys.
		if name := listed.Get("path").Value(); path.Ext(name) == ".py" {
			wanted = append(wanted, name)
		}
	}
	var files []taskfs.Member
	for _, entry := range top {
		isWanted := slices.Contains(wanted, entry.Path) || !from.Single && legalFiles.MatchString(entry.Path) && from.Folder.IsFile(entry.Path)
		if !isWanted || entry.Kind() == taskfs.Dir {
			continue
		}
		content, err := from.Folder.Bytes(entry.Path)
		if err != nil {
			return nil, fmt.Errorf("%s %w, so it cannot be exported", entry.Path, err)
		}
		file, _ := from.Folder.Entry(from.Folder.Resolve(entry.Path).Path) // it was just read
		info, err := from.Folder.Stat(file)
		if err != nil {
			return nil, err
		}
		files = append(files, taskfs.Member{Path: entry.Path, Mode: info.Mode.Perm(), Content: content})
	}
	return files, nil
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
		// A Parquet file needs only what bears on its tasks.
		if !e.to.IsTable() || slices.Contains(dataset.RootFiles, file.Path) {
			files = append(files, file)
		}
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
