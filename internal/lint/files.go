package lint

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/dockerfile"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lint/code"
	"github.com/gym-prepare/gym/internal/lint/script"
	"github.com/gym-prepare/gym/internal/suggest"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// maxJudged bounds the absent files of one program that are judged, as each costs a search of the program.
const maxJudged = 20

// checkFiles reports the paths below /tests and /solution that a script needs and will not find.
func (c *checker) checkFiles(s step) {
	image := c.verifierImage(s)
	c.checkFilesOf(s, &s.code.Setup, nil)
	c.checkFilesOf(s, &s.code.Solution, nil)
	c.checkFilesOf(s, &s.code.Verifier, image)
	if image == nil {
		c.checkOpenedFiles(&s.code.Verifier)
	}
}

// checkOpenedFiles reports the paths below /tests that the verifier's Python opens, and that nothing else names.
func (c *checker) checkOpenedFiles(verifier *code.Program) {
	judged := 0
	for _, file := range verifier.Python {
		for _, opened := range file.Opens {
			name := opened.Name
			if !strings.HasPrefix(name, episode.TestsDir+"/") || file.Guards.Has(script.AfterFileTest) || judged >= maxJudged {
				continue
			}
			if verifier.Locate(path.Clean(name)).Kind != taskfs.Missing {
				continue
			}
			judged++
			mentions := 0
			for _, each := range verifier.Python {
				mentions += bytes.Count(each.Text, []byte(path.Base(name)))
			}
			if mentions == 1 && !mayMake(verifier, name) {
				c.reportUnshipped(verifier, file.At(opened.Pos), path.Base(file.Path)+" reads", name)
			}
		}
	}
}

func (c *checker) checkFilesOf(s step, program *code.Program, image *verifierImage) {
	var judged []string
	for _, call := range program.Calls {
		isOptional := call.Guards.Has(script.Silenced) && call.Guards.Has(script.Fallback)
		if call.Guards.Has(script.AfterFileTest) {
			continue
		}
		for file := range call.AbsFiles() {
			owner := ownerOf(s, file.Text)
			if owner == nil || file.Unsure || file.Use.Writes() || isOptional && file.Use != script.RunPython {
				continue
			}
			isShipped := owner.Locate(file.Text).Kind != taskfs.Missing
			if isShipped && image == nil || len(judged) >= maxJudged || slices.Contains(judged, file.Text) {
				continue
			}
			if image != nil && owner == program && c.imageHas(image, file.Text, isShipped) {
				continue
			}
			judged = append(judged, file.Text)
			isOthers := owner != program && (isShipped || c.hasOtherUse(s, file.Text))
			if !isOthers && !mayMake(program, file.Text) {
				c.reportMissing(owner, call, file, isShipped)
			}
		}
	}
}

// ownerOf returns the program whose folder a path lies below, or nil.
func ownerOf(s step, name string) *code.Program {
	switch {
	case strings.HasPrefix(name, episode.TestsDir+"/"):
		return &s.code.Verifier
	case strings.HasPrefix(name, episode.SolutionDir+"/"):
		return &s.code.Solution
	}
	return nil
}

func (c *checker) reportMissing(owner *code.Program, call code.Call, file script.File, isShipped bool) {
	verb := "runs"
	if file.Use == script.Read {
		verb = "reads"
	}
	pos := call.Script.At(file.Pos)
	name := path.Base(call.Script.Path)
	if isShipped {
		c.Add(finding.ScriptFileMissing, pos, "%s %s %s, which tests/Dockerfile does not copy there", name, verb, file.Text).
			Fix("add COPY %s %s; Gym uploads nothing to an image that has /tests/test.sh", strings.TrimPrefix(file.Text, "/tests/"), file.Text)
		return
	}
	c.reportUnshipped(owner, pos, name+" "+verb, file.Text)
}

func (c *checker) reportUnshipped(owner *code.Program, pos source.Pos, subject, name string) {
	missing := c.Add(finding.ScriptFileMissing, pos, "%s %s, which the task does not ship", subject, name)
	if nearest := suggest.Nearest(name, owner.FilesBelow(owner.Dir)); nearest != "" {
		missing.Fix("did you mean %s?", nearest)
		return
	}
	missing.Fix("add %s to the task, or correct the path", name[1:])
}

// hasOtherUse reports whether the task puts files of its own in the folder of a path, such as the agent's output in /solution.
func (c *checker) hasOtherUse(s step, name string) bool {
	dir := name[:1+strings.IndexByte(name[1:], '/')]
	main := c.Episode.Main()
	return c.mentions(s.Instruction, dir) || c.mentions(dataset.DockerfilePath, dir) ||
		within(dir, c.Episode.Workdir.Value) ||
		slices.ContainsFunc(main.Uploads, func(u episode.Upload) bool { return within(dir, u.Target.Value) }) ||
		slices.ContainsFunc(main.Mounts, func(m episode.Mount) bool { return within(dir, m.Target.Value) }) ||
		slices.ContainsFunc(s.code.Solution.Calls, func(call code.Call) bool { return mayWrite(call, name) })
}

