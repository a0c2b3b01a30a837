package image

import (
	"context"
	"sync"
	"time"

	"github.com/gym-prepare/gym/internal/guard"
	"github.com/gym-prepare/gym/internal/record"
	"github.com/gym-prepare/gym/registry"
)

// saveEvery bounds both what a killed run loses and how often the record is rewritten.
const saveEvery = 2 * time.Second

// Saver writes fetched images to the record in batches. A nil Saver drops them.
type Saver struct {
	root    string
	waiting func(message string)

	mutex sync.Mutex
	// added and replaced hold what is not written yet.
	added, replaced registry.Record
}

// NewSaver returns a saver for the dataset at root. It calls waiting while another process holds the lock.
func NewSaver(root string, waiting func(message string)) *Saver {
	return &Saver{root: root, waiting: waiting, added: registry.Record{}, replaced: registry.Record{}}
}

// add records an image, unless another process records one under the same key first.
func (s *Saver) add(key string, image registry.Image) {
	if s == nil {
		return
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.added[key] = image
}

// replace records an image in any case.
func (s *Saver) replace(key string, image registry.Image) {
	if s == nil {
		return
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.replaced[key] = image
}

// Run saves until finished is closed, and once more then. It does so even if
// ctx has ended, so that an interrupt loses no finished fetch.
func (s *Saver) Run(ctx context.Context, finished <-chan struct{}) error {
	saving, cancel := record.WithGrace(ctx)
	defer cancel()
	for {
		select {
		case <-finished:
			return s.save(saving)
		case <-time.After(saveEvery):
			if err := s.save(saving); err != nil {
				return err
			}
		}
	}
}

func (s *Saver) save(ctx context.Context) error {
	s.mutex.Lock()
	update := registry.Update{Add: s.added, Replace: s.replaced, Waiting: s.waiting}
	s.added = registry.Record{}
	s.replaced = registry.Record{}
	s.mutex.Unlock()
	if len(update.Add)+len(update.Replace) == 0 {
		return nil
	}
	return guard.Run(func() error { return registry.UpdateRecord(ctx, s.root, update) })
}
