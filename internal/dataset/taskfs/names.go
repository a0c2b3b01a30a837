package taskfs

import "strings"

// Ignored reports whether Gym passes over a path for one of its names, both
// when it hashes a task and when it uploads a folder.
func Ignored(rel string) bool {
	for name := range strings.SplitSeq(rel, "/") {
		if name == "__pycache__" || name == ".DS_Store" || strings.HasSuffix(name, "~") ||
			strings.HasSuffix(name, ".pyc") || strings.HasSuffix(name, ".swp") || strings.HasSuffix(name, ".swo") {
			return true
		}
	}
	return false
}
