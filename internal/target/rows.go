package target

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"sort"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax/source"
	"github.com/gym-prepare/gym/internal/target/table"
)

// ErrPacked is the error of a command that needs tasks as folders, and was given Parquet.
var ErrPacked = errors.New("the tasks are rows of Parquet, which Gym cannot read and we do not edit; " +
	"write them as folders with `gym dataset export TARGET --to DIR`, and name that folder; --all keeps those that need repair")

// rows is the kind of target whose tasks are the rows of Parquet files. An entry's Row counts through all of them.
type rows struct {
	root  string
	files []rowsFile
}

type rowsFile struct {
	*table.File
	// rel is the file's path from the root. It is empty if the file is the root.
	rel      string
	firstRow int
}

// bearsOnTasks reports whether a tar of root files has more than a licence or its like.
func bearsOnTasks(ctx context.Context, rootTar []byte) bool {
	root, err := taskfs.OpenTar(ctx, "/", table.Limits, rootTar)
	return err != nil || slices.ContainsFunc(dataset.RootFiles, func(name string) bool { return root.Kind(name) != taskfs.Missing })
}

func isParquet(name string) bool { return strings.EqualFold(filepath.Ext(name), table.Suffix) }

// findParquet lists the Parquet files below a folder, by their relative paths. For a file it returns one empty path.
func findParquet(target string, isDir bool) (files []string, err error) {
	if !isDir {
		return []string{""}, nil
	}
	root, err := taskfs.Real(target)
	if err != nil {
		return nil, err
	}
	err = filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		rel, _ := taskfs.Rel(root, name)
		hidden := rel != "." && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "lost+found")
		switch {
		case err != nil:
			return fmt.Errorf("%s %w", filepath.Join(target, rel), source.Cause(err))
		case entry.IsDir() && (hidden || strings.Count(rel, "/") >= dataset.MaxDepth):
			return fs.SkipDir
		case entry.IsDir() || hidden || !isParquet(name):
			return nil
		}
		// A link must not lead to the user's other files. Hugging Face's cache is the exception: it links each name into blobs/.
		resolved, err := taskfs.Real(name)
		if _, inside := taskfs.Rel(root, resolved); err != nil || !inside && filepath.Base(filepath.Dir(resolved)) != "blobs" {
			return fmt.Errorf("%s is a link that leads nowhere, or out of the folder; put the file there, or name it as the target", filepath.Join(target, rel))
		}
		files = append(files, rel)
		return nil
	})
	return files, err
}

func openRows(ctx context.Context, target string, files []string, o Options) (*Target, error) {
	root, err := taskfs.Future(target) // a link to a file keeps its own name
	if files[0] != "" {
		root, err = taskfs.Real(target)
	}
	if err != nil {
		return nil, err
	}
	r := &rows{root: root}
	found := &dataset.Dataset{Root: root, Name: withoutParquet(filepath.Base(root)), ReadOnly: ErrPacked}
	if o.RecordsOf != nil {
		if found.Records, err = taskfs.Future(o.RecordsOf(found.Name)); err != nil {
			return nil, err
		}
	}
	var pages table.Cache
	var rootFiles [][]byte
	total := 0
	for _, rel := range files {
		file, err := table.Open(filepath.Join(root, rel), &pages)
		if err != nil {
			return nil, fmt.Errorf("%s %w", filepath.Join(target, rel), err)
		}
		if file.Root != nil {
			if len(files) > 1 && bearsOnTasks(ctx, file.Root) {
				return nil, fmt.Errorf("%s has a dataset.toml or Python files of its own, so it is a dataset by itself; name it alone", filepath.Join(target, rel))
			}
			rootFiles = append(rootFiles, file.Root)
		}
		r.files = append(r.files, rowsFile{file, rel, total})
		total += file.Rows
	}
	if total == 0 {
		return nil, fmt.Errorf("%s has no rows", target)
	}
	if found.Folder, err = taskfs.OpenTar(ctx, root, table.Limits, rootFiles...); err != nil {
		return nil, fmt.Errorf("%s: the archive of its root files %w", target, err)
	}
	if found.Entries, err = r.entries(ctx, total); err != nil {
		return nil, err
	}
	return &Target{kind: r, Dataset: found, Entries: found.Entries, Location: root, Packed: true}, nil
}

// withoutParquet removes .parquet from a name, unless nothing but dots would be left.
func withoutParquet(name string) string {
	if stem := strings.TrimSuffix(name, filepath.Ext(name)); isParquet(name) && strings.Trim(stem, ".") != "" {
		return stem
	}
	return name
}

