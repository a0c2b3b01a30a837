package group

import (
	"net/netip"
	"strings"

	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

const maxHostName, maxLabel = 253, 63

// checkHostName refuses a name that /etc/hosts cannot hold. shown is the name with its secrets masked, for the message.
func (g *Group) checkHostName(s *Service, what, name, shown string, pos source.Pos) {
	sound := name == compose.Main || validName.MatchString(name) && len(name) <= maxHostName
	for label := range strings.SplitSeq(name, ".") {
		sound = sound && label != "" && len(label) <= maxLabel && label == strings.Trim(label, "-_")
	}
	if !sound {
		g.Findings.Add(finding.ServiceName, pos, "the service %s %q is not a valid host name", what, shown).For(s.Name).
			Fix(`use letters, digits, "-" and "_", starting and ending with a letter or digit, and at most %d between dots`, maxLabel)
	}
}

const extraHostFix = `write extra_hosts: ["name:192.0.2.8"], with one IP address for each name`

func (g *Group) decodeExtraHosts(s *Service, written *syntax.Node) *syntax.Node {
	hosts := compose.Hosts(written)
	if !hosts.Is(syntax.Map) || written.Is(syntax.List) && written.Any(func(n *syntax.Node) bool { return n != written && !n.Is(syntax.String, syntax.Unknown) }) {
		g.refuse(s, finding.NetworkExtraHosts, written.Pos, "has extra_hosts that are neither a mapping nor a list of text").
			Fix(extraHostFix)
		return nil
	}
	decoded := syntax.NewMap()
	for _, pair := range hosts.Pairs {
		address := pair.Value.Text
		if strings.HasPrefix(address.Value, "[") && strings.HasSuffix(address.Value, "]") {
			address = address.Slice(1, len(address.Value)-1)
		}
		switch _, err := netip.ParseAddr(address.Value); {
		case pair.Value.Is(syntax.Unknown):
		case !validName.MatchString(pair.Key) || len(pair.Key) > maxHostName:
			g.refuse(s, finding.NetworkExtraHosts, pair.Pos, "has the extra host %q, which is not a host name", pair.Name()).
				Fix(extraHostFix)
		case address.Value == "host-gateway":
			g.refuse(s, finding.NetworkExtraHosts, pair.Pos, "maps %q to host-gateway, and a sandbox has no host", pair.Name()).
				Fix("remove it, and pass the real address in a variable")
		case err != nil || strings.Count(address.Value, "%") > 1 || strings.Contains(address.Value, "/"):
			g.refuse(s, finding.NetworkExtraHosts, pair.Pos,
				"maps the extra host %q to %q, which is not one IP address", pair.Name(), pair.Value).
				Fix(extraHostFix)
		default:
			g.checkHostName(s, "extra host", pair.Key, pair.Name(), pair.Pos)
		}
		pair.Value = syntax.NewString(address)
		decoded.Pairs = append(decoded.Pairs, pair)
	}
	return decoded
}
