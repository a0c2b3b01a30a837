package table

import (
	"slices"
	"sync"
)

// fits reports whether the cache may hold this many pages, with this total size.
func fits(pages, bytes int) bool {
	switch {
	case pages <= 2: // the current page of the tasks, and that of the solutions
		return true
	case pages <= 4: // the one before each, which a slower worker may still need
		return bytes <= 512<<20
	}
	// Small pages are cheap to keep, as long as the search stays short.
	return pages <= 32 && bytes <= 2<<20
}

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
		if size += each.page.size; !fits(i+1, size) {
			c.recent = slices.Delete(c.recent, i, len(c.recent))
			break
		}
	}
	c.mutex.Unlock()
	return found.values()
}
