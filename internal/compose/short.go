package compose

import (
	"math"
	"strings"

	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/masked"
)

// This file expands Compose's short spellings, which both the merge and the plan read.

// Dependencies returns a depends_on list as a mapping. Any other node comes back as it is.
func Dependencies(n *syntax.Node) *syntax.Node {
	return listAsMap(n, func(item *syntax.Node) (masked.Text, *syntax.Node) {
		entry := syntax.NewMap(syntax.Pair{Key: "condition", Pos: item.Pos, Value: syntax.NewText("service_started")})
		entry.Pos = item.Pos
		return item.Text, entry
	})
}

// Hosts returns an extra_hosts list as a mapping. Any other node comes back as it is.
func Hosts(n *syntax.Node) *syntax.Node {
	return listAsMap(n, func(item *syntax.Node) (masked.Text, *syntax.Node) {
		host, address, found := item.Text.Cut("=")
		if !found {
			host, address, _ = item.Text.Cut(":")
		}
		return host, textAt(item, address)
	})
}

// Port is an entry of ports in long form. A part that is not written is nil.
type Port struct{ HostIP, Published, Target, Protocol, Mode *syntax.Node }

// SplitPort reads either form of an entry, and reports false if it has neither.
func SplitPort(entry *syntax.Node) (Port, bool) {
	if entry.Is(syntax.Map) {
		return Port{entry.Get("host_ip"), entry.Get("published"), entry.Get("target"), entry.Get("protocol"), entry.Get("mode")}, true
	}
	var port Port
	text, protocol, hasProtocol := entry.Text.Cut("/")
	if hasProtocol {
		port.Protocol = textAt(entry, protocol)
	}
	if end := strings.Index(text.Value, "]:"); strings.HasPrefix(text.Value, "[") && end > 0 {
		port.HostIP, text = textAt(entry, text.Slice(0, end+1)), text.Slice(end+2, len(text.Value))
	}
	parts := text.SplitN(":", 4)
	sound := entry.Is(syntax.String, syntax.Int) && len(parts) < 4
	for i, part := range parts {
		// In IP::PORT the empty part is Docker's way to name an address alone.
		sound = sound && (part.Value != "" || i == len(parts)-2 && (len(parts) == 3 || port.HostIP != nil))
	}
	port.Target = textAt(entry, parts[len(parts)-1])
	if len(parts) > 1 {
		port.Published = textAt(entry, parts[len(parts)-2])
	}
	if len(parts) > 2 {
		port.HostIP = textAt(entry, parts[0])
	}
	return port, sound
}

var size = lazyregexp.New(`(?i)^([0-9]+(?:\.[0-9]+)?)\s*([kmgt]?)(?:i?b)?$`)

// ParseSize reads whole bytes, or text such as 1.5GiB.
func ParseSize(n *syntax.Node) (bytes int64, ok bool) {
	bytes, ok = n.Int()
	if ok || !n.Is(syntax.String) {
		return bytes, ok && bytes >= 0
	}
	match := size.FindStringSubmatch(n.Value())
	if match == nil {
		return 0, false
	}
	number, ok := syntax.ParseNumber(match[1])
	if match[2] != "" {
		number = math.Ldexp(number, 10*(1+strings.Index("kmgt", strings.ToLower(match[2]))))
	}
	return int64(number), ok && number < math.MaxInt64
}
