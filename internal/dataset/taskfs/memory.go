package taskfs

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"path"
	"sync"
	"time"
)

// Member is an entry of a folder in memory.
type Member struct {
	// Path is clean and relative.
	Path string
	// Mode has the bits for the entry's type.
	Mode fs.FileMode
	// Content is a file's bytes, or a link's text.
	Content []byte
	// CopyOf, if set, is a regular file on disk whose bytes are the content.
	CopyOf string
}

// InMemory returns a folder of the members that load gives, each after its
// parent. It calls load again after a Release. The path is only the folder's name.
func InMemory(ctx context.Context, path string, load func() ([]Member, error)) (*Folder, error) {
	files := &memory{load: load}
	if _, err := files.members(); err != nil {
		return nil, err
	}
	return newFolder(ctx, path, files), nil
}

// memory is a store that the views of one folder share.
type memory struct {
	load func() ([]Member, error)

	mutex sync.Mutex
	// byPath is nil while the members are released.
	byPath map[string]*stored
}

type stored struct {
	*Member
	children []*Member
}

// fixedTime is every member's modification time, so that equal tasks make equal archives. Zip files can hold no earlier one.
var fixedTime = time.Date(1980, time.January, 2, 0, 0, 0, 0, time.UTC)

func (s *stored) info() Info { return Info{s.Mode, int64(len(s.Content)), fixedTime} }

func (m *memory) members() (map[string]*stored, error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.byPath != nil {
		return m.byPath, nil
	}
	members, err := m.load()
	if err != nil {
		return nil, err
	}
	byPath := make(map[string]*stored, len(members)+1)
	byPath["."] = &stored{Member: &Member{Path: ".", Mode: usualDirMode}}
	all := make([]stored, len(members))
	for i := range members {
		member := &members[i]
		parent := byPath[path.Dir(member.Path)]
		parent.children = append(parent.children, member)
		all[i].Member = member
		byPath[member.Path] = &all[i]
	}
	m.byPath = byPath
	return byPath, nil
}

func (m *memory) find(rel string) (*stored, error) {
	members, err := m.members()
	if err == nil && members[rel] == nil {
		err = fs.ErrNotExist
	}
	return members[rel], err
}

func (m *memory) list(dir string) ([]node, error) {
	found, err := m.find(dir)
	if err != nil {
		return nil, err
	}
	nodes := make([]node, len(found.children))
	for i, child := range found.children {
		nodes[i] = node{Path: child.Path, kind: kindOf(child.Mode)}
	}
	return nodes, nil
}

func (m *memory) open(file string) (io.ReadCloser, Info, error) {
	found, err := m.find(file)
	if err != nil {
		return nil, Info{}, err
	}
	if found.CopyOf == "" {
		return io.NopCloser(bytes.NewReader(found.Content)), found.info(), nil
	}
	return new(directory).open(found.CopyOf)
}

func (m *memory) stat(rel string) (Info, error) {
	found, err := m.find(rel)
	if err != nil {
		return Info{}, err
	}
	if found.CopyOf == "" {
		return found.info(), nil
	}
	return lstat(found.CopyOf)
}

func (m *memory) readLink(link string) (string, error) {
	found, err := m.find(link)
	if err != nil {
		return "", err
	}
	return string(found.Content), nil
}

func (*memory) canFollow(string) bool { return false }

func (m *memory) release() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.byPath = nil
}
