package code

import (
	"hash/maphash"
	"sync"

	"github.com/gym-prepare/gym/internal/lint/python"
	"github.com/gym-prepare/gym/internal/lint/script"
)

// Cache holds the analyses of the code that tasks have in common. The zero value is ready, and it is safe for concurrent use.
type Cache struct {
	scripts memo[script.Source, *script.Script]
	python  memo[string, *python.File]
}

func (c *Cache) analyzeScript(source script.Source) *script.Script {
	return c.scripts.get(source, func() (*script.Script, int) {
		analysed := script.Analyze(source)
		return analysed, len(source.Text) + callCost*(len(analysed.Calls)+1)
	})
}

func (c *Cache) scanPython(text string) *python.File {
	return c.python.get(text, func() (*python.File, int) { return python.Scan(text), len(text) + callCost })
}

// maxMemoSize is roughly the memory that a memo may hold, in bytes.
const maxMemoSize = 1 << 20

// memo remembers a result from the second time that it is asked for. Most
// code is one task's own, and keeping that would only burden the garbage collector.
type memo[K comparable, V any] struct {
	mu sync.Mutex
	// asked holds the hashes of recent keys, each at the index of its hash modulo the array's length.
	asked  [1024]uint64
	values map[K]V
	size   int
}

var memoSeed = maphash.MakeSeed()

// get returns the value of a key. If it has none, compute gives it and its size.
func (m *memo[K, V]) get(key K, compute func() (value V, size int)) V {
	hash := maphash.Comparable(memoSeed, key)
	place := &m.asked[hash%uint64(len(m.asked))]
	m.mu.Lock()
	value, isKept := m.values[key]
	wasAsked := *place == hash
	*place = hash
	m.mu.Unlock()
	if isKept {
		return value
	}
	value, size := compute()
	if wasAsked {
		m.keep(key, value, size)
	}
	return value
}

func (m *memo[K, V]) keep(key K, value V, size int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.values == nil || m.size > maxMemoSize {
		m.values = map[K]V{}
		m.size = 0
	}
	m.values[key] = value
	m.size += size
}
