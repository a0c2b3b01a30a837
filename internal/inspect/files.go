package inspect

import (
	"errors"
	"io/fs"
	"path"
	"slices"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/image/rootfs"
)

// files is a sandbox's file system: its image, with what has been mounted, copied or written over it.
type files struct {
	*rootfs.Tree
	task *taskfs.Folder
	// unknown holds the paths whose content we cannot know. Like the keys of copies and parents, they have no links in them.
	unknown map[string]bool
	// copies maps a path to the task's files and folders that were copied there.
	copies map[string][]string
	// parents holds the folders above those paths, which exist even if the image lacks them.
	parents map[string]bool
	// uploaded remembers the entries of the task's files, by their path in the task.
	uploaded map[string]rootfs.Entry
}

func newFiles(image *rootfs.Image, task *taskfs.Folder) *files {
	f := &files{
		task: task, unknown: map[string]bool{}, copies: map[string][]string{},
		parents: map[string]bool{}, uploaded: map[string]rootfs.Entry{},
	}
	f.Tree = image.With(f.addition)
	// The runtime and the provider fill these.
	for _, name := range []string{"/dev", "/proc", "/sys", "/opt/opensandbox"} {
		f.forget(name)
	}
	return f
}

// upload applies what Gym adds before it launches a sandbox's process.
func (f *files) upload(sandbox *episode.Sandbox) {
	for _, link := range sandbox.LogLinks {
		f.forgetText(link.Source)
		f.forgetText(link.Target)
	}
	for _, upload := range sandbox.Uploads {
		if isSure(upload.Source) {
			f.copyIn(upload.Source.Value, upload.Target)
		} else {
			f.forgetText(upload.Target)
		}
	}
}

// forget makes a path, and all below it, unknown.
func (f *files) forget(name string) { f.unknown[f.place(name)] = true }

func (f *files) forgetText(name episode.Text) {
	if name.Unknown {
		f.forget("/")
		return
	}
	f.forget(name.Value)
}

// copyIn merges a file or folder of the task into the sandbox.
func (f *files) copyIn(source string, target episode.Text) {
	if !isSure(target) {
		f.forgetText(target)
		return
	}
	place := f.place(target.Value)
	f.copies[place] = append(f.copies[place], source)
}

// place returns where something that is put at a path ends up, and makes the folders above it.
func (f *files) place(name string) string {
	found, _ := f.Lookup(name, rootfs.User{})
	for dir := path.Dir(found.Path); !f.parents[dir]; dir = path.Dir(dir) {
		f.parents[dir] = true
	}
	return found.Path
}

var addedDir = rootfs.Entry{Kind: rootfs.Dir, Mode: 0o755}

// addition returns what has been put at a path since the sandbox was created. It is a rootfs.Additions.
func (f *files) addition(name string) (rootfs.Entry, bool) {
	if f.unknown[name] || f.unknown["/"] {
		return rootfs.Entry{Kind: rootfs.Unknown}, true
	}
	for target := name; len(f.copies) > 0; target = path.Dir(target) {
		for _, source := range slices.Backward(f.copies[target]) {
			if entry, ok := f.taskEntry(path.Join(source, name[len(target):])); ok {
				return entry, true
			}
		}
		if target == "/" {
			break
		}
	}
	return addedDir, f.parents[name]
}

// taskEntry returns what a path of the task is once it has been copied into the sandbox.
func (f *files) taskEntry(rel string) (rootfs.Entry, bool) {
	switch f.task.Kind(rel) {
	case taskfs.Missing:
		return rootfs.Entry{}, false
	case taskfs.Dir:
		return addedDir, true
	case taskfs.File:
		entry, known := f.uploaded[rel]
		if !known {
			// A file that is too large to read is a program of which nothing more is known.
			entry = rootfs.Entry{Kind: rootfs.File, Mode: 0o755}
			if content, err := f.task.Bytes(rel); err == nil {
				entry = rootfs.Executable(content)
			}
			f.uploaded[rel] = entry
		}
		return entry, true
	}
	return rootfs.Entry{Kind: rootfs.Unknown}, true
}

// text returns a file that the index keeps whole. An absent file is known to be empty.
func (f *files) text(name string) (text string, known bool) {
	found, err := f.Lookup(name, rootfs.User{})
	if err != nil {
		return "", errors.Is(err, fs.ErrNotExist)
	}
	return found.Data, found.Format == rootfs.Text
}

// folder is a folder of an image, with its path.
type folder struct {
	rootfs.Node
	path string
}

// search visits the entries below start, the shallowest first, and follows no
// link. It stops when visit says that it is done, and reports whether that happened.
func search(start folder, visit func(parent folder, name string, entry rootfs.Node) (descend, done bool)) bool {
	for queue := []folder{start}; len(queue) > 0; queue = queue[1:] {
		parent := queue[0]
		for name, entry := range parent.Children {
			descend, done := visit(parent, name, entry)
			if done {
				return true
			}
			if descend && entry.Kind == rootfs.Dir {
				queue = append(queue, folder{entry, path.Join(parent.path, name)})
			}
		}
	}
	return false
}
