package taskfs

import (
	"archive/tar"
	"cmp"
	"context"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
)

// OnDisk returns a directory with the folder's files, for a program to read:
// the folder's own, or a temporary copy. The caller calls remove when it is done. Any goroutine may call it.
func (f *Folder) OnDisk(ctx context.Context) (dir string, remove func(), err error) {
	if own, ok := f.store.(*directory); ok {
		return own.path, func() {}, nil
	}
	parent, err := os.MkdirTemp("", "gym-task-")
	if err != nil {
		return "", nil, err
	}
	remove = func() { _ = RemoveAll(parent) } // at worst, files stay in the temporary folder
	view := f.Reopen(ctx)
	defer view.Release()
	dir = filepath.Join(parent, path.Base(f.Path))
	if err = view.CopyTo(dir); err == nil {
		dir, err = Real(dir)
	}
	if err != nil {
		remove()
		return "", nil, err
	}
	return dir, remove, nil
}

// RemoveAll removes a copy, even one with folders whose mode forbids it.
func RemoveAll(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // the removal reports what this did not mend
		}
		return nil
	})
	return os.RemoveAll(dir)
}

// CopyTo creates dir with the folder's files, folders and links, and their modes.
func (f *Folder) CopyTo(dir string) error {
	if err := os.Mkdir(dir, fs.ModePerm); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	var folders []Member
	err = f.eachMember(func(member Member, content io.Reader, _ int64) error {
		switch kindOf(member.Mode) {
		case Dir:
			folders = append(folders, member)
			return root.Mkdir(member.Path, 0o700)
		case Link:
			return root.Symlink(string(member.Content), member.Path)
		}
		return writeFile(root, member.Path, os.O_EXCL, member.Mode, content)
	})
	// Folders get their modes last, as those may forbid writing.
	for _, folder := range slices.Backward(folders) {
		err = cmp.Or(err, root.Chmod(folder.Path, folder.Mode))
	}
	return err
}

// WriteTar writes what CopyTo would create as a tar. Equal folders give equal bytes.
func (f *Folder) WriteTar(to io.Writer) error {
	archive := tar.NewWriter(to)
	err := f.eachMember(func(member Member, content io.Reader, size int64) error {
		header := tar.Header{Typeflag: tar.TypeReg, Name: member.Path, Mode: int64(member.Mode.Perm()), Size: size, ModTime: fixedTime}
		switch kindOf(member.Mode) {
		case Dir:
			header.Typeflag, header.Name = tar.TypeDir, member.Path+"/"
		case Link:
			header.Typeflag, header.Linkname = tar.TypeSymlink, string(member.Content)
		}
		if err := archive.WriteHeader(&header); err != nil || content == nil {
			return err
		}
		return Copy(archive, content)
	})
	if err != nil {
		return err
	}
	return archive.Close()
}

// eachMember visits what a copy of the folder holds, parents first. Only a file has content.
// Pipes and devices are left out, and so is a file's setuid bit, which the copy's owner never chose.
func (f *Folder) eachMember(visit func(member Member, content io.Reader, size int64) error) error {
	all, err := f.Tree(".")
	if err != nil {
		return err
	}
	for _, entry := range all {
		info, err := f.Stat(entry)
		member := Member{Path: entry.Path, Mode: info.Mode}
		switch {
		case err != nil:
		case entry.kind == File:
			member.Mode = info.Mode.Perm()
			err = f.Read(entry, func(content io.Reader, size int64) error { return visit(member, content, size) })
		case entry.kind == Dir:
			member.Mode |= fs.ModeDir
			err = visit(member, nil, 0)
		case entry.kind == Link:
			if member.Content, err = f.portableLink(entry); err == nil {
				err = visit(member, nil, 0)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// portableLink returns a link's text. A link that reaches its own folder from outside,
// as an absolute one does, is made relative, or its copy would lead back to the original.
func (f *Folder) portableLink(link Entry) ([]byte, error) {
	text, err := f.LinkText(link)
	if target := f.Resolve(link.Path); err == nil && target.strays && target.Kind != Missing && !f.Dangles(link) {
		text, err = filepath.Rel(path.Dir(link.Path), target.Path)
	}
	return []byte(text), err
}

// writeFile creates a file with exactly that mode, whatever the umask.
func writeFile(root *os.Root, name string, flag int, mode fs.FileMode, content io.Reader) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|flag, 0o600)
	if err != nil {
		return err
	}
	return cmp.Or(Copy(file, content), file.Chmod(mode), file.Close())
}
