package jinja

import (
	"slices"
	"strings"
)

// parser reads statements here, and expressions in parse_expr.go.
type parser struct {
	tokens  []token
	nesting int
	// blocks counts the statements around the current token.
	blocks int

	read     map[string]bool
	assigned map[string]bool
	// unknown lists the filters and tests that Jinja2 lacks, and for which it would refuse to compile the template.
	unknown []*Error
}

func newParser(tokens []token) *parser {
	return &parser{tokens: tokens, read: map[string]bool{}, assigned: map[string]bool{}}
}

// is reports whether the token is one of the given names or symbols.
func (t token) is(texts ...string) bool {
	return (t.kind == nameToken || t.kind == symbolToken) && slices.Contains(texts, t.text)
}

func (p *parser) peek(ahead int) token { return p.tokens[min(ahead, len(p.tokens)-1)] }

func (p *parser) line() int { return p.tokens[0].line }

func (p *parser) at(texts ...string) bool { return p.tokens[0].is(texts...) }

func (p *parser) next() token {
	current := p.tokens[0]
	if current.kind != endOfFile {
		p.tokens = p.tokens[1:]
	}
	return current
}

func (p *parser) accept(texts ...string) bool {
	found := p.at(texts...)
	if found {
		p.next()
	}
	return found
}

func (p *parser) refuse(expected string) {
	stop(Invalid, p.line(), "expected %s, but found %s", expected, p.peek(0))
}

func (p *parser) expect(text string) {
	if !p.accept(text) {
		p.refuse(`"` + text + `"`)
	}
}

func (p *parser) name() string {
	if p.peek(0).kind != nameToken {
		p.refuse("a name")
	}
	return p.next().text
}

// descend bounds the parser's recursion. Its caller defers the function that it returns.
func (p *parser) descend() (ascend func()) {
	p.nesting++
	if p.nesting > maxNesting {
		stop(Unsupported, p.line(), "it nests more than %d deep", maxNesting)
	}
	return func() { p.nesting-- }
}

// forgetUnknown forgets the unknown filters noted since mark. Inside a condition, Jinja2 fails on one only when it is evaluated.
func (p *parser) forgetUnknown(mark int) { p.unknown = p.unknown[:mark] }

// body parses statements up to the end of the file, or up to the name of a tag among ends.
func (p *parser) body(ends ...string) []statement {
	var body []statement
	for p.peek(0).kind != endOfFile {
		switch opener := p.next(); {
		case opener.kind == textToken:
			body = append(body, textStatement(opener.text))
		case opener.is("{{"):
			body = append(body, printStatement{p.tuple(p.expression)})
			p.expect("}}")
		case p.at(ends...):
			return body
		default:
			body = append(body, p.statement())
			p.expect("%}")
		}
	}
	return body
}

// block parses the end of the tag opening, and the statements inside it. It returns which of ends follows them.
func (p *parser) block(opening token, ends ...string) (body []statement, end token) {
	p.accept(":")
	p.expect("%}")
	p.blocks++
	body = p.body(ends...)
	p.blocks--
	if p.peek(0).kind == endOfFile {
		stop(Invalid, opening.line, "%s has no %s", opening.text, ends[0])
	}
	return body, p.next()
}

// inside parses the statements between a tag, such as for, and its one closing tag, such as endfor.
func (p *parser) inside(opening token) []statement {
	body, _ := p.block(opening, "end"+opening.text)
	return body
}

func (p *parser) statement() statement {
	defer p.descend()()
	tag := p.peek(0)
	switch p.name() {
	case "if":
		return p.ifStatement(tag)
	case "for":
		return p.forStatement(tag)
	case "set":
		return p.setStatement(tag)
	case "with":
		return p.withStatement(tag)
	case "macro":
		return p.macroStatement(tag)
	case "filter":
		capture := &expr{kind: captureExpr, line: tag.line}
		filtered := p.filters(p.filter(capture))
		capture.body = p.inside(tag)
		return printStatement{filtered}
	case "print":
		return p.printStatement(tag)
	case "include", "extends", "import", "from":
		return p.loadStatement(tag)
	case "block":
		p.namedBlock(tag)
	case "call":
		p.callBlock(tag)
	case "autoescape":
		p.expression()
		p.inside(tag)
	default:
		if strings.HasPrefix(tag.text, "end") || tag.is("else", "elif") {
			stop(Invalid, tag.line, "%s belongs to no tag that is open here", tag.text)
		}
		stop(Invalid, tag.line, "Jinja has no tag %s", tag)
	}
	return unsupportedStatement{tag.line, "the tag " + tag.text}
}

