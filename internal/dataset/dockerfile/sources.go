package dockerfile

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"github.com/gym-prepare/gym/internal/syntax/source"
)

// Source is a path that COPY or ADD takes from the build context.
type Source struct {
	Instruction, Written string
	// Path is clean and relative to the context, which ".." cannot leave.
	Path string
	Pos  source.Pos
}

type stage struct {
	name    string
	needs   []string
	sources []Source
}

var (
	frontend  = regexp.MustCompile(`(?im)^#\s*syntax\s*=\s*(\S+)`)
	fromStage = regexp.MustCompile(`(?i)(?:^--|[=,])from=([^,]+)`)
)

// Sources returns the literal sources that a build of target is sure to need.
// When in doubt it leaves one out: the builder will say if it is missing.
func Sources(file *source.File, target string) []Source {
	if custom := frontend.FindStringSubmatch(file.Text); custom != nil && !strings.Contains(custom[1], "docker/dockerfile") {
		return nil
	}
	parsed, err := parser.Parse(strings.NewReader(file.Text))
	if err != nil {
		return nil
	}
	file.AllowQuotes()
	stages, byName := readStages(file, parsed.AST.Children), map[string]int{}
	for i, each := range stages {
		byName[each.name], byName[strconv.Itoa(i)] = i, i
	}
	last, found := byName[strings.ToLower(target)]
	if target == "" {
		last, found = len(stages)-1, len(stages) > 0
	}
	// Builders skip the stages that the target does not depend on.
	needed := map[int]bool{last: found}
	var sources []Source
	for i, each := range slices.Backward(stages) {
		if !needed[i] {
			continue
		}
		sources = append(sources, each.sources...)
		for _, name := range each.needs {
			if other, ok := byName[strings.ToLower(name)]; ok {
				needed[other] = true
			}
		}
	}
	return sources
}

func readStages(file *source.File, instructions []*parser.Node) []stage {
	var stages []stage
	for _, instruction := range instructions {
		var words []string
		for word := instruction.Next; word != nil; word = word.Next {
			words = append(words, word.Value)
		}
		name := strings.ToUpper(instruction.Value)
		if name == "FROM" && len(words) > 0 {
			stages = append(stages, stage{needs: words[:1]})
			if len(words) == 3 {
				stages[len(stages)-1].name = strings.ToLower(words[2])
			}
		}
		if len(stages) == 0 {
			continue
		}
		current, fromContext := &stages[len(stages)-1], name == "COPY" || name == "ADD"
		for _, flag := range instruction.Flags {
			if match := fromStage.FindStringSubmatch(flag); match != nil {
				current.needs, fromContext = append(current.needs, match[1]), false
			}
		}
		// Quotes and escapes may join words, so one of them puts the whole line in doubt.
		if !fromContext || len(words) < 2 || strings.ContainsAny(strings.Join(words, ""), "\"'\\`") {
			continue
		}
		for _, word := range words[:len(words)-1] {
			if isLiteral(word) {
				pos := wordPos(file, instruction.StartLine, word)
				current.sources = append(current.sources, Source{name, word, path.Join(".", path.Clean("/"+word)), pos})
			}
		}
	}
	return stages
}

func isLiteral(word string) bool {
	return !strings.ContainsAny(word, "*?[$") && !strings.Contains(word, "://") && !strings.Contains(word, "<<") && !strings.HasPrefix(word, "git@")
}
