package jinja

import (
	"cmp"
	"slices"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"

	"github.com/gym-prepare/gym/internal/syntax"
)

// This file renders calls: of macros, of range, and of the methods of Python's strings and dicts.

// arguments are the values in a call.
type arguments struct {
	positional []value
	named      map[string]value
}

func (r *renderer) evalArguments(call *expr, s *scope) arguments {
	var args arguments
	for _, each := range call.arguments {
		given := r.eval(each.value, s)
		if each.name == "" {
			args.positional = append(args.positional, given)
			continue
		}
		r.spend(len(each.name)+4*stepCost, 1)
		if _, repeated := args.named[each.name]; repeated {
			r.unsupported("an argument twice")
		}
		if args.named == nil {
			args.named = map[string]value{}
		}
		args.named[each.name] = given
	}
	return args
}

// bind returns the arguments by the names of a function's parameters.
func (r *renderer) bind(args arguments, parameters ...string) map[string]value {
	given := map[string]value{}
	for i, name := range parameters {
		r.spend(len(name), 1)
		if i < len(args.positional) {
			given[name] = args.positional[i]
		} else if named, ok := args.named[name]; ok {
			given[name] = named
		}
	}
	if len(given) != len(args.positional)+len(args.named) {
		r.unsupported("arguments that we do not know")
	}
	return given
}

// positional returns between least and most arguments, none of them named. Those not given are nil.
func (r *renderer) positional(args arguments, least, most int) []value {
	if len(args.named) > 0 || len(args.positional) < least || len(args.positional) > most {
		r.unsupported("arguments that we do not know")
	}
	return append(args.positional, make([]value, most-len(args.positional))...)
}

func (r *renderer) call(e *expr, s *scope) value {
	callee := e.operands[0]
	if callee.kind == attributeExpr && !strings.HasPrefix(callee.name, "_") {
		subject := r.defined(r.eval(callee.operands[0], s))
		args := r.evalArguments(e, s)
		if entries, ok := subject.(dict); ok {
			return r.dictMethod(entries, callee.name, args)
		}
		if text, ok := subject.(string); ok {
			return r.textMethod(r.text(text), callee.name, args)
		}
		r.unsupported("the method " + callee.name)
	}
	function := r.eval(callee, s)
	args := r.evalArguments(e, s)
	switch function := r.defined(function).(type) {
	case macro:
		return r.callMacro(function, args)
	case rangeFunction:
		return r.callRange(args)
	}
	r.unsupported("a call of something that is no macro")
	return nil
}

func (r *renderer) callRange(args arguments) sequence {
	given := r.positional(args, 1, 2)
	start := 0
	end := r.integer(given[0])
	if len(args.positional) == 2 {
		start = end
		end = r.integer(given[1])
	}
	r.spend(end-start, stepCost)
	var numbers sequence
	for n := start; n < end; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}

func (r *renderer) dictMethod(entries dict, name string, args arguments) value {
	if name == "get" {
		given := r.positional(args, 1, 2)
		if found, ok := entries.values[r.text(given[0])]; ok {
			return found
		}
		return given[1]
	}
	if !slices.Contains([]string{"keys", "values", "items"}, name) {
		r.unsupported("the method " + name)
	}
	r.positional(args, 0, 0)
	view := sequence(r.iterate(entries))
	for i, key := range entries.keys {
		switch found := entries.values[r.text(key)]; name {
		case "values":
			view[i] = found
		case "items":
			view[i] = tuple{key, found}
		}
	}
	return view
}

func (r *renderer) textMethod(text, name string, args arguments) value {
	only := func() value { return r.positional(args, 1, 1)[0] }
	switch name {
	case "strip", "lstrip", "rstrip":
		return r.strip(text, name, r.positional(args, 0, 1)[0])
	case "upper", "lower":
		r.positional(args, 0, 0)
		return r.changeCase(text, name)
	case "replace":
		given := r.positional(args, 2, 3)
		count := -1
		if len(args.positional) == 3 {
			count = r.integer(given[2])
		}
		return r.replace(text, r.text(given[0]), r.text(given[1]), count)
	case "startswith":
		return strings.HasPrefix(text, r.text(only()))
	case "endswith":
		return strings.HasSuffix(text, r.text(only()))
	case "removeprefix":
		return strings.TrimPrefix(text, r.text(only()))
	case "removesuffix":
		return strings.TrimSuffix(text, r.text(only()))
	case "splitlines":
		r.positional(args, 0, 0)
		return r.listOf(r.splitLines(text))
	case "split":
		return r.listOf(r.split(text, r.bind(args, "sep", "maxsplit")))
	case "join":
		return r.join(only(), text, r.text)
	case "format":
		if len(args.named) == 0 {
			return r.fill(text, "{}", args.positional)
		}
	}
	r.unsupported("the method " + name)
	return nil
}

