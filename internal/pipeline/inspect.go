package pipeline

import (
	"context"
	"errors"

	"github.com/gym-prepare/gym/internal/finding"
)

// inspector applies the rules over the files in a task's images.
type inspector struct{}

func (p *Pipeline) openInspector(context.Context) error {
	if p.options.Inspect {
		return usage(errors.New("--inspect is not available"))
	}
	return nil
}

func (i *inspector) check(context.Context, *Result) finding.List { return nil }
