package taskfs

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// OpenTar returns the folder that the tars, gzipped or not, unpack to. A later
// tar is laid over an earlier one. Errors are worded to follow "the archive".
func OpenTar(ctx context.Context, path string, limits Limits, tars ...[]byte) (*Folder, error) {
	return InMemory(ctx, path, func() ([]Member, error) { return readMembers(tars, limits) })
}

func readMembers(tars [][]byte, limits Limits) ([]Member, error) {
	var members []Member
	places := map[string]int{}
	reader := newTarReader(limits, func(entry tarEntry, content io.Reader) error {
		if entry.sameAs != "" {
			entry.Content = members[places[entry.sameAs]].Content
		} else if entry.Mode.IsRegular() {
			entry.Content = make([]byte, entry.size)
			if _, err := io.ReadFull(content, entry.Content); err != nil {
				return damaged(err)
			}
		}
		if place, again := places[entry.Path]; again {
			members[place] = entry.Member
			return nil
		}
		places[entry.Path] = len(members)
		members = append(members, entry.Member)
		return nil
	})
	for _, packed := range tars {
		if err := reader.read(bytes.NewReader(packed)); err != nil {
			return nil, err
		}
	}
	return members, nil
}

// Unpack streams a tar, gzipped or not, into an empty directory. It gives the
// modes of Python's data filter, and like that refuses a link that leads out.
// After an error, which is worded to follow "the archive", the caller removes the directory.
func Unpack(ctx context.Context, packed io.Reader, dir string, limits Limits) error {
	dir, err := Real(dir)
	if err != nil {
		return err
	}
	// The root matters where two names are one file, as on a disk that ignores case.
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	reader := newTarReader(limits, func(entry tarEntry, content io.Reader) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := unpackEntry(root, entry, content); err != nil {
			return &unpackError{entry.Path, err}
		}
		return nil
	})
	if err := reader.read(packed); err != nil {
		return err
	}
	folder := Open(ctx, dir)
	for _, link := range folder.Links(".") {
		if folder.Resolve(link).Outside || leadsOut(root, link) {
			return refusal("holds the link %q, which leads out of the task", link)
		}
	}
	return nil
}

// leadsOut reports whether a link's own text starts outside the root, even if it comes back.
func leadsOut(root *os.Root, link string) bool {
	text, _ := root.Readlink(link) // it was just made
	return filepath.IsAbs(text) || !filepath.IsLocal(filepath.Join(filepath.Dir(link), text))
}

type unpackError struct {
	path string
	err  error
}

func (e *unpackError) Error() string {
	return refusal("could not be unpacked at %q: %s", e.path, e.err.Error()).Error()
}

func (e *unpackError) Unwrap() error { return e.err }

func unpackEntry(root *os.Root, entry tarEntry, content io.Reader) error {
	switch kindOf(entry.Mode) {
	case Dir:
		return root.MkdirAll(entry.Path, fs.ModePerm)
	case Link:
		return root.Symlink(string(entry.Content), entry.Path)
	}
	if entry.sameAs != "" {
		earlier, err := root.Open(entry.sameAs)
		if err != nil {
			return err
		}
		defer earlier.Close()
		content = earlier
	}
	mode := entry.Mode&0o755 | 0o600
	if mode&0o100 == 0 {
		mode &^= 0o111
	}
	return writeFile(root, entry.Path, os.O_TRUNC, mode, content)
}