// strip removes the given characters, or blanks for None, from the ends that the method's name says.
func (r *renderer) strip(text, method string, characters value) string {
	unwanted := syntax.IsSpace
	if characters != nil {
		set := r.text(characters)
		r.spend(len(text), len(set))
		unwanted = func(c rune) bool { return strings.ContainsRune(set, c) }
	}
	if method != "rstrip" {
		text = strings.TrimLeftFunc(text, unwanted)
	}
	if method != "lstrip" {
		text = strings.TrimRightFunc(text, unwanted)
	}
	return text
}

// changeCase follows Unicode's full rules, as Python does: the upper case of ß is SS.
func (r *renderer) changeCase(text, to string) string {
	r.spend(len(text)+stepCost, 8)
	if to == "upper" {
		return cases.Upper(language.Und).String(text)
	}
	return cases.Lower(language.Und).String(text)
}

func (r *renderer) replace(text, old, replacement string, count int) string {
	r.spend(strings.Count(text, old), len(replacement)+1)
	return strings.Replace(text, old, replacement, count)
}

func (r *renderer) join(items value, separator string, textOf func(value) string) string {
	var parts []string
	for _, item := range r.iterate(items) {
		parts = append(parts, textOf(item))
	}
	r.spend(len(parts), len(separator))
	return strings.Join(parts, separator)
}

// splitLines is Python's str.splitlines, which knows more line ends than LF.
func (r *renderer) splitLines(text string) []string {
	var lines []string
	text = strings.ReplaceAll(text, "\r\n", "\n")
	start := 0
	for i, c := range text {
		if c < ' ' && strings.ContainsRune("\n\r\v\f\x1c\x1d\x1e", c) || c == '\u0085' || c == '\u2028' || c == '\u2029' {
			r.spend(1, stepCost)
			lines = append(lines, text[start:i])
			start = i + len(string(c))
		}
	}
	if start < len(text) {
		lines = append(lines, text[start:])
	}
	return lines
}

func (r *renderer) split(text string, given map[string]value) []string {
	limit := -1
	if written, ok := given["maxsplit"]; ok {
		limit = r.integer(written)
	}
	if given["sep"] != nil {
		separator := r.text(given["sep"])
		if separator == "" {
			r.unsupported("an empty separator")
		}
		r.spend(strings.Count(text, separator), stepCost)
		return strings.SplitN(text, separator, cmp.Or(max(limit, -1)+1, -1))
	}
	var words []string
	for {
		text = strings.TrimLeftFunc(text, syntax.IsSpace)
		if text == "" {
			return words
		}
		end := strings.IndexFunc(text, syntax.IsSpace)
		if end < 0 || len(words) == limit {
			return append(words, text)
		}
		r.spend(1, stepCost)
		words = append(words, text[:end])
		text = text[end:]
	}
}

func (r *renderer) percentFormat(format string, values value) string {
	several, ok := values.(tuple)
	if !ok {
		several = tuple{values}
	}
	return r.fill(r.text(format), "%s", several)
}

// fill replaces each slot of format, "%s" or "{}", with the next value. Any other directive is unsupported.
func (r *renderer) fill(format, slot string, values []value) string {
	special := strings.TrimSuffix(slot, "s")
	if strings.Count(format, slot) != len(values) || strings.ContainsAny(strings.ReplaceAll(format, slot, ""), special) {
		r.unsupported("a format other than " + slot + " for each value")
	}
	r.spend(len(values), stepCost)
	parts := strings.Split(format, slot)
	for i, each := range values {
		parts[i] += r.plain(each)
	}
	return strings.Join(parts, "")
}
