package lint

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset/dockerfile"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lint/code"
	"github.com/gym-prepare/gym/internal/lint/script"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// maxFirstLine is how far the end of a file's first line is looked for.
const maxFirstLine = 1024

// lineEndRules find the scripts that CRLF line ends keep from running.
type lineEndRules struct{ *checker }

// checkLineEnds reports the task's files that something runs, and that CRLF line ends keep from running.
func (c lineEndRules) checkLineEnds() {
	for i := range c.Code.Steps {
		each := &c.Code.Steps[i]
		c.checkProgramLineEnds(&each.Setup)
		c.checkProgramLineEnds(&each.Solution)
		c.checkProgramLineEnds(&each.Verifier)
	}
	started := map[*episode.Sandbox][][]string{}
	for each := range c.commands() {
		if len(each.sandbox.Uploads) > 0 || c.build(each.sandbox).Dockerfile != "" || c.Episode.UploadsEnvironment {
			started[each.sandbox] = append(started[each.sandbox], values(each.Argv))
		}
	}
	for _, sandbox := range c.Episode.AllSandboxes() {
		c.checkSandboxLineEnds(sandbox, started[sandbox])
	}
}

func (c lineEndRules) checkProgramLineEnds(program *code.Program) {
	for _, call := range program.Calls {
		for file := range call.AbsFiles() {
			if isRunByShell(file.Use) {
				c.checkFileLineEnds(program.Locate(file.Text).Path, file.Use)
			}
		}
	}
}

func isRunByShell(use script.Use) bool {
	return use == script.Execute || use == script.Include || use == script.RunBash || use == script.RunSh
}

// checkFileLineEnds judges one file. Python takes CRLF, so of a file that is executed only the #! line counts.
func (c lineEndRules) checkFileLineEnds(rel string, use script.Use) {
	// Hashing a task reports every .sh file that Gym itself uploads.
	if rel == "" || strings.HasSuffix(rel, ".sh") && !within("environment", rel) {
		return
	}
	text := c.read(rel)
	text = text[:min(len(text), maxFirstLine)]
	firstLine := text[:strings.IndexByte(text, '\n')+1]
	if use == script.Execute && !strings.HasPrefix(text, "#!") && !strings.HasSuffix(rel, ".sh") {
		return
	}
	if strings.HasSuffix(firstLine, "\r\n") {
		c.Add(finding.FileCRLFScript, source.In(c.Code.Name(rel)), "%s has CRLF line ends, which a shell cannot run", rel).
			Fix(`save it with LF line ends, and put "%s text eol=lf" in .gitattributes`, path.Base(rel))
	}
}

// sandboxFiles finds the task's files in a sandbox, where a bind or a COPY put them.
type sandboxFiles struct {
	lineEndRules
	sandbox *episode.Sandbox
	build   Build
	layout  *dockerfile.Layout
	workdir string
	// followed lists the files whose own commands have been looked at.
	followed []string
	visits   int
}

func (c lineEndRules) checkSandboxLineEnds(sandbox *episode.Sandbox, commands [][]string) {
	files := sandboxFiles{lineEndRules: c, sandbox: sandbox, build: c.build(sandbox), workdir: sandbox.Workdir.Value}
	text := c.read(files.build.Dockerfile)
	startsSomething := len(commands) > 0 || strings.Contains(text, "ENTRYPOINT") || strings.Contains(text, "CMD")
	if startsSomething && !repairsLineEnds(text) {
		files.layout = c.layout(files.build)
	}
	if layout := files.layout; layout != nil {
		files.workdir = cmp.Or(files.workdir, layout.Workdir)
		if sandbox.Image.Config == nil {
			commands = append(commands, unbuiltCommands(sandbox, layout)...)
		}
	}
	if sandbox.Name == episode.Main {
		files.workdir = cmp.Or(files.workdir, c.Episode.Workdir.Value)
	}
	for _, argv := range commands {
		if !repairsLineEnds(strings.Join(argv, " ")) {
			files.follow(c.Code.Argv(argv))
		}
	}
}

// unbuiltCommands returns what a sandbox will start once its image is built, unless the Compose file says otherwise.
func unbuiltCommands(sandbox *episode.Sandbox, layout *dockerfile.Layout) [][]string {
	var commands [][]string
	switch {
	case len(sandbox.Process.Argv) > 0 && !sandbox.Process.Unknown:
	case sandbox.Name == episode.Main || len(sandbox.Process.Argv) > 0:
		// Gym or the Compose file replaces CMD.
		commands = append(commands, layout.Entrypoint)
	default:
		commands = append(commands, layout.Entrypoint, layout.Cmd)
	}
	if sandbox.HealthCheck == nil {
		commands = append(commands, layout.HealthCheck)
	}
	return commands
}

func repairsLineEnds(text string) bool {
	return strings.Contains(text, "dos2unix") || strings.Contains(text, `\r`)
}

// follow judges the task's files that a script runs, and those that they run in turn.
func (f *sandboxFiles) follow(analysed *script.Script) {
	for i := range analysed.Calls {
		call := &analysed.Calls[i]
		for _, file := range call.Files {
			if isRunByShell(file.Use) && !file.Unsure {
				f.visit(script.Join(cmp.Or(f.workdir, "/"), file.Text), file.Use)
			}
		}
		if call.Kind == script.External && !strings.Contains(call.Name.Text, "/") {
			f.visit("/usr/local/bin/"+call.Name.Text, script.Execute)
			f.visit("/usr/bin/"+call.Name.Text, script.Execute)
		}
	}
}

func (f *sandboxFiles) visit(sandboxPath string, use script.Use) {
	f.visits++
	if f.visits > maxPaths {
		return
	}
	rel := f.locate(sandboxPath)
	if rel == "" || len(f.followed) >= maxJudged || slices.Contains(f.followed, rel) {
		return
	}
	f.followed = append(f.followed, rel)
	f.checkFileLineEnds(rel, use)
	text := f.read(rel)
	firstLine, _, _ := strings.Cut(text, "\n")
	if (use != script.Execute || strings.Contains(firstLine, "sh")) && !repairsLineEnds(text) {
		f.follow(f.Code.Analyze(script.Source{Text: text, Path: sandboxPath}))
	}
}

// locate returns the task's file at a path of the sandbox, or "".
func (f *sandboxFiles) locate(sandboxPath string) string {
	for _, upload := range slices.Backward(f.sandbox.Uploads) {
		if rel, ok := taskfs.Rel(upload.Target.Value, sandboxPath); ok && upload.Target.Value != "" {
			return path.Join(upload.Source.Value, rel)
		}
	}
	if f.Episode.UploadsEnvironment && f.sandbox.Name == episode.Main {
		if rel, ok := taskfs.Rel(cmp.Or(f.workdir, "/"), sandboxPath); ok {
			return path.Join("environment", rel)
		}
	}
	if f.layout == nil {
		return ""
	}
	origin, _ := f.origin(f.build, f.layout, sandboxPath)
	return origin
}
