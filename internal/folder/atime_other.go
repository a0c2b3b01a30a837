//go:build !linux

package folder

// keepAccessTime does nothing: only Linux has O_NOATIME.
func keepAccessTime(int) {}
