package taskfs

import (
	"io"
	"io/fs"
	"time"
)

// Transferable is an entry as it is copied into a sandbox.
type Transferable struct {
	// Path is its path in the folder, and Name its path below the directory that is copied.
	Path     string
	Name     string
	Kind     Kind
	Mode     fs.FileMode
	Modified time.Time
	// Target is a link's text.
	Target string
}

// Transferables lists the files, directories and links below a directory,
// parents first, without the names that the content hash ignores.
func (f *Folder) Transferables(dir string) ([]Transferable, error) {
	all, err := f.Tree(dir)
	if err != nil {
		return nil, err
	}
	var listed []Transferable
	for _, each := range all {
		name, _ := Rel(dir, each.Path)
		if each.Kind() == Special || Ignored(name) {
			continue
		}
		info, err := f.Stat(each)
		if err != nil {
			return nil, err
		}
		entry := Transferable{Path: each.Path, Name: name, Kind: each.Kind(), Mode: info.Mode.Perm(), Modified: info.Modified}
		if each.Kind() == Link {
			entry.Target, err = f.LinkText(each)
			if err != nil {
				return nil, err
			}
		}
		listed = append(listed, entry)
	}
	return listed, nil
}

// Transfer hands a file of any size to send, and returns the error of the read or of send.
func (f *Folder) Transfer(rel string, send func(content io.Reader, size int64) error) error {
	file, err := f.regular(rel)
	if err != nil {
		return &fs.PathError{Op: "read", Path: rel, Err: err}
	}
	return f.Read(file, send)
}
