package digest

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"io/fs"
	"maps"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
)

// Context returns the context digest of a directory: the name under which its images are built.
func Context(folder *taskfs.Folder, dir string) (string, error) {
	all, err := folder.Tree(dir)
	if err != nil {
		return "", err
	}
	files := slices.DeleteFunc(all, func(entry taskfs.Entry) bool { return !inContext(dir, entry) })
	digest, err := hashContext(folder, dir, files, false)
	if errors.Is(err, errNeedsWideSizes) {
		return hashContext(folder, dir, files, true)
	}
	return digest, err
}

// inContext reports whether the context digest of dir covers an entry.
func inContext(dir string, entry taskfs.Entry) bool {
	rel, isBelow := taskfs.Rel(dir, entry.Path)
	for name := range strings.SplitSeq(rel, "/") {
		if name == ".git" || name == "__pycache__" || name == ".DS_Store" {
			return false
		}
	}
	return isBelow && entry.Kind() == taskfs.File
}

// errNeedsWideSizes says that a file is past 4 GiB, which widens the size field of every file.
var errNeedsWideSizes = errors.New("a file's size does not fit in 32 bits")

func hashContext(folder *taskfs.Folder, dir string, files []taskfs.Entry, wide bool) (string, error) {
	sum := sha256.New()
	if len(files) == 0 {
		sum.Write([]byte(path.Base(folder.Abs(dir))))
	}
	if wide {
		sum.Write([]byte{1})
	}
	var header []byte
	for _, file := range files {
		rel, _ := taskfs.Rel(dir, file.Path)
		header = binary.BigEndian.AppendUint32(header[:0], uint32(len(rel)))
		header = append(header, rel...)
		err := folder.Read(file, func(content io.Reader, size int64) error {
			switch {
			case wide:
				header = binary.BigEndian.AppendUint64(header, uint64(size))
			case size > math.MaxUint32:
				return errNeedsWideSizes
			default:
				header = binary.BigEndian.AppendUint32(header, uint32(size))
			}
			sum.Write(header)
			return taskfs.Copy(sum, content)
		})
		if err != nil {
			return "", &fs.PathError{Op: "read", Path: file.Path, Err: err}
		}
	}
	return hex.EncodeToString(sum.Sum(nil))[:32], nil
}

// Inputs is a directory's part of the inputs digest, ready for any build settings.
type Inputs struct {
	// Files is our own stand-in for comparing context digests: it is equal for two directories exactly when those are.
	// It comes from the sums that the content hash needs anyway, and so costs no second pass over the files.
	Files [sha256.Size]byte
	tree  hash.Cloner
}

// usualLine is room for what a digest takes in for one file.
const usualLine = 128

// ReadInputs reads everything about a directory that can change an image built from it.
func ReadInputs(folder *taskfs.Folder, dir string) (Inputs, error) {
	all, err := folder.Tree(dir)
	if err != nil {
		return Inputs{}, err
	}
	sum := sha256.New().(hash.Cloner)
	files := sha256.New()
	line := make([]byte, 0, usualLine)
	for _, entry := range all {
		line, err = appendInput(line[:0], folder, dir, entry)
		if err != nil {
			return Inputs{}, &fs.PathError{Op: "read", Path: entry.Path, Err: err}
		}
		sum.Write(line)
		if inContext(dir, entry) {
			rel, _ := taskfs.Rel(dir, entry.Path)
			scan, _ := folder.Scan(entry) // it was just read
			line = append(line[:0], rel...)
			line = append(line, 0)
			files.Write(append(line, scan.Sum[:]...))
		}
	}
	return Inputs{Files: [sha256.Size]byte(files.Sum(nil)), tree: sum}, nil
}

// appendInput appends an entry's path, kind, mode and payload, with NUL between them.
func appendInput(line []byte, folder *taskfs.Folder, dir string, entry taskfs.Entry) ([]byte, error) {
	kind, payload := byte('o'), []byte(nil)
	switch entry.Kind() {
	case taskfs.Dir:
		kind = 'd'
	case taskfs.Link:
		target, err := folder.LinkText(entry)
		if err != nil {
			return nil, err
		}
		kind, payload = 'l', []byte(target)
	case taskfs.File:
		scan, err := folder.Scan(entry)
		if err != nil {
			return nil, err
		}
		kind, payload = 'f', hex.AppendEncode(make([]byte, 0, 2*sha256.Size), scan.Sum[:])
	}
	info, err := folder.Stat(entry)
	rel, _ := taskfs.Rel(dir, entry.Path)
	line = append(line, rel...)
	line = append(line, 0, kind, 0)
	line = strconv.AppendUint(line, rawMode(info.Mode), 8)
	line = append(line, 0)
	line = append(line, payload...)
	return append(line, '\n'), err
}

// modeBits gives the bits of st_mode for each of Go's. A character device has both of the bits for devices.
var modeBits = map[fs.FileMode]uint64{
	0: 0o100000, fs.ModeDir: 0o40000, fs.ModeSymlink: 0o120000, fs.ModeNamedPipe: 0o10000, fs.ModeSocket: 0o140000,
	fs.ModeDevice: 0o60000, fs.ModeDevice | fs.ModeCharDevice: 0o20000,
	fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000,
}

// rawMode returns a mode as lstat gives it.
func rawMode(mode fs.FileMode) uint64 {
	raw := modeBits[mode.Type()] | uint64(mode.Perm())
	for _, bit := range []fs.FileMode{fs.ModeSetuid, fs.ModeSetgid, fs.ModeSticky} {
		if mode&bit != 0 {
			raw |= modeBits[bit]
		}
	}
	return raw
}

// Digest returns the inputs digest under the given settings.
func (in Inputs) Digest(settings map[string]string) string {
	sum, _ := in.tree.Clone() // SHA-256 always can
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		sum.Write([]byte("\x00" + key + "\x00" + settings[key] + "\n"))
	}
	return hex.EncodeToString(sum.Sum(nil))
}
