package group

import (
	"strings"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/masked"
)

// resolvedURL is a variable whose URL gets a peer's address.
type resolvedURL struct {
	variable masked.Text
	peer     *Service
}

// adaptNonRoot plans for a sidecar that cannot edit /etc/hosts, and so cannot look up its peers.
func (p *Plan) adaptNonRoot(s *folded) {
	if !s.nonRoot {
		return
	}
	imageUser := s.image.Config.User
	if user := s.Service.fields.Get("user"); user.IsScalar() && user.Value() != imageUser && !strings.Contains(user.Value(), ":") {
		p.refuse(s, finding.SidecarUserIgnored, user.Pos, "sets user %q, but will run as its image's user %q", user, imageUser).
			Fix("remove user, or use an image whose user is root")
	}
	s.put("user", nil)
	if hosts := s.fields.Pair("extra_hosts"); hosts.Value.Truthy() {
		p.refuse(s, finding.NetworkHostsNonRoot, hosts.Pos,
			"has extra_hosts, but its image's user %q cannot edit /etc/hosts", imageUser).
			Fix("pass the address itself, or use an image whose user is root")
	}
	for _, pair := range s.fields.Get("environment").Entries() {
		if breaksURLSplit(pair.Value.Value()) {
			p.refuse(s, finding.NetworkURLInvalid, pair.Pos,
				"has a URL in %s whose host or login Gym cannot parse, and Gym parses every value of a non-root sidecar", pair.Name()).
				Fix("percent-encode brackets as %%5B and %%5D, and other special characters likewise, or use an image whose user is root")
		} else if peer := p.group.byName[urlHost(pair.Value.Value())]; peer != nil {
			s.resolved = append(s.resolved, resolvedURL{pair.KeyText(), peer})
			if p.topology().apart(s.Service, peer) {
				p.refuse(s, finding.NetworkURLUnreachable, pair.Pos,
					"has a URL of %q in %s, but shares no network with it", peer.Name, pair.Name()).
					Fix("put both on one network")
			}
		} else if peer := p.mentionedPeer(s, pair); peer != nil {
			p.refuse(s, finding.SidecarPeerUnresolvable, pair.Pos,
				"names %q in %s, but runs as %q and cannot look the name up", peer.Name, pair.Name(), imageUser).
				Fix("pass it as one whole URL, such as tcp://%s:PORT, or use an image whose user is root", peer.Name)
		}
	}
}

func (p *Plan) topology() *topology {
	if p.knownTopology == nil {
		p.knownTopology = new(p.group.topology())
	}
	return p.knownTopology
}

// address finds host:port, and the host of a URL within a longer value.
var address = lazyregexp.New(`(?:^|[\s,;=@(]|//)([\w.-]+):[0-9]{1,5}\b|//(?:[^/\s,]*@)?([\w.-]+)(?:$|[/,;\s])`)

// mentionedPeer returns a peer that a value names in a form that Gym does not rewrite.
func (p *Plan) mentionedPeer(s *folded, pair syntax.Pair) *Service {
	var names []string
	if key := strings.ToUpper(pair.Key); strings.HasSuffix(key, "_HOST") || key == "PGHOST" {
		names = append(names, pair.Value.Value())
	}
	for _, match := range address.FindAllStringSubmatch(pair.Value.Value(), -1) {
		names = append(names, match[1]+match[2])
	}
	for _, name := range names {
		if peer := p.group.byName[name]; peer != nil && peer != s.Service {
			return peer
		}
	}
	return nil
}
