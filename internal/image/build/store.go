package build

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/gym-prepare/gym/internal/environ"
)

// storePrefix begins the name of buildah's store. The rest is random, so no other user can take the name first.
const storePrefix = "gym-buildah-"

// findBuildahStore returns the folder that keeps base images between builds and runs, and makes it if there is none.
// It lies on the large disk of a DGX machine if the user has a folder there, as in Gym, and otherwise in $TMPDIR.
func findBuildahStore(env environ.Env) (string, error) {
	parent, err := tempFolder(env)
	if err != nil {
		return "", err
	}
	if scratch := filepath.Join("/raid/scratch", env["USER"]); env["USER"] != "" {
		_ = os.Mkdir(scratch, 0o700) // most machines lack its parent
		if isOwnFolder(scratch, 0o022) {
			parent = scratch
		}
	}
	entries, _ := os.ReadDir(parent) // if that fails, so does making the store
	for _, entry := range entries {
		// It holds images that took a login to pull, and whoever could write to it could plant a base.
		if path := filepath.Join(parent, entry.Name()); strings.HasPrefix(entry.Name(), storePrefix) && isOwnFolder(path, 0o077) {
			return path, nil
		}
	}
	return os.MkdirTemp(parent, storePrefix)
}

// tempFolder returns an absolute path, since builders run in another folder than we do.
func tempFolder(env environ.Env) (string, error) {
	return filepath.Abs(cmp.Or(env["TMPDIR"], os.TempDir()))
}

// isOwnFolder reports whether path is a folder, and no link, that belongs to this user and has none of the forbidden permissions.
func isOwnFolder(path string, forbidden fs.FileMode) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir() && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid() && info.Mode().Perm()&forbidden == 0
}

// isFull reports whether the disk that holds dir has next to no room or no inodes left.
func isFull(dir string) bool {
	const minBytes, minInodes = 64 << 20, 100
	var disk syscall.Statfs_t
	if syscall.Statfs(dir, &disk) != nil {
		return false
	}
	return disk.Bavail*uint64(disk.Bsize) < minBytes || disk.Files > 0 && disk.Ffree < minInodes
}