// mayMake reports whether a program may make a file itself.
func mayMake(program *code.Program, name string) bool {
	stem := strings.TrimSuffix(path.Base(name), path.Ext(name))
	for _, call := range program.Calls {
		if mayWrite(call, name) || strings.Contains(call.Input, path.Base(name)) {
			return true
		}
	}
	// A generator that runs before the file is needed would name it.
	first := slices.IndexFunc(program.Calls, func(call code.Call) bool { return usesFile(call, name) })
	return program.Partial || slices.ContainsFunc(program.Python, func(file *code.Python) bool {
		return file.Call < first && bytes.Contains(file.Text, []byte(stem))
	})
}

func usesFile(call code.Call, name string) bool {
	for file := range call.AbsFiles() {
		if file.Text == name {
			return true
		}
	}
	return false
}

// mayWrite reports whether a call may make a file: it writes it or a folder
// above it, builds or unpacks there, or is an unknown program that is given the path.
func mayWrite(call code.Call, name string) bool {
	for file := range call.AbsFiles() {
		if file.Use.Writes() && (within(file.Text, name) || file.HasHole() && file.Text != script.Hole && mayBe(file.Text, name)) {
			return true
		}
	}
	if usesFile(call, name) || call.Kind == script.Builtin {
		return false
	}
	switch call.Program() {
	case "mkdir":
		return slices.ContainsFunc(call.Args, func(arg script.Word) bool { return within(name, call.Abs(arg.Text)) })
	case "ls", "chmod", "chown", "rm", "find", "pytest":
		return false
	case "tar", "unzip", "gunzip", "gzip", "xz", "zstd", "git", "wget", "curl", "patch", "npm", "tsc", "uv", "go", "cargo":
		if call.Program() != "uv" && within(call.Abs("."), name) {
			return true
		}
	}
	if (call.Effects.Has(script.Compiles) || name != call.Abs(".") && path.Ext(name) == "") && within(call.Abs("."), name) {
		return true
	}
	isTestRun := slices.ContainsFunc(call.Files, func(f script.File) bool { return f.Use == script.Collect })
	return !isTestRun && slices.ContainsFunc(call.Args, func(arg script.Word) bool {
		_, flagValue, _ := strings.Cut(arg.Text, "=")
		return strings.Contains(arg.Text, name) || within(call.Abs(arg.Text), name) || flagValue != "" && within(flagValue, name)
	})
}

// mayBe reports whether a path with Holes could be the given one.
func mayBe(pattern, name string) bool {
	first := strings.Index(pattern, script.Hole)
	if first < 0 {
		return pattern == name
	}
	last := strings.LastIndex(pattern, script.Hole)
	return strings.HasPrefix(name, pattern[:first]) && strings.HasSuffix(name, pattern[last+1:])
}

// verifierImage is the image of a separate verifier that has a tests/Dockerfile.
type verifierImage struct {
	build Build
	// layout is nil if the Dockerfile cannot be read.
	layout *dockerfile.Layout
}

// verifierImage returns nil if Gym surely uploads tests/. A docker_image may have been built from tests/Dockerfile, at any time.
func (c *checker) verifierImage(s step) *verifierImage {
	if s.Verifier.Sandbox == nil {
		return nil
	}
	build := c.build(s.Verifier.Sandbox)
	if build.Dockerfile != "" {
		return &verifierImage{build: build, layout: c.layout(build)}
	}
	if c.read("tests/Dockerfile") != nil {
		return &verifierImage{}
	}
	return nil
}

// imageHas reports whether a separate verifier may find a path below /tests.
func (c *checker) imageHas(image *verifierImage, name string, isShipped bool) bool {
	if image.layout == nil {
		return true
	}
	entry, known := c.origin(image.build, image.layout, episode.TestsDir+"/test.sh")
	if isUploaded := entry == ""; !known || isUploaded && isShipped {
		return true
	}
	if origin, known := c.origin(image.build, image.layout, name); origin != "" || !known {
		return true
	}
	return slices.ContainsFunc(image.layout.Runs, func(run dockerfile.Run) bool {
		analysed := c.Code.Analyze(script.Source{Text: run.Text})
		return analysed.Opaque || slices.ContainsFunc(analysed.Calls, func(call script.Call) bool {
			return mayFillTests(call, run.Workdir)
		})
	})
}

// mayFillTests reports whether a call of a RUN line may add files to /tests.
func mayFillTests(call script.Call, workdir string) bool {
	inTests := func(text string) bool { return strings.Contains(text, episode.TestsDir) }
	switch call.Program() {
	case "chmod", "chown", "mkdir", "cd", "rm", "pip", "pip3", "apt-get", "apk":
		return false
	}
	return inTests(script.Join(workdir, call.Dir)) || inTests(call.Name.Text) || inTests(call.Input) ||
		slices.ContainsFunc(call.Args, func(arg script.Word) bool { return inTests(arg.Text) }) ||
		slices.ContainsFunc(call.Files, func(file script.File) bool { return inTests(file.Text) })
}
