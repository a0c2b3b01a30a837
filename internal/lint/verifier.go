package lint

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lint/code"
	"github.com/gym-prepare/gym/internal/lint/python"
	"github.com/gym-prepare/gym/internal/lint/script"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// checkArtifacts reports a separate verifier that looks for the agent's files, although it gets none.
func (c *checker) checkArtifacts(s step) {
	verifier := &s.code.Verifier
	if s.Verifier.Sandbox == nil || len(s.Verifier.Artifacts) > 0 || verifier.Partial || mentions(verifier, "artifacts") {
		return
	}
	if name, pos := c.firstAgentFile(s); name != "" {
		c.Add(finding.VerifierNoArtifacts, pos, "the verifier reads %s, but runs in a sandbox of its own and gets none of the agent's files", name).
			Fix("put artifacts = [%q] at the top of task.toml", name)
	}
}

// mentions reports whether any of a program's code has some text in it.
func mentions(program *code.Program, text string) bool {
	return slices.ContainsFunc(program.Scripts, func(s *code.Script) bool { return strings.Contains(s.Text.Value, text) }) ||
		slices.ContainsFunc(program.Python, func(p *code.Python) bool { return bytes.Contains(p.Text, []byte(text)) })
}

// maxPaths bounds the paths of one verifier that are judged, as each costs a search of the verifier.
const maxPaths = 200

var quotedPath = regexp.MustCompile(`["'](/[\w.-]+(?:/[\w.-]+)*)/?["']`)

// firstAgentFile returns a path that the verifier reads and that only the agent's sandbox has, or "".
func (c *checker) firstAgentFile(s step) (string, source.Pos) {
	verifier := &s.code.Verifier
	image := c.verifierImage(s)
	judged := map[string]bool{}
	isAgents := func(name string) bool {
		if judged[name] || len(judged) >= maxPaths {
			return false
		}
		judged[name] = true
		return c.isAgentPath(s, name) && !c.mayBeInImage(image, name) &&
			!slices.ContainsFunc(verifier.Calls, func(call code.Call) bool { return creates(call, name) })
	}
	for _, call := range verifier.Calls {
		for _, word := range pathsOf(call) {
			if name := path.Clean(word.Text); !word.Unsure && path.IsAbs(name) && isAgents(name) {
				return name, call.Script.At(word.Pos)
			}
		}
	}
	for _, file := range verifier.Python {
		for _, match := range quotedPath.FindAllSubmatchIndex(file.Text, maxPaths) {
			if name := string(file.Text[match[2]:match[3]]); isAgents(name) {
				before := file.Text[:match[0]]
				line := bytes.Count(before, []byte("\n")) + 1
				column := len(before) - bytes.LastIndexByte(before, '\n')
				return name, file.At(python.Pos{Line: int32(line), Column: int32(column)})
			}
		}
	}
	return "", source.Pos{}
}

// pathsOf returns the words that may name a file which a call needs.
func pathsOf(call code.Call) []script.Word {
	if name := call.Program(); name == "echo" || name == "printf" || name == "cd" || name == "rm" {
		return nil
	}
	var words []script.Word
	for _, file := range call.Files {
		words = append(words, file.Word)
	}
	return append(words, call.Args...)
}

func creates(call code.Call, name string) bool {
	if call.Program() == "mkdir" {
		return slices.ContainsFunc(call.Args, func(arg script.Word) bool { return within(name, call.Abs(arg.Text)) })
	}
	return slices.ContainsFunc(call.Files, func(file script.File) bool { return file.Use.Writes() && within(file.Text, name) })
}

// isAgentPath reports whether the agent is told of a path, or it lies where agents work.
func (c *checker) isAgentPath(s step, name string) bool {
	top, _, _ := strings.Cut(name[1:], "/")
	if top == "" || isListed("bin dev etc lib logs proc sbin solution sys tests usr", top) {
		return false
	}
	workdir := c.Episode.Workdir.Value
	isWorkedIn := len(workdir) > 1 && within(workdir, name) || isListed("app workspace testbed repo output", top)
	isInHome := top == "root" || top == "home"
	isNamed := c.mentions(s.Instruction, name) || isInHome && c.mentions(s.Instruction, path.Base(name))
	return isWorkedIn || isNamed && path.Ext(name) != ""
}

