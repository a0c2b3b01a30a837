package lint

import (
	"path"
	"strings"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lint/code"
	"github.com/gym-prepare/gym/internal/lint/script"
)

// syntaxRules find the code that does not parse, or uses a name that it lacks.
type syntaxRules struct{ *checker }

// checkSyntax reports the scripts and the verifier's Python files that do not parse.
func (c syntaxRules) checkSyntax() {
	for i := range c.Code.Steps {
		each := &c.Code.Steps[i]
		for _, program := range []*code.Program{&each.Setup, &each.Solution, &each.Verifier} {
			for _, file := range program.Scripts {
				c.checkFileSyntax(file)
			}
		}
		for _, file := range each.Verifier.Python {
			if file.Error != nil {
				c.Add(finding.ScriptSyntax, file.At(file.Error.Pos),
					"%s does not parse: %s", path.Base(file.Path), file.Error.Message).
					Fix("correct it; python3 -m py_compile %s checks the file", file.Path)
			}
		}
	}
	for _, line := range c.Code.RunLines {
		c.checkCommandSyntax("RUN line", line)
	}
	for each := range c.commands() {
		if each.isWritten() {
			c.checkCommandSyntax(each.kind, c.Code.Command(each.Command))
		}
	}
}

// checkNames reports the names that the verifier's Python uses and never binds.
func (c syntaxRules) checkNames(s step) {
	const fix = "import or define it, or correct its spelling"
	verifier := &s.code.Verifier
	for _, file := range verifier.Python {
		// Through builtins, one file can give a name to all.
		if len(file.Undefined) == 0 || verifier.Mentions("builtins") {
			continue
		}
		for _, name := range file.Undefined {
			c.Add(finding.ScriptNameUndefined, file.At(name.Pos),
				"%s uses %s, which it neither defines nor imports", path.Base(file.Path), name.Name).
				Fix(fix)
		}
	}
	for _, call := range verifier.Calls {
		if call.Inline != nil && len(call.Inline.Undefined) > 0 && !strings.Contains(call.InlinePython(), script.Hole) {
			c.Add(finding.ScriptNameUndefined, call.Pos(),
				"this Python code uses %s, which it neither defines nor imports", call.Inline.Undefined[0].Name).Fix(fix)
		}
	}
}

func (c syntaxRules) checkFileSyntax(file *code.Script) {
	if file.Error == nil {
		return
	}
	found := c.Add(finding.ScriptSyntax, file.At(file.Error.Pos),
		"%s does not parse: %s", path.Base(file.Path), file.Error.Message)
	if file.Error.InEncoding {
		found.Fix("save it as UTF-8 with LF line ends")
		return
	}
	found.Fix("correct it; bash -n %s checks the file", file.Path)
}

func (c syntaxRules) checkCommandSyntax(kind string, text *code.Script) {
	if text == nil || text.Error == nil {
		return
	}
	const fix = "correct it; a shell runs this text"
	if text.Text.HasHidden() {
		// The parser's message may quote a part of the value.
		c.Add(finding.ScriptSyntax, text.Text.Pos, "the %s does not parse once its variables are put in", kind).Fix(fix)
		return
	}
	c.Add(finding.ScriptSyntax, text.Text.Pos, "the %s does not parse: %s", kind, text.Error.Message).Fix(fix)
}
