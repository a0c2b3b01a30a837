package deployment

import (
	"testing"

	"github.com/gym-prepare/gym/internal/finding"
)

func TestAMistypedKeyIsNamedWithTheOneMeant(t *testing.T) {
	for text, meant := range map[string]string{
		"sandbox: {opensandbox: {networking: {enable: true}}}":          "enabled",
		"sandbox: {opensandbox: {networkings: {}}}":                     "networking",
		"sandbox: {opensandbox: {shared_storage: {hostPath: /a}}}":      "host_path",
		"sandbox: {opensandbox: {connection: {apikey: a}}}":             "api_key",
		"sandbox: {opensandbox: {images: {rewrites: [{form: a}]}}}":     "from",
		"sandbox: {opensandbox: {}, volume_source: {}}":                 "volume_sources",
		"build: {tool: podman}":                                         "builds",
		"harbor_environment_server: {environment_server: {harbor: {}}}": "environment_servers",
		inHarbor("compose_overlays: {}"):                                "compose_overlay",
	} {
		got := mustLoad(t, text, Sources{}).Findings
		if len(got) != 1 || got[0].Rule != finding.ConfigUnknownKey || got[0].Remedy != `did you mean "`+meant+`"?` || got[0].Pos.Line != 1 {
			t.Errorf("%s: got %v, want %s", text, got, meant)
		}
	}
	for text, meant := range map[string]string{
		"builds: {repositroy: a}":              "repository",
		"sandbox: {volume_source: {}}":         "volume_sources",
		inHarbor("compose_overlay: {file: a}"): "files",
	} {
		_, err := load(t, text, Sources{Sandbox: OpenSandbox})
		wantError(t, text, err, `did you mean "`+meant+`"?`)
	}
}

func TestOtherKeysAreLeftInPeace(t *testing.T) {
	const text = `
build: {tool: podman}
builds: ${build}
sandbox_2: {opensandbox: {}}
policy_model: {a: b}
sandbox: {opensandbox: {newer_section: {}, networking: {enabled: true, newer_key: 1}, connection: "${oc.env:UNSET}"}}
`
	if got := mustLoad(t, text, Sources{}).Findings; len(got) > 0 {
		t.Errorf("got %s", got[0].Line())
	}
}
