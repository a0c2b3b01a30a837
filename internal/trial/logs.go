package trial

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	// LogsDir is the folder in OUT that holds a folder for each task that was tried.
	LogsDir = "trials"
	// ownMark is an empty file which shows that a task's folder is ours to empty. OUT may be a folder of the user's.
	ownMark = ".gym-logs"
	// maxReserve caps the disk space that logs leave free for the reports. Below the cap, they leave half of what was free at first.
	maxReserve = 2 << 30
	// maskRoom is how much a kept file may grow, since a mask can be longer than the value that it hides.
	maskRoom = 64 << 10
)

var errNoRoom = errors.New("the output folder's disk is nearly full, and the reports need the rest")

// taskLogs is OUT/trials/ID. It makes only folders and regular files, and
// changes no verdict if it cannot. It is safe for concurrent use.
type taskLogs struct {
	root *os.Root
	// reserve is how much of the disk must stay free.
	reserve int64
	// lost is told of each file that could not be written.
	lost func(error)
}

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

// makeRealDir makes a folder unless it exists. A link in its place is replaced, and never followed.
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

// freeBytes returns the room on a folder's disk, and false if the file system does not say.
func freeBytes(dir string) (int64, bool) {
	var stat unix.Statfs_t
	err := unix.Statfs(dir, &stat)
	return int64(stat.Bavail) * int64(stat.Bsize), err == nil && stat.Blocks > 0 //nolint:unconvert // the types differ by system
}

// open returns a file that takes about size bytes, or nil.
func (l *taskLogs) open(name string, size int64, flags int) *keptFile {
	err := errNoRoom
	if free, known := freeBytes(l.root.Name()); !known || free-size > l.reserve {
		err = l.root.MkdirAll(path.Dir(name), 0o777)
	}
	var file *os.File
	if err == nil {
		file, err = l.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|flags, 0o666)
	}
	if err != nil {
		l.lost(err)
		return nil
	}
	return &keptFile{logs: l, name: name, file: file, room: size + maskRoom}
}

// append adds clean text to a file, and reports whether it could.
func (l *taskLogs) append(name, text string) bool {
	file := l.open(name, int64(len(text)), os.O_APPEND)
	if file == nil {
		return false
	}
	_, _ = io.WriteString(file, text) // close reports it
	return file.close()
}

func (l *taskLogs) has(name string) bool {
	_, err := l.root.Lstat(name)
	return err == nil
}

// remove deletes the logs of an episode that is to be played again.
func (l *taskLogs) remove(episode string) {
	if err := l.root.RemoveAll(episode); err != nil {
		l.lost(err)
	}
}

// keptFile notes a failure to write rather than return it, so that a full disk does not break off a download.
type keptFile struct {
	logs *taskLogs
	name string
	file *os.File
	// room is how many more bytes are kept.
	room int64
	err  error
}

func (k *keptFile) Write(chunk []byte) (int, error) {
	if k.err == nil && k.room > 0 {
		_, k.err = k.file.Write(chunk[:min(int64(len(chunk)), k.room)])
		k.room -= int64(len(chunk))
	}
	return len(chunk), nil
}

// close reports whether the file was written. One that was not is removed, which gives its room back.
func (k *keptFile) close() bool {
	err := cmp.Or(k.err, k.file.Close())
	if err != nil {
		_ = k.logs.root.Remove(k.name) // the first error says enough
		k.logs.lost(err)
	}
	return err == nil
}
