package docker

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/gym-prepare/gym/internal/fence"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/parallel"
	"github.com/gym-prepare/gym/internal/sandbox"
)

// A task's code never gets a network of its own. A helper joins the group's network and sets the fence, and only
// then is the sandbox made, inside that helper's network namespace. If any step fails, there is no sandbox.

// fenceSurvey is what a run learns once about fencing on its engine.
type fenceSurvey struct {
	// obstacle says why the engine cannot be fenced, or is nil.
	obstacle error
	// policy holds what is the same for every sandbox.
	policy fence.Policy
}

// surveyTimeout ends a survey whose helpers start, but never answer.
const surveyTimeout = 2 * time.Minute

// survey tries the fence once, so that a run says at its start if its tasks will have no route out.
func (p *Provider) survey(ctx context.Context) (fenceSurvey, error) {
	return p.surveyed.get(ctx, "", func() (fenceSurvey, error) {
		g, err := p.newGroup(p.life, sandbox.GroupSpec{})
		if err != nil {
			return fenceSurvey{}, err
		}
		closeGroup := func() { _ = g.Close(p.life) } // the provider's Close tries again
		defer time.AfterFunc(surveyTimeout, closeGroup).Stop()
		policy, obstacle := g.survey()
		go closeGroup()
		if p.life.Err() != nil {
			return fenceSurvey{}, context.Cause(p.life)
		}
		if obstacle != nil && !p.options.Offline {
			p.options.Log(fmt.Sprintf("this engine cannot be fenced (%v), so a task's code gets no route out; --trust gives it one", obstacle))
		}
		return fenceSurvey{obstacle: obstacle, policy: policy}, nil
	})
}

func (g *group) survey() (fence.Policy, error) {
	ctx, leave, err := g.enter(g.life)
	if err != nil {
		return fence.Policy{}, err
	}
	defer leave()
	var policy fence.Policy
	steps := []func() error{
		func() error {
			h, err := g.startHelper(ctx, helperSpec{netAdmin: true})
			if err != nil {
				return err
			}
			return h.apply(fence.Policy{})
		},
		func() (err error) {
			policy, err = g.hostPolicy(ctx)
			return err
		},
	}
	err = parallel.Each(steps, len(steps), func(_ int, step func() error) error { return step() })
	return policy, err
}

// localRoute matches an address of the machine itself in /proc/net/fib_trie.
var localRoute = lazyregexp.New(`\|-- (\S+)\n(?:\s+/.*\n)*?\s+/32 host LOCAL`)

// hostPolicy asks the engine's machine, which need not be ours, for its addresses and resolvers.
func (g *group) hostPolicy(ctx context.Context) (fence.Policy, error) {
	options := g.provider.options
	if options.Offline {
		return fence.Policy{Offline: true}, nil
	}
	h, err := g.startHelper(ctx, helperSpec{access: access{network: hostNetwork}})
	if err != nil {
		return fence.Policy{}, err
	}
	routes, err := h.ReadFile("/proc/net/fib_trie")
	if err != nil {
		return fence.Policy{}, err
	}
	resolvers, err := h.resolvers()
	return fence.Policy{Machine: localAddresses(routes), Open: append(resolvers, fence.Resolve(ctx, options.Addresses)...)}, err
}

func localAddresses(routes string) []netip.Addr {
	var addresses []netip.Addr
	for _, match := range localRoute.FindAllStringSubmatch(routes, -1) {
		if address, err := netip.ParseAddr(match[1]); err == nil && !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// holder is a helper that holds a fenced network namespace for one sandbox or build.
type holder struct {
	*helper
	endpoint networkEndpoint
	// nameServers are those of its resolv.conf.
	nameServers []netip.Addr
}

// startHolder returns a fenced namespace on the group's network.
func (g *group) startHolder(ctx context.Context, policy fence.Policy, spec helperSpec) (*holder, error) {
	spec.netAdmin = true
	started, err := g.startHelper(ctx, spec)
	if err != nil {
		return nil, err
	}
	h := &holder{helper: started}
	h.endpoint, err = g.engine.networkEndpoint(ctx, h.name)
	if err != nil {
		return nil, err
	}
	if g.engine.podman && !path.IsAbs(h.endpoint.namespace) {
		// Asked to join a namespace with no path, Podman would make a network with no fence.
		return nil, errors.New("the engine does not say where a container's network is")
	}
	// Our own addresses are looked up for each sandbox, since those of a laptop change during a run.
	own, err := fence.OwnAddresses()
	if err != nil {
		return nil, err
	}
	policy.Machine = slices.Concat(policy.Machine, own, []netip.Addr{h.endpoint.gateway})
	policy.Peers = h.endpoint.address
	resolvers, err := h.resolvers()
	if err != nil {
		return nil, err
	}
	for _, resolver := range resolvers {
		h.nameServers = append(h.nameServers, resolver.Addr())
	}
	if !policy.Offline {
		policy.Open = slices.Concat(policy.Open, resolvers)
	}
	if err := h.apply(policy); err != nil {
		return nil, fmt.Errorf("the fence could not be set: %w", err)
	}
	return h, nil
}

func (h *helper) resolvers() ([]netip.AddrPort, error) {
	text, err := h.ReadFile("/etc/resolv.conf")
	return fence.Resolvers(text), err
}

func (h *helper) apply(policy fence.Policy) error {
	socket, err := h.Netfilter()
	if err != nil {
		return err
	}
	return policy.Apply(socket)
}

// hasRefused reports whether the fence has stopped an IPv4 packet. It answers each with an ICMP message, which Linux counts.
func (h *holder) hasRefused() bool {
	counters, _ := h.ReadFile("/proc/net/snmp") // without them, we know of none
	var rows [][]string
	for line := range strings.Lines(counters) {
		if strings.HasPrefix(line, "Icmp:") {
			rows = append(rows, strings.Fields(line))
		}
	}
	if len(rows) != 2 || len(rows[0]) != len(rows[1]) {
		return false
	}
	column := slices.Index(rows[0], "OutDestUnreachs")
	return column >= 0 && rows[1][column] != "0"
}
