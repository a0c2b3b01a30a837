package rootfs

import (
	"path"
	"slices"
)

// Tree is an image's file system: its layers, each applied to those below it.
// It never changes, and is safe for concurrent use.
//
// A tree copies nothing from its indexes. It takes memory of its own only for
// the folders that several layers contribute to.
type Tree struct {
	root   *Node
	layers []*Index
	// additions is nil for the image alone. See With.
	additions Additions
}

// Node is an entry at its place in a tree.
type Node struct {
	Entry
	// sources are the layers' folders that make up this folder, lowest first.
	sources []record
	// overrides holds the children that no single source describes, such as a merged folder. They win over the sources.
	overrides map[string]*Node
}

// Root returns the image's root folder, without additions.
func (t *Tree) Root() Node { return *t.root }

func nodeOf(r record) Node {
	node := Node{Entry: r.entry()}
	if node.Kind == Dir {
		node.sources = []record{r}
	}
	return node
}

// Child returns what a folder holds under a name. It follows no link.
func (n Node) Child(name string) (Node, bool) {
	if child, ok := n.overrides[name]; ok {
		return *child, true
	}
	for _, source := range slices.Backward(n.sources) {
		if found, ok := source.child(name); ok {
			child := nodeOf(found)
			return child, child.Kind != whiteout
		}
	}
	return Node{}, false
}

// Children yields what a folder holds, in an order that is the same for equal images.
func (n Node) Children(yield func(name string, child Node) bool) {
	seen := map[string]bool{}
	for level, source := range slices.Backward(n.sources) {
		for found := range source.children {
			name := found.name()
			if seen[name] {
				continue
			}
			if level > 0 {
				seen[name] = true
			}
			child := nodeOf(found)
			if stored, ok := n.overrides[name]; ok {
				child = *stored
			}
			if child.Kind != whiteout && !yield(name, child) {
				return
			}
		}
	}
}

func (n *Node) override(name string, child Node) *Node {
	if n.overrides == nil {
		n.overrides = map[string]*Node{}
	}
	n.overrides[name] = &child
	return &child
}

// mutableChild returns an existing child as a node that is stored in the tree, so that changes to it last.
func (n *Node) mutableChild(name string) *Node {
	if stored, ok := n.overrides[name]; ok {
		return stored
	}
	child, _ := n.Child(name)
	return n.override(name, child)
}

// merger applies layers to a tree.
type merger struct {
	*Tree
	// pending holds the detours of the current layer. They may lead to its own entries, so they come last.
	pending []detour
	detours int
}

// detour is an entry whose effect depends on another path: an outerLink, or an
// implied folder where a lower layer has a link.
type detour struct {
	parent     *Node
	parentPath string
	record     record
}

// merge returns the tree of an image's layers, lowest first.
func merge(layers []*Index) (*Tree, error) {
	m := &merger{Tree: &Tree{root: &Node{Entry: impliedDir()}, layers: layers}}
	for _, layer := range layers {
		m.apply(m.root, "/", layer.root())
		for len(m.pending) > 0 && m.detours <= maxDetours {
			next := m.pending[0]
			m.pending = m.pending[1:]
			m.follow(next)
		}
		if m.detours > maxDetours {
			return nil, tooLarge("more than %d of its entries lead through links into lower layers", maxDetours)
		}
	}
	return m.Tree, nil
}

// apply lays a layer's folder over dir.
func (m *merger) apply(dir *Node, dirPath string, source record) {
	entry := source.entry()
	if entry.opaque {
		dir.sources = nil
		dir.overrides = nil
	}
	if !entry.implied {
		dir.Entry = entry
	}
	for child := range source.children {
		switch child.entry().Kind {
		case Dir:
			m.applySubfolder(dir, dirPath, child)
		case outerLink:
			dir.override(child.name(), Node{Entry: Entry{Kind: Unknown}})
			m.postpone(detour{dir, dirPath, child})
		default:
			delete(dir.overrides, child.name())
		}
	}
	dir.sources = append(dir.sources, source)
}

func (m *merger) applySubfolder(dir *Node, dirPath string, child record) {
	name := child.name()
	lower, exists := dir.Child(name)
	switch {
	case exists && lower.Kind == Dir:
		m.apply(dir.mutableChild(name), path.Join(dirPath, name), child)
	case exists && lower.Kind == Symlink && child.entry().implied:
		dir.override(name, lower)
		m.postpone(detour{dir, dirPath, child})
	case child.index.hasOuterLinks:
		// The new folder is visited only to find the links in it.
		m.apply(dir.override(name, Node{Entry: impliedDir()}), path.Join(dirPath, name), child)
	default:
		delete(dir.overrides, name)
	}
}

func (m *merger) postpone(d detour) {
	m.detours++
	if m.detours <= maxDetours {
		m.pending = append(m.pending, d)
	}
}

func (m *merger) follow(d detour) {
	name := d.record.name()
	entry := d.record.entry()
	if entry.Kind == outerLink {
		m.followHardLink(d.parent, name, entry.Data)
		return
	}
	ownPath := path.Join(d.parentPath, name)
	target, err := m.Lookup(ownPath, User{})
	if err != nil || target.Kind != Dir {
		// The link leads nowhere, so the folder takes its place.
		m.apply(d.parent.override(name, Node{Entry: impliedDir()}), ownPath, d.record)
		return
	}
	m.apply(m.mutablePath(target.Path), target.Path, d.record)
}

// followHardLink gives a link its target's entry. A link whose target is not found stays Unknown.
func (m *merger) followHardLink(parent *Node, name, target string) {
	folder, err := m.Lookup(path.Dir(target), User{})
	if err != nil {
		return
	}
	if linked, ok := folder.Child(path.Base(target)); ok && linked.Kind != Dir {
		parent.override(name, linked)
	}
}

// mutablePath is mutableChild for a whole path, which has no links in it.
func (m *merger) mutablePath(folder string) *Node {
	if folder == "/" {
		return m.root
	}
	return m.mutablePath(path.Dir(folder)).mutableChild(path.Base(folder))
}
