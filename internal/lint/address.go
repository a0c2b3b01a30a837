package lint

import (
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/suggest"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// addressRules judge the URLs that lead to the task's own services.
type addressRules struct {
	*checker
	// judged counts the URLs so far.
	judged int
}

// checkAddresses reports the URLs that lead to no service of a group.
func (c *addressRules) checkAddresses() {
	if !c.Episode.Grouped || c.Episode.GroupUnknown {
		return
	}
	main := c.Episode.Main()
	for _, server := range c.Episode.ToolServers {
		c.checkURLs(main, server.URL, true)
	}
	for _, sandbox := range c.Episode.Sandboxes {
		for _, variable := range sandbox.Env {
			if !isForBrowsers(variable.Name) {
				c.checkURLs(sandbox, variable.Value, false)
			}
		}
	}
	for each := range c.commands() {
		if each.kind == healthCheck && slices.Contains(c.Episode.Sandboxes, each.sandbox) {
			for _, arg := range each.Argv {
				c.checkURLs(each.sandbox, arg, false)
			}
		}
	}
	for i := range c.Episode.Steps {
		step := &c.Episode.Steps[i]
		c.checkInstructionURLs(step.Instruction)
		for _, variable := range step.Verifier.Env {
			if step.Verifier.Sandbox == nil && !isForBrowsers(variable.Name) {
				c.checkURLs(main, variable.Value, false)
			}
		}
	}
}

// isForBrowsers reports whether a variable names a URL that a service only hands out or compares with.
func isForBrowsers(name string) bool {
	return slices.ContainsFunc([]string{"ORIGIN", "CORS", "PUBLIC", "EXTERNAL", "REDIRECT", "CALLBACK", "ISSUER", "AUDIENCE"},
		func(word string) bool { return strings.Contains(name, word) })
}

// checkURLs judges the URLs in a value that the task wrote. gymConnects is set if Gym itself opens them, as it does a tool server's.
func (c *addressRules) checkURLs(from *episode.Sandbox, text episode.Text, gymConnects bool) {
	if text.Unknown || text.Pos.File == nil {
		return
	}
	// A part that came from the process environment is masked here, and so is never taken for a host.
	for url := range addresses(text.String()) {
		// A sidecar that declares no port may well listen on one that a peer has too.
		mayBeOwn := !gymConnects && from.Name != episode.Main && len(from.Ports) == 0 && strings.HasPrefix(url.scheme, "http")
		if isLoopback(url.host) && mayBeOwn {
			continue
		}
		if found := c.judgeAddress(from, url); found != nil {
			found.Pos = text.Pos
			c.List = append(c.List, found.For(from.Name))
		}
	}
}

func (c *addressRules) checkInstructionURLs(rel string) {
	if !strings.Contains(c.read(rel), "://") {
		return
	}
	file, err := c.Code.Folder.Text(rel, c.Code.Name(rel))
	if err != nil {
		return
	}
	file.AllowQuotes()
	main := c.Episode.Main()
	var seen []string
	for url := range addresses(file.Text) {
		// Prose has made-up hosts, such as http://host/path, and the agent may be told to serve on any port.
		isExample := url.port == 0 && suggest.Nearest(url.host, hostNames(main)) == "" || isListed(placeholders, url.host)
		if isExample || url.host == episode.Main {
			continue
		}
		found := c.judgeAddress(main, url)
		if found == nil || slices.Contains(seen, found.Message) {
			continue
		}
		seen = append(seen, found.Message)
		found.Pos = posAfter(file, file.Text[:url.offset])
		c.List = append(c.List, found)
	}
}

const placeholders = "address domain example host hostname ip myhost name proxy server service target your-host your-server"

// judgeAddress returns a finding without a place if a sandbox cannot reach an address, or nil.
func (c *addressRules) judgeAddress(from *episode.Sandbox, url address) *finding.Finding {
	if strings.Contains(url.host, ".") && !isLoopback(url.host) || c.judged >= maxPaths {
		return nil
	}
	c.judged++
	if isLoopback(url.host) {
		return c.judgeLoopback(from, url)
	}
	isExtra := func(extra episode.ExtraHost) bool {
		return extra.Name.Unknown || strings.EqualFold(extra.Name.Value, url.host)
	}
	if slices.ContainsFunc(from.ExtraHosts, isExtra) {
		return nil
	}
	service := c.serviceAt(url.host)
	if service == nil {
		found := finding.New(finding.ServiceAddress, source.Pos{},
			"the host %q is no service, alias or extra host", url.host)
		if nearest := suggest.Nearest(url.host, hostNames(from)); nearest != "" {
			return found.Fix("did you mean %q?", nearest)
		}
		return found.Fix("name one of the services, or give one this alias under its networks")
	}
	if url.port == 0 || service.PortsUnknown || len(service.Ports) == 0 || slices.Contains(service.Ports, url.port) {
		return nil
	}
	return finding.New(finding.ServiceAddress, source.Pos{}, "service %q does not expose port %d", service.Name, url.port).
		Fix("write %s:%d, or add %d to its expose if it listens there", url.host, service.Ports[0], url.port)
}

func (c *addressRules) judgeLoopback(from *episode.Sandbox, url address) *finding.Finding {
	if from.PortsUnknown || from.RelayTo.Value != "" || slices.Contains(from.Ports, url.port) {
		return nil
	}
	for _, peer := range c.Episode.Sandboxes {
		if slices.Contains(peer.Ports, url.port) && peer.RelayTo.Value != from.Name {
			return finding.New(finding.ServiceAddress, source.Pos{},
				"%s:%d is %q itself, but service %q has that port", url.host, url.port, from.Name, peer.Name).
				Fix("write %s:%d", peer.Name, url.port)
		}
	}
	return nil
}

func isLoopback(host string) bool { return host == "localhost" || host == "127.0.0.1" }

// serviceAt returns the service that has a name or an alias on any network, or nil.
func (c *addressRules) serviceAt(host string) *episode.Sandbox {
	for _, sandbox := range c.Episode.Sandboxes {
		if strings.EqualFold(sandbox.Name, host) {
			return sandbox
		}
	}
	for _, sandbox := range c.Episode.Sandboxes {
		for _, known := range sandbox.Hosts {
			if strings.EqualFold(known.Name, host) {
				return c.Episode.Sandbox(known.Service)
			}
		}
	}
	return nil
}

func hostNames(from *episode.Sandbox) []string {
	names := make([]string, len(from.Hosts))
	for i, host := range from.Hosts {
		names[i] = host.Name
	}
	return names
}
