package group

import (
	"strings"

	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
)

func portNumber(n *syntax.Node) (int, bool) {
	port, ok := digits(n)
	return int(port), ok && port >= 1 && port <= 65535
}

// exposedPort reads an entry of expose, or a key of an image's ExposedPorts.
func exposedPort(n *syntax.Node) (int, bool) {
	if n.Is(syntax.String) {
		n = syntax.NewText(strings.TrimSuffix(n.Value(), "/tcp"))
	}
	return portNumber(n)
}

func (g *Group) checkExpose(s *Service, expose *syntax.Node) {
	if !expose.Is(syntax.List) {
		g.refuse(s, finding.PortExpose, expose.Pos, "has an expose that is %s, not a list", expose.Type()).
			Fix(`write expose: ["8080"], or remove it`)
	}
	for _, entry := range expose.Items {
		if _, ok := exposedPort(entry); !ok && !entry.Is(syntax.Unknown) {
			g.refuse(s, finding.PortExpose, entry.Pos, "exposes %q, which is not one TCP port", entry).
				Fix("write each port from 1 to 65535 on its own, with no protocol but /tcp")
		}
	}
}

func (g *Group) decodePorts(s *Service, ports *syntax.Node) *syntax.Node {
	if !ports.Is(syntax.List, syntax.Null) {
		g.refuse(s, finding.PortInvalid, ports.Pos, "has ports that are %s, not a list", ports.Type()).Fix(`write ports: ["8080"]`)
	}
	decoded := &syntax.Node{Kind: syntax.List, Pos: ports.Pos}
	for _, entry := range ports.Items {
		if !entry.HasUnknown() {
			entry = g.decodePort(s, entry)
		}
		decoded.Items = append(decoded.Items, entry)
	}
	return decoded
}

func (g *Group) decodePort(s *Service, entry *syntax.Node) *syntax.Node {
	port, sound := compose.SplitPort(entry)
	if !sound {
		g.refuse(s, finding.PortInvalid, entry.Pos, "has %q under ports, which is not a port", entry).
			Fix(`write the container port alone, such as "8080"`)
		return entry
	}
	for _, pair := range entry.Others("target", "published", "host_ip", "protocol", "mode") {
		g.refuse(s, finding.PortInvalid, pair.Pos, "sets %q on a port, which Gym refuses", pair.Key).Fix("keep only target")
	}
	transport := g.decodeTransport(s, port)
	target, ok := portNumber(port.Target)
	if !ok {
		g.refuse(s, finding.PortInvalid, entry.Pos,
			"has the container port %q, which is not one port from 1 to 65535", port.Target).
			Fix("list each port on its own")
		return entry
	}
	s.ports = append(s.ports, port.Target)
	decoded := syntax.NewMap(syntax.Entry("target", syntax.NewInt(int64(target)).From(port.Target)))
	const alone = "write %q alone; other services reach it as %s:%[1]s"
	if published := port.Published; published.Truthy() && published.Value() != "0" || published.Is(syntax.List, syntax.Map) {
		g.refuse(s, finding.PortPublished, published.Pos, "publishes the fixed host port %s", published).
			Fix(alone, port.Target, s.Name)
	} else if port.HostIP.Truthy() {
		g.refuse(s, finding.PortPublished, port.HostIP.Pos, "publishes a port on the host address %s", port.HostIP).
			Fix(alone, port.Target, s.Name)
	} else if published.Value() != "" {
		decoded.Pairs = append(decoded.Pairs, syntax.Entry("published", published))
	}
	decoded.Pairs = append(decoded.Pairs, transport...)
	return decoded
}

// decodeTransport returns a port's protocol and mode, where they are written.
func (g *Group) decodeTransport(s *Service, port compose.Port) (pairs []syntax.Pair) {
	if protocol := port.Protocol; protocol != nil {
		if !strings.EqualFold(protocol.Value(), "tcp") {
			g.refuse(s, finding.PortProtocol, protocol.Pos, "has a port with the protocol %q, and only TCP is carried", protocol).
				Fix("use TCP, or remove the port")
		}
		pairs = append(pairs, syntax.Entry("protocol", syntax.NewText("tcp").From(protocol)))
	}
	if mode := port.Mode; mode != nil {
		if mode.Value() != "ingress" {
			g.refuse(s, finding.PortProtocol, mode.Pos, "has a port in the mode %q, not ingress", mode).Fix("remove mode")
		}
		pairs = append(pairs, syntax.Entry("mode", mode))
	}
	return pairs
}
