//go:build !linux

package taskfs

// keepAccessTime does nothing: only Linux has O_NOATIME.
func keepAccessTime(int) {}
