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
	words map[string]bool
	// removed holds the patterns of the paths that commands may have deleted or moved.
	removed []string
}

func (h *history) noteWords(text string) {
	if h.words == nil {
		h.words = map[string]bool{}
	}
	separates := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_.+-", r)
	}
	for word := range strings.FieldsFuncSeq(text, separates) {
		h.words[strings.Trim(word, ".")] = true
		// A module is named by its file, or as a part of a dotted name.
		for part := range strings.SplitSeq(word, ".") {
			h.words[part] = true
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

func (c *checker) noteRunLines() {
	if !c.isMain {
		return
	}
	for _, line := range c.Episode.RunLines {
		c.history.replayed = true
		for _, word := range line.Command.Argv {
			c.history.noteWords(word.Value)
		}
		// A line may name a thing through a variable, as in useradd $NAME.
		for _, variable := range line.Env {
			isUsed := func(word episode.Text) bool { return strings.Contains(word.Value, variable.Name) }
			if slices.ContainsFunc(line.Command.Argv, isUsed) {
				c.history.noteWords(variable.Value.Value)
			}
		}
		analysed := c.analyse(line.Command)
		if analysed == nil || slices.ContainsFunc(analysed.Calls, mayInstall) {
			c.history.noteInstall()
		}
		for i := 0; analysed != nil && i < len(analysed.Calls); i++ {
			c.history.noteRemoval(&analysed.Calls[i])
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

func (c *checker) noteProgram(program *code.Program) {
	if program.Partial {
		c.history.noteInstall()
	}
	for _, call := range program.Calls {
		c.noteCall(call.Call, startDir(call))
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
func (c *checker) noteCall(call *script.Call, dir string) {
	c.history.noteRemoval(call)
	program := call.Program()
	switch {
	case installsOnlyPytest(call):
		c.history.installed = true
		c.history.noteWords(pytestModules)
	case call.Effects.Has(script.Installs), unpacks(program), saysInstall(call):
		c.history.noteInstall()
	case program == "chmod" || program == "chown":
		c.history.changedModes = true
	}

	for _, file := range call.Files {
		if !file.Use.Writes() {
			continue
		}
		c.history.noteWords(file.Text)
		target := script.Join(dir, file.Text)
		if path.IsAbs(target) && !strings.Contains(target, script.Hole) {
			c.files.forget(target)
		} else if copies(program) && file.Unsure {
			c.history.noteInstall()
		}
	}

	// A shell's script shows up as the calls that follow, and a builtin's arguments create no file, so neither is noted
	// here.
	if call.Kind == script.Builtin && program != "alias" || call.Kind == script.Function || script.IsShell(program) {
		return
	}
	for _, arg := range call.Args {
		c.history.noteWords(arg.Text)
	}
	if program != "cat" && program != "tee" {
		c.history.noteWords(call.Input)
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
func (c *checker) analyse(command episode.Command) *code.Script {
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
	analysed := c.Code.Argv(argv)
	if analysed.Opaque {
		return nil
	}
	return &code.Script{Script: analysed, Text: episode.Text{Text: text.Text()}}
}
