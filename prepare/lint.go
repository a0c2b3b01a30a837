package prepare

import (
	"fmt"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lint"
	"github.com/gym-prepare/gym/internal/lint/code"
	"github.com/gym-prepare/gym/internal/plan"
)

// linter applies the rules over a task's own files.
type linter struct {
	node  lint.Node
	cache code.Cache
	// findings concern the files at the dataset's root.
	findings finding.List
}

func newLinter(o *Options, shared *plan.Shared) (*linter, error) {
	node, err := lint.ParseNode(o.Node)
	if err != nil {
		return nil, usage(fmt.Errorf("--node: %w", err))
	}
	return &linter{node: node, findings: lint.CheckDataset(shared.Dataset.Folder)}, nil
}

func (l *linter) check(t *Result) finding.List {
	task := lint.TaskOf(t.Planned, &l.cache)
	t.code = task.Code
	return append(lint.Check(task), lint.CheckNode(t.Episode, l.node)...)
}
