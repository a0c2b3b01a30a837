package inspect

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image/rootfs"
	"github.com/gym-prepare/gym/internal/lint/code"
	"github.com/gym-prepare/gym/internal/lint/python"
	"github.com/gym-prepare/gym/internal/lint/script"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// moduleSearch looks for the modules that a verifier imports.
//
// Which folders Python searches depends on virtual environments, PYTHONPATH,
// editable installs and the code itself. So a module counts as missing only if
// no folder of the image or the task could supply it.
type moduleSearch struct {
	*checker
	program *code.Program
	// pythonPath is the verifier's PYTHONPATH.
	pythonPath episode.Text
	// wanted maps the top-level modules that have not been found to their first import.
	wanted map[string]source.Pos
	// listed holds the folders that .pth files have led to.
	listed map[string]bool
}

func isPythonTool(program string) bool {
	return strings.HasPrefix(program, "python") || program == "pytest"
}

// wantImports notes the imports of the files that a call runs. index is that of the call, or -1 for a verifier.py that Gym runs itself.
func (m *moduleSearch) wantImports(index int) {
	for _, file := range m.program.Python {
		if file.Call != index || file.Guards.Has(script.Conditional) {
			continue
		}
		for _, each := range file.Imports {
			if !each.Guarded && !each.InFunction {
				m.want(each.Module, func() source.Pos { return file.At(each.Pos) })
			}
		}
	}
}

// wantInlineImports notes the imports of the code that a call gives to Python as text.
func (m *moduleSearch) wantInlineImports(call code.Call) {
	text := call.InlinePython()
	// A script may try an import to see whether it has to install the module.
	mayBeProbe := call.Guards.Has(script.Tested) && !call.Guards.Has(script.Fallback)
	if text == "" || mayBeProbe || makesModules(text) {
		return
	}
	for _, each := range python.Scan(text).Imports {
		if !each.Guarded && !each.InFunction {
			m.want(each.Module, call.Pos)
		}
	}
}

// want notes a module that the verifier needs, unless what has run so far may have added it.
func (m *moduleSearch) want(dotted string, at func() source.Pos) {
	name, _, _ := strings.Cut(dotted, ".")
	if name == "" || isSupplied(name) || strings.Contains(name, script.Hole) {
		return
	}
	if m.history.replayed || m.history.installedModules || m.history.words[name] || !m.isNew("module", name) {
		return
	}
	m.wanted[name] = at()
}

// isSupplied reports whether a module comes with Python or with Gym, or is of a kind that tools generate.
func isSupplied(name string) bool {
	_, isStandard := slices.BinarySearch(standardModules, name)
	return isStandard || name == "nemo_gym" || strings.HasPrefix(name, "_") || strings.Contains(name, "_pb2")
}

func (m *moduleSearch) reportMissing() {
	if len(m.wanted) == 0 || m.mayFindAnything() {
		return
	}
	m.searchInstructions()
	if len(m.wanted) > 0 {
		m.searchImage()
	}
	if len(m.wanted) > 0 {
		m.searchTask()
	}
	for _, name := range slices.Sorted(maps.Keys(m.wanted)) {
		const message = "the verifier needs the Python module %q, which neither the image nor the task has"
		m.report(finding.ScriptModuleMissing, m.wanted[name], message, name).
			Fix("install it in the image; if the agent is to write it, name it in the instruction")
	}
}

// mayFindAnything reports whether modules may come from a place that we cannot see into.
func (m *moduleSearch) mayFindAnything() bool {
	hasVolume := slices.ContainsFunc(m.sandbox.Mounts, func(mount episode.Mount) bool {
		return !strings.HasPrefix(mount.Target.Value, episode.LogsDir)
	})
	addsModules := slices.ContainsFunc(m.program.Python, func(file *code.Python) bool { return makesModules(file.Text) })
	setsArchive := slices.ContainsFunc(m.program.Scripts, func(s *code.Script) bool {
		return slices.Contains(s.Sets, "PYTHONPATH") && namesArchive(s.Text.Value)
	})
	return hasVolume || addsModules || setsArchive || !isSure(m.pythonPath) || namesArchive(m.pythonPath.Value)
}

// makesModules reports whether Python code may supply modules itself.
func makesModules(text string) bool {
	has := func(part string) bool { return strings.Contains(text, part) }
	addsArchive := has("sys.path") && namesArchive(text)
	return has("sys.modules") || has("sys.meta_path") || has("pip") && has("install") || addsArchive
}

