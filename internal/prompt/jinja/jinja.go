// Package jinja reads a template as Jinja2 3.1 does, with its default settings,
// strict undefined names and no loader.
//
// It parses the whole language, so that it can say what Jinja2 refuses. It
// renders only the common part, within a budget of time and memory, and says
// so when a template goes beyond that. It never guesses at a rendering.
package jinja

import "fmt"

// Kind says what an Error tells about Jinja2.
type Kind int

// The kinds of Error.
const (
	// Unsupported means that we cannot tell what Jinja2 would do.
	Unsupported Kind = iota
	// Invalid means that Jinja2 refuses the template.
	Invalid
	// Undefined means that Jinja2 meets a variable that is not defined.
	Undefined
)

// Error is the reason why a template was not parsed or rendered.
type Error struct {
	Kind    Kind
	Line    int
	Message string
	// Name is the variable that an Undefined error is about.
	Name string
	// Conditional is set if another value of the template's variable might not lead to the error.
	Conditional bool
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Message) }

// stop abandons the parse or the rendering, as text/template does. Parse and Render catch it.
func stop(kind Kind, line int, format string, args ...any) {
	panic(&Error{Kind: kind, Line: line, Message: fmt.Sprintf(format, args...)})
}

func catch(failure **Error) {
	switch cause := recover().(type) {
	case nil:
	case *Error:
		*failure = cause
	default:
		panic(cause)
	}
}

// Limits on one template. No prompt comes near them.
const (
	maxTokens = 100_000
	// maxNesting bounds the parser's recursion, and maxDepth the renderer's. Python's own stack ends a little later.
	maxNesting = 40
	maxDepth   = 100
	// budget is about the number of bytes that one rendering may read or allocate. Each step costs stepCost of it.
	budget   = 64 << 20
	stepCost = 64
)

// Template is a parsed template. It is safe for concurrent use.
type Template struct {
	body []statement
	// read and assigned hold the names that the template reads, and those that it gives a value.
	read     map[string]bool
	assigned map[string]bool
}

// Parse parses a template whose lines end with LF.
func Parse(text string) (template *Template, failure *Error) {
	defer catch(&failure)
	p := newParser(lex(text))
	body := p.body()
	if len(p.unknown) > 0 {
		return nil, p.unknown[0]
	}
	return &Template{body: body, read: p.read, assigned: p.assigned}, nil
}

// Reads reports whether an expression anywhere in the template reads the name.
func (t *Template) Reads(name string) bool { return t.read[name] }

// Render renders the template with one variable.
func (t *Template) Render(name, text string) (rendered string, failure *Error) {
	defer catch(&failure)
	r := &renderer{template: t, inputName: name, input: text, left: budget}
	return r.capture(t.body, newScope(nil)), nil
}
