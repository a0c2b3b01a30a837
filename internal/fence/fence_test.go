package fence

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net/netip"
	"testing"
)

// reaches decides as the kernel does. No packet is sent.
func reaches(p Policy, destination netip.AddrPort) bool {
	for _, r := range p.rules() {
		inside := r.first.Compare(destination.Addr()) <= 0 && destination.Addr().Compare(r.last) <= 0
		if inside && (r.port == 0 || r.port == destination.Port()) {
			return r.accept
		}
	}
	return true
}

func TestPolicy(t *testing.T) {
	online := Policy{
		Open:    []netip.AddrPort{netip.MustParseAddrPort("10.89.0.1:53"), netip.MustParseAddrPort("192.168.1.9:8000")},
		Machine: []netip.Addr{netip.MustParseAddr("10.89.0.1"), netip.MustParseAddr("203.0.113.1"), netip.IPv6Loopback()},
		Peers:   netip.MustParsePrefix("10.89.0.7/24"),
	}
	offline := Policy{Machine: online.Machine, Peers: online.Peers, Offline: true}
	for destination, want := range map[string][2]bool{
		"10.89.0.2:80":        {true, true},
		"10.89.0.1:53":        {true, false},
		"192.168.1.9:8000":    {true, false},
		"203.0.113.2:443":     {true, false},
		"172.32.0.0:443":      {true, false},
		"10.89.0.1:80":        {},
		"10.89.0.0:80":        {},
		"10.89.0.255:80":      {},
		"10.89.1.2:80":        {},
		"192.168.1.9:22":      {},
		"203.0.113.1:80":      {},
		"169.254.169.254:80":  {},
		"172.31.255.255:80":   {},
		"100.100.100.200:80":  {},
		"224.0.0.251:5353":    {},
		"255.255.255.255:137": {},
	} {
		address := netip.MustParseAddrPort(destination)
		if got := [2]bool{reaches(online, address), reaches(offline, address)}; got != want {
			t.Errorf("%s is reached online and offline: %v, want %v", destination, got, want)
		}
	}
}

func TestResolvers(t *testing.T) {
	const conf = "search 10.0.0.9\r\nnameserver\t127.0.0.11 # was 10.0.0.8\r\n#nameserver 10.0.0.7\n" +
		"# ExtServers: [10.0.0.2 host(127.0.0.53) 10.0.0.3]\n"
	if got, want := fmt.Sprint(Resolvers(conf)), "[127.0.0.11:53 10.0.0.2:53 10.0.0.3:53]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestResolve(t *testing.T) {
	if got, want := fmt.Sprint(Resolve(t.Context(), []string{"10.0.0.2:8000", "10.0.0.3", "10.0.0.4:x"})), "[10.0.0.2:8000]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestApplyNeedsTheKernelsWord(t *testing.T) {
	answer := func(kind uint16, status int32) []byte {
		return binary.LittleEndian.AppendUint32(message(kind, 0)[:headerSize], uint32(status))
	}
	for name, test := range map[string]struct {
		answer []byte
		set    bool
	}{
		"acknowledged":    {answer(messageAnswer, 0), true},
		"refused":         {answer(messageAnswer, -95), false},
		"another message": {answer(messageNewRule, 0), false},
		"cut short":       {answer(messageAnswer, 0)[:headerSize], false},
		"silence":         {nil, false},
	} {
		socket := struct {
			io.Reader
			io.Writer
		}{bytes.NewReader(test.answer), io.Discard}
		if err := (Policy{}).Apply(socket); (err == nil) != test.set {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
