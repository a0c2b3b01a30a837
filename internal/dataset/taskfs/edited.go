package taskfs

import (
	"bytes"
	"io"
)

// Edited returns a new view of the folder, in which some of its regular files have other content.
func (f *Folder) Edited(files map[string][]byte) *Folder {
	return newFolder(f.ctx, f.Path, edited{f.store, files})
}

type edited struct {
	store
	files map[string][]byte
}

func (e edited) open(file string) (io.ReadCloser, Info, error) {
	content, isEdited := e.files[file]
	if !isEdited {
		return e.store.open(file)
	}
	info, err := e.stat(file)
	return io.NopCloser(bytes.NewReader(content)), info, err
}

func (e edited) stat(rel string) (Info, error) {
	info, err := e.store.stat(rel)
	if content, isEdited := e.files[rel]; isEdited {
		info.Size = int64(len(content))
	}
	return info, err
}
