package pipeline

import (
	"context"

	"github.com/gym-prepare/gym/internal/finding"
)

// linter applies the rules over a task's own files.
type linter struct{}

// facts is what linting learns of a task, and the deeper stages use again.
type facts struct{}

func (p *Pipeline) openLinter(context.Context) error {
	p.linter = &linter{}
	return nil
}

func (l *linter) check(*Result) finding.List { return nil }
