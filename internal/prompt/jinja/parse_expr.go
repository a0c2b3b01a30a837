package jinja

import (
	"strconv"
	"strings"
)

// This file parses expressions, from the operators that bind least to those that bind most.

// tuple parses one item, or several with commas between them and no brackets around them.
func (p *parser) tuple(item func() *expr) *expr {
	first := item()
	if !p.at(",") {
		return first
	}
	tuple := &expr{kind: tupleExpr, line: first.line, operands: []*expr{first}}
	for p.accept(",") && !p.at("}}", "%}", ")") {
		tuple.operands = append(tuple.operands, item())
	}
	return tuple
}

func (p *parser) expression() *expr {
	defer p.descend()()
	mark := len(p.unknown)
	result := p.or()
	for p.accept("if") {
		result = &expr{kind: choiceExpr, line: result.line, operands: []*expr{result, p.or(), nil}}
		if p.accept("else") {
			result.operands[2] = p.expression()
		}
		p.forgetUnknown(mark)
	}
	return result
}

// chain parses operands with any of the operators between them, which group to the left.
func (p *parser) chain(kind exprKind, operand func() *expr, operators ...string) *expr {
	left := operand()
	for p.at(operators...) {
		operator := p.next()
		mark := len(p.unknown)
		left = &expr{kind: kind, line: operator.line, name: operator.text, operands: []*expr{left, operand()}}
		if kind == logicExpr {
			p.forgetUnknown(mark)
		}
	}
	return left
}

func (p *parser) or() *expr { return p.chain(logicExpr, p.and, "or") }

func (p *parser) and() *expr { return p.chain(logicExpr, p.not, "and") }

func (p *parser) not() *expr {
	if !p.accept("not") {
		return p.comparison()
	}
	defer p.descend()()
	return negated(p.not())
}

func negated(operand *expr) *expr {
	return &expr{kind: unaryExpr, line: operand.line, name: "not", operands: []*expr{operand}}
}

func (p *parser) comparison() *expr {
	first := p.sum()
	var others []argument
	for p.at("==", "!=", "<", "<=", ">", ">=", "in") || p.at("not") && p.peek(1).is("in") {
		operator := p.next().text
		if operator == "not" {
			operator += " " + p.next().text
		}
		others = append(others, argument{operator, p.sum()})
	}
	if others == nil {
		return first
	}
	return &expr{kind: comparisonExpr, line: first.line, operands: []*expr{first}, arguments: others}
}

func (p *parser) sum() *expr { return p.chain(binaryExpr, p.concatenation, "+", "-") }

func (p *parser) concatenation() *expr { return p.chain(binaryExpr, p.product, "~") }

func (p *parser) product() *expr { return p.chain(binaryExpr, p.power, "*", "/", "//", "%") }

func (p *parser) power() *expr { return p.chain(binaryExpr, p.filtered, "**") }

// filtered parses a value with the filters and tests that follow it.
func (p *parser) filtered() *expr {
	result := p.signed()
	for {
		switch {
		case p.accept("|"):
			result = p.filter(result)
		case p.accept("is"):
			result = p.test(result)
		case p.at("("):
			result = p.call(result)
		default:
			return result
		}
	}
}

func (p *parser) signed() *expr {
	if !p.at("-", "+") {
		return p.postfix(p.primary())
	}
	defer p.descend()()
	sign := p.next()
	return &expr{kind: unaryExpr, line: sign.line, name: sign.text, operands: []*expr{p.signed()}}
}

func (p *parser) filters(subject *expr) *expr {
	for p.accept("|") {
		subject = p.filter(subject)
	}
	return subject
}

// applied parses the name of a filter or a test, and notes it if Jinja2 has none of that name.
func (p *parser) applied(kind exprKind, subject *expr) *expr {
	applied := &expr{kind: kind, line: p.line(), operands: []*expr{subject}}
	parts := []string{p.name()}
	for p.accept(".") {
		parts = append(parts, p.name())
	}
	applied.name = strings.Join(parts, ".")
	if missing := missingFromJinja(applied); missing != nil {
		p.unknown = append(p.unknown, missing)
	}
	return applied
}

func (p *parser) filter(subject *expr) *expr {
	filter := p.applied(filterExpr, subject)
	if p.at("(") {
		filter.arguments = p.arguments()
	}
	return filter
}

func (p *parser) test(subject *expr) *expr {
	isNot := p.accept("not")
	test := p.applied(testExpr, subject)
	switch next := p.peek(0); {
	case next.is("("):
		test.arguments = p.arguments()
	case next.is("is"):
		p.refuse(`"and" or "or" between two tests`)
	case next.is("else", "or", "and"):
	case next.is("[", "{") || next.kind != symbolToken && next.kind != endOfFile:
		test.arguments = []argument{{value: p.postfix(p.primary())}}
	}
	if isNot {
		return negated(test)
	}
	return test
}

