package code

import (
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/lint/python"
	"github.com/gym-prepare/gym/internal/lint/script"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// These bound what one program may make us read.
const (
	maxScripts = 100
	maxPython  = 500
)

// Program is a script that Gym starts, with the task's files that it runs in turn.
type Program struct {
	// Dir is the folder of the sandbox that Gym fills with the program's files. It is a Hole if that is not known.
	Dir string
	// Scripts starts with the one that Gym runs. A Python verifier has none.
	Scripts []*Script
	// Calls holds the calls of all Scripts. Those of each follow the first call that runs it.
	Calls  []Call
	Python []*Python
	// Partial is set if some of that code could not be analysed.
	Partial bool

	task *Task
	// sources are the task's folders that fill Dir, later ones over earlier ones.
	sources []string
	// folders are those that pytest has been seen to collect.
	folders []string
}

// Call is a script's call, as a part of its program.
type Call struct {
	*script.Call
	Script *Script
	// Guards and OtherUser include those of the calls that led to Script.
	Guards    script.Guards
	OtherUser bool

	// StartDir is the working directory in which Script starts. It has a Hole if it is not known.
	StartDir string
	// Inline is the code that the call gives to Python as an argument or as its input, or nil.
	Inline *python.File
}

// Pos returns the place of the call's name.
func (c Call) Pos() source.Pos { return c.Script.At(c.Name.Pos) }

// Abs returns the absolute path that an argument would name, with a Hole for what is not known.
func (c Call) Abs(name string) string { return script.Join(c.StartDir, script.Join(c.Dir, name)) }

// AbsFiles returns the call's Files with absolute paths. An unknown working directory is a Hole.
func (c Call) AbsFiles() iter.Seq[script.File] {
	return func(yield func(script.File) bool) {
		for _, file := range c.Files {
			if !path.IsAbs(file.Text) {
				file.Text = script.Join(c.StartDir, file.Text)
				file.Unsure = file.Unsure || strings.Contains(file.Text, script.Hole)
			}
			if !yield(file) {
				return
			}
		}
	}
}

// Downloads reports whether any call is seen to need the internet.
func (p *Program) Downloads() bool {
	return slices.ContainsFunc(p.Calls, func(c Call) bool { return c.Effects.Has(script.Downloads) })
}

// RunsPythonTests reports whether the program is seen to start pytest or unittest.
func (p *Program) RunsPythonTests() bool {
	isRunner := func(name string) bool { return name == "pytest" || name == "py.test" || name == "unittest" }
	return slices.ContainsFunc(p.Calls, func(c Call) bool { return isRunner(c.Program()) || isRunner(c.Module()) }) ||
		p.Mentions("pytest.main(") || p.Mentions(`"pytest"`) || p.Mentions("'pytest'")
}

// Mentions reports whether any of the program's code has some text in it.
func (p *Program) Mentions(text string) bool {
	return slices.ContainsFunc(p.Scripts, func(s *Script) bool { return strings.Contains(s.Text.Value, text) }) ||
		slices.ContainsFunc(p.Python, func(f *Python) bool { return strings.Contains(f.Text, text) })
}

// Defines reports whether any of the scripts defines a function of that name.
func (p *Program) Defines(function string) bool {
	return slices.ContainsFunc(p.Scripts, func(s *Script) bool {
		_, found := slices.BinarySearch(s.Functions, function)
		return found
	})
}

// Locate returns the task's file or folder that Gym puts at a path of the sandbox, in or below Dir.
// Its Kind is Missing if there is none.
func (p *Program) Locate(sandboxPath string) taskfs.Target {
	if rel, ok := taskfs.Rel(p.Dir, sandboxPath); ok && p.Dir != "" {
		for _, dir := range slices.Backward(p.sources) {
			target := p.task.Folder.Follow(path.Join(dir, rel))
			if target.Kind != taskfs.Missing {
				return target
			}
		}
	}
	return taskfs.Target{}
}

// FilesBelow returns the sandbox paths of the files that Gym puts below a folder, in or below Dir.
func (p *Program) FilesBelow(sandboxDir string) []string {
	rel, ok := taskfs.Rel(p.Dir, sandboxDir)
	if !ok || p.Dir == "" {
		return nil
	}
	var paths []string
	for _, dir := range p.sources {
		for _, file := range p.task.Folder.FilesBelow(path.Join(dir, rel)) {
			paths = append(paths, p.Dir+strings.TrimPrefix(file, dir))
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// addScript adds a file of the task, and then whatever it runs. It inherits from the call that runs it.
func (p *Program) addScript(rel, sandboxPath string, posix bool, caller Call) {
	if slices.ContainsFunc(p.Scripts, func(s *Script) bool { return s.Path == rel }) {
		return
	}
	text, ok := p.task.read(rel)
	if !ok || len(p.Scripts) >= maxScripts {
		p.Partial = true
		return
	}
	if strings.Contains(sandboxPath, script.Hole) {
		sandboxPath = "./" + strings.TrimPrefix(sandboxPath, script.Hole+"/")
	}
	s := &Script{
		Script: p.task.Analyze(script.Source{Text: text, Path: sandboxPath, POSIX: posix}),
		Path:   rel,
		Text:   episode.Plain(text),
		file:   lazyFile{task: p.task, path: rel},
	}
	p.task.spent += callCost * len(s.Calls)
	p.Scripts = append(p.Scripts, s)
	p.Partial = p.Partial || s.Opaque
	p.Calls = slices.Grow(p.Calls, len(s.Calls))
	for i := range s.Calls {
		each := &s.Calls[i]
		call := Call{
			Call:      each,
			Script:    s,
			Guards:    each.Guards | caller.Guards&^(script.Tested|script.Fallback|script.Silenced|script.Overruled),
			OtherUser: each.OtherUser || caller.OtherUser,
			StartDir:  caller.StartDir,
		}
		if text := each.InlinePython(); text != "" {
			p.task.spent += len(text)
			call.Inline = p.task.cache.scanPython(strings.ReplaceAll(text, script.Hole, "_"))
		}
		p.Calls = append(p.Calls, call)
		p.follow(call, len(p.Calls)-1)
	}
}

// follow adds the task's files that a call runs.
func (p *Program) follow(call Call, index int) {
	for file := range call.AbsFiles() {
		if file.Use == script.Read || file.Use.Writes() {
			continue
		}
		target := p.Locate(file.Text)
		origin := Python{Call: index, Guards: call.Guards}
		if file.Use == script.Collect {
			p.collect(call, file.Text, target.Kind, origin)
			continue
		}
		if target.Kind != taskfs.File {
			continue
		}
		if file.Use == script.Execute {
			file.Use = p.interpreter(target.Path)
		}
		switch file.Use {
		case script.RunPython:
			p.addPython(file.Text, origin)
		case script.Include, script.RunBash, script.RunSh:
			caller := call
			caller.StartDir = call.Abs(".")
			p.addScript(target.Path, file.Text, file.Use == script.RunSh, caller)
		}
	}
}

// interpreter tells how a file runs as a program. It returns Execute for a language that we do not read.
func (p *Program) interpreter(rel string) script.Use {
	raw, _ := p.task.Folder.Content(rel) // what cannot be read has no #! line
	line, _, _ := strings.Cut(raw[:min(len(raw), 256)], "\n")
	if !strings.HasPrefix(line, "#!") {
		if strings.HasSuffix(rel, ".sh") {
			return script.RunBash
		}
		return script.Execute
	}
	for word := range strings.FieldsSeq(line[2:]) {
		switch name := path.Base(word); {
		case name == "bash":
			return script.RunBash
		case name == "sh" || name == "dash":
			return script.RunSh
		case strings.HasPrefix(name, "python") || name == "uv":
			return script.RunPython
		}
	}
	return script.Execute
}

// addPython adds a file if the task has it, and then the task's modules that it imports.
func (p *Program) addPython(sandboxPath string, origin Python) {
	target := p.Locate(sandboxPath)
	if target.Kind != taskfs.File || slices.ContainsFunc(p.Python, func(f *Python) bool { return f.Path == target.Path }) {
		return
	}
	text, ok := p.task.read(target.Path)
	if !ok || len(p.Python) >= maxPython {
		p.Partial = true
		return
	}
	file := &Python{
		File:        p.task.cache.scanPython(text),
		Path:        target.Path,
		SandboxPath: sandboxPath,
		Text:        text,
		Call:        origin.Call,
		Guards:      origin.Guards,
		Imported:    origin.Imported,
		file:        lazyFile{task: p.task, path: target.Path},
	}
	p.Python = append(p.Python, file)
	for _, each := range file.Imports {
		importer := origin
		importer.Imported = true
		if each.Guarded || each.InFunction {
			importer.Guards |= script.Conditional
		}
		module := path.Dir(sandboxPath) + "/" + strings.ReplaceAll(strings.TrimPrefix(each.Module, "."), ".", "/")
		p.addPython(module+".py", importer)
		p.addPython(module+"/__init__.py", importer)
	}
}
