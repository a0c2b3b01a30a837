package script

import "sync"

const (
	// cacheSize is roughly the memory that a Cache may hold, in bytes.
	cacheSize = 2 << 20
	// callSize is roughly the memory of a Call with its words.
	callSize = 300
)

// Cache analyses each distinct source once, as far as its memory goes. The
// zero value is ready, and it is safe for concurrent use.
type Cache struct {
	mu sync.Mutex
	// When recent is full it becomes older, so a script that many tasks share stays and the rest go.
	recent, older map[Source]*Script
	size          int
}

// Analyze is the package's Analyze, remembered.
func (c *Cache) Analyze(src Source) *Script {
	c.mu.Lock()
	script, isRecent := c.recent[src]
	if !isRecent {
		script = c.older[src]
	}
	c.mu.Unlock()
	if isRecent {
		return script
	}
	if script == nil {
		script = Analyze(src)
	}
	c.keep(src, script)
	return script
}

func (c *Cache) keep(src Source, script *Script) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.recent == nil || c.size > cacheSize/2 {
		c.older = c.recent
		c.recent = make(map[Source]*Script, len(c.older))
		c.size = 0
	}
	c.recent[src] = script
	c.size += 2*len(src.Text) + callSize*(len(script.Calls)+1)
}