func (p *parser) ifStatement(tag token) statement {
	defer p.forgetUnknown(len(p.unknown))
	first := &ifStatement{}
	for branch := first; ; {
		var end token
		branch.condition = p.tuple(p.or)
		branch.body, end = p.block(tag, "endif", "elif", "else")
		if end.is("else") {
			branch.otherwise = p.inside(tag)
		}
		if !end.is("elif") {
			return first
		}
		next := &ifStatement{}
		branch.otherwise = []statement{next}
		branch = next
	}
}

func (p *parser) forStatement(tag token) statement {
	loop := forStatement{target: p.target(false)}
	p.expect("in")
	loop.items = p.tuple(p.or)
	if p.accept("if") {
		loop.condition = p.expression()
	}
	recursive := p.accept("recursive")
	var end token
	loop.body, end = p.block(tag, "endfor", "else")
	if end.is("else") {
		loop.otherwise = p.inside(tag)
	}
	if recursive {
		return unsupportedStatement{tag.line, "a recursive loop"}
	}
	return loop
}

// target parses what a for, set or with assigns to. Only set may assign to an attribute.
func (p *parser) target(attributes bool) *expr {
	return p.tuple(func() *expr {
		defer p.descend()()
		line := p.line()
		if p.accept("(") {
			inner := &expr{kind: tupleExpr, line: line}
			if !p.at(")") {
				inner = p.target(false)
			}
			p.expect(")")
			return inner
		}
		name := p.assignedName()
		if attributes && p.accept(".") {
			p.name()
			p.read[name] = true
			return &expr{kind: unsupportedExpr, line: line, name: "a namespace"}
		}
		return &expr{kind: nameExpr, line: line, name: name}
	})
}

func (p *parser) assignedName() string {
	if _, isConstant := constant(p.peek(0)); isConstant {
		p.refuse("a name to assign to")
	}
	if p.at("loop", "self", "caller") {
		stop(Unsupported, p.line(), "it assigns to %s, which is Jinja's own", p.peek(0))
	}
	name := p.name()
	p.assigned[name] = true
	return name
}

func (p *parser) setStatement(tag token) statement {
	target := p.target(true)
	if p.accept("=") {
		return setStatement{target, p.tuple(p.expression)}
	}
	capture := &expr{kind: captureExpr, line: tag.line}
	filtered := p.filters(capture)
	capture.body = p.inside(tag)
	return setStatement{target, filtered}
}

func (p *parser) withStatement(tag token) statement {
	var with withStatement
	for !p.at("%}") {
		if len(with.settings) > 0 {
			p.expect(",")
		}
		target := p.target(false)
		p.expect("=")
		with.settings = append(with.settings, setStatement{target, p.expression()})
	}
	with.body = p.inside(tag)
	return with
}

func (p *parser) macroStatement(tag token) statement {
	macro := &macroStatement{line: tag.line, name: p.assignedName(), parameters: p.parameters()}
	macro.body = p.inside(tag)
	if p.blocks > 0 {
		return unsupportedStatement{tag.line, "a macro inside another tag"}
	}
	return macro
}

func (p *parser) parameters() []argument {
	var parameters []argument
	seen := map[string]bool{}
	p.expect("(")
	for !p.accept(")") {
		if len(parameters) > 0 {
			p.expect(",")
		}
		parameter := argument{name: p.assignedName()}
		if seen[parameter.name] {
			stop(Invalid, p.line(), "two parameters are named %s", parameter.name)
		}
		seen[parameter.name] = true
		if p.accept("=") {
			parameter.value = p.expression()
		} else if len(parameters) > 0 && parameters[len(parameters)-1].value != nil {
			p.refuse("a default, as the parameter before has one")
		}
		parameters = append(parameters, parameter)
	}
	return parameters
}

func (p *parser) printStatement(tag token) statement {
	for first := true; !p.at("%}"); first = false {
		if !first {
			p.expect(",")
		}
		p.expression()
	}
	return unsupportedStatement{tag.line, "the tag print"}
}

func (p *parser) loadStatement(tag token) statement {
	p.expression()
	switch {
	case tag.is("import"):
		p.expect("as")
		p.assignedName()
	case tag.is("from"):
		p.expect("import")
		for more := true; more && !p.atContextOption(); more = p.accept(",") {
			p.assignedName()
			if p.accept("as") {
				p.assignedName()
			}
		}
	case tag.is("include") && p.accept("ignore"):
		p.expect("missing")
	}
	if p.atContextOption() && !tag.is("extends") {
		p.next()
		p.next()
	}
	return loadStatement{tag.line, tag.text}
}

func (p *parser) atContextOption() bool { return p.at("with", "without") && p.peek(1).is("context") }

func (p *parser) namedBlock(tag token) {
	name := p.name()
	p.accept("scoped")
	p.accept("required")
	p.inside(tag)
	p.accept(name)
}

func (p *parser) callBlock(tag token) {
	if p.at("(") {
		p.parameters()
	}
	p.expression()
	p.inside(tag)
}
