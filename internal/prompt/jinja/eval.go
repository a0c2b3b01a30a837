package jinja

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

func (r *renderer) eval(e *expr, s *scope) value {
	defer r.descend()()
	r.line = e.line
	switch e.kind {
	case literalExpr:
		return e.literal
	case nameExpr:
		return r.lookup(e.name, s)
	case captureExpr:
		return r.capture(e.body, newScope(s))
	case logicExpr, choiceExpr:
		return r.choose(e, s)
	case comparisonExpr:
		return r.compareAll(e, s)
	case callExpr:
		return r.call(e, s)
	case unsupportedExpr:
		r.unsupported(e.name)
	}
	operands := make([]value, len(e.operands))
	for i, operand := range e.operands {
		if operand != nil {
			operands[i] = r.eval(operand, s)
		}
	}
	args := r.evalArguments(e, s)
	r.line = e.line
	return r.combine(e, operands, args)
}

// combine gives the value of an expression that needs all its operands.
func (r *renderer) combine(e *expr, operands []value, args arguments) value {
	switch e.kind {
	case listExpr:
		return list(operands)
	case tupleExpr:
		return tuple(operands)
	case dictExpr:
		return r.dictOf(operands)
	case unaryExpr:
		if e.name == "not" {
			return !r.truth(operands[0])
		}
		return r.arithmetic(e.name, 0, r.integer(r.defined(operands[0])))
	case binaryExpr:
		return r.binary(e.name, operands[0], operands[1])
	case attributeExpr:
		return r.attribute(operands[0], e.name)
	case indexExpr:
		return r.index(operands[0], operands[1])
	case sliceExpr:
		return r.slice(operands[0], operands[1], operands[2], operands[3])
	}
	if missing := missingFromJinja(e); missing != nil {
		missing.Conditional = r.conditional
		panic(missing)
	}
	if e.kind == testExpr {
		return r.test(e.name, operands[0], args)
	}
	return r.filter(e.name, operands[0], args)
}

// choose evaluates "and", "or" and "if", whose condition decides what else is evaluated.
func (r *renderer) choose(e *expr, s *scope) value {
	mark := r.inputReads
	if e.kind == logicExpr {
		left := r.eval(e.operands[0], s)
		if r.truth(left) == (e.name == "or") {
			return left
		}
		defer r.branch(mark)()
		return r.eval(e.operands[1], s)
	}
	chosen := e.operands[2]
	if r.truth(r.eval(e.operands[1], s)) {
		chosen = e.operands[0]
	}
	if chosen == nil {
		return printOnly("")
	}
	defer r.branch(mark)()
	return r.eval(chosen, s)
}

func (r *renderer) compareAll(e *expr, s *scope) bool {
	defer r.branch(r.inputReads)()
	mark := r.inputReads
	left := r.eval(e.operands[0], s)
	for _, next := range e.arguments {
		right := r.eval(next.value, s)
		if !r.compare(next.name, left, right) {
			return false
		}
		left = right
		// In a < b < c, the first comparison decides whether c is evaluated.
		r.conditional = r.conditional || r.inputReads > mark
	}
	return true
}

func (r *renderer) compare(operator string, a, b value) bool {
	switch operator {
	case "==", "!=":
		return r.equal(a, b) == (operator == "==")
	case "in", "not in":
		return r.contains(b, a) == (operator == "in")
	}
	var order int
	r.defined(b)
	if text, ok := r.defined(a).(string); ok {
		order = strings.Compare(text, r.text(b))
	} else {
		order = cmp.Compare(r.integer(a), r.integer(b))
	}
	if order == 0 {
		return strings.HasSuffix(operator, "=")
	}
	return order < 0 == strings.HasPrefix(operator, "<")
}

func (r *renderer) contains(container, item value) bool {
	switch container := r.defined(container).(type) {
	case string:
		return strings.Contains(r.text(container), r.text(item))
	case dict:
		_, found := container.values[r.text(item)]
		return found
	}
	return slices.ContainsFunc(r.iterate(container), func(each value) bool { return r.equalItems(item, each) })
}