// entries reads the column of paths, and gives each row an id of its own.
func (r *rows) entries(ctx context.Context, total int) ([]dataset.Entry, error) {
	entries := make([]dataset.Entry, 0, total)
	// Writing r.open in the loop would allocate a closure for every row.
	open := dataset.Opener(r.open)
	for _, file := range r.files {
		for row := range file.Rows {
			id, err := r.idOf(file, row)
			if _, failed := errors.AsType[table.ReadError](err); failed || ctx.Err() != nil {
				return nil, cmp.Or(ctx.Err(), fmt.Errorf("%s %w", file.Path, err))
			}
			if err != nil {
				id = ""
			}
			entries = append(entries, dataset.Entry{ID: id, Row: file.firstRow + row, Open: open})
		}
	}
	// A row with no id, or with that of an earlier row, is named after its number. No sound id starts with a dot.
	dataset.SortByID(entries)
	previous := ""
	for i := range entries {
		entry := &entries[i]
		if entry.ID == previous {
			entry.ID = fmt.Sprintf("%s%d", unnamedPrefix, entry.Row+1)
		} else {
			previous = entry.ID
		}
		entry.Path = entry.ID
		if rel := r.fileOf(*entry).rel; rel != "" {
			entry.Path = rel + "/" + entry.ID
		}
	}
	dataset.SortByID(entries)
	return entries, nil
}

// unnamedPrefix starts the id of a row whose path is missing, invalid or repeated.
const unnamedPrefix = ".row-"

// idOf returns the id that a row's path gives it. An error is worded to follow "the row".
func (r *rows) idOf(file rowsFile, row int) (string, error) {
	written, err := file.Name(row)
	if err != nil {
		return "", fmt.Errorf("has its path in a damaged page of the file: %w", err)
	}
	id := IDOfPath(written)
	if id == "" {
		return "", errors.New("has no path")
	}
	if len(r.files) > 1 {
		id = strings.ReplaceAll(withoutParquet(file.rel), "/", "__") + "__" + id
	}
	if err := dataset.CheckID(id); err != nil {
		return "", errors.New(display.Sprintf("has the path %q, whose id %v", written, err))
	}
	return id, nil
}

// IDOfPath returns the id for a row's path, in a dataset of one file.
func IDOfPath(written string) string {
	name := strings.TrimPrefix(path.Clean(written), "/")
	if name == "." {
		return ""
	}
	for _, suffix := range []string{".tar.gz", ".tgz", ".tar"} {
		if stem, found := strings.CutSuffix(name, suffix); found {
			name = stem
			break
		}
	}
	return strings.ReplaceAll(name, "/", "__")
}

func (r *rows) fileOf(task dataset.Entry) rowsFile {
	return r.files[sort.Search(len(r.files), func(i int) bool { return r.files[i].firstRow > task.Row })-1]
}

func (r *rows) open(ctx context.Context, task dataset.Entry) (*taskfs.Folder, *finding.Finding) {
	files, err := r.unpack(ctx, task)
	if failure, failed := errors.AsType[table.ReadError](err); failed {
		return nil, unavailable(task, "its Parquet file "+failure.Error())
	}
	if err != nil {
		return nil, finding.New(finding.TaskUnreadable, source.In(task.Path), "the row %v", err).
			Fix("give each row a path of its own, and in task_binary a whole tar with task.toml at its top")
	}
	return files, nil
}

// unpack opens a row's task. An error is worded to follow "the row".
func (r *rows) unpack(ctx context.Context, task dataset.Entry) (*taskfs.Folder, error) {
	file := r.fileOf(task)
	row := task.Row - file.firstRow
	if strings.HasPrefix(task.ID, unnamedPrefix) {
		id, err := r.idOf(file, row)
		return nil, cmp.Or(err, errors.New(display.Sprintf("repeats the id %q of an earlier row", id)))
	}
	packed, solution, err := file.Tars(row)
	switch {
	case err != nil:
		return nil, fmt.Errorf("lies in a damaged page of the file: %w", err)
	case len(packed) == 0:
		return nil, errors.New("has no archive")
	}
	files, err := table.Unpack(ctx, filepath.Join(r.root, task.Path), packed, solution)
	if err != nil {
		return nil, fmt.Errorf("has an archive that %w", err)
	}
	return files, nil
}

func (r *rows) Source(task dataset.Entry) string              { return r.fileOf(task).Path }
func (*rows) Origin(dataset.Entry, string, int) (string, int) { return "", 0 }

func (r *rows) Table(task dataset.Entry) (*table.File, int) {
	file := r.fileOf(task)
	return file.File, task.Row - file.firstRow
}
