// Package cache keeps what one run has learned for the next, in a folder.
//
// Nothing in the folder is needed or trusted. An entry that is damaged, or was
// written by another program or for another key, counts as absent. Several runs
// may share the folder, and it may be deleted, read-only or full at any time.
// Only its owner can read it, since it holds parts of images that took a login to pull.
package cache

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/gym-prepare/gym/internal/lazyregexp"
)

// An entry is the magic, the hash of its key, the value's length and checksum, and then the value.
const (
	magic      = "gym cache 1\n"
	headerSize = len(magic) + sha256.Size + 8 + 4
)

const (
	// An entry is written in this folder and then renamed, so that no reader sees a part of it.
	partialFolder = "partial"
	partialPrefix = "gym-entry-"
	// abandonedAfter is far longer than any write takes. An older file was left by a run that was killed.
	abandonedAfter = time.Hour
)

// Cache is a cache folder. It is safe for concurrent use. A nil Cache holds nothing and keeps nothing.
type Cache struct {
	dir   string
	sweep sync.Once

	mutex sync.Mutex
	err   error
}

// Open returns the cache in dir, which is made at the first Put. If dir is empty, it returns nil.
func Open(dir string) *Cache {
	if dir == "" {
		return nil
	}
	makePrivate(dir)
	return &Cache{dir: dir}
}

// makePrivate closes a cache that is open to other users, as 0.2.0 left it. The
// folder may be one that the user also has other uses for, and then only our subfolders change.
func makePrivate(dir string) {
	if _, err := os.Lstat(filepath.Join(dir, partialFolder)); err != nil {
		return
	}
	entries, _ := os.ReadDir(dir)
	allOurs := true
	for _, entry := range entries {
		folder := filepath.Join(dir, entry.Name())
		if entry.IsDir() && holdsOnlyEntries(folder) {
			closeToOthers(folder)
		} else {
			allOurs = false
		}
	}
	if allOurs {
		closeToOthers(dir)
	}
}

var entryName = lazyregexp.New(`^([0-9a-f]{64}|` + partialPrefix + `\w+)$`)

// holdsOnlyEntries judges a folder by a few of its names, as it may have millions.
func holdsOnlyEntries(folder string) bool {
	file, err := os.Open(folder)
	if err != nil {
		return false
	}
	defer file.Close()
	names, _ := file.Readdirnames(16)
	return !slices.ContainsFunc(names, func(name string) bool { return !entryName.MatchString(name) })
}

func closeToOthers(folder string) {
	if info, err := os.Stat(folder); err == nil && info.Mode().Perm()&0o077 != 0 {
		_ = os.Chmod(folder, info.Mode().Perm()&0o700) // another user's folder is theirs to close
	}
}

// Get returns the value that was last put under a kind and key.
func (c *Cache) Get(kind, key string) ([]byte, bool) {
	if c == nil {
		return nil, false
	}
	id := identify(kind, key)
	// Opening a pipe would otherwise wait for a writer.
	file, err := os.OpenFile(c.path(kind, id), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, false
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil, false
	}
	stored := make([]byte, headerSize)
	if _, err := io.ReadFull(file, stored); err != nil {
		return nil, false
	}
	// The length is checked first, so that a foreign file costs no memory however large it is.
	length := info.Size() - int64(headerSize)
	if !bytes.HasPrefix(stored, headerStart(id, length)) {
		return nil, false
	}
	value := make([]byte, length)
	if _, err := io.ReadFull(file, value); err != nil || !bytes.Equal(stored, header(id, value)) {
		return nil, false
	}
	return value, true
}

// Put stores a value. The kind is a constant that names a subfolder, and the
// key is any text: it should include the version of the value's format.
//
// A run goes on without what it could not store, so Put returns no error. See Err.
func (c *Cache) Put(kind, key string, value []byte) {
	if c == nil {
		return
	}
	c.sweep.Do(c.removeAbandoned)
	err := c.write(kind, identify(kind, key), value)
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.err == nil {
		c.err = err
	}
}

// Delete forgets the value under a kind and key.
func (c *Cache) Delete(kind, key string) {
	if c != nil {
		_ = os.Remove(c.path(kind, identify(kind, key)))
	}
}

// Err returns why a Put first failed, or nil if all have succeeded.
func (c *Cache) Err() error {
	if c == nil {
		return nil
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.err
}

// write does not wait for the disk: an entry that a power cut leaves incomplete fails its checksum.
func (c *Cache) write(kind string, id, value []byte) error {
	for _, folder := range []string{partialFolder, kind} {
		if err := os.MkdirAll(filepath.Join(c.dir, folder), 0o700); err != nil {
			return err
		}
	}
	partial := filepath.Join(c.dir, partialFolder, partialPrefix+rand.Text())
	file, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, io.MultiReader(bytes.NewReader(header(id, value)), bytes.NewReader(value)))
	err = errors.Join(err, file.Close())
	if err == nil {
		err = os.Rename(partial, c.path(kind, id))
	}
	if err != nil {
		_ = os.Remove(partial)
	}
	return err
}

func (c *Cache) removeAbandoned() {
	folder := filepath.Join(c.dir, partialFolder)
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && strings.HasPrefix(entry.Name(), partialPrefix) && time.Since(info.ModTime()) > abandonedAfter {
			_ = os.Remove(filepath.Join(folder, entry.Name()))
		}
	}
}

func (c *Cache) path(kind string, id []byte) string {
	return filepath.Join(c.dir, kind, hex.EncodeToString(id))
}

func identify(kind, key string) []byte {
	sum := sha256.Sum256([]byte(kind + "\x00" + key))
	return sum[:]
}

// headerStart returns a header but for its checksum.
func headerStart(id []byte, length int64) []byte {
	return binary.BigEndian.AppendUint64(append([]byte(magic), id...), uint64(length))
}

func header(id, value []byte) []byte {
	return binary.BigEndian.AppendUint32(headerStart(id, int64(len(value))), crc32.ChecksumIEEE(value))
}
