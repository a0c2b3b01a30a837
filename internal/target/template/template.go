// Package template renders a task with a tasks.jsonl into one task for each
// row. The bytes and modes are Gym's own, so that Gym reuses what we build.
package template

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

const (
	settingsFile = "task.toml"
	dataFile     = "task_data.json"
	marker       = ".template"
	// smallFile is the size up to which a file without placeholders is kept in memory.
	smallFile = 64 << 10
	// maxFilled bounds the text that one row puts into the placeholders.
	maxFilled = 256 << 20
)

// Template is a template from which every row can be rendered. It is safe for concurrent use.
type Template struct {
	// Rows are sorted by id.
	Rows []Row

	rowsPath string
	settings settings
	// files are those of each task, parents first, and root those beside the tasks.
	files []file
	root  []taskfs.Member
	umask fs.FileMode
}

// file is an entry of every rendered task.
type file struct {
	taskfs.Member
	// origin is its path in the template.
	origin string
	// pieces are nil unless the file has the marker.
	pieces []piece
}

// Is reports whether a task's directory is a template.
func Is(dir string) bool {
	info, err := os.Stat(dir + "/" + RowsFile)
	return err == nil && info.Mode().IsRegular()
}

// Open reads the template in dir, which is absolute and free of links. The
// error names every fault of its files and rows, with paths that start at shownAs.
func Open(ctx context.Context, dir, shownAs string) (*Template, error) {
	t := &Template{umask: currentUmask()}
	folder := taskfs.Open(ctx, dir)
	faults := &faults{folder: shownAs, byText: map[string]*fault{}}
	top, err := folder.Top()
	if err != nil {
		return nil, fmt.Errorf("%s %w", shownAs, source.Cause(err))
	}
	taken := map[string]string{dataFile: "the row's fields"}
	for _, entry := range top {
		switch name := entry.Path; {
		case slices.Contains(dataset.RootFiles, name):
			t.addRootFile(folder, name, faults)
		case name == RowsFile || name == "README.md" || slices.Contains(dataset.RecordFiles, name):
		case strings.HasPrefix(name, ".") && name != ".gitignore":
		default:
			for _, each := range folder.AppendBelow([]taskfs.Entry{entry}, entry) {
				if err := t.addFile(folder, each, taken, faults); err != nil {
					faults.add(each.Path, "it "+err.Error())
				}
			}
		}
	}
	if rows := folder.Resolve(RowsFile); rows.Kind != taskfs.File {
		err = fmt.Errorf("%w; replace it with a copy", taskfs.ErrBadLink)
	} else {
		t.rowsPath = folder.Abs(rows.Path)
		err = t.readRows(ctx, faults)
	}
	if err != nil {
		faults.add(RowsFile, "it "+err.Error())
	}
	if err := cmp.Or(ctx.Err(), faults.err()); err != nil {
		return nil, err
	}
	slices.SortFunc(t.Rows, func(a, b Row) int { return strings.Compare(a.ID, b.ID) })
	return t, nil
}

// currentUmask sets the umask for a moment, which is the only portable way to read it.
func currentUmask() fs.FileMode {
	umask := syscall.Umask(0o022)
	syscall.Umask(umask)
	return fs.FileMode(umask)
}

func (t *Template) addRootFile(folder *taskfs.Folder, name string, faults *faults) {
	content, err := folder.Bytes(name)
	if err == nil {
		t.root = append(t.root, taskfs.Member{Path: name, Mode: 0o666 &^ t.umask, Content: content})
	} else if !errors.Is(err, source.ErrNotRegular) { // Gym passes over a folder of that name
		faults.add(name, "it "+err.Error()+"; put a readable copy in the template")
	}
}

