// Package fence keeps a dataset's code from this machine and its private networks.
//
// The fence is a packet filter in the code's own network namespace, so it needs no rights on the host.
// It holds only if it is set before the code runs, and if the code has neither NET_ADMIN nor NET_RAW.
//
// Routes would not do. Any process may bind a socket to a device, and Linux then ignores a route that
// forbids an IPv4 address and asks the link for it, where the host answers for each address of its own.
package fence

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// Ranges returns the IPv4 addresses that are not public. IPv6 is closed altogether,
// since a private network's machines often have public addresses there.
func Ranges() []netip.Prefix {
	return []netip.Prefix{
		netip.MustParsePrefix("0.0.0.0/8"),
		netip.MustParsePrefix("10.0.0.0/8"),
		netip.MustParsePrefix("100.64.0.0/10"), // carriers and VPNs
		netip.MustParsePrefix("127.0.0.0/8"),
		netip.MustParsePrefix("168.63.129.16/32"), // Azure's host agent
		netip.MustParsePrefix("169.254.0.0/16"),   // link-local, with the clouds' metadata servers
		netip.MustParsePrefix("172.16.0.0/12"),
		netip.MustParsePrefix("192.0.0.0/24"),
		netip.MustParsePrefix("192.168.0.0/16"),
		netip.MustParsePrefix("198.18.0.0/15"), // some desktop engines put the host here
		netip.MustParsePrefix("224.0.0.0/3"),   // multicast, reserved and broadcast
	}
}

// Policy says what one network namespace may reach besides its own loopback and public IPv4 addresses.
type Policy struct {
	// Open may be reached whatever the other fields say: the resolvers, and what the user's config names. Port 0 is every port.
	Open []netip.AddrPort
	// Machine holds the host's own addresses, the gateway among them. They are closed even if they are public.
	Machine []netip.Addr
	// Peers is the subnet of the group, if there is one.
	Peers netip.Prefix
	// Offline closes public addresses too.
	Offline bool
}

// rule decides the packets that go to an address from first to last, and to the port unless that is 0.
type rule struct {
	first  netip.Addr
	last   netip.Addr
	port   uint16
	accept bool
}

// rules returns the policy as a list in which the first match decides. A packet that none matches is accepted.
func (p Policy) rules() []rule {
	var rules []rule
	for _, open := range p.Open {
		rules = append(rules, rule{first: open.Addr(), last: open.Addr(), port: open.Port(), accept: true})
	}
	closed := Ranges()
	if p.Offline {
		closed = []netip.Prefix{netip.PrefixFrom(netip.IPv4Unspecified(), 0)}
	}
	for _, own := range p.Machine {
		// Most of the machine's addresses need no rule, as they lie in a closed range. One in the group's subnet, which is opened, does.
		covered := slices.ContainsFunc(closed, func(r netip.Prefix) bool { return r.Contains(own) })
		if !covered || p.Peers.Contains(own) {
			rules = append(rules, rule{first: own, last: own})
		}
	}
	if p.Peers.Addr().Is4() {
		// The subnet's last address is its broadcast address, which reaches the host too.
		peers := ruleFor(p.Peers)
		rules = append(rules,
			rule{first: peers.last, last: peers.last},
			rule{first: peers.first.Next(), last: peers.last, accept: true},
		)
	}
	for _, prefix := range closed {
		rules = append(rules, ruleFor(prefix))
	}
	return slices.DeleteFunc(rules, func(r rule) bool { return !r.first.Is4() })
}

// ruleFor returns the rule that closes an IPv4 prefix.
func ruleFor(prefix netip.Prefix) rule {
	last := prefix.Addr().As4()
	for bit := prefix.Bits(); bit < 32; bit++ {
		last[bit/8] |= 0x80 >> (bit % 8)
	}
	return rule{first: prefix.Masked().Addr(), last: netip.AddrFrom4(last)}
}

// OwnAddresses returns the addresses of the machine on which this program runs.
func OwnAddresses() ([]netip.Addr, error) {
	found, err := net.InterfaceAddrs()
	var addresses []netip.Addr
	for _, address := range found {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			addresses = append(addresses, prefix.Addr())
		}
	}
	return addresses, err
}

// Resolvers returns the name servers in the text of a resolv.conf. Docker's own resolver asks further
// ones from inside the namespace, and lists those in a comment.
func Resolvers(resolvConf string) []netip.AddrPort {
	const dnsPort = 53
	var servers []netip.AddrPort
	for line := range strings.Lines(resolvConf) {
		listed, found := strings.CutPrefix(strings.TrimSpace(line), "nameserver")
		if found {
			listed, _, _ = strings.Cut(listed, "#")
		} else if listed, found = strings.CutPrefix(line, "# ExtServers:"); !found {
			continue
		}
		for word := range strings.FieldsSeq(listed) {
			if address, err := netip.ParseAddr(strings.Trim(word, "[]")); err == nil {
				servers = append(servers, netip.AddrPortFrom(address, dnsPort))
			}
		}
	}
	return servers
}

// Resolve returns the addresses of each HOST:PORT. One that does not resolve stays closed.
func Resolve(ctx context.Context, named []string) []netip.AddrPort {
	var open []netip.AddrPort
	for _, name := range named {
		host, digits, _ := net.SplitHostPort(name) // if it fails, there are no digits
		port, err := strconv.ParseUint(digits, 10, 16)
		if err != nil {
			continue
		}
		addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip4", host)
		for _, address := range addresses {
			open = append(open, netip.AddrPortFrom(address.Unmap(), uint16(port)))
		}
	}
	return open
}
