package taskfs

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"maps"
	"math"
	"os"
	"path"
	"slices"
	"strings"
)

func skippedInContext(rel string) bool {
	for name := range strings.SplitSeq(rel, "/") {
		if name == ".git" || name == "__pycache__" || name == ".DS_Store" {
			return true
		}
	}
	return false
}

// Context returns the context digest of a directory: the name under which its images are built.
func (f *Folder) Context(dir string) (string, error) {
	if digest, ok := f.contexts[dir]; ok {
		return digest, nil
	}
	all, err := f.tree(dir)
	if err != nil {
		return "", err
	}
	files := slices.DeleteFunc(all, func(each located) bool {
		rel, _ := Rel(dir, each.path)
		return each.kind != File || skippedInContext(rel)
	})
	sum := sha256.New()
	if len(files) == 0 {
		sum.Write([]byte(path.Base(f.Abs(dir))))
	}
	if err := f.feedContext(sum, dir, files); err != nil {
		return "", err
	}
	if f.contexts == nil {
		f.contexts = map[string]string{}
	}
	f.contexts[dir] = hex.EncodeToString(sum.Sum(nil))[:32]
	return f.contexts[dir], nil
}

func (f *Folder) feedContext(sum hash.Hash, dir string, files []located) error {
	sizes := make([]int64, len(files))
	for i, file := range files {
		var err error
		if _, sizes[i], err = lstat(f.Abs(file.path)); err != nil {
			return &fs.PathError{Op: "read", Path: file.path, Err: err}
		}
	}
	// One file past 4 GiB widens every size field.
	wide := slices.ContainsFunc(sizes, func(size int64) bool { return size > math.MaxUint32 })
	if wide {
		sum.Write([]byte{1})
	}
	for i, file := range files {
		rel, _ := Rel(dir, file.path)
		header := append(binary.BigEndian.AppendUint32(nil, uint32(len(rel))), rel...)
		if wide {
			header = binary.BigEndian.AppendUint64(header, uint64(sizes[i]))
		} else {
			header = binary.BigEndian.AppendUint32(header, uint32(sizes[i]))
		}
		sum.Write(header)
		// Env files and sidecars' Dockerfiles are parsed after this digest is known.
		if f.retained+int(sizes[i]) <= retainLimit && f.load(file) == nil {
			f.retained += int(sizes[i])
		}
		if err := f.pass(file, func(content io.Reader, _ int64) error { return drain(sum, content) }); err != nil {
			return &fs.PathError{Op: "read", Path: file.path, Err: err}
		}
	}
	return nil
}

// Inputs is a directory's part of the inputs digest, ready for any build settings.
type Inputs struct{ tree hash.Cloner }

// Inputs reads everything about a directory that can change an image built from it.
func (f *Folder) Inputs(dir string) (Inputs, error) {
	all, err := f.tree(dir)
	if err != nil {
		return Inputs{}, err
	}
	sum := sha256.New().(hash.Cloner)
	for _, each := range all {
		mode, _, err := lstat(f.Abs(each.path))
		var payload string
		if err == nil {
			payload, err = f.payload(each)
		}
		if err != nil {
			return Inputs{}, &fs.PathError{Op: "read", Path: each.path, Err: err}
		}
		rel, _ := Rel(dir, each.path)
		fmt.Fprintf(sum, "%s\x00%c\x00%o\x00%s\n", rel, "?fdlo"[each.kind], mode, payload)
	}
	return Inputs{sum}, nil
}

func (f *Folder) payload(each located) (string, error) {
	switch each.kind {
	case Link:
		return os.Readlink(f.Abs(each.path))
	case File:
		found, err := f.scanned(each)
		if err != nil {
			return "", err
		}
		return hex.EncodeToString(found.sum[:]), nil
	}
	return "", nil
}

// Digest returns the inputs digest under the given settings.
func (in Inputs) Digest(settings map[string]string) string {
	sum, _ := in.tree.Clone() // SHA-256 always can
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		fmt.Fprintf(sum, "\x00%s\x00%s\n", key, settings[key])
	}
	return hex.EncodeToString(sum.Sum(nil))
}
