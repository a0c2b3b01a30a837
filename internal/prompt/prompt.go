// Package prompt compiles and renders the Jinja template that wraps a task's first prompt.
package prompt

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"

	"github.com/nikolalohinski/gonja/v2/builtins"
	"github.com/nikolalohinski/gonja/v2/config"
	"github.com/nikolalohinski/gonja/v2/exec"
	"github.com/nikolalohinski/gonja/v2/parser"
	"github.com/nikolalohinski/gonja/v2/tokens"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

const variable = "instruction"

// Template is a prompt template that has been seen to render.
type Template struct {
	file     *source.File
	compiled *exec.Template
	// mutex guards effort.
	mutex  sync.Mutex
	effort effort
}

// Load compiles the template at path and renders it once. If that fails, it says why.
func Load(path string) (*Template, *finding.Finding) {
	file, err := source.Read(path, path)
	if err != nil {
		return nil, new(finding.List).AddReadError(finding.OverlayTemplate, path, err)
	}
	file.Deployment = true
	t := &Template{file: file}
	if err := t.compile(); err != nil {
		return nil, t.explain(err, "is not valid Jinja")
	}
	if !usesInstruction(file.Text) {
		return nil, finding.New(finding.OverlayTemplate, source.Pos{File: file}, "the prompt template never uses %s", variable).Fix("put {{ %s }} where the task's text belongs", variable)
	}
	// Unknown filters and variables show only on rendering.
	if _, failure := t.Render("Do the task."); failure != nil {
		return nil, failure
	}
	return t, nil
}

func settings() *config.Config {
	strict := config.New()
	strict.StrictUndefined = true
	return strict
}

func (t *Template) compile() (err error) {
	defer recoverAs(&err)
	// Leaving out include, import, from and extends keeps a template away from the disk.
	statements := map[string]parser.ControlStructureParser{}
	for _, name := range []string{"autoescape", "block", "call", "filter", "for", "if", "macro", "raw", "set", "with"} {
		if statement, ok := builtins.ControlStructures.Get(name); ok {
			statements[name] = t.effort.bound(statement)
		}
	}
	t.compiled, err = exec.NewTemplate("prompt", settings(), oneText(t.file.Text), &exec.Environment{
		Context: exec.EmptyContext().Update(builtins.GlobalFunctions), Filters: builtins.Filters, Tests: builtins.Tests,
		Methods: builtins.Methods, ControlStructures: exec.NewControlStructureSet(statements),
	})
	return err
}

// recoverAs turns the library's panics on odd templates into errors.
func recoverAs(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%v", cause)
	}
}

func usesInstruction(text string) bool {
	stream, previous := tokens.LexAll(text, settings()), tokens.Data
	for ; !stream.End(); stream.Next() {
		token := stream.Current()
		if token.Type == tokens.Name && token.Val == variable && previous != tokens.Dot {
			return true
		}
		previous = token.Type
	}
	return false
}

// Render returns the first prompt for an instruction, or why there is none.
func (t *Template) Render(instruction string) (string, *finding.Finding) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.effort = effort{}
	var out strings.Builder
	if err := t.execute(&limited{&out, len(instruction) + maxGrowth}, instruction); err != nil {
		return "", t.explain(err, "does not render")
	}
	return out.String(), nil
}

func (t *Template) execute(out io.Writer, instruction string) (err error) {
	defer recoverAs(&err)
	// The library knows Jinja's none only as None.
	return t.compiled.Execute(out, exec.NewContext(map[string]any{variable: instruction, "none": nil}))
}

// The library reports these only as text.
var (
	undefinedName = regexp.MustCompile(`(?i)unable to evaluate name "(\w+)"`)
	unknownWord   = regexp.MustCompile(`(?i)(filter|test|ControlStructure) ['"](\w+)['"] not found`)
	lineNumber    = regexp.MustCompile(`(?i)\bline:? (\d+)`)
)

func (t *Template) explain(err error, what string) *finding.Finding {
	// The outermost message quotes the whole template.
	text := strings.Replace(err.Error(), t.file.Text, "", 1)
	pos := source.Pos{File: t.file}
	if lines := lineNumber.FindAllStringSubmatch(text, -1); lines != nil {
		_, _ = fmt.Sscan(lines[len(lines)-1][1], &pos.Line)
	}
	if name := undefinedName.FindStringSubmatch(text); name != nil {
		return finding.New(finding.OverlayTemplateVariable, pos, "the prompt template uses %s, but its only variable is %s", name[1], variable).
			Fix(`remove it, or write {{ %s | default("") }}`, name[1])
	}
	if syntax, ok := errors.AsType[*parser.SyntaxError](err); ok {
		text, pos.Line = syntax.Message, syntax.Line
	}
	if word := unknownWord.FindStringSubmatch(err.Error()); word != nil {
		text = word[2] + " is not available"
	}
	return finding.New(finding.OverlayTemplate, pos, "the prompt template %s: %s", what, strings.TrimSpace(text[strings.LastIndex(text, ": ")+1:])).
		Fix("correct it; a template may use Jinja's own filters and statements, and no other file")
}
