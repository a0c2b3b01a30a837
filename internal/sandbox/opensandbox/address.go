package opensandbox

import (
	"context"
	"net/netip"
	"strings"
	"time"

	sdk "github.com/alibaba/OpenSandbox/sdks/sandbox/go"

	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/sandbox"
)

// Address implements sandbox.Sandbox. If the server gives the address in a form that Gym refuses, it is read inside the sandbox.
func (b *box) Address(ctx context.Context) (string, error) {
	var endpoint *sdk.Endpoint
	err := b.call(ctx, b.server.settings.Connection.RequestTimeout, func(ctx context.Context) (err error) {
		endpoint, err = b.server.lifecycle.GetEndpoint(ctx, b.id, execdPort, new(false))
		return err
	})
	if err != nil {
		return "", b.server.explain(ctx, "give a sandbox's address", err)
	}
	if address, ok := peerAddress(endpoint); ok {
		return address.String(), nil
	}
	b.server.lacksPeerAddresses.Store(true)

	// Not every image has hostname, and not every runtime has that file.
	result, err := b.run(ctx, sandbox.Command{Script: "cat /proc/net/fib_trie; hostname -i", Timeout: time.Minute})
	if err != nil {
		return "", err
	}
	if address, ok := ownAddress(string(result.Output)); ok {
		return address.String(), nil
	}
	return "", b.server.fail(nil, "neither OpenSandbox nor the sandbox itself gives an address at which its peers can reach it")
}

// peerAddress returns the address in an endpoint, if that is as Gym demands: an IP address and execd's port, and no more.
func peerAddress(endpoint *sdk.Endpoint) (netip.Addr, bool) {
	text := strings.TrimPrefix(strings.TrimPrefix(endpoint.Endpoint, "http://"), "https://")
	peer, err := netip.ParseAddrPort(strings.TrimSuffix(text, "/"))
	return peer.Addr(), err == nil && peer.Port() == execdPort && len(endpoint.Headers) == 0 && peer.Addr().IsGlobalUnicast()
}

// ownAddressPattern matches a local address in the kernel's routing table, or the first on a line from hostname.
var ownAddressPattern = lazyregexp.New(`(?m)-- ([\d.]+)\n\s+/32 host LOCAL|^([\da-f.:]+)(?: |$)`)

func ownAddress(output string) (netip.Addr, bool) {
	for _, match := range ownAddressPattern.FindAllStringSubmatch(output, -1) {
		address, err := netip.ParseAddr(match[1] + match[2])
		if err == nil && address.IsGlobalUnicast() {
			return address, true
		}
	}
	return netip.Addr{}, false
}