func (r *renderer) binary(operator string, a, b value) value {
	if operator == "~" {
		return r.plain(a) + r.plain(b)
	}
	if format, ok := a.(string); ok && operator == "%" {
		return r.percentFormat(format, b)
	}
	r.defined(a)
	r.defined(b)
	if _, ok := b.(string); ok && operator == "*" {
		a, b = b, a
	}
	switch a := a.(type) {
	case string:
		if operator == "+" {
			return r.text(a) + r.text(b)
		}
		if operator == "*" {
			count := max(r.integer(b), 0)
			r.spend(count, len(a))
			return strings.Repeat(a, count)
		}
	case list:
		if other, ok := b.(list); ok && operator == "+" {
			r.spend(len(a)+len(other), stepCost)
			return slices.Concat(a, other)
		}
	}
	return r.arithmetic(operator, r.integer(a), r.integer(b))
}

// arithmetic keeps its results to 32 bits, so that the next operation cannot overflow.
func (r *renderer) arithmetic(operator string, a, b int) int {
	var result int
	switch {
	case operator == "+":
		result = a + b
	case operator == "-":
		result = a - b
	case operator == "*":
		result = a * b
	case operator == "%" && b > 0:
		result = (a%b + b) % b
	case operator == "//" && b > 0:
		result = (a - (a%b+b)%b) / b
	default:
		r.unsupported("the operator " + operator)
	}
	if result < math.MinInt32 || result > math.MaxInt32 {
		r.unsupported("a very large number")
	}
	return result
}

func (r *renderer) dictOf(keysAndValues []value) dict {
	made := dict{values: map[string]value{}}
	for pair := range slices.Chunk(keysAndValues, 2) {
		key := r.text(pair[0])
		if _, repeated := made.values[key]; !repeated {
			made.keys = append(made.keys, key)
		}
		made.values[key] = pair[1]
	}
	return made
}

func (r *renderer) attribute(subject value, name string) value {
	if strings.HasPrefix(name, "_") {
		r.unsupported("the attribute " + name)
	}
	switch subject := r.defined(subject).(type) {
	case loopState:
		if found := subject.attribute(name); found != nil {
			return found
		}
	case dict:
		if !slices.Contains(strings.Fields(dictMethods), name) {
			return r.index(subject, name)
		}
	}
	r.unsupported("the attribute " + name)
	return nil
}

// dictMethods are the attributes that hide a dict's entries of the same name.
const dictMethods = "clear copy fromkeys get items keys pop popitem setdefault update values"

func (l loopState) attribute(name string) value {
	switch name {
	case "index":
		return l.index + 1
	case "index0":
		return l.index
	case "revindex":
		return l.length - l.index
	case "revindex0":
		return l.length - l.index - 1
	case "first":
		return l.index == 0
	case "last":
		return l.index == l.length-1
	case "length":
		return l.length
	}
	return nil
}

func (r *renderer) index(subject, key value) value {
	var items []value
	switch subject := r.defined(subject).(type) {
	case dict:
		found, ok := subject.values[r.text(key)]
		if !ok {
			r.unsupported("a key that its mapping lacks")
		}
		return found
	case list:
		items = subject
	case tuple:
		items = subject
	case string:
		items = r.iterate(subject)
	}
	at := r.integer(key)
	if at < 0 {
		at += len(items)
	}
	if at < 0 || at >= len(items) {
		r.unsupported("an item that its list lacks")
	}
	return items[at]
}

func (r *renderer) slice(subject, start, end, step value) value {
	r.defined(subject)
	if step != nil {
		r.unsupported("a slice with a step")
	}
	bounds := func(length int) (from, to int) {
		from = r.sliceBound(start, 0, length)
		return from, max(from, r.sliceBound(end, length, length))
	}
	switch subject := subject.(type) {
	case list:
		from, to := bounds(len(subject))
		return subject[from:to]
	case tuple:
		from, to := bounds(len(subject))
		return subject[from:to]
	}
	text := r.text(subject)
	r.spend(len(text), 4)
	characters := []rune(text)
	from, to := bounds(len(characters))
	return string(characters[from:to])
}

func (r *renderer) sliceBound(written value, fallback, length int) int {
	if written == nil {
		return fallback
	}
	at := r.integer(written)
	if at < 0 {
		at += length
	}
	return min(max(at, 0), length)
}
