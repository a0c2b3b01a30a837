// Package dockerfile tells how Gym would run a task's Dockerfile, and what a
// build of one needs from its context.
package dockerfile

import (
	"encoding/json"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// Mode is how Gym gets a task's image from its Dockerfile.
type Mode string

// The modes.
const (
	Pull    Mode = "pull"    // run the base image
	Overlay Mode = "overlay" // run the base image, then the RUN lines at episode start
	Build   Mode = "build"
)

// File is a Dockerfile as Gym's own reader sees it. That reader is simpler
// than Docker's, and it alone decides the mode.
type File struct {
	Mode Mode
	// Why says what calls for a build, and WhyPos where.
	Why    string
	WhyPos source.Pos
	// Base is the FROM image, if Gym records it.
	Base    string
	BasePos source.Pos

	text *source.File
	// lines holds every instruction, and escapes is set if a directive changes the escape character.
	lines   []line
	escapes bool
	// plain is set if the text has only printable ASCII, tabs and LF.
	plain bool

	clearsEntrypoint bool
	// instructions are the ENV, WORKDIR, USER and RUN lines, in order. An ENV line gives one for each of its keys.
	instructions []instruction
}

type instruction struct {
	line
	key, value string // key is set for ENV alone; value is not yet expanded
}

// line is an instruction with its continuations joined.
type line struct {
	name, arguments string
	pos             source.Pos
}

// Read cuts a Dockerfile into instructions, and finds its mode.
func Read(file *source.File) *File {
	file.AllowQuotes()
	plain := isPlain(file.Text)
	lines, escapes := logicalLines(file, plain)
	for _, each := range lines {
		if each.name == "ENV" {
			file.KeepPrivate(each.pos.Line)
		}
	}
	f := classify(file, lines, escapes)
	f.text = file
	f.lines = lines
	f.escapes = escapes
	f.plain = plain
	return f
}

func classify(file *source.File, lines []line, escapes bool) *File {
	f := &File{Mode: Pull}
	start := source.Pos{File: file, Line: 1, Column: 1}
	switch {
	case strings.HasPrefix(file.Text, source.BOM):
		return needsBuild(start, "starts with a BOM (byte-order mark), which hides its first line from Gym")
	case escapes:
		return needsBuild(start, "has an escape directive")
	case len(lines) == 0:
		return needsBuild(start, "has no FROM")
	case lines[0].name != "FROM":
		return needsBuild(lines[0].pos, "does not start with FROM")
	}
	from := strings.FieldsFunc(lines[0].arguments, syntax.IsSpace)
	if len(from) == 0 || strings.HasPrefix(from[0], "--") || strings.Contains(from[0], "$") || len(from) > 1 && !strings.EqualFold(from[1], "AS") {
		return needsBuild(lines[0].pos, "has a FROM with a flag, a variable or more than an image")
	}
	f.Base, f.BasePos = from[0], wordPos(file, lines[0].pos.Line, from[0])
	for _, each := range lines[1:] {
		if why := f.add(each); why != "" {
			return needsBuild(each.pos, why)
		}
	}
	// Gym meets an expansion only after it has recorded the base, so Base stays.
	for _, each := range f.instructions {
		if !expandsSimply(each.value) {
			f.Mode, f.Why, f.WhyPos = Build, "has a ${...} that Gym cannot expand", each.pos
			break
		}
	}
	return f
}

func needsBuild(pos source.Pos, why string) *File { return &File{Mode: Build, Why: why, WhyPos: pos} }

// wordPos returns the place of an instruction's argument, or the line's start if it is on a later line.
func wordPos(file *source.File, line int, word string) source.Pos {
	// Separators become blanks, so that "app" is not found in "--chown=app".
	text := separators.Replace(file.Line(line)) + " "
	before, _, found := strings.Cut(text, " "+word+" ")
	if !found {
		return source.Pos{File: file, Line: line, Column: 1}
	}
	return source.Pos{File: file, Line: line, Column: utf8.RuneCountInString(strings.TrimPrefix(before, source.BOM)) + 2}
}

var separators = strings.NewReplacer("\t", " ", `"`, " ", `\`, " ")

// add takes in an instruction after FROM, or says why it calls for a build.
func (f *File) add(each line) (why string) {
	switch each.name {
	case "LABEL":
	case "ENTRYPOINT", "CMD":
		if list, ok := jsonList(each.arguments); !ok || len(list) > 0 {
			return "has " + each.name
		}
		f.clearsEntrypoint = f.clearsEntrypoint || each.name == "ENTRYPOINT"
	case "WORKDIR", "USER":
		if each.arguments == "" {
			return "has an empty " + each.name
		}
		f.instructions = append(f.instructions, instruction{line: each, value: each.arguments})
	case "ENV":
		if !f.addEnv(each) {
			return "has an ENV that is not KEY=value or KEY value"
		}
	case "RUN":
		if !runsInSandbox(each.arguments) {
			return "has a RUN with a flag, a heredoc or no command"
		}
		f.Mode = Overlay
		f.instructions = append(f.instructions, instruction{line: each})
	case "FROM":
		return "has several stages"
	case "COPY", "ADD", "ARG", "EXPOSE", "HEALTHCHECK", "VOLUME", "SHELL", "STOPSIGNAL", "ONBUILD", "MAINTAINER":
		return "has " + each.name
	default:
		return "has an instruction that Gym does not know"
	}
	return ""
}

func (f *File) addEnv(each line) bool {
	words := shellWords(each.arguments)
	if len(words) == 0 || !strings.Contains(words[0], "=") {
		key, value := cutWord(each.arguments, isBlank)
		f.instructions = append(f.instructions, instruction{each, key, value})
		return value != ""
	}
	for _, word := range words {
		key, value, found := strings.Cut(word, "=")
		if !found || key == "" {
			return false
		}
		f.instructions = append(f.instructions, instruction{each, key, value})
	}
	return true
}

// pythonNumbers replaces NaN and the other constants that only Python's JSON reader accepts with a value that Go's
// accepts too.
var pythonNumbers = strings.NewReplacer("NaN", `{}`, "-Infinity", `{}`, "Infinity", `{}`)

// jsonList returns the items of a JSON list. They serve to tell strings from other values, and for nothing else.
func jsonList(text string) (list []json.RawMessage, ok bool) {
	ok = strings.HasPrefix(text, "[") && json.Unmarshal([]byte(pythonNumbers.Replace(text)), &list) == nil
	return list, ok
}

func runsInSandbox(arguments string) bool {
	if list, ok := jsonList(arguments); ok {
		return len(list) > 0 && !slices.ContainsFunc(list, func(item json.RawMessage) bool { return item[0] != '"' })
	}
	return arguments != "" && !strings.HasPrefix(arguments, "--") && !hasHeredoc(arguments)
}

var simpleExpansion = lazyregexp.New(`^\$\{[A-Za-z_][A-Za-z0-9_]*(\}|:?[-+])`)

// expandsSimply reports whether each ${...} in a word is closed, named, and at most has a default or an alternative.
// Gym does not look into a default that it does not use, and PATH is the one variable that is sure to be set.
func expandsSimply(word string) bool {
	if !strings.Contains(word, "${") {
		return true
	}
	simple, depth := true, 0
	// unusedFrom is the depth of the default that is being passed over, or 0.
	unusedFrom := 0
	scanWords(word, func(i int, quote byte) {
		rest := word[i:]
		switch {
		case quote != '\'' && strings.HasPrefix(rest, "${"):
			depth++
			if unusedFrom > 0 {
				return
			}
			simple = simple && simpleExpansion.MatchString(rest)
			if strings.HasPrefix(rest, "${PATH:-") || strings.HasPrefix(rest, "${PATH-") {
				unusedFrom = depth
			}
		case word[i] == '}' && depth > 0:
			if depth == unusedFrom {
				unusedFrom = 0
			}
			depth--
		}
	})
	return simple && depth == 0
}
