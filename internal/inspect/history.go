package inspect

import (
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/lint/code"
	"github.com/gym-prepare/gym/internal/lint/script"
	"github.com/gym-prepare/gym/internal/syntax/masked"
)

// history is what has run in a sandbox so far, as far as it may have added to the image.
type history struct {
	// files is told of each path that a command writes.
	files *files
	// replayed is set if RUN lines have run.
	replayed bool
	// installed is set once a package manager or an archive may have added any program or user.
	installed bool
	// installedModules is the same for Python's modules. An install of pytest alone does not set it.
	installedModules bool
	// launched is set once a command has run, and agentHasRun once an agent has had a turn.
	launched, agentHasRun bool
	// changedModes is set once a file may have become executable.
	changedModes bool
	// words holds the words that commands were given. A command may have made whatever it names.
	words wordSet
	// removed holds the patterns of the paths that commands may have deleted or moved.
	removed []string
}

// wordSet holds the words of some texts, any of which may be the name of a program, a file, a user or a module.
type wordSet map[string]bool

func (w wordSet) add(text string) {
	separates := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_.+-", r)
	}
	for word := range strings.FieldsFuncSeq(text, separates) {
		w[strings.Trim(word, ".")] = true
		// A module is named by its file, or as a part of a dotted name.
		for part := range strings.SplitSeq(word, ".") {
			w[part] = true
		}
	}
}

// mayHaveMade reports whether a program or a user of that name may have been added.
func (h *history) mayHaveMade(name string) bool { return h.replayed || h.installed || h.words[name] }

func (h *history) noteRemoval(call *script.Call) {
	if slices.Contains([]string{"rm", "unlink", "shred", "mv", "find"}, call.Program()) {
		for _, arg := range call.Args {
			h.removed = append(h.removed, strings.ReplaceAll(script.Join(call.Dir, arg.Text), script.Hole, "*"))
		}
	}
}

// mayHaveRemoved reports whether a command may have deleted or moved a file, or a folder above it.
// A relative pattern may start in any folder, so only its last part counts.
func (h *history) mayHaveRemoved(name string) bool {
	return name != "/" && (h.mayHaveRemoved(path.Dir(name)) || slices.ContainsFunc(h.removed, func(pattern string) bool {
		text := name
		if !path.IsAbs(pattern) {
			pattern, text = path.Base(pattern), path.Base(name)
		}
		matches, _ := path.Match(pattern, text) // a malformed pattern matches nothing
		return matches || pattern == "." || pattern == "/"
	}))
}

func (h *history) noteInstall() {
	h.installed = true
	h.installedModules = true
}

// noteRunLines adds the lines of the Dockerfile that Gym replays in main.
func (h *history) noteRunLines(task Task) {
	for _, line := range task.Episode.RunLines {
		h.replayed = true
		for _, word := range line.Command.Argv {
			h.words.add(word.Value)
		}
		// A line may name a thing through a variable, as in useradd $NAME.
		for _, variable := range line.Env {
			isUsed := func(word episode.Text) bool { return strings.Contains(word.Value, variable.Name) }
			if slices.ContainsFunc(line.Command.Argv, isUsed) {
				h.words.add(variable.Value.Value)
			}
		}
		analysed := analyse(task.Code, line.Command)
		if analysed == nil || slices.ContainsFunc(analysed.Calls, mayInstall) {
			h.noteInstall()
		}
		for i := 0; analysed != nil && i < len(analysed.Calls); i++ {
			h.noteRemoval(&analysed.Calls[i])
		}
	}
}

func mayInstall(call script.Call) bool {
	return call.Effects.Has(script.Installs) || call.Kind == script.Dynamic || slices.ContainsFunc(call.Files, isRunByShell)
}

func isRunByShell(file script.File) bool {
	switch file.Use {
	case script.Execute:
		return !inSystemFolder(file.Text)
	case script.Include, script.RunBash, script.RunSh:
		return true
	}
	return false
}

// inSystemFolder reports whether a path lies where only an installation puts programs.
func inSystemFolder(name string) bool {
	return slices.Contains(strings.Split(episode.DefaultPath, ":"), path.Dir(name))
}

func (h *history) noteProgram(program *code.Program) {
	if program.Partial {
		h.noteInstall()
	}
	for _, call := range program.Calls {
		h.noteCall(call.Call, startDir(call))
	}
}

