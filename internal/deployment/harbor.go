package deployment

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/mcp"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/masked"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// Variable is an entry of compose_variables.
type Variable struct {
	Value masked.Text
	// Unresolved says why this environment gives it no value. The server's may.
	Unresolved *finding.Finding
}

// Overlay is the compose_overlay block.
type Overlay struct {
	Files          []string
	MCPServers     []mcp.Server
	PromptTemplate string
}

func (d *Deployment) readVariables(block setting) {
	d.Variables = map[string]Variable{}
	malformed := func(pos source.Pos, what string) {
		block.tree.fail(finding.New(finding.VariableSource, pos, "%s must have exactly one of value, env and model_server", what).
			Fix("write NAME: {value: text}, NAME: {env: VARIABLE} or NAME: {model_server: name}").Fatal())
	}
	if !block.IsNull() && !block.Is(syntax.Map) {
		malformed(block.Pos, "each entry of compose_variables")
	}
	for _, pair := range block.Entries() {
		entry := block.at(pair.Key)
		sources := slices.DeleteFunc(slices.Clone(entry.Entries()), func(p syntax.Pair) bool { return p.Value.IsNull() })
		if len(sources) != 1 || len(entry.Others("value", "env", "model_server")) > 0 {
			malformed(pair.Pos, "compose_variables."+pair.Key)
			continue
		}
		variable := Variable{Value: masked.Hidden(pair.Key, "")}
		unresolved := func(why string) {
			variable.Unresolved = finding.New(finding.VariableSource, pair.Pos, "compose_variables.%s has no value here: %s", pair.Key, why).
				Fix("export the variable where the server runs")
		}
		value, err := entry.try(sources[0].Key)
		failure, failed := errors.AsType[*unresolvedError](err)
		switch {
		case failed:
			unresolved(failure.cause.Error())
		case sources[0].Key == "model_server":
			variable.Value = masked.Plain("http://model-server.invalid/v1")
		case !value.IsScalar():
			malformed(pair.Pos, "compose_variables."+pair.Key)
		case sources[0].Key == "env":
			text, set := block.tree.env[value.Value()]
			if variable.Value = masked.Hidden(pair.Key, text); !set {
				unresolved("the environment variable " + value.String() + " is not set")
			}
		case masked.LooksSecret(pair.Key):
			variable.Value = value.Text.HideAs(pair.Key)
		default:
			variable.Value = value.Text
		}
		d.Variables[pair.Key] = variable
	}
}

// readSecretNames reads only the keys. The values need to resolve only where the server runs.
func (d *Deployment) readSecretNames(harbor setting) {
	secrets, _ := harbor.try("secrets") // likewise for the mapping as a whole
	for _, pair := range secrets.Entries() {
		d.SecretNames = append(d.SecretNames, pair.Key)
	}
}

func (d *Deployment) readOverlay(harbor setting) {
	block := harbor.at("compose_overlay")
	refuse := func(pos source.Pos, problem, fix string) {
		harbor.tree.fail(finding.New(finding.OverlayConfig, pos, "compose_overlay%s", problem).Fix("%s", fix).Fatal())
	}
	shaped := func(s setting, kind syntax.Kind, want string) setting {
		if !s.IsNull() && s.Kind != kind {
			refuse(s.Pos, strings.TrimPrefix(s.name(), block.name())+" is "+s.Type(), "write "+want)
		}
		return s
	}
	file := func(s setting) string {
		path, _ := harbor.tree.env.ExpandHome(s.Value())
		if info, err := os.Stat(path); s.Node == nil {
			refuse(block.Pos, ".files has an entry that is still ???", "give the absolute path of an existing file")
		} else if err != nil || !info.Mode().IsRegular() {
			refuse(cmp.Or(s.Pos, block.Pos), " names "+s.String()+", which is not a file", "give the absolute path of an existing file")
		}
		return path
	}
	for _, pair := range shaped(block, syntax.Map, "a mapping").Others("files", "mcp_servers", "prompt_template") {
		refuse(pair.Pos, " has the unknown key "+pair.Key, "keep only files, mcp_servers and prompt_template")
	}
	for _, item := range shaped(block.at("files"), syntax.List, "a list of paths").items() {
		d.Overlay.Files = append(d.Overlay.Files, file(item))
	}
	if template := block.at("prompt_template"); !template.IsNull() {
		d.Overlay.PromptTemplate = file(template)
	}
	var ungranted []string
	for _, item := range shaped(block.at("mcp_servers"), syntax.List, "a list of servers").items() {
		server := mcp.Read(item.resolvedTo(2), func(pos source.Pos, problem, fix string) {
			refuse(cmp.Or(pos, block.Pos), ".mcp_servers: "+problem, fix)
		})
		d.Overlay.MCPServers = append(d.Overlay.MCPServers, server)
		if server.Transport != mcp.StreamableHTTP || harbor.at("task_mcp_grants").Value() != "required" {
			ungranted = append(ungranted, server.Name)
		}
	}
	if len(ungranted) > 0 {
		d.Findings.Add(finding.OverlayMCPUngranted, block.Pair("mcp_servers").Pos,
			"a harness that starts no task tool servers would not be granted %s", strings.Join(ungranted, ", ")).
			Fix("for such a harness use transport: streamable-http and set task_mcp_grants: required; else pass --ignore %s", finding.OverlayMCPUngranted.ID)
	}
}

// resolvedTo returns the value with the given number of levels below it resolved.
func (s setting) resolvedTo(levels int) *syntax.Node {
	if levels == 0 || !s.Is(syntax.Map, syntax.List) {
		return s.Node
	}
	resolved := syntax.Node{Kind: s.Kind, Pos: s.Pos}
	if s.Is(syntax.List) {
		for _, item := range s.items() {
			resolved.Items = append(resolved.Items, item.resolvedTo(levels-1))
		}
	}
	for _, pair := range s.Pairs {
		pair.Value = s.at(pair.Key).resolvedTo(levels - 1)
		resolved.Pairs = append(resolved.Pairs, pair)
	}
	return &resolved
}
