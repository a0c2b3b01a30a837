//go:build !linux

package taskfs

// keepAccessTime is no flag at all: only Linux has O_NOATIME.
const keepAccessTime = 0
