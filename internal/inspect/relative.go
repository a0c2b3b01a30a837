package inspect

import (
	"errors"
	"io/fs"
	"path"
	"slices"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image/rootfs"
	"github.com/gym-prepare/gym/internal/lint/code"
	"github.com/gym-prepare/gym/internal/lint/script"
)

// checkRelativeNames reports the files of tests/ that test.sh names as if it started in that folder.
// It must come before the verifier's calls are noted, since those name the files.
func (c *checker) checkRelativeNames(verifier *code.Program) {
	workdir := c.workdir()
	if !isSure(workdir) || !path.IsAbs(workdir.Value) || c.history.replayed {
		return
	}
	written := map[string]bool{}
	for _, call := range verifier.Calls {
		dir := script.Join(workdir.Value, call.Dir)
		for _, file := range call.Files {
			name := script.Join(workdir.Value, file.Text)
			if file.Use.Writes() {
				written[name] = true
			}
			rel, isBelow := taskfs.Rel(dir, name)
			shipped := path.Join(episode.TestsDir, rel)
			if !isBelow || written[name] || file.Unsure || !isWrittenAs(call, rel) || verifier.Locate(shipped).Kind != taskfs.File {
				continue
			}
			// A call that names both compares the agent's file with the one in tests/.
			if slices.ContainsFunc(call.Args, func(arg script.Word) bool { return arg.Text == shipped }) {
				continue
			}
			_, err := c.files.Lookup(name, rootfs.User{})
			isNeeded := isSureToRun(call) && !call.Guards.Has(script.AfterFileTest)
			// The agent or the solution may make a file that the instruction or a command names.
			if errors.Is(err, fs.ErrNotExist) && isNeeded && !c.history.words[path.Base(rel)] && c.isNew("file", name) {
				const message = "test.sh looks for %s in %s, where the image has no such file; only tests/ has one"
				c.report(finding.ScriptFileMissing, call.Script.At(file.Pos), message, rel, dir).
					Fix("write %s; test.sh starts in the workdir", shipped)
			}
		}
		if mayMoveTests(call) {
			return
		}
	}
}

// isWrittenAs reports whether a word of a call is the relative path.
func isWrittenAs(call code.Call, rel string) bool {
	isRel := func(word script.Word) bool { return path.Clean(word.Text) == rel }
	return isRel(call.Name) || slices.ContainsFunc(call.Args, isRel)
}

// mayMoveTests reports whether a call may bring files of /tests elsewhere, or change the script's directory unseen.
func mayMoveTests(call code.Call) bool {
	program := call.Program()
	if call.Kind == script.Dynamic || copies(program) || unpacks(program) || slices.Contains([]string{"git", "patch", "find", "make"}, program) {
		return true
	}
	return isPythonTool(program) && !call.Effects.Has(script.Installs) || slices.ContainsFunc(call.Files, isRunByShell)
}