// startDir returns the directory in which a call's script started, if the call still runs there.
func startDir(call code.Call) string {
	if call.Dir != "." {
		return script.Hole
	}
	return call.Abs(".")
}

// noteCall adds what a call may have changed. Its script started in dir.
func (h *history) noteCall(call *script.Call, dir string) {
	h.noteRemoval(call)
	program := call.Program()
	switch {
	case installsOnlyPytest(call):
		h.installed = true
		h.words.add(pytestModules)
	case call.Effects.Has(script.Installs), unpacks(program), saysInstall(call):
		h.noteInstall()
	case program == "chmod" || program == "chown":
		h.changedModes = true
	}

	for _, file := range call.Files {
		if !file.Use.Writes() {
			continue
		}
		h.words.add(file.Text)
		target := script.Join(dir, file.Text)
		if path.IsAbs(target) && !strings.Contains(target, script.Hole) {
			h.files.forget(target)
		} else if copies(program) && file.Unsure {
			h.noteInstall()
		}
	}

	// The arguments of a builtin or a function create no file, and a shell's script shows up as the calls that follow.
	if call.Kind == script.Builtin && program != "alias" || call.Kind == script.Function || script.IsShell(program) {
		return
	}
	for _, arg := range call.Args {
		h.words.add(arg.Text)
	}
	if program != "cat" && program != "tee" {
		h.words.add(call.Input)
	}
}

// saysInstall covers the package managers that the analysis of scripts does not know.
func saysInstall(call *script.Call) bool {
	isInstall := func(arg script.Word) bool { return arg.Text == "install" || arg.Text == "develop" }
	return call.Kind == script.External && slices.ContainsFunc(call.Args, isInstall)
}

func copies(program string) bool {
	return slices.Contains([]string{"cp", "mv", "ln", "install", "rsync"}, program)
}

func unpacks(program string) bool {
	return slices.Contains([]string{"tar", "unzip", "7z", "cpio", "dpkg-deb", "busybox", "update-alternatives"}, program)
}

// pytestModules are the modules that come with pytest and its usual plugins.
const pytestModules = "pytest py pluggy iniconfig packaging pygments tomli exceptiongroup typing_extensions ctrf pytest_timeout"

// installsOnlyPytest recognises the most common install, as its packages' modules are known.
func installsOnlyPytest(call *script.Call) bool {
	if call.Program() != "pip" && call.Program() != "pip3" && call.Module() != "pip" {
		return false
	}
	install := slices.IndexFunc(call.Args, func(arg script.Word) bool { return arg.Text == "install" })
	for _, arg := range call.Args[install+1:] {
		name, _, _ := strings.Cut(arg.Text, "==")
		switch name {
		case "pytest", "pytest-json-ctrf", "pytest-timeout", "-q", "--quiet", "--no-cache-dir", "--break-system-packages":
		default:
			return false
		}
	}
	return install >= 0
}

// analyse returns what a command runs, or nil if that is not known. Wrappers and sh -c are seen through.
func analyse(task *code.Task, command episode.Command) *code.Script {
	if command.Unknown || slices.ContainsFunc(command.Argv, func(word episode.Text) bool { return word.Unknown }) {
		return nil
	}
	var argv []string
	// The text tells a message which parts of the words to mask.
	var text masked.Builder
	for _, word := range command.Argv {
		argv = append(argv, word.Value)
		text.Write(word.Text)
		text.WriteString(" ")
	}
	analysed := task.Argv(argv)
	if analysed.Opaque {
		return nil
	}
	return &code.Script{Script: analysed, Text: episode.Text{Text: text.Text()}}
}

// names reports whether a command has named a tool, or a package that holds it.
func (h *history) names(t tool) bool {
	name := path.Base(t.Name)
	packages := []string{"coreutils", "busybox"}
	switch name {
	case "bash", "tar", "gzip":
		packages = nil
	case "find":
		packages = []string{"findutils", "busybox"}
	case "su":
		packages = []string{"util-linux", "shadow", "login", "busybox"}
	case "getent":
		packages = []string{"libc-bin", "musl-utils", "glibc-common"}
	}
	if strings.HasPrefix(name, "python") {
		// Python comes with any of its packages, such as python3-pip or py3-yaml.
		for word := range h.words {
			if strings.HasPrefix(word, "python") || strings.HasPrefix(word, "py3-") {
				return true
			}
		}
		return false
	}
	return h.words[name] || slices.ContainsFunc(packages, func(word string) bool { return h.words[word] })
}