// namesArchive reports whether text names a kind of file from which Python imports.
func namesArchive(text string) bool {
	kinds := []string{".zip", ".egg", ".whl", ".pex"}
	return slices.ContainsFunc(kinds, func(kind string) bool { return strings.Contains(text, kind) })
}

// searchInstructions drops the modules that an instruction names, whatever their case, since the agent may write them.
func (m *moduleSearch) searchInstructions() {
	if m.instructionWords == nil {
		m.instructionWords = wordSet{}
		for i := range m.Episode.Steps {
			m.instructionWords.add(strings.ToLower(m.instruction(&m.Episode.Steps[i])))
		}
	}
	maps.DeleteFunc(m.wanted, func(name string, _ source.Pos) bool { return m.instructionWords[strings.ToLower(name)] })
}

func (m *moduleSearch) searchTask() {
	for _, file := range m.Code.Folder.FilesBelow(".") {
		dir, base := path.Split(file)
		delete(m.wanted, moduleOf(base))
		for name := range strings.SplitSeq(dir, "/") {
			delete(m.wanted, name)
		}
	}
}

// moduleOf returns the module that a file holds, or "".
func moduleOf(file string) string {
	switch path.Ext(file) {
	case ".py", ".pyc", ".pyx", ".so":
		name, _, _ := strings.Cut(file, ".")
		return name
	}
	return ""
}

// isLibrary reports whether a folder is one that packages are installed in.
func isLibrary(dir string) bool {
	return strings.HasSuffix(dir, "-packages") || strings.HasPrefix(path.Base(dir), "python3.")
}

func (m *moduleSearch) searchImage() {
	search(folder{m.image.Root(), "/"}, func(parent folder, name string, entry rootfs.Node) (descend, done bool) {
		delete(m.wanted, moduleOf(name))
		_, isWanted := m.wanted[name]
		inLibrary := isLibrary(parent.path)
		if isWanted && (inLibrary || entry.Kind == rootfs.Symlink || holdsPython(entry)) {
			delete(m.wanted, name)
		}
		if !inLibrary {
			return true, len(m.wanted) == 0
		}
		m.noteInstalled(parent, name, entry)
		// What lies inside an installed package, such as pip's own copy of requests, cannot be imported by its bare name.
		_, isPackage := entry.Child("__init__.py")
		return !isPackage, len(m.wanted) == 0
	})
}

// holdsPython tells a package from a folder that only shares its name, such as /etc/redis.
// A folder with more entries than are worth looking at is taken for a package.
func holdsPython(dir rootfs.Node) bool {
	const worthLooking = 10_000
	seen := 0
	return search(folder{Node: dir}, func(_ folder, name string, _ rootfs.Node) (descend, done bool) {
		seen++
		return true, moduleOf(name) != "" || seen > worthLooking
	})
}

// noteInstalled reads the entries of a library that stand for modules which lie elsewhere.
func (m *moduleSearch) noteInstalled(library folder, name string, entry rootfs.Node) {
	switch path.Ext(name) {
	case ".dist-info", ".egg-info", ".egg-link":
		// An editable install can be imported under the project's name, although its folder has another.
		project, _, _ := strings.Cut(strings.TrimSuffix(name, path.Ext(name)), "-")
		delete(m.wanted, strings.ToLower(project))
	case ".egg":
		if entry.Kind == rootfs.File {
			clear(m.wanted)
		}
	case ".pth":
		for line := range strings.Lines(entry.Data) {
			m.notePathLine(library, strings.TrimSpace(line))
		}
	}
}

// notePathLine looks into a folder that a .pth file adds, which may lie inside a package.
func (m *moduleSearch) notePathLine(library folder, line string) {
	if line == "" || strings.HasPrefix(line, "#") || strings.HasPrefix(line, "import") {
		return
	}
	added, err := m.image.Lookup(script.Join(library.path, line), rootfs.User{})
	if err == nil && added.Kind == rootfs.File {
		clear(m.wanted)
	}
	if m.listed[added.Path] {
		return
	}
	m.listed[added.Path] = true
	for name := range added.Children {
		delete(m.wanted, name)
		delete(m.wanted, moduleOf(name))
	}
}
