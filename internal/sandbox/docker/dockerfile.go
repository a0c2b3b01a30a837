package docker

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"github.com/gym-prepare/gym/internal/dataset/dockerfile"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/registry"
)

// buildFile is a Dockerfile's text, and the images that it uses.
type buildFile struct {
	lines      []string
	bases      []base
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

var fromFlag = lazyregexp.New(`(?:^--|[=,])from=([^,]+)`)

func parseDockerfile(text string, args map[string]string, platform registry.Platform) (*buildFile, error) {
	text = strings.TrimPrefix(text, "\ufeff")
	parsed, err := parser.Parse(strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	file := &buildFile{lines: strings.Split(text, "\n")}
	if err := file.dropFrontend(text); err != nil {
		return nil, err
	}
	scope := &fromScope{Scope: dockerfile.NewScope(parsed.EscapeToken, args), stages: map[string]bool{"scratch": true}}
	scope.DeclarePlatform(platform)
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

// dropFrontend blanks a syntax line, for which BuildKit would pull an image. The engine's built-in frontend is used instead.
func (f *buildFile) dropFrontend(text string) error {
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

func (f *buildFile) read(instruction *parser.Node, scope *fromScope) error {
	words := dockerfile.Words(instruction)
	switch name := strings.ToUpper(instruction.Value); {
	case name == "ARG" && !scope.inStage:
		scope.Declare(words)
	case name == "FROM" && len(words) > 0:
		reference, _ := scope.Expand(words[0]) // as in a build, what is not declared is empty
		if !scope.isStage(reference) {
			f.bases = append(f.bases, base{reference: reference, instruction: instruction})
		}
		scope.inStage = true
		if len(words) == 3 {
			scope.stages[strings.ToLower(words[2])] = true
		}
	}
	for _, flag := range instruction.Flags {
		if strings.EqualFold(flag, "--network=host") || strings.EqualFold(flag, "--security=insecure") {
			return unavailable(fmt.Errorf("a trial does not grant RUN %s", flag))
		}
		if isOptionalSecret(flag) {
			lines := f.lines[instruction.StartLine-1 : instruction.EndLine]
			at := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, flag) })
			if at >= 0 {
				lines[at] = strings.Replace(lines[at], flag, "", 1)
			}
		}
		if match := fromFlag.FindStringSubmatch(flag); match != nil {
			reference, _ := scope.Expand(match[1])
			f.bases = append(f.bases, base{reference: reference, instruction: instruction, written: match[1]})
		}
	}
	return nil
}

// isOptionalSecret reports whether a flag mounts a secret or an SSH agent that the line can do without.
// No build is given one, and BuildKit would fail for want of a client to ask.
func isOptionalSecret(flag string) bool {
	mount, isMount := strings.CutPrefix(strings.ToLower(flag), "--mount=")
	has := func(option string) bool { return slices.Contains(strings.Split(mount, ","), option) }
	return isMount && (has("type=secret") || has("type=ssh")) && !has("required") && !has("required=true")
}

// withBases returns the text with each base under the name that find gives it. Every line keeps its number.
func (f *buildFile) withBases(find func(reference string) (string, error)) (string, error) {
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
			lines[0] = strings.Join(append([]string{"FROM", name}, dockerfile.Words(b.instruction)[1:]...), " ")
			continue
		}
		flag := regexp.MustCompile(`from=["']?` + regexp.QuoteMeta(b.written) + `["']?([,\s\\]|$)`)
		for i, line := range lines {
			lines[i] = flag.ReplaceAllString(line, "from="+name+"${1}")
		}
	}
	return strings.Join(f.lines, "\n"), nil
}

// fromScope holds the variables and stage names that are needed to resolve the name of a base image.
type fromScope struct {
	*dockerfile.Scope
	stages  map[string]bool
	inStage bool
}

func (s *fromScope) isStage(name string) bool {
	_, err := strconv.Atoi(name)
	return err == nil || s.stages[strings.ToLower(name)]
}
