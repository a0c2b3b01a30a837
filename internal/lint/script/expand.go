package script

import (
	"cmp"
	"path"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// quoting says which characters of a literal are special.
type quoting int

const (
	unquoted quoting = iota
	doubleQuoted
	hereDocument
)

// expansion is a word being put together.
type expansion struct {
	first  string
	rest   []byte
	unsure bool
}

func (e *expansion) add(text string, unsure bool) {
	e.unsure = e.unsure || unsure
	if e.first == "" {
		e.first = text
	} else {
		e.rest = append(e.rest, text...)
	}
}

// expandAll expands a command's words. One may become none, or several.
func (w *walker) expandAll(words []*syntax.Word, s scope) []Word {
	expanded := make([]Word, 0, len(words))
	for _, word := range words {
		parameter, quoted := loneParameter(word)
		if parameter != nil && parameter.Param.Value == "@" && parameter.Slice == nil && s.args != nil {
			w.work += callSize * len(s.args)
			if !w.exhausted() {
				expanded = append(expanded, s.args...)
			}
			continue
		}
		each := w.expand(word, s)
		if parameter == nil || quoted {
			expanded = append(expanded, each)
			continue
		}
		for field := range strings.FieldsSeq(each.Text) {
			w.work += callSize
			unsure := each.Unsure || strings.ContainsAny(field, "*?[")
			expanded = append(expanded, Word{Text: field, Pos: each.Pos, Unsure: unsure})
		}
	}
	return expanded
}

// loneParameter returns the parameter that is all of a word, or nil.
func loneParameter(word *syntax.Word) (parameter *syntax.ParamExp, quoted bool) {
	parts := word.Parts
	if len(parts) == 1 {
		if quotes, ok := parts[0].(*syntax.DblQuoted); ok {
			parts = quotes.Parts
			quoted = true
		}
	}
	if len(parts) != 1 {
		return nil, false
	}
	if parameter, ok := parts[0].(*syntax.ParamExp); ok && parameter.Param != nil {
		return parameter, quoted
	}
	return nil, false
}

func (w *walker) expand(word *syntax.Word, s scope) Word { return w.expandAs(word, unquoted, s) }

// expandQuoted expands a word in which patterns are plain text.
func (w *walker) expandQuoted(word *syntax.Word, s scope) Word {
	expanded := w.expandAs(word, doubleQuoted, s)
	if strings.HasPrefix(expanded.Text, "~") {
		expanded.Text = Hole + expanded.Text[1:]
		expanded.Unsure = true
	}
	return expanded
}

// expandTested expands a word that the script only looks at, and so can do without.
func (w *walker) expandTested(word *syntax.Word, s scope) {
	if parameter, _ := loneParameter(word); parameter != nil {
		w.variables.allowUnset(parameter.Param.Value)
	}
	w.expand(word, s)
}

func (w *walker) expandAs(word *syntax.Word, quotes quoting, s scope) Word {
	if word == nil || len(word.Parts) == 0 {
		return Word{}
	}
	var e expansion
	w.addParts(&e, word.Parts, quotes, s)
	text := e.first
	if len(e.rest) > 0 {
		text += string(e.rest)
	}
	return Word{Text: text, Pos: w.position(word.Pos()), Unsure: e.unsure}
}

func (w *walker) addParts(e *expansion, parts []syntax.WordPart, quotes quoting, s scope) {
	for _, part := range parts {
		if w.exhausted() {
			return
		}
		result := unknown
		switch part := part.(type) {
		case *syntax.Lit:
			result = unescape(part.Value, quotes)
		case *syntax.SglQuoted:
			if !part.Dollar || !strings.Contains(part.Value, `\`) {
				result = value{text: part.Value}
			}
		case *syntax.DblQuoted:
			w.addParts(e, part.Parts, doubleQuoted, s)
			continue
		case *syntax.ParamExp:
			result = w.parameter(part, s)
		case *syntax.CmdSubst:
			result = w.substitute(part.Stmts, s)
		case *syntax.ProcSubst:
			w.substitute(part.Stmts, s)
		case *syntax.ArithmExp:
			w.search(part.X, s)
		}
		w.work += 32 + len(result.text)
		e.add(result.text, result.unsure)
	}
}

// unescape removes a literal's backslashes, and notes its patterns.
func unescape(text string, quotes quoting) value {
	var result value
	if quotes == unquoted {
		result.unsure = text != "[" && strings.ContainsAny(text, "*?[{")
		if strings.HasPrefix(text, "~") {
			text = Hole + text[1:]
			result.unsure = true
		}
	}
	if !strings.Contains(text, `\`) {
		result.text = text
		return result
	}
	escapable := "$`\\\n"
	if quotes == doubleQuoted {
		escapable += `"`
	}
	var plain strings.Builder
	for i := 0; i < len(text); i++ {
		if text[i] == '\\' && i+1 < len(text) && (quotes == unquoted || strings.IndexByte(escapable, text[i+1]) >= 0) {
			i++
		}
		plain.WriteByte(text[i])
	}
	result.text = plain.String()
	return result
}

// parameter expands $NAME and ${NAME...}.
func (w *walker) parameter(p *syntax.ParamExp, s scope) value {
	if p.Param == nil || !w.enter() {
		return unknown
	}
	defer w.leave()
	result, isSet := w.lookup(p, s)
	w.lost = cmp.Or(w.lost, result.lost)
	if p.Excl || p.Length || p.Slice != nil || p.Repl != nil {
		return unknown
	}
	if p.Exp != nil {
		return w.applyOperator(p, result, isSet, s)
	}
	if !isSet && !s.guards.Has(Conditional) {
		w.variables.need(p.Param.Value, w.position(p.Pos()))
	}
	return result
}

// lookup returns a parameter's value, and false if that comes from the environment.
func (w *walker) lookup(p *syntax.ParamExp, s scope) (value, bool) {
	name := p.Param.Value
	switch {
	case namesUser(name):
		w.tests |= AfterProbe
	case name == "?" || name == "PIPESTATUS":
		return w.readStatus(p), true
	case (name == "0" || name == "BASH_SOURCE") && w.path != "":
		return value{text: w.path}, true
	case !syntax.ValidName(name):
		n, err := strconv.Atoi(name)
		if err != nil || n < 1 || n > len(s.args) {
			return unknown, true
		}
		return value{text: s.args[n-1].Text, unsure: s.args[n-1].Unsure}, true
	}
	result, isSet := w.variables.values[name]
	switch {
	case !isSet && name == "PWD" && path.IsAbs(w.dir):
		return value{text: w.dir}, true
	case !isSet || p.Index != nil:
		return unknown, isSet
	}
	return result, true
}

// applyOperator expands ${NAME:-word} and the other forms that take a word.
func (w *walker) applyOperator(p *syntax.ParamExp, current value, isSet bool, s scope) value {
	name := p.Param.Value
	inner := s
	inner.guards |= Conditional
	operand := w.expandQuoted(p.Exp.Word, inner)
	switch p.Exp.Op {
	case syntax.ErrorUnset, syntax.ErrorUnsetOrNull:
		if !isSet && !s.guards.Has(Conditional) {
			w.variables.need(name, w.position(p.Pos()))
		}
		return current
	case syntax.DefaultUnset, syntax.DefaultUnsetOrNull, syntax.AssignUnset, syntax.AssignUnsetOrNull:
		w.variables.allowUnset(name)
		if isSet && current.text != "" {
			return current
		}
		guess := value{text: operand.Text, unsure: true}
		if operand.Text == "" {
			guess = unknown
		}
		if p.Exp.Op == syntax.AssignUnset || p.Exp.Op == syntax.AssignUnsetOrNull {
			w.variables.set(name, guess)
		}
		return guess
	case syntax.AlternateUnset, syntax.AlternateUnsetOrNull:
		w.variables.allowUnset(name)
	case syntax.RemSmallSuffix:
		if operand.Text == "/*" && !current.unsure && path.IsAbs(current.text) {
			return value{text: path.Dir(current.text)}
		}
	}
	return unknown
}

// substitute walks $(...), and knows the output of the idioms with which a script finds its own folder.
func (w *walker) substitute(statements []*syntax.Stmt, s scope) value {
	status := w.status
	lost := w.lost
	before := len(w.calls)
	s.output = nil
	s.piped = 0
	s.decisive = false
	w.subshell(s, func(s scope) {
		w.options.errexit = false
		w.list(statements, s)
	})
	w.substituted = w.status
	w.status = status
	w.lost = cmp.Or(lost, w.lost)
	if len(w.calls) == before || len(statements) > 2 {
		return unknown
	}

	last := &w.calls[len(w.calls)-1]
	if last.Program() == "pwd" && path.IsAbs(last.Dir) {
		return value{text: last.Dir, unsure: strings.Contains(last.Dir, Hole)}
	}
	if len(last.Args) == 0 || len(statements) > 1 || commandName(statements[0]) == "" {
		return unknown
	}
	operand := last.Args[len(last.Args)-1]
	switch {
	case operand.HasHole() || !path.IsAbs(operand.Text):
	case last.Program() == "dirname":
		return value{text: path.Dir(operand.Text), unsure: operand.Unsure}
	case last.Program() == "realpath" || last.Program() == "readlink":
		return value{text: path.Clean(operand.Text), unsure: operand.Unsure}
	}
	return unknown
}

// search walks the words in arithmetic, in [[ ]] or in an array.
func (w *walker) search(root syntax.Node, s scope) {
	if root == nil {
		return
	}
	depth := w.depth
	syntax.Walk(root, func(node syntax.Node) bool {
		switch node := node.(type) {
		case nil:
			w.leave()
			return true
		case *syntax.UnaryTest:
			if isFileTest(node.Op.String()) {
				w.tests |= AfterFileTest
			}
		case *syntax.BinaryArithm:
			if target, ok := node.X.(*syntax.Word); ok && isAssignment(node.Op) {
				w.variables.change(literal(target))
			}
		case *syntax.UnaryArithm:
			if target, ok := node.X.(*syntax.Word); ok && (node.Op == syntax.Inc || node.Op == syntax.Dec) {
				w.variables.change(literal(target))
			}
		case *syntax.Word:
			// Arithmetic names a variable without a dollar sign.
			w.lost = cmp.Or(w.lost, w.variables.values[literal(node)].lost)
			if namesUser(literal(node)) {
				w.tests |= AfterProbe
			}
			w.expandTested(node, s)
			return false
		}
		return w.enter()
	})
	w.depth = depth
}

func isAssignment(operator syntax.BinAritOperator) bool {
	isComparison := operator == syntax.Eql || operator == syntax.Neq || operator == syntax.Leq || operator == syntax.Geq
	return !isComparison && strings.HasSuffix(operator.String(), "=")
}

func namesUser(variable string) bool {
	return variable == "EUID" || variable == "UID" || variable == "USER"
}

func isFileTest(operator string) bool {
	return len(operator) == 2 && operator[0] == '-' && strings.IndexByte("efdrswxLh", operator[1]) >= 0
}
