package script

import (
	"fmt"
	"strings"
	"unicode"

	"mvdan.cc/sh/v3/syntax"
)

// Outline returns the structure of a script, with its commands, flags, variables and paths, and without
// its comments, strings, numbers and here-documents. It returns a script that does not parse as it is.
func Outline(text string) string {
	if len(text) > maxSize {
		return text
	}
	statements, err := parse(parsable(text), false)
	if err != nil {
		return text
	}
	var o outliner
	syntax.Walk(&syntax.File{Stmts: statements}, o.visit)
	return o.String()
}

type outliner struct {
	strings.Builder
	depth int
}

func (o *outliner) visit(node syntax.Node) bool {
	if o.depth > maxDepth && node != nil {
		return false
	}
	switch node := node.(type) {
	case nil:
		o.depth--
		o.WriteString(")")
		return true
	case *syntax.Word:
		o.word(node)
		return false
	case *syntax.Lit:
		o.WriteString(node.Value + " ")
		return false
	case *syntax.Redirect:
		o.WriteString(node.Op.String())
		if node.Op == syntax.Hdoc || node.Op == syntax.DashHdoc {
			return false
		}
	case *syntax.CallExpr:
		if len(node.Args) > 0 {
			o.WriteString(literal(node.Args[0]))
		}
	case *syntax.BinaryCmd:
		o.WriteString(node.Op.String())
	case *syntax.Stmt:
		fmt.Fprintf(o, "%T %t", node.Cmd, node.Negated)
	}
	o.depth++
	o.WriteString("(")
	return true
}

// word keeps the code in a word. Text without quotes is a string too, unless it is a flag or a path.
func (o *outliner) word(word *syntax.Word) {
	if text := literal(word); strings.HasPrefix(text, "-") && len(text) > 1 && !unicode.IsDigit(rune(text[1])) || strings.Contains(text, "/") {
		name, _, _ := strings.Cut(text, "=")
		o.WriteString(strings.Join(strings.FieldsFunc(name, unicode.IsDigit), ""))
	}
	o.parts(word.Parts)
	o.WriteString(",")
}

func (o *outliner) parts(parts []syntax.WordPart) {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit, *syntax.SglQuoted:
		case *syntax.DblQuoted:
			o.parts(part.Parts)
		default:
			syntax.Walk(part, o.visit)
		}
	}
}
