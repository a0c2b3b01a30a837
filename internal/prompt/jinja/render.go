package jinja

import "strings"

// renderer is the state of one rendering. Each operation spends from its budget before it allocates anything large.
type renderer struct {
	template  *Template
	inputName string
	input     string

	line  int
	depth int
	left  int

	// inputReads counts the reads of the input, and of the variables that may have been made from it.
	inputReads int
	// conditional is set inside a branch that another input might not have taken.
	conditional bool
	// readAtTop is set once the input is read outside every loop, macro and block.
	readAtTop bool
}

// scope holds the variables of the template, or of one run of a loop's, macro's or block's body.
type scope struct {
	variables map[string]value
	outer     *scope
}

func newScope(outer *scope) *scope { return &scope{variables: map[string]value{}, outer: outer} }

func (r *renderer) unsupported(what string) {
	stop(Unsupported, r.line, "it uses %s", what)
}

// spend pays for count things of the given size.
func (r *renderer) spend(count, size int) {
	if count > 0 && size > r.left/count {
		stop(Unsupported, r.line, "it takes more time or memory than we allow a template")
	}
	r.left -= max(count, 0) * size
}

// descend pays for a step, and bounds the recursion. Its caller defers the function that it returns.
func (r *renderer) descend() (ascend func()) {
	r.spend(1, stepCost)
	r.depth++
	if r.depth > maxDepth {
		stop(Unsupported, r.line, "it nests or calls itself more than %d deep", maxDepth)
	}
	return func() { r.depth-- }
}

// branch makes what follows conditional if the input has been read since inputReads was mark.
// Its caller defers the function that it returns.
func (r *renderer) branch(mark int) (rejoin func()) {
	before := r.conditional
	r.conditional = before || r.inputReads > mark
	return func() { r.conditional = before }
}

func (r *renderer) capture(body []statement, s *scope) string {
	var out strings.Builder
	r.run(body, s, &out)
	return out.String()
}

func (r *renderer) run(body []statement, s *scope, out *strings.Builder) {
	defer r.descend()()
	write := func(text string) {
		r.spend(len(text), 1)
		out.WriteString(text)
	}
	for _, each := range body {
		r.spend(1, stepCost)
		switch each := each.(type) {
		case textStatement:
			write(string(each))
		case printStatement:
			write(r.printed(r.eval(each.value, s)))
		case *ifStatement:
			r.runIf(each, s, out)
		case forStatement:
			r.runFor(each, s, out)
		case setStatement:
			r.assign(each.target, r.eval(each.value, s), s)
		case withStatement:
			inner := newScope(s)
			for _, setting := range each.settings {
				r.assign(setting.target, r.eval(setting.value, s), inner)
			}
			r.run(each.body, inner, out)
		case *macroStatement:
			r.set(each.name, macro{each, s}, s)
		case loadStatement:
			panic(&Error{
				Kind: Invalid, Line: each.line, Conditional: r.conditional,
				Message: each.tag + " is not available, as a prompt template can load no other file",
			})
		case unsupportedStatement:
			r.line = each.line
			r.unsupported(each.what)
		}
	}
}

func (r *renderer) runIf(choice *ifStatement, s *scope, out *strings.Builder) {
	mark := r.inputReads
	body := choice.otherwise
	if r.truth(r.eval(choice.condition, s)) {
		body = choice.body
	}
	defer r.branch(mark)()
	r.run(body, s, out)
}

func (r *renderer) runFor(loop forStatement, s *scope, out *strings.Builder) {
	mark := r.inputReads
	all := r.iterate(r.eval(loop.items, s))
	defer r.branch(mark)()
	enter := func(item value) *scope {
		r.spend(4, stepCost)
		inner := newScope(s)
		r.assign(loop.target, item, inner)
		return inner
	}
	var items []value
	for _, item := range all {
		if loop.condition == nil || r.truth(r.eval(loop.condition, enter(item))) {
			items = append(items, item)
		}
	}
	defer r.branch(mark)()
	for i, item := range items {
		inner := enter(item)
		inner.variables["loop"] = loopState{index: i, length: len(items)}
		r.run(loop.body, inner, out)
	}
	if len(items) == 0 {
		r.run(loop.otherwise, newScope(s), out)
	}
}

func (r *renderer) assign(target *expr, assigned value, s *scope) {
	defer r.descend()()
	r.line = target.line
	switch target.kind {
	case nameExpr:
		r.set(target.name, assigned, s)
	case tupleExpr:
		parts := r.iterate(assigned)
		if len(parts) != len(target.operands) {
			r.unsupported("an assignment with more names or fewer than values")
		}
		for i, part := range parts {
			r.assign(target.operands[i], part, s)
		}
	default:
		r.unsupported(target.name)
	}
}

func (r *renderer) set(name string, assigned value, s *scope) {
	// Once a template assigns the input's name, Jinja2 may treat it as a local variable everywhere, even in earlier lines.
	if name == r.inputName && !r.readAtTop {
		r.unsupported(name + " as a variable of its own")
	}
	r.spend(len(name), 1)
	s.variables[name] = assigned
}

func (r *renderer) lookup(name string, s *scope) value {
	if name == r.inputName || r.inputReads > 0 && (name == "loop" || r.template.assigned[name]) {
		r.inputReads++
	}
	for each := s; each != nil; each = each.outer {
		r.spend(len(name), 1)
		if found, ok := each.variables[name]; ok {
			return found
		}
	}
	switch name {
	case r.inputName:
		r.readAtTop = r.readAtTop || s.outer == nil
		return r.input
	case "range":
		return rangeFunction{}
	case "cycler", "dict", "joiner", "lipsum", "namespace", "self", "super", "caller", "varargs", "kwargs":
		r.unsupported(name)
	}
	// If the template assigns the name somewhere, another input might have reached that line.
	conditional := r.inputReads > 0 && r.template.assigned[name]
	return undefined{name: name, line: r.line, conditional: conditional || r.conditional}
}

// callMacro runs a macro's body with the variables of the template and its own parameters.
func (r *renderer) callMacro(called macro, args arguments) value {
	r.spend(len(called.parameters)+4, stepCost)
	names := make([]string, len(called.parameters))
	for i, parameter := range called.parameters {
		names[i] = parameter.name
	}
	given := r.bind(args, names...)
	inner := newScope(called.scope)
	for _, name := range names {
		inner.variables[name] = undefined{name: name, line: called.line, conditional: r.conditional}
	}
	for name, argument := range given {
		inner.variables[name] = argument
	}
	for _, parameter := range called.parameters {
		if _, isGiven := given[parameter.name]; !isGiven && parameter.value != nil {
			inner.variables[parameter.name] = r.eval(parameter.value, inner)
		}
	}
	return r.capture(called.body, inner)
}
