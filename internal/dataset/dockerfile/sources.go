package dockerfile

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// Needs is what a build is sure to need. What is in doubt is left out: the builder will say if it is missing.
type Needs struct {
	Sources []Source
	// Bases are the images that FROM and --from name, each once.
	Bases []Word
	// Strays are the first words of lines that are no instruction. Of several such lines in a row, only the first is listed.
	Strays []Word
}

// Word is a word of a Dockerfile.
type Word struct {
	Text string
	Pos  source.Pos
}

// Source is a path that COPY or ADD takes from the build context.
type Source struct {
	Instruction string
	Written     string
	// Path is clean and relative to the context, which ".." cannot leave.
	Path string
	Pos  source.Pos
}

type stage struct {
	name string
	// drawsOn holds the stages and images that it names, with their variables put in.
	drawsOn []Word
	sources []Source
}

var (
	frontend  = lazyregexp.New(`(?i)^\x{FEFF}?(?:\s*#.*\n)*?\s*#\s*syntax\s*=\s*(\S+)`)
	fromStage = lazyregexp.New(`(?i)(?:^--|[=,])from=([^,]+)`)
)

// Needs returns what a build of target needs, given its arguments as NAME=value.
func (f *File) Needs(target string, args []string) Needs {
	file := f.text
	if hasCustomFrontend(file.Text) {
		return Needs{}
	}
	statements, escape := f.statements()
	needs := Needs{Strays: findStrays(file, statements)}
	// A stray line may be anything, such as part of a script, and so may the lines around it.
	if len(needs.Strays) == 0 {
		given := map[string]string{}
		for _, arg := range args {
			name, value, _ := strings.Cut(arg, "=")
			given[name] = value
		}
		needs.collect(readStages(file, statements, NewScope(escape, given)), target)
	}
	return needs
}

// hasCustomFrontend reports whether a syntax directive hands the file to another program than Docker's own.
func hasCustomFrontend(text string) bool {
	if !strings.Contains(text, "#") {
		return false
	}
	match := frontend.FindStringSubmatch(text)
	return match != nil && !strings.Contains(match[1], "docker/dockerfile")
}

func findStrays(file *source.File, instructions []statement) []Word {
	var strays []Word
	afterStray := false
	for _, instruction := range instructions {
		known := isInstruction(instruction.name)
		if !known && !afterStray {
			strays = append(strays, Word{instruction.name, source.Pos{File: file, Line: instruction.line, Column: 1}})
		}
		afterStray = !known
	}
	return strays
}

// collect goes through the stages that target depends on. Builders skip the others.
func (n *Needs) collect(stages []stage, target string) {
	byName := map[string]int{}
	for i, each := range stages {
		byName[each.name] = i
		byName[strconv.Itoa(i)] = i
	}
	byName[""] = len(stages) - 1
	last, found := byName[strings.ToLower(target)]
	needed := map[int]bool{last: found}
	listed := map[string]bool{"scratch": true}
	for i, each := range slices.Backward(stages) {
		if !needed[i] {
			continue
		}
		n.Sources = append(n.Sources, each.sources...)
		for j, name := range each.drawsOn {
			other, isStage := byName[strings.ToLower(name.Text)]
			// FROM sees only the stages above it, so "FROM redis AS redis" names an image.
			isFrom := j == 0
			switch {
			case name.Text == "":
			case isStage && (other < i || !isFrom):
				needed[other] = true
			case !listed[name.Text]:
				listed[name.Text] = true
				n.Bases = append(n.Bases, name)
			}
		}
	}
	slices.SortStableFunc(n.Bases, func(a, b Word) int { return a.Pos.Line - b.Pos.Line })
}

func readStages(file *source.File, instructions []statement, globals *Scope) []stage {
	var stages []stage
	for _, instruction := range instructions {
		words := instruction.words
		switch name := strings.ToUpper(instruction.name); {
		case name == "FROM" && len(words) > 0:
			base, sure := globals.Expand(words[0])
			if !sure {
				base = ""
			}
			next := stage{drawsOn: []Word{{base, wordPos(file, instruction.line, words[0])}}}
			if len(words) == 3 {
				next.name = strings.ToLower(words[2])
			}
			stages = append(stages, next)
		case len(stages) > 0:
			stages[len(stages)-1].read(file, instruction)
		case name == "ARG":
			globals.Declare(words)
		}
	}
	return stages
}

// read notes what an instruction takes from the context, from other stages and from images.
func (s *stage) read(file *source.File, instruction statement) {
	words := instruction.words
	name := strings.ToUpper(instruction.name)
	fromContext := name == "COPY" || name == "ADD"
	for _, flag := range instruction.flags {
		match := fromStage.FindStringSubmatch(flag)
		if match == nil {
			continue
		}
		fromContext = false
		if !strings.Contains(match[1], "$") {
			s.drawsOn = append(s.drawsOn, Word{match[1], source.Pos{File: file, Line: instruction.line, Column: 1}})
		}
	}
	// Quotes and escapes may join words, so a line that has any is not judged.
	if !fromContext || len(words) < 2 || strings.ContainsAny(strings.Join(words, ""), quoting+"`") {
		return
	}
	places := wordPlaces(file, instruction.line, words)
	for i, word := range words[:len(words)-1] {
		if isLiteral(word) {
			s.sources = append(s.sources, Source{name, word, cmp.Or(path.Clean("/" + word)[1:], "."), places[i]})
		}
	}
}

// wordPlaces is wordPos for all the words of an instruction, in one pass over its line.
func wordPlaces(file *source.File, line int, words []string) []source.Pos {
	rest := separators.Replace(strings.TrimPrefix(file.Line(line), source.BOM)) + " "
	column := 1
	places := make([]source.Pos, len(words))
	for i, word := range words {
		places[i] = source.Pos{File: file, Line: line, Column: 1}
		before, _, found := strings.Cut(rest, " "+word+" ")
		if !found {
			rest = "" // the other words are on later lines too
			continue
		}
		column += utf8.RuneCountInString(before) + 1
		places[i].Column = column
		column += utf8.RuneCountInString(word)
		rest = rest[len(before)+1+len(word):]
	}
	return places
}

func isLiteral(word string) bool {
	isRemote := strings.Contains(word, "://") || strings.HasPrefix(word, "git@")
	return !isRemote && !strings.ContainsAny(word, "*?[$") && !strings.Contains(word, "<<")
}
