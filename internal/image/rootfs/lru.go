package rootfs

import (
	"container/list"
	"sync"
)

// lruBudget is the total size of the indexes that an lru holds. That of a usual image is 1 or 2 MiB.
const lruBudget = 16 << 20

// lru holds the values that were used last, so that memory does not grow
// with the number of images. The zero value is ready, and it is safe for concurrent use.
type lru[V any] struct {
	mutex sync.Mutex
	// order has the item that was used last at its front.
	order    list.List
	elements map[string]*list.Element
	size     int64
}

type lruItem[V any] struct {
	key   string
	value V
	size  int64
}

func (r *lru[V]) get(key string) (value V, ok bool) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	element, ok := r.elements[key]
	if !ok {
		return value, false
	}
	r.order.MoveToFront(element)
	return element.Value.(lruItem[V]).value, true
}

// put adds a value under a new key. However large, it stays until the next put.
func (r *lru[V]) put(key string, value V, size int64) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.elements == nil {
		r.elements = map[string]*list.Element{}
	}
	r.elements[key] = r.order.PushFront(lruItem[V]{key, value, size})
	r.size += size
	for r.size > lruBudget && r.order.Len() > 1 {
		oldest := r.order.Remove(r.order.Back()).(lruItem[V])
		delete(r.elements, oldest.key)
		r.size -= oldest.size
	}
}
