package pipeline

import (
	"context"
	"errors"
)

// keepChanged narrows the selection to the tasks that differ from a git ref.
func (p *Pipeline) keepChanged(context.Context) error {
	if p.options.ChangedSince != "" {
		return usage(errors.New("--changed-since is not available"))
	}
	return nil
}
