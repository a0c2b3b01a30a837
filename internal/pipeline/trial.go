package pipeline

import (
	"context"
	"errors"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image/build"
)

// trials plays the tasks' episodes.
type trials struct{}

// TrialOutcome is what a task's trial gave. A reward is nil where there was none.
type TrialOutcome struct {
	Reward    *float64
	Untouched *float64
}

func (p *Pipeline) openTrials(context.Context) error {
	if p.options.Trial.On != "" {
		return usage(errors.New("trials are not available"))
	}
	return nil
}

// closeTrials runs at the end of every run, also if ctx has ended.
func (p *Pipeline) closeTrials(context.Context) error { return nil }

// builder returns the local engine as a builder.
func (t *trials) builder() build.Engine { return nil }

func (t *trials) check(context.Context, *Result) finding.List { return nil }
