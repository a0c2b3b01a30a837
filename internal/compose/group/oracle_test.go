package group_test

import (
	"flag"
	"fmt"
	"path"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/types"
	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
)

func oneOf(t *rapid.T, choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "choice") }

// agree wants compose-go to read the same from each drawn file as we do. The cases
// are the same each time, unless -rapid.seed asks for others.
func agree(t *testing.T, draw func(*rapid.T) string, theirs func(types.ServiceConfig) string, ours func(api *syntax.Node) string) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		must(t, flag.Set("rapid.seed", "1"))
	}
	must(t, flag.Set("rapid.nofailfile", "true"))
	b := setup{files: texts{"environment/d/f": ""}}.open(t)
	rapid.Check(t, func(t *rapid.T) {
		text := draw(t)
		details := types.ConfigDetails{WorkingDir: b.loaded.Folder.Abs("environment"), ConfigFiles: []types.ConfigFile{{Filename: "f", Content: []byte(text)}}}
		project, err := loader.LoadWithContext(t.Context(), details, func(o *loader.Options) { o.SetProjectName("p", true) })
		planned := b.plan(text)
		if err != nil || planned.Findings.Has(finding.Error) {
			t.Fatalf("%s\ncompose-go: %v; ours: %v", text, err, planned.Findings)
		}
		if diff := cmp.Diff(theirs(project.Services["api"]), ours(planned.Plan.Node().Get("services", "api"))); diff != "" {
			t.Fatalf("%s\n%s", text, diff)
		}
	})
}

func TestVolumesAgreeWithComposeGo(t *testing.T) {
	agree(t, func(t *rapid.T) string {
		from, to := oneOf(t, "vv", "mapped", "/srv/data", ".", "./d", "./d/../d/f", "../tests/"), oneOf(t, "/a", "/a/b.c", "/a/", "/a b")
		if rapid.Bool().Draw(t, "short") {
			return mounting(syntax.Quote(from + ":" + to + oneOf(t, "", ":ro", ":rw", ":z,ro", ":cached", ":nocopy", ":ro,nocopy")))
		}
		kind := map[bool]string{true: "bind", false: "volume"}[strings.ContainsAny(from, "./")]
		return mounting(fmt.Sprintf("{type: %s, source: %q, target: %q%s}", kind, from, to, oneOf(t, "", ", read_only: true", ", read_only: false", ", volume: {nocopy: true}")))
	}, func(s types.ServiceConfig) string {
		m := s.Volumes[0]
		if m.Type == "bind" && m.Source != "/srv/data" {
			return fmt.Sprint("upload ", path.Clean(m.Source), " ", path.Clean(m.Target))
		}
		return fmt.Sprintln(m.Type, m.Source, path.Clean(m.Target), m.ReadOnly, m.Volume != nil && m.Volume.NoCopy)
	}, func(api *syntax.Node) string {
		if uploads := api.Get("x-sandbox", "uploads"); uploads != nil {
			return fmt.Sprint("upload ", uploads.Items[0].Get("source"), " ", path.Clean(uploads.Items[0].Get("target").Value()))
		}
		m := api.Get("volumes").Items[0]
		return fmt.Sprintln(m.Get("type"), m.Get("source"), path.Clean(m.Get("target").Value()), m.Get("read_only"), m.Get("volume", "nocopy").Truthy())
	})
}

func TestPortsAgreeWithComposeGo(t *testing.T) {
	agree(t, func(t *rapid.T) string {
		entry := oneOf(t, "N", "'N'", "N/tcp", "N/TCP", "'0:N'", "'0:N/tcp'", "{target: N}", "{target: 'N', published: '0'}", "{target: N, published: 0, protocol: tcp, mode: ingress}")
		return api("ports: [" + strings.Replace(entry, "N", fmt.Sprint(rapid.IntRange(1, 65535).Draw(t, "port")), 1) + "]")
	}, func(s types.ServiceConfig) string {
		return fmt.Sprintln(s.Ports[0].Target, s.Ports[0].Published)
	}, func(api *syntax.Node) string {
		port := api.Get("ports").Items[0]
		return fmt.Sprintln(port.Get("target"), port.Get("published").Value())
	})
}

func TestSizesAgreeWithComposeGo(t *testing.T) {
	agree(t, func(t *rapid.T) string {
		size := syntax.Quote(rapid.StringMatching(`[1-9][0-9]{0,4}(\.[0-9]{1,4})?( ?([bB]|[kmgtKMGT](b|B|ib|iB)?))?`).Draw(t, "size"))
		return api("mem_limit: "+size, "shm_size: "+oneOf(t, size, "4096"), reserving("memory: "+size))
	}, func(s types.ServiceConfig) string {
		return fmt.Sprintln(int64(s.MemLimit), int64(s.ShmSize), int64(s.Deploy.Resources.Reservations.MemoryBytes))
	}, func(api *syntax.Node) string {
		return fmt.Sprintln(api.Get("mem_limit"), api.Get("shm_size"), api.Get("deploy", "resources", "reservations", "memory"))
	})
}
