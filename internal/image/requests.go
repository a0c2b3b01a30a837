package image

import (
	"context"
	"sync"

	"github.com/gym-prepare/gym/registry"
)

// memo holds one value for each key. The zero value is empty, and it is safe for concurrent use.
type memo[K comparable, V any] struct {
	mutex  sync.Mutex
	values map[K]V
}

// get returns the key's value, and calls create for it if the key is new.
func (m *memo[K, V]) get(key K, create func() V) (value V, isNew bool) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if known, ok := m.values[key]; ok {
		return known, false
	}
	if m.values == nil {
		m.values = map[K]V{}
	}
	m.values[key] = create()
	return m.values[key], true
}

// reply is a registry's answer.
type reply[T any] struct {
	value  T
	access registry.Access
	err    error
}

// once makes a request about ref, or waits for the answer to the first such request of the run.
func once[T any](calls *memo[string, func() reply[T]], ref registry.Reference, request func() (T, registry.Access, error)) reply[T] {
	call, _ := calls.get(ref.String(), func() func() reply[T] {
		return sync.OnceValue(func() reply[T] {
			value, access, err := request()
			return reply[T]{value, access, err}
		})
	})
	return call()
}

func (r *Resolver) fetch(ctx context.Context, ref registry.Reference) reply[registry.Image] {
	return once(&r.fetches, ref, func() (registry.Image, registry.Access, error) { return r.Client.Fetch(ctx, ref, r.Platform) })
}

func (r *Resolver) head(ctx context.Context, ref registry.Reference) reply[string] {
	return once(&r.heads, ref, func() (string, registry.Access, error) { return r.Client.Digest(ctx, ref) })
}

// probe is head with no retry. An image in builds.repository (own) that has no mirror is asked for
// as its builder pushed it, which is over plain HTTP if the registry is on this machine and has no TLS.
func (r *Resolver) probe(ctx context.Context, pin registry.Reference, own bool) reply[string] {
	client := r.Client
	if source, _ := client.Source(pin); own && source == pin {
		client = client.Direct()
	}
	return once(&r.probes, pin, func() (string, registry.Access, error) { return client.Probe(ctx, pin) })
}
