package mcp

import (
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

func read(t *testing.T, text string) (server Server, problems string) {
	t.Helper()
	parsed, err := syntax.ParseYAML(&source.File{Text: text}, false)
	if err != nil {
		t.Fatal(err)
	}
	server = Read(parsed.Root, func(_ source.Pos, problem, _ string) { problems += problem + ";" })
	return server, problems
}

func TestReadNormalizesTheTransport(t *testing.T) {
	for text, want := range map[string]string{
		"{name: a, url: u}":                                  `{"name":"a","transport":"sse","url":"u"}`,
		"{name: a, transport: http, url: u, args: []}":       `{"name":"a","transport":"streamable-http","url":"u"}`,
		"{name: a, transport: stdio, command: c, args: [x]}": `{"name":"a","transport":"stdio","command":"c","args":["x"]}`,
	} {
		if server, problems := read(t, text); problems != "" || string(server.Node().JSON(true)) != want {
			t.Errorf("%s: got %s, %q", text, server.Node().JSON(true), problems)
		}
	}
}

func TestReadReportsEachFaultOnce(t *testing.T) {
	for text, want := range map[string]string{
		"a":                                   "an entry is text",
		"{url: u}":                            "no name",
		"{name: 1, url: u}":                   "name is an integer",
		"{name: a, command: c}":               "has no url",
		"{name: a, transport: stdio, url: u}": "has no command",
		"{name: a, transport: ws}":            "is unknown",
		"{name: a, transport: '', url: u}":    "is unknown",
		"{name: a, transport: 1, url: u}":     "transport is an integer",
		"{name: a, url: u, args: [1]}":        "args is not",
	} {
		if _, problems := read(t, text); !strings.Contains(problems, want) || strings.Count(problems, ";") != 1 {
			t.Errorf("%s: got %q, want %q", text, problems, want)
		}
	}
}

func TestMergeReplacesInPlace(t *testing.T) {
	got := ""
	for _, server := range Merge([]Server{{Name: "a", Transport: "1"}, {Name: "b", Transport: "1"}}, []Server{{Name: "c", Transport: "2"}, {Name: "a", Transport: "2"}}) {
		got += server.Name + server.Transport
	}
	if got != "a2b1c2" {
		t.Error(got)
	}
}
