package trial

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

const (
	// LogsDir is the folder in OUT that holds a folder for each task that was tried.
	LogsDir = "trials"
	// ownMark is an empty file which shows that a task's folder is ours to empty. OUT may be a folder of the user's.
	ownMark = ".gym-logs"
	// setupLog holds the output of RUN lines, hooks and setup.sh.
	setupLog = "setup.log"
	// keptEnd is how much is kept of the start of a file, and how much of its end.
	keptEnd = 8 << 20
	// maxKeptFiles bounds the files of one episode.
	maxKeptFiles = 10_000
	// maxKeptName bounds the path of a kept file.
	maxKeptName = 1024
)

// unescaped holds the extensions of files that are not for a terminal, and that escaping would ruin.
var unescaped = []string{".png", ".jpg", ".jpeg", ".gif", ".webp", ".webm", ".mp4", ".pdf", ".zip", ".gz", ".tgz", ".tar"}

// openTaskLogs opens OUT/trials/ID, and removes the episodes in it that are
// to be replaced. A folder that we did not make is left alone.
func openTaskLogs(out, id string, replaced func(episode string) bool) (*os.Root, error) {
	if err := os.MkdirAll(out, 0o777); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(out)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	dir := path.Join(LogsDir, id)
	for _, name := range []string{LogsDir, dir} {
		if err := makeRealDir(root, name); err != nil {
			return nil, err
		}
	}
	entries, err := fs.ReadDir(root.FS(), dir)
	if err != nil {
		return nil, err
	}
	isMark := func(entry fs.DirEntry) bool { return entry.Name() == ownMark }
	switch {
	case len(entries) == 0:
		err = root.WriteFile(path.Join(dir, ownMark), nil, 0o666)
	case !slices.ContainsFunc(entries, isMark):
		err = fmt.Errorf("%s holds other files than logs; choose another folder with --out", path.Join(out, dir))
	}
	for _, entry := range entries {
		if err == nil && !isMark(entry) && replaced(entry.Name()) {
			err = root.RemoveAll(path.Join(dir, entry.Name()))
		}
	}
	if err != nil {
		return nil, err
	}
	return root.OpenRoot(dir)
}

// makeRealDir makes sure of a folder. A link in its place is replaced, and never followed.
func makeRealDir(root *os.Root, name string) error {
	// Another trial may be doing the same, so only the end result counts.
	if info, err := root.Lstat(name); err == nil && info.Mode()&fs.ModeSymlink != 0 {
		_ = root.Remove(name)
	}
	mkdirErr := root.Mkdir(name, 0o777)
	if info, err := root.Lstat(name); err == nil && info.IsDir() {
		return nil
	}
	return cmp.Or(mkdirErr, fs.ErrNotExist)
}

// logFolder keeps the files of one episode. It makes only folders and regular
// files. A nil logFolder keeps nothing, and one that cannot write changes no verdict.
type logFolder struct {
	root *os.Root
	dir  string
	// lost is told of each file that could not be written.
	lost  func(error)
	files int
}

func (l *logFolder) open(name string, flags int) (*os.File, error) {
	name = path.Join(l.dir, path.Clean("/"+name))
	if err := l.root.MkdirAll(path.Dir(name), 0o777); err != nil {
		return nil, err
	}
	return l.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|flags, 0o666)
}

// append adds clean text to a log.
func (l *logFolder) append(name, text string) {
	if l == nil {
		return
	}
	l.files++
	file, err := l.open(name, os.O_APPEND)
	if err != nil {
		l.lost(err)
		return
	}
	kept := &keptFile{file: file}
	_, _ = io.WriteString(kept, text)
	l.finish(kept)
}

// middleOf returns the part of a file of that size which is not kept.
func middleOf(size int64) gap {
	if size <= 2*keptEnd {
		return gap{}
	}
	return gap{keptEnd, size - keptEnd, fmt.Sprintf("\n[%d bytes left out]\n", size-2*keptEnd)}
}

// keep cleans a file from a sandbox into the folder, and into also. It returns only errors of reading.
func (l *logFolder) keep(clean *cleaner, name string, content io.Reader, omit gap, also io.Writer) error {
	to := also
	if l != nil && l.files < maxKeptFiles && len(name) <= maxKeptName {
		l.files++
		file, err := l.open(clean.line(name), os.O_TRUNC)
		if err != nil {
			l.lost(err)
		} else {
			kept := &keptFile{file: file}
			defer l.finish(kept)
			to = io.MultiWriter(kept, also)
		}
	}
	if to == io.Discard {
		return nil
	}
	return clean.copy(to, content, omit, !slices.Contains(unescaped, strings.ToLower(path.Ext(name))))
}

func (l *logFolder) finish(kept *keptFile) {
	err := kept.file.Close()
	if kept.err != nil {
		err = kept.err
	}
	if err != nil {
		l.lost(err)
	}
}

// keptFile notes a failure to write rather than return it, so that a full disk does not break off a download.
type keptFile struct {
	file *os.File
	err  error
}

func (k *keptFile) Write(chunk []byte) (int, error) {
	if k.err == nil {
		_, k.err = k.file.Write(chunk)
	}
	return len(chunk), nil
}
