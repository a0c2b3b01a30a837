package build

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
)

// buildahStore returns the folder that keeps base images between builds and runs, on a large disk if the machine has the usual one.
func buildahStore(w *work) (string, error) {
	const scratch = "/raid/scratch"
	store := filepath.Join(filepath.Dir(w.scratch), "gym-buildah-"+strconv.Itoa(os.Getuid()))
	if _, err := os.Stat(scratch); err == nil && w.env["USER"] != "" {
		if home := filepath.Join(scratch, w.env["USER"]); claimFolder(home) == nil {
			store = filepath.Join(home, "gym-buildah")
		}
	}
	err := claimFolder(store)
	if err == nil {
		err = os.Chmod(store, 0o700) // it holds images that took a login to pull
	}
	if err != nil {
		return "", outageFailure("remove it, or set TMPDIR to a folder of your own", "buildah's store, %s, cannot be used: %v", store, withoutPath(err))
	}
	return store, nil
}

// claimFolder makes a folder, or checks the one that is there. Whoever else can write to it could plant a base image.
func claimFolder(path string) error {
	if err := os.Mkdir(path, 0o700); !errors.Is(err, fs.ErrExist) {
		return err
	}
	info, err := os.Lstat(path)
	switch {
	case err != nil:
		return err
	case !info.IsDir():
		return errors.New("it is a link or a file")
	case int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid():
		return errors.New("it belongs to another user")
	case info.Mode().Perm()&0o022 != 0:
		return errors.New("other users can write to it")
	}
	return nil
}

// podmanStore is where podman keeps its images unless it is configured otherwise.
func podmanStore(w *work) string {
	if os.Getuid() == 0 {
		return "/var/lib/containers"
	}
	return filepath.Join(w.env["HOME"], ".local/share/containers")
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
