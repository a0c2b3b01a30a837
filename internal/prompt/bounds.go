package prompt

import (
	"errors"
	"io"
	"strings"

	"github.com/nikolalohinski/gonja/v2/exec"
	"github.com/nikolalohinski/gonja/v2/loaders"
	"github.com/nikolalohinski/gonja/v2/nodes"
	"github.com/nikolalohinski/gonja/v2/parser"

	"github.com/gym-prepare/gym/internal/doc"
)

// maxGrowth is how much a template may add to an instruction.
const maxGrowth = doc.MaxBytes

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

// bounded makes macros count their depth. One that calls itself for ever would
// otherwise overflow the stack, which no recover can catch.
func bounded(parse parser.ControlStructureParser) parser.ControlStructureParser {
	depth := 0
	return func(body, args *parser.Parser) (nodes.ControlStructure, error) {
		name := args.Current().Val
		macro, err := parse(body, args)
		if err != nil {
			return nil, err
		}
		return boundedMacro{macro.(exec.ControlStructure), name, &depth}, nil
	}
}

type boundedMacro struct {
	exec.ControlStructure
	name  string
	depth *int
}

func (m boundedMacro) Execute(r *exec.Renderer, tag *nodes.ControlStructureBlock) error {
	if err := m.ControlStructure.Execute(r, tag); err != nil {
		return err
	}
	defined, _ := r.Environment.Context.Get(m.name)
	r.Environment.Context.Set(m.name, exec.Macro(func(arguments *exec.VarArgs) *exec.Value {
		defer func() { *m.depth-- }()
		if *m.depth++; *m.depth > doc.MaxDepth {
			panic("a macro calls itself without end")
		}
		return defined.(exec.Macro)(arguments)
	}))
	return nil
}
