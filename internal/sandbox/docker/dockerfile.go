package docker

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/gym-prepare/gym/registry"
)

// dockerfile is a Dockerfile's text, and what in it would make a builder reach out.
type dockerfile struct {
	lines []string
	bases []base
	// downloads is set if an ADD line names a URL.
	downloads  bool
	hasHeredoc bool
}

// base is one use of an image that is not a stage of the file itself.
type base struct {
	// reference has its variables expanded.
	reference   string
	instruction *parser.Node
	// written is the text to replace in a from= flag. It is empty for a FROM line.
	written string
}

var fromFlag = regexp.MustCompile(`(?:^--|[=,])from=([^,]+)`)

func parseDockerfile(text string, args map[string]string, platform registry.Platform) (*dockerfile, error) {
	text = strings.TrimPrefix(text, "\ufeff")
	parsed, err := parser.Parse(strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	file := &dockerfile{lines: strings.Split(text, "\n")}
	if err := file.dropFrontend(text); err != nil {
		return nil, err
	}
	scope := newFromScope(parsed.EscapeToken, args, platform)
	for _, instruction := range parsed.AST.Children {
		file.hasHeredoc = file.hasHeredoc || len(instruction.Heredocs) > 0
		if err := file.read(instruction, scope); err != nil {
			return nil, fmt.Errorf("line %d: %w", instruction.StartLine, err)
		}
	}
	// A flag may name a stage that comes later.
	file.bases = slices.DeleteFunc(file.bases, func(b base) bool { return b.written != "" && scope.isStage(b.reference) })
	return file, nil
}

// dropFrontend takes out a syntax line, for which BuildKit would pull an image. The engine's own reader does the work.
func (f *dockerfile) dropFrontend(text string) error {
	frontend, _, places, found := parser.DetectSyntax([]byte(text))
	if !found {
		return nil
	}
	if !strings.Contains(frontend, "docker/dockerfile") || len(places) == 0 {
		return unavailable(errors.New("its syntax line asks for a builder of its own"))
	}
	f.lines[places[0].Start.Line-1] = "#"
	return nil
}

func (f *dockerfile) read(instruction *parser.Node, scope *fromScope) error {
	words := wordsOf(instruction)
	switch name := strings.ToUpper(instruction.Value); {
	case name == "ARG" && !scope.inStage:
		return scope.declare(words)
	case name == "FROM" && len(words) > 0:
		reference, err := scope.expand(words[0])
		if err != nil {
			return err
		}
		if !scope.isStage(reference) {
			f.bases = append(f.bases, base{reference: reference, instruction: instruction})
		}
		scope.inStage = true
		if len(words) == 3 {
			scope.stages[strings.ToLower(words[2])] = true
		}
	case name == "ADD":
		f.downloads = f.downloads || slices.ContainsFunc(words, isURL)
	}
	for _, flag := range instruction.Flags {
		if strings.EqualFold(flag, "--network=host") || strings.EqualFold(flag, "--security=insecure") {
			return unavailable(fmt.Errorf("a trial does not grant RUN %s", flag))
		}
		if match := fromFlag.FindStringSubmatch(flag); match != nil {
			reference, err := scope.expand(match[1])
			if err != nil {
				return err
			}
			f.bases = append(f.bases, base{reference: reference, instruction: instruction, written: match[1]})
		}
	}
	return nil
}

func isURL(word string) bool { return strings.Contains(word, "://") || strings.HasPrefix(word, "git@") }

func wordsOf(instruction *parser.Node) []string {
	var words []string
	for word := instruction.Next; word != nil; word = word.Next {
		words = append(words, word.Value)
	}
	return words
}

// withBases returns the text with each base under the name that find gives it. Every line keeps its number.
func (f *dockerfile) withBases(find func(reference string) (string, error)) (string, error) {
	for _, b := range f.bases {
		if _, err := registry.ParseReference(b.reference); err != nil {
			return "", fmt.Errorf("line %d names no valid image: %w", b.instruction.StartLine, err)
		}
		name, err := find(b.reference)
		if err != nil {
			return "", err
		}
		lines := f.lines[b.instruction.StartLine-1 : b.instruction.EndLine]
		if b.written == "" {
			// A --platform flag goes too, since the base is held for one platform only.
			clear(lines)
			lines[0] = strings.Join(append([]string{"FROM", name}, wordsOf(b.instruction)[1:]...), " ")
			continue
		}
		flag := regexp.MustCompile(`from=["']?` + regexp.QuoteMeta(b.written) + `["']?([,\s\\]|$)`)
		for i, line := range lines {
			lines[i] = flag.ReplaceAllString(line, "from="+name+"${1}")
		}
	}
	return strings.Join(f.lines, "\n"), nil
}

// fromScope is what the name of a base is read against.
type fromScope struct {
	lexer *shell.Lex
	// args are the build's. variables holds the values of the ARG lines before the first FROM.
	args      map[string]string
	variables variables
	stages    map[string]bool
	inStage   bool
}

func newFromScope(escape rune, args map[string]string, platform registry.Platform) *fromScope {
	known := variables{}
	for _, prefix := range []string{"TARGET", "BUILD"} {
		known[prefix+"PLATFORM"] = platform.String()
		known[prefix+"OS"] = platform.OS
		known[prefix+"ARCH"] = platform.Arch
		known[prefix+"VARIANT"] = platform.Variant
	}
	return &fromScope{lexer: shell.NewLex(escape), args: args, variables: known, stages: map[string]bool{"scratch": true}}
}

func (s *fromScope) declare(words []string) error {
	for _, word := range words {
		name, fallback, hasFallback := strings.Cut(word, "=")
		if given, ok := s.args[name]; ok {
			s.variables[name] = given
		} else if hasFallback {
			value, err := s.expand(fallback)
			if err != nil {
				return err
			}
			s.variables[name] = value
		}
	}
	return nil
}

// maxExpanded stops ARG lines that double each other's values.
const maxExpanded = 4096

func (s *fromScope) expand(word string) (string, error) {
	value, _, err := s.lexer.ProcessWord(word, s.variables)
	return value[:min(len(value), maxExpanded)], err
}

func (s *fromScope) isStage(name string) bool {
	_, err := strconv.Atoi(name)
	return err == nil || s.stages[strings.ToLower(name)]
}

// variables is a shell.EnvGetter.
type variables map[string]string

func (v variables) Get(name string) (string, bool) {
	value, ok := v[name]
	return value, ok
}

func (v variables) Keys() []string { return slices.Collect(maps.Keys(v)) }
