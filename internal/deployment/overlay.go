package deployment

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/mcp"
	"github.com/gym-prepare/gym/internal/suggest"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// Overlay is the compose_overlay block: what the job adds to every task.
type Overlay struct {
	Files          []string
	MCPServers     []mcp.Server
	PromptTemplate string

	// foreign holds the Files that were chosen by an env.yaml which no --config names.
	foreign []string
}

// NamedByUser reports whether the user's own config names a file of Files. Any other may have come with the dataset.
func (o Overlay) NamedByUser(path string) bool { return !slices.Contains(o.foreign, path) }

// overlayReader reads compose_overlay, whose faults all stop the run under one rule.
type overlayReader struct{ block Setting }

func (d *Deployment) readOverlay(harbor Setting) {
	r := overlayReader{harbor.At("compose_overlay")}
	r.checkKeys()
	for _, item := range r.list("files", "a list of paths") {
		path := r.file(item)
		d.Overlay.Files = append(d.Overlay.Files, path)
		if item.foreign {
			d.Overlay.foreign = append(d.Overlay.foreign, path)
		}
	}
	template := r.block.At("prompt_template")
	if !template.IsNull() {
		d.Overlay.PromptTemplate = r.file(template)
	}
	var ungranted []string
	for _, item := range r.list("mcp_servers", "a list of servers") {
		server := mcp.Read(item.resolvedTo(2), func(pos source.Pos, problem, fix string) {
			r.refuse(pos, ".mcp_servers: "+problem, fix)
		})
		d.Overlay.MCPServers = append(d.Overlay.MCPServers, server)
		if server.Transport != mcp.StreamableHTTP || harbor.At("task_mcp_grants").Value() != "required" {
			ungranted = append(ungranted, server.Name)
		}
	}
	if len(ungranted) > 0 {
		d.Findings.Add(finding.OverlayMCPUngranted, r.block.Pair("mcp_servers").Pos,
			"a harness that starts no task tool servers would not be granted %s", strings.Join(ungranted, ", ")).
			Fix("for such a harness use transport: streamable-http and set task_mcp_grants: required; else pass --ignore %s",
				finding.OverlayMCPUngranted.ID)
	}
}

// refuse stops the run with a message that is "compose_overlay" followed by problem.
func (r overlayReader) refuse(pos source.Pos, problem, fix string) {
	f := finding.New(finding.OverlayConfig, cmp.Or(pos, r.block.Pos), "compose_overlay%s", problem).Fix("%s", fix)
	r.block.tree.fail(f.Fatal())
}

func (r overlayReader) checkKeys() {
	if !r.block.IsNull() && !r.block.Is(syntax.Map) {
		r.refuse(r.block.Pos, " is "+r.block.Type(), "write a mapping")
	}
	known := []string{"files", "mcp_servers", "prompt_template"}
	for _, pair := range r.block.Others(known...) {
		fix := "keep only files, mcp_servers and prompt_template" + suggest.Hint(pair.Key, known)
		r.refuse(pair.Pos, " has the unknown key "+pair.Key, fix)
	}
}

func (r overlayReader) list(key, want string) []Setting {
	list := r.block.At(key)
	if !list.IsNull() && !list.Is(syntax.List) {
		r.refuse(list.Pos, "."+key+" is "+list.Type(), "write "+want)
	}
	return list.AsList()
}

// file returns the path that a setting names, which must be of a regular file.
func (r overlayReader) file(named Setting) string {
	const fix = "give the absolute path of an existing file"
	if named.Node == nil {
		r.refuse(r.block.Pos, ".files has an entry that is still ???", fix)
		return ""
	}
	path, _ := named.tree.env.ExpandHome(named.Value())
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		r.refuse(named.Pos, " names "+named.String()+", which is not a file", fix)
	}
	if named.foreign {
		if err := named.tree.envFile.checkFile(path); err != nil {
			named.tree.fail(fmt.Errorf("%s: %w", named.Pos, err))
		}
	}
	return path
}
