package rootfs

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"
)

// The names with which a layer deletes from the layers below it.
const (
	whiteoutPrefix = ".wh."
	opaqueMarker   = ".wh..wh..opq"
	// Old layers hold bookkeeping of the AUFS driver under this prefix.
	aufsPrefix = ".wh..wh."
)

// maxSteps bounds the names that are looked up for one layer. Through links, one short path can take thousands of lookups.
const maxSteps = 40 * maxEntries

// unpacker does to a draft what an engine does to a folder when it extracts a layer.
type unpacker struct {
	*draft
	examiner
	used  usage
	steps int
}

// unpack returns the encoded index of a tar stream.
func unpack(stream io.Reader) ([]byte, error) {
	u := &unpacker{draft: newDraft()}
	archive := tar.NewReader(stream)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return u.encode(u.used), nil
		}
		if err != nil {
			return nil, err
		}
		if err := u.count(header); err != nil {
			return nil, err
		}
		if err := u.add(header, archive); err != nil {
			return nil, err
		}
	}
}

// count charges an entry to the limits before its content is read, so that a decompression bomb is refused by its header alone.
func (u *unpacker) count(header *tar.Header) error {
	u.used.unpacked += min(max(header.Size, 0), maxUnpacked+1)
	u.used.entries = max(u.used.entries+1, int64(len(u.entries)))
	u.used.indexBytes = int64(u.size())
	switch {
	case u.steps > maxSteps:
		return tooLarge("its paths lead through too many folders")
	case u.descriptionsSize() > maxDescriptions:
		return tooLarge("a layer's link targets and other details take more than %d MiB", maxDescriptions>>20)
	}
	return u.used.check()
}

func (u *unpacker) add(header *tar.Header, content io.Reader) error {
	if header.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	name := path.Clean(header.Name)
	switch {
	case len(name) > maxPath || len(header.Linkname) > maxPath:
		return malformed("it holds a path that is too long for Linux")
	case name == ".." || strings.HasPrefix(name, "../"):
		return malformed("it holds a path that leaves the image")
	case name == "." || name == "/":
		if header.Typeflag == tar.TypeDir {
			u.updateDir(rootID, entryOf(header, Dir))
		}
		return nil
	}
	folder, base := path.Split(name)
	if len(base) > maxName+len(whiteoutPrefix) {
		return malformed("it holds a name that is too long for Linux")
	}
	if strings.HasPrefix(name, aufsPrefix) && name != opaqueMarker {
		return nil
	}
	parent, err := u.makeDirs(folder)
	if err != nil {
		return err
	}

	deleted, isWhiteout := strings.CutPrefix(base, whiteoutPrefix)
	switch {
	case base == opaqueMarker:
		dir := u.entry(parent)
		dir.opaque = true
		u.update(parent, dir)
	case isWhiteout:
		u.addWhiteout(parent, deleted)
	case header.Typeflag == tar.TypeDir:
		u.addDir(parent, base, entryOf(header, Dir))
	default:
		entry, err := u.nonDir(header, name, content)
		if err != nil {
			return err
		}
		u.put(parent, base, entry)
	}
	return nil
}

func entryOf(header *tar.Header, kind Kind) Entry {
	return Entry{Kind: kind, Mode: fs.FileMode(header.Mode).Perm(), UID: uint32(header.Uid), GID: uint32(header.Gid)}
}

func (u *unpacker) nonDir(header *tar.Header, name string, content io.Reader) (Entry, error) {
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		entry := entryOf(header, File)
		err := u.examine(&entry, name, header.Size, content)
		return entry, err
	case tar.TypeSymlink:
		entry := entryOf(header, Symlink)
		entry.Data = header.Linkname
		return entry, nil
	case tar.TypeLink:
		return u.linkedEntry(path.Clean("/" + header.Linkname)), nil
	}
	return entryOf(header, Special), nil
}

// linkedEntry returns what a hard link shares with its target.
func (u *unpacker) linkedEntry(target string) Entry {
	outer := Entry{Kind: outerLink, Data: target}
	id := uint32(rootID)
	for name := range strings.SplitSeq(target[1:], "/") {
		u.steps++
		child, found := u.child(id, name)
		if !found {
			return outer
		}
		id = child
	}
	entry := u.entry(id)
	if entry.Kind == Dir || entry.Kind == whiteout {
		return outer
	}
	return entry
}

// addWhiteout deletes a name from the lower layers. What this layer has under that name stays.
func (u *unpacker) addWhiteout(parent uint32, name string) {
	if name == "" || name == "." || name == ".." {
		return
	}
	id, found := u.child(parent, name)
	if !found {
		u.put(parent, name, Entry{Kind: whiteout})
		return
	}
	if entry := u.entry(id); entry.Kind == Dir {
		u.update(id, replacing(entry))
	}
}

// replacing returns a folder that takes over nothing from lower layers.
func replacing(dir Entry) Entry {
	dir.opaque = true
	dir.implied = false
	return dir
}

func (u *unpacker) addDir(parent uint32, name string, dir Entry) uint32 {
	id, found := u.child(parent, name)
	switch {
	case !found:
		return u.put(parent, name, dir)
	case u.entry(id).Kind != Dir:
		return u.put(parent, name, replacing(dir))
	}
	u.updateDir(id, dir)
	return id
}

func (u *unpacker) updateDir(id uint32, dir Entry) {
	dir.opaque = u.entry(id).opaque
	u.update(id, dir)
}

// makeDirs returns the folder at a path. It follows this layer's links, and implies the folders that are missing.
func (u *unpacker) makeDirs(folder string) (uint32, error) {
	id := uint32(rootID)
	depth, links := 0, 0
	for rest := folder; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		u.steps++
		switch {
		case name == "" || name == "." || name == ".." && id == rootID:
			continue
		case name == "..":
			id = u.entries[id].parent
			depth--
			continue
		case len(name) > maxName || depth >= maxDepth:
			return 0, malformed("it holds a path that is too long for Linux")
		}

		child, found := u.child(id, name)
		if !found || u.entry(child).Kind == whiteout {
			child = u.addDir(id, name, impliedDir())
		}
		switch entry := u.entry(child); entry.Kind {
		case Dir:
			id = child
			depth++
		case Symlink:
			links++
			if links > maxLinks {
				return 0, malformed("it holds a path through a loop of links")
			}
			if path.IsAbs(entry.Data) {
				id = rootID
				depth = 0
			}
			rest = entry.Data + "/" + rest
		default:
			return 0, malformed("it holds a path that goes on below a file")
		}
	}
	return id, nil
}
