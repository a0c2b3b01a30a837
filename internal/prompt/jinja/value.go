package jinja

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A value is nil for None, a bool, an int, a string, or one of the types below. No value is ever changed.
type value any

type (
	list  []value
	tuple []value
	// sequence is a range, or a view of a dict. We only loop over it.
	sequence []value
	// dict keeps its order, and has only strings for keys.
	dict struct {
		keys   []string
		values map[string]value
	}
	// printOnly is text that we can print, but use in no other operation. It is either markup, which would
	// escape what is joined to it, or the empty result of an inline if that has no else.
	printOnly string
	// undefined may be passed around and tested for. Any other use of it fails.
	undefined struct {
		name        string
		line        int
		conditional bool
	}
	loopState struct{ index, length int }
	macro     struct {
		*macroStatement
		scope *scope
	}
	rangeFunction struct{}
)

// defined returns v, or fails as Jinja2 does at the use of an undefined variable.
func (r *renderer) defined(v value) value {
	if missing, ok := v.(undefined); ok {
		panic(&Error{
			Kind: Undefined, Line: missing.line, Name: missing.name, Message: missing.name + " is not defined",
			Conditional: missing.conditional || r.conditional,
		})
	}
	return v
}

// printed is Python's str().
func (r *renderer) printed(v value) string {
	switch v := r.defined(v).(type) {
	case string:
		return v
	case printOnly:
		return string(v)
	case int:
		return strconv.Itoa(v)
	case nil:
		return "None"
	case bool:
		if v {
			return "True"
		}
		return "False"
	}
	r.unsupported("a list, a mapping or a function as text")
	return ""
}

// plain returns a value as text for an operation, and refuses a printOnly. It pays for reading the text.
func (r *renderer) plain(v value) string {
	if _, isPrintOnly := v.(printOnly); isPrintOnly {
		r.unsupported("escaped or missing text in an operation")
	}
	text := r.printed(v)
	r.spend(len(text), 1)
	return text
}

// text returns a value that must be a string, and pays for reading it.
func (r *renderer) text(v value) string {
	text, ok := v.(string)
	if !ok {
		r.unsupported("something else where text belongs")
	}
	r.spend(len(text), 1)
	return text
}

func (r *renderer) integer(v value) int {
	number, ok := v.(int)
	if !ok {
		r.unsupported("something else where a whole number belongs")
	}
	return number
}

// truth is Python's bool().
func (r *renderer) truth(v value) bool {
	switch v := r.defined(v).(type) {
	case nil:
		return false
	case bool:
		return v
	case int:
		return v != 0
	case string:
		return v != ""
	case printOnly:
		return v != ""
	}
	return r.length(v) > 0
}

func (r *renderer) length(v value) int {
	if text, ok := v.(string); ok {
		r.spend(len(text), 1)
		return utf8.RuneCountInString(text)
	}
	return len(r.iterate(v))
}

// iterate returns what a loop over v meets, and pays for going through it.
func (r *renderer) iterate(v value) []value {
	var items []value
	switch v := r.defined(v).(type) {
	case list:
		items = v
	case tuple:
		items = v
	case sequence:
		items = v
	case dict:
		return r.listOf(v.keys)
	case string:
		r.spend(len(v), stepCost)
		return r.listOf(strings.Split(v, ""))
	default:
		r.unsupported("something else where a list belongs")
	}
	r.spend(len(items), stepCost)
	return items
}

func (r *renderer) listOf(texts []string) list {
	r.spend(len(texts), stepCost)
	items := make(list, len(texts))
	for i, text := range texts {
		items[i] = text
	}
	return items
}

// equal is Python's ==.
func (r *renderer) equal(a, b value) bool {
	defer r.descend()()
	switch a := r.defined(a).(type) {
	case list:
		other, ok := r.defined(b).(list)
		return ok && slices.EqualFunc(a, other, r.equalItems)
	case tuple:
		other, ok := r.defined(b).(tuple)
		return ok && slices.EqualFunc(a, other, r.equalItems)
	}
	return r.scalar(a) == r.scalar(b)
}

// equalItems compares items of lists, where Python takes an object for equal to itself without asking it.
func (r *renderer) equalItems(a, b value) bool {
	if _, missing := a.(undefined); missing {
		r.unsupported("an undefined variable in a list")
	}
	return r.equal(a, b)
}

// scalar returns a value for which Go's == is Python's.
func (r *renderer) scalar(v value) value {
	switch v := r.defined(v).(type) {
	case nil, int:
		return v
	case string:
		return r.text(v)
	case bool:
		if v {
			return 1
		}
		return 0
	}
	r.unsupported("a comparison of such values")
	return nil
}
