package trial

import (
	"context"
	"fmt"
	"strings"

	"github.com/gym-prepare/gym/internal/episode"
)

// writeNames lets the services find each other, through /etc/hosts or through addresses in their URLs.
func (p *play) writeNames(ctx context.Context) error {
	err := forEach(p.order, func(_ int, def *episode.Sandbox) error {
		b := p.boxes[def.Name]
		var err error
		b.address, err = b.Address(ctx)
		return err
	})
	if err != nil {
		return err
	}
	return forEach(p.order, func(_ int, def *episode.Sandbox) error {
		b := p.boxes[def.Name]
		b.urls = p.resolvedURLs(def)
		if !def.NonRoot {
			b.queue(chore{
				script:    fmt.Sprintf("printf %%s %s >>/etc/hosts", quote(p.hostLines(def))),
				what:      "write the services' names to /etc/hosts",
				fix:       "leave /etc/hosts a file that root can write to",
				needsRoot: true,
			})
		}
		// If nothing runs in main before it is seeded, its chores can wait for those of the seed.
		if def.Name == episode.Main && isIdle(def) {
			return nil
		}
		return b.flush(ctx)
	})
}

func (p *play) hostLines(def *episode.Sandbox) string {
	lines := []string{""} // the file may not end in a line break
	for _, host := range def.Hosts {
		if peer, ok := p.boxes[host.Service]; ok {
			lines = append(lines, peer.address+" "+host.Name)
		}
	}
	for _, host := range def.ExtraHosts {
		lines = append(lines, host.Address.Value+" "+host.Name.Value)
	}
	return strings.Join(lines, "\n") + "\n"
}

func (p *play) resolvedURLs(def *episode.Sandbox) []episode.Variable {
	var resolved []episode.Variable
	for _, url := range def.ResolvedURLs {
		written, isSet := episode.Lookup(def.Env, url.Variable)
		peer, isPeer := p.boxes[url.Service]
		if isSet && isPeer {
			resolved = append(resolved, variable(url.Variable, withHost(written.Value.Value, peer.address)))
		}
	}
	return resolved
}

// withHost replaces the host of a URL, and leaves every other byte as it was written.
func withHost(url, address string) string {
	scheme, rest, _ := strings.Cut(url, "://")
	authority := rest
	if end := strings.IndexAny(rest, "/?#"); end >= 0 {
		authority = rest[:end]
	}
	start := strings.LastIndexByte(authority, '@') + 1
	host, _, _ := strings.Cut(authority[start:], ":")
	if strings.Contains(address, ":") {
		address = "[" + address + "]"
	}
	return scheme + "://" + rest[:start] + address + rest[start+len(host):]
}
