package pipeline

import (
	"context"
	"fmt"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lint"
	"github.com/gym-prepare/gym/internal/lint/code"
	"github.com/gym-prepare/gym/internal/lint/script"
)

// linter applies the rules over a task's own files.
type linter struct {
	node    lint.Node
	scripts script.Cache
}

// facts is what linting learns of a task, and the deeper stages use again.
type facts struct {
	code *code.Task
}

func (p *Pipeline) openLinter(context.Context) error {
	node, err := lint.ParseNode(p.options.Node)
	if err != nil {
		return usage(fmt.Errorf("--node: %w", err))
	}
	p.linter = &linter{node: node}
	p.findings = append(p.findings, lint.CheckDataset(p.Dataset.Folder)...)
	return nil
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