// addFile adds an entry of the template to every task. Taken maps each rendered path to its origin.
func (t *Template) addFile(folder *taskfs.Folder, entry taskfs.Entry, taken map[string]string, faults *faults) error {
	if taskfs.Ignored(entry.Path) {
		return nil
	}
	info, err := folder.Stat(entry)
	if err := cmp.Or(err, entry.ListError()); err != nil {
		return source.Cause(err)
	}
	added := file{Member: taskfs.Member{Path: entry.Path, Mode: info.Mode.Perm()}, origin: entry.Path}
	rendered, isMarked := withoutMarker(entry.Path)
	switch {
	case entry.Kind() == taskfs.Dir:
		added.Mode = fs.ModeDir | fs.ModePerm&^t.umask
	case entry.Kind() != taskfs.File:
		return errors.New("is a link or a special file, which Gym does not render; replace it with a copy")
	case isMarked || entry.Path == settingsFile:
		content, err := readText(folder, entry.Path)
		if err != nil {
			return err
		}
		if isMarked {
			added.Path, added.pieces = rendered, cutAtPlaceholders(entry.Path, content, faults)
		} else {
			t.settings = readSettings(content, faults)
		}
	case info.Size > smallFile:
		added.CopyOf = folder.Abs(entry.Path)
	default:
		if added.Content, err = folder.Bytes(entry.Path); err != nil {
			return err
		}
	}
	if other, clashes := taken[added.Path]; clashes {
		return errors.New(display.Sprintf("would become %s, and so would %s; keep one of them", added.Path, other))
	}
	taken[added.Path] = entry.Path
	t.files = append(t.files, added)
	return nil
}

// withoutMarker returns the path that a file is rendered to, if its name has the marker.
func withoutMarker(rel string) (string, bool) {
	dir, name := path.Split(rel)
	at := strings.LastIndex(name, marker)
	if at <= 0 {
		return rel, false
	}
	suffix := name[at+len(marker):]
	plain := name[:at] + suffix
	return dir + plain, (suffix == "" || suffix[0] == '.') && plain != "." && plain != ".."
}

func readText(folder *taskfs.Folder, rel string) (string, error) {
	content, err := folder.Bytes(rel)
	if err == nil && !utf8.Valid(content) {
		err = fmt.Errorf("%w; save it as UTF-8", source.ErrNotText)
	}
	return universalNewlines.Replace(string(content)), err
}

// checkRow adds to faults each reason why the template cannot be filled from a row.
func (t *Template) checkRow(row Row, fields value, faults *faults) {
	if t.settings.named && !namePart.MatchString(row.ID) {
		faults.addRow(row.Line, errors.New("has a task_id that cannot be part of [task].name; start with a letter or digit, and use only those and . _ -"))
	}
	values, size := fillingsOf(fields), 0
	for _, each := range t.files {
		for _, piece := range each.pieces {
			filling, known := values[piece.field]
			switch size += len(filling); {
			case piece.field == "":
			case !known:
				faults.add(fmt.Sprintf("%s:%d", each.origin, piece.fieldLine()), missingField(piece.field), row.Line)
			case size > maxFilled:
				faults.addRow(row.Line, errors.New("fills the placeholders with more than the limit of 256 MiB; shorten its fields"))
				return
			case !utf8.ValidString(filling):
				faults.addRow(row.Line, errors.New(`has half of a surrogate pair, such as \ud83d alone, which no file can hold; mend the text`))
			}
		}
	}
}

// Render returns a row's task, in memory and under that path.
func (t *Template) Render(ctx context.Context, row Row, path string) (*taskfs.Folder, error) {
	return taskfs.InMemory(ctx, path, func() ([]taskfs.Member, error) {
		fields, err := t.fields(row)
		if err != nil {
			return nil, err
		}
		values := fillingsOf(fields)
		members := make([]taskfs.Member, 0, len(t.files)+1)
		for _, each := range t.files {
			if each.pieces != nil {
				each.Content = values.fill(each.pieces)
			} else if each.Path == settingsFile {
				each.Content = t.settings.of(row.ID)
			}
			members = append(members, each.Member)
		}
		data := append(fields.appendJSON(nil, true), '\n')
		return append(members, taskfs.Member{Path: dataFile, Mode: 0o666 &^ t.umask, Content: data}), nil
	})
}

// Root returns the files that lie beside the tasks, in memory and under that path.
func (t *Template) Root(ctx context.Context, path string) *taskfs.Folder {
	root, _ := taskfs.InMemory(ctx, path, func() ([]taskfs.Member, error) { return t.root, nil }) // which cannot fail
	return root
}

// Origin returns the template's file and line for those of a rendered task. The line is 0 for a whole file.
func (t *Template) Origin(row Row, rel string, line int) (string, int) {
	if rel == dataFile || rel == "." {
		return RowsFile, row.Line
	}
	i := slices.IndexFunc(t.files, func(each file) bool { return each.Path == rel })
	if i < 0 {
		return rel, line
	}
	found := t.files[i]
	if len(found.pieces) < 2 || line == 0 {
		return found.origin, line
	}
	fields, err := t.fields(row)
	if err != nil {
		return found.origin, 0
	}
	return found.origin, fillingsOf(fields).lineIn(found.pieces, line)
}