// mayBeInImage reports whether a verifier's own Dockerfile may provide a path.
func (c *checker) mayBeInImage(image *verifierImage, name string) bool {
	if image == nil {
		return false
	}
	if image.layout == nil {
		return true
	}
	origin, known := c.origin(image.build, image.layout, name)
	return origin != "" || !known || c.mentions(image.build.Dockerfile, name)
}

// checkCredentials reports the credentials that a verifier requires and is not given.
func (c *checker) checkCredentials(s step) {
	verifier := &s.code.Verifier
	judged := 0
	check := func(name string, at func() source.Pos) {
		if !isCredential(name) || judged >= maxJudged {
			return
		}
		judged++
		if !c.maySet(s, name) {
			c.Add(finding.VerifierEnvUndeclared, at(), "the verifier requires %s, which nothing passes to it", name).
				Fix(`add %s = "${%s}" under [verifier.env]`, name, name)
		}
	}
	for _, file := range verifier.Scripts {
		for _, variable := range file.Requires {
			check(variable.Name, func() source.Pos { return file.At(variable.Pos) })
		}
	}
	for _, file := range verifier.Python {
		for _, variable := range file.Requires {
			check(variable.Name, func() source.Pos { return file.At(variable.Pos) })
		}
	}
}

// isCredential looks at the last word of a name, as MAX_TOKENS and KEY_FILE are none.
func isCredential(name string) bool {
	switch name[strings.LastIndexByte(name, '_')+1:] {
	case "KEY", "APIKEY", "TOKEN", "SECRET", "PASSWORD", "CREDENTIAL", "CREDENTIALS":
		return true
	}
	return false
}

// maySet reports whether anything may give the verifier a variable, or the verifier may do without it.
func (c *checker) maySet(s step, name string) bool {
	sandbox := c.verifierSandbox(s)
	_, inTable := episode.Lookup(s.Verifier.Env, name)
	_, inSandbox := episode.Lookup(sandbox.Env, name)
	if inTable || inSandbox || c.Episode.GroupUnknown || c.mentions(c.build(sandbox).Dockerfile, name) {
		return true
	}
	if config := sandbox.Image.Config; config != nil {
		if slices.ContainsFunc(config.Env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") }) {
			return true
		}
	}
	verifier := &s.code.Verifier
	if verifier.Partial || mentions(verifier, "dotenv") || isSetInPython(verifier, name) {
		return true
	}
	for _, file := range verifier.Scripts {
		isRequired := slices.ContainsFunc(file.Requires, func(v script.Variable) bool { return v.Name == name })
		if slices.Contains(file.Sets, name) || !isRequired && strings.Contains(file.Text.Value, name) {
			return true
		}
	}
	return slices.ContainsFunc(verifier.Calls, func(call code.Call) bool { return setsUnknownVariables(verifier, call) })
}

// isSetInPython reports whether a Python file names a variable without requiring it, as a conftest.py that sets it would.
func isSetInPython(verifier *code.Program, name string) bool {
	return slices.ContainsFunc(verifier.Python, func(file *code.Python) bool {
		isRequired := slices.ContainsFunc(file.Requires, func(v python.Variable) bool { return v.Name == name })
		return !isRequired && bytes.Contains(file.Text, []byte(name)) && setsEnvironment.Match(file.Text)
	})
}

var setsEnvironment = regexp.MustCompile(`environ\[.*\] *=[^=]|environ\.(setdefault|update)|setenv|putenv`)

// setsUnknownVariables reports whether a call may set variables that we cannot see.
func setsUnknownVariables(program *code.Program, call code.Call) bool {
	for file := range call.AbsFiles() {
		if file.Use == script.Include && !isToolSetup(file) && program.Locate(file.Text).Path == "" {
			return true
		}
	}
	switch call.Name.Text {
	case "eval", "export", "env", "declare":
		return call.Kind == script.Dynamic || slices.ContainsFunc(call.Args, func(arg script.Word) bool { return strings.HasPrefix(arg.Text, script.Hole) })
	}
	return slices.ContainsFunc(call.Args, func(arg script.Word) bool { return arg.Text == "--env-file" })
}
