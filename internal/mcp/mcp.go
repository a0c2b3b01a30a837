// Package mcp reads the tool servers that a task or an overlay gives the agent.
package mcp

import (
	"slices"

	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// StreamableHTTP is the transport that "http" also names.
const StreamableHTTP = "streamable-http"

// Keys lists the keys of an entry.
func Keys() []string { return []string{"name", "transport", "url", "command", "args"} }

// Server is an entry of mcp_servers.
type Server struct {
	Name, Transport    string
	URL, Command, Args *syntax.Node
}

// Read decodes an entry, and tells refuse of each fault without showing a value.
func Read(entry *syntax.Node, refuse func(pos source.Pos, problem, fix string)) Server {
	var pos source.Pos
	if entry != nil {
		pos = entry.Pos
	}
	if !entry.Is(syntax.Map) {
		refuse(pos, "an entry is "+entry.Type(), "give it name, transport, and url or command")
		return Server{}
	}
	for _, key := range []string{"name", "transport", "url", "command"} {
		if value := entry.Get(key); !value.IsNull() && !value.Is(syntax.String) {
			refuse(value.Pos, key+" is "+value.Type(), "write it as quoted text")
		}
	}
	server := Server{entry.Get("name").Value(), "sse", entry.Get("url"), entry.Get("command"), entry.Get("args")}
	if args := server.Args; !args.IsNull() && (!args.Is(syntax.List) || slices.ContainsFunc(args.Items, func(arg *syntax.Node) bool { return !arg.Is(syntax.String) })) {
		refuse(args.Pos, "args is not a list of text", `write args as ["--flag", "value"]`)
	}
	if entry.Get("name").IsNull() {
		refuse(pos, "an entry has no name", "add a name")
	}
	if transport := entry.Get("transport"); transport.Is(syntax.String) {
		server.Transport = transport.Value()
	} else if !transport.IsNull() {
		return server // refused above, so what it needs is not known
	}
	needed := "url"
	switch server.Transport {
	case "stdio":
		needed = "command"
	case "http":
		server.Transport = StreamableHTTP
	case "sse", StreamableHTTP:
	default:
		refuse(entry.Get("transport").Pos, "the transport of "+syntax.Quote(server.Name)+" is unknown", "write sse, streamable-http or stdio")
		return server
	}
	if !entry.Get(needed).Truthy() {
		refuse(pos, syntax.Quote(server.Name)+" has no "+needed+", which the transport "+server.Transport+" needs", "add "+needed)
	}
	return server
}

// Merge returns the servers by name: a later one takes the place of an earlier one.
func Merge(lists ...[]Server) []Server {
	var merged []Server
	for _, server := range slices.Concat(lists...) {
		if i := slices.IndexFunc(merged, func(s Server) bool { return s.Name == server.Name }); i >= 0 {
			merged[i] = server
		} else {
			merged = append(merged, server)
		}
	}
	return merged
}

// Node returns the server as a plan shows it.
func (s Server) Node() *syntax.Node {
	node := syntax.NewMap(syntax.Entry("name", syntax.NewText(s.Name)), syntax.Entry("transport", syntax.NewText(s.Transport)))
	for _, pair := range []syntax.Pair{syntax.Entry("url", s.URL), syntax.Entry("command", s.Command), syntax.Entry("args", s.Args)} {
		if pair.Value.Truthy() {
			node.Pairs = append(node.Pairs, pair)
		}
	}
	return node
}
