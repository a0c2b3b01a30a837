package prepare

import (
	"fmt"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lint"
	"github.com/gym-prepare/gym/internal/lint/code"
	"github.com/gym-prepare/gym/internal/lint/script"
	"github.com/gym-prepare/gym/internal/plan"
)

// linter applies the rules over a task's own files.
type linter struct {
	node    lint.Node
	scripts script.Cache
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
	t.code = code.Read(t.Episode, t.Folder, t.Path, &l.scripts)
	task := lint.Task{Episode: t.Episode, Code: t.code}
	for _, build := range t.Builds {
		each := lint.Build{Sandbox: build.Service}
		each.Context, each.Dockerfile, each.Target = build.Location(t.Folder)
		task.Builds = append(task.Builds, each)
	}
	return append(lint.Check(task), lint.CheckNode(t.Episode, l.node)...)
}
