package image

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/gym-prepare/gym/internal/image/remote"
	"github.com/gym-prepare/gym/internal/record"
)

// saveEvery bounds both what a killed run loses and how often the record is rewritten.
const saveEvery = 2 * time.Second

// Saver writes fetched images to the record in batches.
type Saver struct {
	root    string
	waiting func(message string)

	mutex   sync.Mutex
	pending remote.Update
}

// NewSaver returns a saver for the dataset at root. It calls waiting while another process holds the lock.
func NewSaver(root string, waiting func(message string)) *Saver {
	return &Saver{root: root, waiting: waiting, pending: remote.Update{Add: remote.Record{}, Replace: remote.Record{}}}
}

func (s *Saver) add(key string, image remote.Image, replace bool) {
	if s == nil {
		return
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if replace {
		s.pending.Replace[key] = image
	} else {
		s.pending.Add[key] = image
	}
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
	update := remote.Update{Add: maps.Clone(s.pending.Add), Replace: maps.Clone(s.pending.Replace), Waiting: s.waiting}
	clear(s.pending.Add)
	clear(s.pending.Replace)
	s.mutex.Unlock()
	if len(update.Add)+len(update.Replace) == 0 {
		return nil
	}
	return remote.UpdateRecord(ctx, s.root, update)
}
