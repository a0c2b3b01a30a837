package prompt

import (
	"errors"
	"io"
	"strings"

	statements "github.com/nikolalohinski/gonja/v2/builtins/control_structures"
	"github.com/nikolalohinski/gonja/v2/exec"
	"github.com/nikolalohinski/gonja/v2/loaders"
	"github.com/nikolalohinski/gonja/v2/nodes"
	"github.com/nikolalohinski/gonja/v2/parser"

	"github.com/gym-prepare/gym/internal/syntax"
)

// maxGrowth is how much a template may add to an instruction.
const maxGrowth = syntax.MaxBytes

// oneText is a loader that has one template, and no disk.
type oneText string

func (t oneText) Read(string) (io.Reader, error)         { return strings.NewReader(string(t)), nil }
func (oneText) Resolve(path string) (string, error)      { return path, nil }
func (t oneText) Inherit(string) (loaders.Loader, error) { return t, nil }

type limited struct {
	to   io.Writer
	left int
}

func (l *limited) Write(chunk []byte) (int, error) {
	if l.left -= len(chunk); l.left < 0 {
		return 0, errors.New("it grows past the limit of 16 MiB")
	}
	return l.to.Write(chunk)
}

// maxSteps is how often the bodies of loops, macros and blocks may run in one rendering.
const maxSteps = 100_000

// effort counts the work of one rendering. A body that calls itself for ever
// would otherwise overflow the stack, which no recover can catch.
type effort struct{ depth, steps int }

// bound makes a statement count the runs of its body.
func (e *effort) bound(parse parser.ControlStructureParser) parser.ControlStructureParser {
	return func(body, args *parser.Parser) (nodes.ControlStructure, error) {
		name := args.Current().Val
		parsed, err := parse(body, args)
		if err != nil {
			return nil, err
		}
		switch statement := parsed.(type) {
		case *statements.MacroControlStructure:
			e.count(statement.Wrapper)
		case *statements.ForControlStructure:
			e.count(statement.BodyWrapper)
		case *statements.CallControlStructure:
			e.count(statement.Body)
		case *statements.BlockControlStructure:
			e.count(body.Template.Blocks[name])
		}
		return parsed, nil
	}
}

func (e *effort) count(body *nodes.Wrapper) {
	body.Nodes = []nodes.Node{&nodes.ControlStructureBlock{Location: body.Location, ControlStructure: countedBody{*body, e}}}
}

type countedBody struct {
	nodes.Wrapper
	effort *effort
}

// Execute panics past a limit, since the library drops the errors of some bodies.
func (b countedBody) Execute(r *exec.Renderer, _ *nodes.ControlStructureBlock) error {
	defer func() { b.effort.depth-- }()
	b.effort.steps++
	if b.effort.depth++; b.effort.depth > syntax.MaxDepth {
		panic("a macro, loop or block calls itself without end")
	}
	if b.effort.steps > maxSteps {
		panic("its loops and macros run past the limit of 100,000 steps")
	}
	return nodes.Walk(r, &b.Wrapper)
}
