package dockerfile

import (
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/command"
	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"github.com/gym-prepare/gym/internal/syntax/source"
)

// statement is an instruction as a builder reads it.
type statement struct {
	// name is as it was written.
	name  string
	line  int
	flags []string
	// words may be left out for an instruction other than FROM, ARG, COPY and ADD.
	words []string
}

// statements returns the instructions and the escape character, or none if a builder cannot parse the file.
func (f *File) statements() ([]statement, rune) {
	// BuildKit's parser takes longer than all other checks of a task together, so it gets only the files that need it.
	statements, ok := f.splitAtBlanks()
	if ok {
		return statements, parser.DefaultEscapeToken
	}
	return parseWithBuildKit(f.text)
}

func parseWithBuildKit(file *source.File) ([]statement, rune) {
	parsed, err := parser.Parse(strings.NewReader(file.Text))
	if err != nil {
		return nil, parser.DefaultEscapeToken
	}
	statements := make([]statement, len(parsed.AST.Children))
	for i, node := range parsed.AST.Children {
		statements[i] = statement{name: node.Value, line: node.StartLine, flags: node.Flags, words: Words(node)}
	}
	return statements, parsed.EscapeToken
}

// Words returns the arguments of an instruction.
func Words(instruction *parser.Node) []string {
	var words []string
	for word := instruction.Next; word != nil; word = word.Next {
		words = append(words, word.Value)
	}
	return words
}

// splitAtBlanks reads a file whose lines a builder joins as Gym does, and
// whose flags and paths have no quotes. It returns false for any other.
func (f *File) splitAtBlanks() ([]statement, bool) {
	if f.escapes || !f.plain || strings.Contains(f.text.Text, "<<") || strings.Contains(f.text.Text, `\\`) {
		return nil, false
	}
	statements := make([]statement, len(f.lines))
	for i, each := range f.lines {
		next := statement{name: each.name, line: each.pos.Line}
		rest := each.arguments
		for strings.HasPrefix(rest, "--") {
			var flag string
			flag, rest = cutWord(rest, isBlank)
			if flag == "--" || strings.ContainsAny(flag, quoting) {
				return nil, false
			}
			next.flags = append(next.flags, flag)
		}
		switch each.name {
		case "FROM", "ARG", "COPY", "ADD":
			if strings.ContainsAny(rest, quoting+"[") {
				return nil, false
			}
			next.words = strings.Fields(rest)
		case "RUN":
		default:
			if !isInstruction(each.name) {
				return nil, false
			}
		}
		statements[i] = next
	}
	return statements, true
}

const quoting = `"'\`

// instructionNames holds the names of the instructions in upper case, as nearly all files write them.
var instructionNames = func() map[string]bool {
	names := map[string]bool{}
	for name := range command.Commands {
		names[strings.ToUpper(name)] = true
	}
	return names
}()

func isInstruction(name string) bool { return instructionNames[strings.ToUpper(name)] }
