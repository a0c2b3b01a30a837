package deployment

import (
	"cmp"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// This file lists what the user's own config lets tasks have. A setting that does not resolve gives them nothing.

var envReference = lazyregexp.New(`\$\{\s*oc\.env\s*:\s*['"]?(\w+)`)

// offeredVariables lists the names in ${oc.env:NAME}, secrets and compose_variables.
func offeredVariables(own Setting) []string {
	var names []string
	own.Walk(func(node *syntax.Node) {
		for _, match := range envReference.FindAllStringSubmatch(node.Value(), -1) {
			names = append(names, match[1])
		}
	})
	harbor := own.Harbor()
	for _, pair := range slices.Concat(harbor.At("secrets").Entries(), harbor.At("compose_variables").Entries()) {
		names = append(names, pair.Key)
	}
	names = append(names, passedVariables(own)...)
	slices.Sort(names)
	return slices.Compact(names)
}

// passedVariables lists the process variables that entries of compose_variables take their values from.
func passedVariables(own Setting) []string {
	var names []string
	variables := own.Harbor().At("compose_variables")
	for _, pair := range variables.Entries() {
		if name := variables.At(pair.Key, "env").Value(); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// namedAddresses lists the servers of the URLs in the config and its overlay files, and those given as a host beside a port.
func namedAddresses(own Setting, overlay Overlay) []string {
	var addresses []string
	own.walk(func(parent Setting, key string) {
		// A task must not reach the cluster's own server, which could start sandboxes for it.
		if slices.Contains(parent.path, "connection") {
			return
		}
		value := parent.At(key).Value()
		addresses = append(addresses, addressesIn(value)...)
		if key == "host" && value != "" && parent.At("port").IsScalar() {
			addresses = append(addresses, net.JoinHostPort(value, parent.At("port").Value()))
		}
	})
	for _, name := range passedVariables(own) {
		addresses = append(addresses, addressesIn(own.tree.env[name])...)
	}
	for _, path := range overlay.Files {
		if overlay.NamedByUser(path) {
			addresses = append(addresses, addressesInOverlay(path)...)
		}
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}

// addressesInOverlay passes over a faulty file, which is reported with each task.
func addressesInOverlay(path string) []string {
	file, err := source.Read(path, path)
	if err != nil {
		return nil
	}
	parsed, parseErr := syntax.ParseYAML(file, true)
	if parseErr != nil {
		return nil
	}
	var addresses []string
	parsed.Root.Walk(func(node *syntax.Node) { addresses = append(addresses, addressesIn(node.Value())...) })
	return addresses
}

var (
	urlStart     = lazyregexp.New(`[a-z][a-z0-9+]*://[^\s/?#,'"{}]+`)
	defaultPorts = map[string]string{"http": "80", "ws": "80", "https": "443", "wss": "443"}
)

func addressesIn(text string) []string {
	var addresses []string
	for _, match := range urlStart.Compiled().FindAllString(text, -1) {
		parsed, err := url.Parse(match)
		if err != nil || parsed.Hostname() == "" || strings.Contains(parsed.Host, "$") {
			continue
		}
		if port := cmp.Or(parsed.Port(), defaultPorts[parsed.Scheme]); port != "" {
			addresses = append(addresses, net.JoinHostPort(parsed.Hostname(), port))
		}
	}
	return addresses
}
