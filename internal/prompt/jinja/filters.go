package jinja

import (
	"fmt"
	"slices"
	"strings"
)

// All the filters and tests of Jinja2 3.1, whether we render them or not.
var (
	filterNames = strings.Fields(`abs attr batch capitalize center count d default dictsort e escape filesizeformat first float
		forceescape format groupby indent int items join last length list lower map max min pprint random reject
		rejectattr replace reverse round safe select selectattr slice sort string striptags sum title tojson trim
		truncate unique upper urlencode urlize wordcount wordwrap xmlattr`)
	testNames = strings.Fields(`boolean callable defined divisibleby eq equalto escaped even false filter float ge greaterthan
		gt in integer iterable le lessthan lower lt mapping ne none number odd sameas sequence string test true
		undefined upper`)
)

// missingFromJinja returns the error for a filter or test that Jinja2 lacks, else nil.
func missingFromJinja(applied *expr) *Error {
	what := "filter"
	known := filterNames
	if applied.kind == testExpr {
		what = "test"
		known = testNames
	}
	if slices.Contains(known, applied.name) {
		return nil
	}
	message := fmt.Sprintf("Jinja has no %s %q", what, applied.name)
	return &Error{Kind: Invalid, Line: applied.line, Message: message}
}

func (r *renderer) filter(name string, subject value, args arguments) value {
	switch name {
	case "default", "d":
		return r.orDefault(subject, r.bind(args, "default_value", "boolean"))
	case "trim":
		return r.strip(r.plain(subject), "strip", r.bind(args, "chars")["chars"])
	case "indent":
		return r.indent(r.text(r.defined(subject)), r.bind(args, "width", "first", "blank"))
	case "format":
		return r.fill(r.plain(subject), "%s", r.positional(args, 0, len(args.positional)))
	case "replace":
		return r.textMethod(r.plain(subject), name, args)
	case "join":
		separator := ""
		if given, ok := r.bind(args, "d")["d"]; ok {
			separator = r.plain(given)
		}
		return r.join(subject, separator, r.plain)
	}
	if len(args.positional)+len(args.named) > 0 {
		r.unsupported("the filter " + name)
	}
	return r.filterWithoutArguments(name, subject)
}

var escapeHTML = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", `"`, "&#34;", "'", "&#39;")

func (r *renderer) filterWithoutArguments(name string, subject value) value {
	switch name {
	case "upper", "lower":
		return r.changeCase(r.plain(subject), name)
	case "string":
		return r.plain(subject)
	case "safe":
		return printOnly(r.plain(subject))
	case "escape", "e":
		text := r.plain(subject)
		r.spend(len(text), len("&amp;"))
		return printOnly(escapeHTML.Replace(text))
	case "length", "count":
		return r.length(subject)
	case "list":
		return list(r.iterate(subject))
	case "first":
		return r.index(list(r.iterate(subject)), 0)
	case "last":
		return r.index(list(r.iterate(subject)), -1)
	}
	r.unsupported("the filter " + name)
	return nil
}

func (r *renderer) orDefault(subject value, given map[string]value) value {
	if _, isPrintOnly := subject.(printOnly); isPrintOnly {
		r.unsupported("a default for escaped or missing text")
	}
	_, missing := subject.(undefined)
	if !missing && (!r.truth(given["boolean"]) || r.truth(subject)) {
		return subject
	}
	if fallback, ok := given["default_value"]; ok {
		return fallback
	}
	return ""
}

func (r *renderer) indent(text string, given map[string]value) string {
	margin := "    "
	if width, ok := given["width"]; ok {
		margin, ok = width.(string)
		if !ok {
			margin = r.text(r.binary("*", " ", width))
		}
	}
	first := r.truth(given["first"])
	blanks := r.truth(given["blank"])
	lines := r.splitLines(text + "\n")
	r.spend(len(lines), len(margin))
	for i, line := range lines {
		if i == 0 && first || i > 0 && (blanks || line != "") {
			lines[i] = margin + line
		}
	}
	return strings.Join(lines, "\n")
}

func (r *renderer) test(name string, subject value, args arguments) bool {
	_, isPrintOnly := subject.(printOnly)
	if isPrintOnly || len(args.positional)+len(args.named) > 0 {
		r.unsupported("the test " + name)
	}
	switch name {
	case "defined", "undefined":
		_, missing := subject.(undefined)
		return missing == (name == "undefined")
	case "none":
		return subject == nil
	case "string":
		_, isText := subject.(string)
		return isText
	case "even", "odd":
		isEven := r.integer(r.defined(subject))%2 == 0
		return isEven == (name == "even")
	}
	r.unsupported("the test " + name)
	return false
}
