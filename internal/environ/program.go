package environ

import (
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// List returns the NAME=value form that a child process takes.
func (e Env) List() []string {
	list := make([]string, 0, len(e))
	for _, name := range slices.Sorted(maps.Keys(e)) {
		list = append(list, name+"="+e[name])
	}
	return list
}

// LookPath returns the program that name runs, or "". It skips relative entries
// of PATH, through which a dataset could supply the program.
func (e Env) LookPath(name string) string {
	candidates := []string{name}
	if !strings.Contains(name, "/") {
		candidates = slices.DeleteFunc(filepath.SplitList(e["PATH"]), func(dir string) bool { return !filepath.IsAbs(dir) })
		for i, dir := range candidates {
			candidates[i] = filepath.Join(dir, name)
		}
	}
	for _, candidate := range candidates {
		if program, err := exec.LookPath(candidate); err == nil {
			return program
		}
	}
	return ""
}
