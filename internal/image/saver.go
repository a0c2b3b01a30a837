package image

import (
	"context"

	"github.com/gym-prepare/gym/internal/record"
	"github.com/gym-prepare/gym/registry"
)

// Entry is an image to record.
type Entry struct {
	key   string
	image registry.Image
	// replaces is set if it also takes the place of an entry that another process has just recorded.
	replaces bool
}

// NewSaver returns a saver for the record in a folder. It calls waiting while another process holds the lock.
func NewSaver(folder string, waiting func(message string)) *record.Saver[Entry] {
	return record.NewSaver(func(ctx context.Context, entries []Entry) error {
		update := registry.Update{Add: registry.Record{}, Replace: registry.Record{}, Waiting: waiting}
		for _, entry := range entries {
			if entry.replaces {
				update.Replace[entry.key] = entry.image
			} else {
				update.Add[entry.key] = entry.image
			}
		}
		return registry.UpdateRecord(ctx, folder, update)
	})
}
