// Package opensandbox runs sandboxes on an OpenSandbox server, with the
// settings that Gym would use there.
//
// It takes the SDK's plain clients for the two APIs: the server's, which makes
// and deletes sandboxes, and that of execd, the daemon in each sandbox. The
// SDK's Sandbox type is left alone, since it reads the process's environment
// and reports metrics.
package opensandbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/parallel"
	"github.com/gym-prepare/gym/internal/sandbox"
)

// mainBlock is the block of the config that serves all but GPU work.
const mainBlock = "sandbox"

var errClosed = errors.New("the trial is being shut down")

// Provider is a sandbox.Provider on the OpenSandbox servers of a deployment.
type Provider struct {
	deployment *deployment.Deployment
	log        func(message string)
	// id is in a label of every sandbox that this provider makes, and of no other.
	id string

	mu      sync.Mutex
	servers map[string]*server
	groups  map[*group]bool
	closed  bool
}

// New returns a provider, and makes no request. An error is a fault of the
// configuration. If log is not nil, it gets a few lines for the user.
func New(d *deployment.Deployment, log func(message string)) (*Provider, error) {
	if log == nil {
		log = func(string) {}
	}
	p := &Provider{deployment: d, log: log, id: newID(), servers: map[string]*server{}, groups: map[*group]bool{}}
	if _, err := p.server(mainBlock); err != nil {
		return nil, err
	}
	return p, nil
}

// newID returns random text that is valid as a label and as a file's name.
func newID() string { return strings.ToLower(rand.Text()) }

// server returns the server of a block, and reads the block's settings if it is the first to ask.
func (p *Provider) server(block string) (*server, error) {
	block = cmp.Or(block, mainBlock)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, errClosed
	}
	if p.servers[block] == nil {
		settings, err := readSettings(p.deployment, block)
		if err != nil {
			return nil, err
		}
		p.servers[block] = newServer(settings, p.id, p.log)
	}
	return p.servers[block], nil
}

// NewGroup implements sandbox.Provider. It makes no request: volumes are made when a sandbox first mounts one.
func (p *Provider) NewGroup(_ context.Context, spec sandbox.GroupSpec) (sandbox.Group, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, errClosed
	}
	g := &group{provider: p, spec: spec, storage: map[*server]*storage{}}
	p.groups[g] = true
	return g, nil
}

func (p *Provider) forget(g *group) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.groups, g)
}

// LacksPeerAddresses reports whether a server has given a sandbox's address in
// a form that Gym refuses, so that the address was read inside the sandbox.
func (p *Provider) LacksPeerAddresses() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.servers {
		if s.lacksPeerAddresses.Load() {
			return true
		}
	}
	return false
}

// Fingerprint differs between deployments on which the same episode could end differently.
func (p *Provider) Fingerprint() string {
	blocks := []string{mainBlock}
	if p.deployment.GPU != nil {
		blocks = append(blocks, p.deployment.GPU.Name)
	}
	hash := sha256.New()
	for _, block := range blocks {
		// No episode can pass on a block whose settings are faulty.
		if s, err := p.server(block); err == nil {
			c := s.settings
			shaping := []any{
				c.Connection.URL.String(), c.Setup, c.Options, c.Rewrites, c.StorageRoot, c.VolumeSources,
				c.CapabilityProbes, c.Labels.Capabilities, c.Labels.ShmKey,
			}
			_ = json.NewEncoder(hash).Encode(shaping) // plain data always encodes
		}
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// Close implements sandbox.Provider. Its error says what may be left, and how to find it.
func (p *Provider) Close(ctx context.Context) error {
	p.mu.Lock()
	p.closed = true
	groups := slices.Collect(maps.Keys(p.groups))
	servers := slices.Collect(maps.Values(p.servers))
	p.mu.Unlock()

	groupsErr := parallel.Each(groups, cleanupJobs, func(_ int, g *group) error { return g.Close(ctx) })
	serversErr := parallel.Each(servers, cleanupJobs, func(_ int, s *server) error { return s.close(ctx) })
	// Closing a server tries again to delete what a group could not, so its error is the more recent one.
	return cmp.Or(serversErr, groupsErr)
}

// cleanupJobs bounds the deletions that one call makes at once.
const cleanupJobs = 64
