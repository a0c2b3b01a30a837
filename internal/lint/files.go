package lint

import (
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lint/code"
	"github.com/gym-prepare/gym/internal/lint/script"
	"github.com/gym-prepare/gym/internal/suggest"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// fileRules find the files that a script needs and the task does not ship.
type fileRules struct{ *checker }

// checkFiles reports the paths below /tests and /solution that a script needs and will not find.
func (c fileRules) checkFiles(s step) {
	image := c.verifierImage(s)
	c.checkFilesOf(s, &s.code.Setup, nil)
	c.checkFilesOf(s, &s.code.Solution, nil)
	c.checkFilesOf(s, &s.code.Verifier, image)
	if image == nil {
		c.checkOpenedFiles(s)
	}
}

// checkOpenedFiles reports the paths below /tests that the verifier's Python opens, and that nothing else names.
func (c fileRules) checkOpenedFiles(s step) {
	verifier := &s.code.Verifier
	judged := 0
	for _, file := range verifier.Python {
		for _, opened := range file.Paths {
			name := opened.Name
			if !opened.Opened || !strings.HasPrefix(name, episode.TestsDir+"/") || file.Guards.Has(script.AfterFileTest) || judged >= maxJudged {
				continue
			}
			if verifier.Locate(path.Clean(name)).Kind != taskfs.Missing || isInput(s, name) {
				continue
			}
			judged++
			mentions := 0
			for _, each := range verifier.Python {
				mentions += strings.Count(each.Text, path.Base(name))
			}
			if mentions == 1 && !mayMake(verifier, name) {
				c.reportUnshipped(verifier, file.At(opened.Pos), path.Base(file.Path)+" reads", name)
			}
		}
	}
}

func (c fileRules) checkFilesOf(s step, program *code.Program, image *verifierImage) {
	var seen []string
	absent := 0
	for i, call := range program.Calls {
		for file := range call.AbsFiles() {
			owner := ownerOf(s, file.Text)
			if owner == nil || !isNeeded(call, file, program.Calls[i+1:]) || slices.Contains(seen, file.Text) {
				continue
			}
			seen = append(seen, file.Text)
			if len(seen) > maxPaths || absent >= maxJudged {
				return
			}
			isShipped := owner.Locate(file.Text).Kind != taskfs.Missing
			isThere := isShipped
			switch {
			case owner != program:
				isThere = isShipped || c.hasOtherUse(s, file.Text)
			case image != nil:
				isThere = c.imageHas(image, file.Text, isShipped)
			}
			if isThere || isInput(s, file.Text) {
				continue
			}
			absent++
			if !mayMake(program, file.Text) {
				c.reportMissing(owner, call, file, isShipped)
			}
		}
	}
}

// isInput reports whether Gym spares a file that the agent left in /tests.
func isInput(s step, name string) bool {
	return path.Dir(name) == episode.TestsDir && slices.Contains(s.Verifier.Inputs, path.Base(name))
}

// isNeeded reports whether a call surely needs a file, and the script has made no plan for its absence.
func isNeeded(call code.Call, file script.File, later []code.Call) bool {
	// After a test, the right side of || records the failure. It is no fallback for a missing file.
	isCheck := file.Use == script.RunPython || file.Use == script.Collect || isListed("cmp diff", call.Program())
	isOnlyLoaded := file.Use == script.Read || file.Use == script.Include
	ignoresFailure := isOnlyLoaded && len(later) > 0 && isListed("true :", later[0].Name.Text)
	isOptional := !isCheck && call.Guards.Has(script.Fallback) && (call.Guards.Has(script.Silenced) || ignoresFailure)
	return !file.Unsure && !file.Use.Writes() && !isOptional && !call.Guards.Has(script.AfterFileTest)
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

func (c fileRules) reportMissing(owner *code.Program, call code.Call, file script.File, isShipped bool) {
	verb := "runs"
	if file.Use == script.Read {
		verb = "reads"
	}
	pos := call.Script.At(file.Pos)
	name := path.Base(call.Script.Path)
	if isShipped {
		c.Add(finding.ScriptFileMissing, pos,
			"%s %s %s, which tests/Dockerfile does not copy there", name, verb, file.Text).
			Fix("add COPY %s %s; Gym uploads nothing to an image that has /tests/test.sh",
				strings.TrimPrefix(file.Text, "/tests/"), file.Text)
		return
	}
	c.reportUnshipped(owner, pos, name+" "+verb, file.Text)
}

func (c fileRules) reportUnshipped(owner *code.Program, pos source.Pos, subject, name string) {
	missing := c.Add(finding.ScriptFileMissing, pos, "%s %s, which the task does not ship", subject, name)
	if nearest := suggest.Nearest(name, owner.FilesBelow(owner.Dir)); nearest != "" {
		missing.Fix("did you mean %s?", nearest)
		return
	}
	missing.Fix("add %s to the task, or correct the path", name[1:])
}

// hasOtherUse reports whether the task puts files of its own in the folder of a path, such as the agent's output in /solution.
func (c fileRules) hasOtherUse(s step, name string) bool {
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
	// Before the file is needed, an unknown program may fill its working directory, and a generator would name the file.
	first := slices.IndexFunc(program.Calls, func(call code.Call) bool { return usesFile(call, name) })
	for _, call := range program.Calls[:max(first, 0)] {
		makesEnvironment := isListed("uv poetry", call.Program()) && strings.Contains(name, "/.venv/")
		if within(call.Abs("."), name) && (makesEnvironment || !isKnown(program, call)) {
			return true
		}
	}
	return program.Partial || slices.ContainsFunc(program.Python, func(file *code.Python) bool {
		return file.Call < first && strings.Contains(file.Text, stem)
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
// above it, builds or unpacks there, or is an unknown program that is given the path, or it with a further extension.
func mayWrite(call code.Call, name string) bool {
	for file := range call.AbsFiles() {
		if file.Use.Writes() && (within(file.Text, name) || file.HasHole() && file.Text != script.Hole && mayBe(file.Text, name)) {
			return true
		}
	}
	if usesFile(call, name) || call.Kind == script.Builtin {
		return false
	}
	if call.Program() == "mkdir" {
		return creates(call, name)
	}
	isTestRun := slices.ContainsFunc(call.Files, func(f script.File) bool { return f.Use == script.Collect })
	if isTestRun || onlyHandlesNames(call) || call.Program() == "find" {
		return false
	}
	fillsItsFolder := call.Effects.Has(script.Compiles) || isListed(fillers, call.Program())
	if fillsItsFolder && within(call.Abs("."), name) {
		return true
	}
	return slices.ContainsFunc(call.Args, func(arg script.Word) bool {
		_, flagValue, _ := strings.Cut(arg.Text, "=")
		return strings.Contains(arg.Text, name) || within(call.Abs(arg.Text), name) || within(flagValue, name) ||
			call.Abs(arg.Text) == name+path.Ext(arg.Text)
	})
}

// fillers are the programs that put files into their working directory.
const fillers = "cargo curl git go gunzip gzip npm npx patch tar tsc unzip wget xz yarn zstd"

// mayBe reports whether a path with Holes could be the given one.
func mayBe(pattern, name string) bool {
	first := strings.Index(pattern, script.Hole)
	if first < 0 {
		return pattern == name
	}
	last := strings.LastIndex(pattern, script.Hole)
	return strings.HasPrefix(name, pattern[:first]) && strings.HasSuffix(name, pattern[last+1:])
}
