package code

import (
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/lint/script"
)

// collect adds the files that a call of pytest takes from a file, a pattern or a folder.
func (p *Program) collect(call Call, sandboxPath string, kind taskfs.Kind, origin Python) {
	switch {
	case kind == taskfs.File && strings.HasSuffix(sandboxPath, ".py"):
		p.addTest(sandboxPath, origin)
	case kind == taskfs.Dir && !p.collected(sandboxPath):
		p.collectFolder(call, sandboxPath, origin)
	case strings.Contains(sandboxPath, "*") && strings.HasSuffix(sandboxPath, ".py") && !p.collected(sandboxPath):
		for _, file := range p.FilesBelow(path.Dir(sandboxPath)) {
			if matches, _ := path.Match(sandboxPath, file); matches {
				p.addTest(file, origin)
			}
		}
	}
}

// addTest adds a test file, and the files beside it that pytest loads first.
func (p *Program) addTest(sandboxPath string, origin Python) {
	dir, _ := path.Split(sandboxPath)
	p.addPython(dir+"__init__.py", origin)
	p.addPython(dir+"conftest.py", origin)
	p.addPython(sandboxPath, origin)
}

func (p *Program) collectFolder(call Call, dir string, origin Python) {
	p.addPython(dir+"/conftest.py", origin)
	files := p.FilesBelow(dir)
	exclusions := p.exclusions(call, files)
	for _, file := range files {
		name := path.Base(file)
		isTest := strings.HasPrefix(name, "test_") && strings.HasSuffix(name, ".py") || strings.HasSuffix(name, "_test.py")
		if isTest && !mayBeExcluded(strings.TrimPrefix(file, dir+"/"), exclusions) {
			p.addTest(file, origin)
		}
	}
}

// maxExclusions bounds the text that each test file is looked for in.
const maxExclusions = 64 << 10

// exclusions returns the flags and settings that may keep pytest from some of a folder's files, as one text.
func (p *Program) exclusions(call Call, files []string) string {
	var text strings.Builder
	isIgnore := func(arg script.Word) bool { return strings.HasPrefix(arg.Text, "--ignore") }
	if first := slices.IndexFunc(call.Args, isIgnore); first >= 0 {
		for _, arg := range call.Args[first:] {
			text.WriteString(arg.Text + "\n")
		}
	}
	for _, file := range files {
		switch path.Base(file) {
		case "conftest.py", "pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini":
			settings, _ := p.task.read(p.Locate(file).Path) // what cannot be read excludes nothing
			for _, key := range []string{"collect_ignore", "ignore_collect", "--ignore", "norecursedirs", "python_files"} {
				if strings.Contains(settings, key) {
					text.WriteString(settings)
					break
				}
			}
		}
	}
	if text.Len() > maxExclusions {
		return "*"
	}
	return text.String()
}

// mayBeExcluded judges a test file by its path in the collected folder.
func mayBeExcluded(rel, exclusions string) bool {
	dir, name := path.Split(rel)
	if exclusions != "" {
		return dir != "" || strings.Contains(exclusions, name) || strings.ContainsAny(exclusions, "*"+script.Hole)
	}
	// These are the folders that pytest stays out of by default.
	for folder := range strings.SplitSeq(dir, "/") {
		if strings.HasPrefix(folder, ".") || slices.Contains([]string{"build", "dist", "node_modules", "venv"}, folder) {
			return true
		}
	}
	return false
}

// collected notes a folder or a pattern, and reports whether it was noted before.
func (p *Program) collected(name string) bool {
	if slices.Contains(p.folders, name) || len(p.folders) >= maxScripts {
		return true
	}
	p.folders = append(p.folders, name)
	return false
}
