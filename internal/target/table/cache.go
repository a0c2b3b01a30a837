package table

import (
	"slices"
	"sync"
)

const (
	// keptPages is enough for the current page of the tasks and of the solutions, and for the one before each, which a slower worker may still need.
	keptPages = 4
	// keptBytes lets more pages stay if they are small.
	keptBytes = 8 << 20
	// maxPages keeps the search short.
	maxPages = 32
)

// Cache holds the pages that were used last, so rows that are read in their order cost each page once.
// The zero value is empty. It is safe for concurrent use, and the files of one dataset share one.
type Cache struct {
	mutex sync.Mutex
	// recent has the latest page first.
	recent []cached
}

type cached struct {
	page   *page
	values func() ([][]byte, error)
}

func (c *Cache) get(p *page, decode func() ([][]byte, error)) ([][]byte, error) {
	c.mutex.Lock()
	var found cached
	if i := slices.IndexFunc(c.recent, func(each cached) bool { return each.page == p }); i >= 0 {
		found = c.recent[i]
		c.recent = slices.Delete(c.recent, i, i+1)
	} else {
		found = cached{p, sync.OnceValues(decode)}
	}
	c.recent = slices.Insert(c.recent, 0, found)
	size := 0
	for i, each := range c.recent {
		if size += each.page.size; i >= keptPages && size > keptBytes || i >= maxPages {
			c.recent = slices.Delete(c.recent, i, len(c.recent))
			break
		}
	}
	c.mutex.Unlock()
	return found.values()
}
