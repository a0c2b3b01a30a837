package opensandbox

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/gym-prepare/gym/internal/parallel"
	"github.com/gym-prepare/gym/internal/sandbox"
)

// group is the sandboxes of one episode. The server knows no groups: all its sandboxes reach each other.
type group struct {
	provider *Provider
	spec     sandbox.GroupSpec

	mu      sync.Mutex
	boxes   []*box
	storage map[*server]*storage
	closed  bool
}

// Create implements sandbox.Group.
func (g *group) Create(ctx context.Context, spec sandbox.Spec) (sandbox.Sandbox, error) {
	s, err := g.provider.server(spec.Block)
	if err != nil {
		return nil, err
	}
	request, err := s.request(g.spec.Task, spec)
	if err != nil {
		return nil, err
	}
	volumes, err := g.volumes(ctx, s, spec)
	if err != nil {
		return nil, err
	}
	request.Volumes = append(request.Volumes, volumes...)
	shrunk := s.settings.Options.shrinks(spec)
	b, err := s.create(ctx, request, s.lifetime(spec))
	if shrunk && errors.Is(err, sandbox.ErrOutOfMemory) {
		err = s.blameOverride(sandbox.ErrOutOfMemory)
	}
	if err != nil {
		return nil, err
	}
	b.shrunk = shrunk
	if err := b.checkCapabilities(ctx, spec.Capabilities); err != nil {
		b.discard()
		return nil, err
	}

	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		b.discard()
		return nil, errClosed
	}
	g.boxes = append(g.boxes, b)
	return b, nil
}

// Close implements sandbox.Group.
func (g *group) Close(ctx context.Context) error {
	g.mu.Lock()
	g.closed = true
	boxes := slices.Clone(g.boxes)
	folders := slices.Collect(maps.Values(g.storage))
	g.mu.Unlock()

	boxesErr := parallel.Each(boxes, cleanupJobs, func(_ int, b *box) error { return b.Delete(ctx) })
	foldersErr := parallel.Each(folders, cleanupJobs, func(_ int, folder *storage) error { return folder.remove(ctx) })
	// A group whose closing was cut short is closed again with the provider.
	if ctx.Err() == nil {
		g.provider.forget(g)
	}
	return cmp.Or(boxesErr, foldersErr)
}