func (p *parser) call(callee *expr) *expr {
	return &expr{kind: callExpr, line: callee.line, operands: []*expr{callee}, arguments: p.arguments()}
}

func (p *parser) arguments() []argument {
	var arguments []argument
	named := false
	p.expect("(")
	p.items(")", func() {
		switch line := p.line(); {
		case p.accept("*", "**"):
			p.expression()
			arguments = append(arguments, argument{value: &expr{kind: unsupportedExpr, line: line, name: "* in a call"}})
		case p.peek(0).kind == nameToken && p.peek(1).is("="):
			named = true
			name := p.name()
			p.expect("=")
			arguments = append(arguments, argument{name, p.expression()})
		case named:
			p.refuse("NAME=VALUE, as the argument before has a name")
		default:
			arguments = append(arguments, argument{value: p.expression()})
		}
	})
	return arguments
}

// items parses items between commas, up to and including closer. A comma may follow the last.
func (p *parser) items(closer string, item func()) {
	for !p.accept(closer) {
		item()
		if !p.accept(",") && !p.at(closer) {
			p.refuse(`"," or "` + closer + `"`)
		}
	}
}

func (p *parser) postfix(subject *expr) *expr {
	for {
		switch line := p.line(); {
		case p.at(".") && p.peek(1).kind == integerToken:
			p.next()
			subject = &expr{kind: indexExpr, line: line, operands: []*expr{subject, p.primary()}}
		case p.accept("."):
			subject = &expr{kind: attributeExpr, line: line, name: p.name(), operands: []*expr{subject}}
		case p.accept("["):
			subject = p.subscripts(subject)
		case p.at("("):
			subject = p.call(subject)
		default:
			return subject
		}
	}
}

func (p *parser) subscripts(subject *expr) *expr {
	var subscripts []*expr
	for !p.accept("]") {
		if len(subscripts) > 0 {
			p.expect(",")
		}
		subscripts = append(subscripts, p.subscript(subject))
	}
	if len(subscripts) != 1 {
		return &expr{kind: unsupportedExpr, line: subject.line, name: "a tuple as a subscript"}
	}
	return subscripts[0]
}

func (p *parser) subscript(subject *expr) *expr {
	line := p.line()
	var start, end, step *expr
	if !p.at(":") {
		start = p.expression()
	}
	if !p.accept(":") {
		return &expr{kind: indexExpr, line: line, operands: []*expr{subject, start}}
	}
	if !p.at(":", "]", ",") {
		end = p.expression()
	}
	if p.accept(":") && !p.at("]", ",") {
		step = p.expression()
	}
	return &expr{kind: sliceExpr, line: line, operands: []*expr{subject, start, end, step}}
}

// constant returns the value of true, false or none.
func constant(t token) (value, bool) {
	if t.is("true", "True", "false", "False") {
		return t.is("true", "True"), true
	}
	return nil, t.is("none", "None")
}

func (p *parser) primary() *expr {
	first := p.peek(0)
	if first.kind == endOfFile || first.kind == symbolToken && !first.is("(", "[", "{") {
		p.refuse("a value")
	}
	p.next()
	result := &expr{kind: literalExpr, line: first.line}
	literal, isConstant := constant(first)
	switch {
	case isConstant:
		result.literal = literal
	case first.kind == nameToken:
		p.read[first.text] = true
		return &expr{kind: nameExpr, line: first.line, name: first.text}
	case first.kind == stringToken:
		parts := []string{first.text}
		for p.peek(0).kind == stringToken {
			parts = append(parts, p.next().text)
		}
		result.literal = strings.Join(parts, "")
	case first.kind == symbolToken:
		return p.bracketed(first)
	default:
		number, err := strconv.ParseInt(first.text, 0, 32)
		if err != nil {
			return &expr{kind: unsupportedExpr, line: first.line, name: "a fraction or a very large number"}
		}
		result.literal = int(number)
	}
	return result
}

func (p *parser) bracketed(opener token) *expr {
	result := &expr{kind: tupleExpr, line: opener.line}
	add := func() { result.operands = append(result.operands, p.expression()) }
	switch {
	case opener.is("["):
		result.kind = listExpr
		p.items("]", add)
	case opener.is("{"):
		result.kind = dictExpr
		p.items("}", func() {
			add()
			p.expect(":")
			add()
		})
	case !p.accept(")"):
		result = p.tuple(p.expression)
		p.expect(")")
	}
	return result
}
