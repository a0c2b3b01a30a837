package deployment

import (
	"slices"
	"testing"

	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/finding"
)

func TestComposeVariables(t *testing.T) {
	d := mustLoad(t, inHarbor(`compose_variables: {PORT: {value: 80, env: null}, API_KEY: {value: k}, COPIED: {env: SET},
  URL: {model_server: policy}, UNSET: {env: ABSENT}, LAZY: {value: "${oc.env:ABSENT}"}}`), Sources{Env: environ.Env{"SET": secret}})
	for name, want := range map[string]struct {
		value, shown string
		unresolved   bool
	}{
		"PORT": {"80", "80", false}, "API_KEY": {"k", "${API_KEY}", false}, "COPIED": {secret, "${COPIED}", false},
		"URL": {"http://model-server.invalid/v1", "http://model-server.invalid/v1", false}, "UNSET": {"", "", true}, "LAZY": {"", "", true},
	} {
		if got := d.Variables[name]; got.Value.Value != want.value || got.Value.String() != want.shown || (got.Unresolved != nil) != want.unresolved {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestSecretsAreNamedButNotResolved(t *testing.T) {
	d := mustLoad(t, inHarbor(`secrets: {JUDGE_KEY: "${oc.env:ABSENT}", OTHER: a}`), Sources{})
	if !slices.Equal(d.SecretNames, []string{"JUDGE_KEY", "OTHER"}) {
		t.Errorf("got %v", d.SecretNames)
	}
}

func TestOverlay(t *testing.T) {
	overlay := "compose_overlay: {files: [~/overlay.yaml], prompt_template: c.yaml, mcp_servers: [{name: a, transport: http, url: '${oc.env:URL}'}]}"
	for grants, warns := range map[string]bool{"": true, ", task_mcp_grants: required": false} {
		d := mustLoad(t, inHarbor(overlay+grants), Sources{Env: environ.Env{"HOME": ".", "URL": secret}})
		got := d.Overlay
		if !slices.Equal(got.Files, []string{"./overlay.yaml"}) || got.PromptTemplate != "c.yaml" || len(got.MCPServers) != 1 || got.MCPServers[0].URL.String() != "${URL}" {
			t.Errorf("got %+v", got)
		}
		if d.Findings.Has(finding.Warning) != warns {
			t.Errorf("%q: findings are %v", grants, d.Findings)
		}
	}
}

func TestMalformedBlocksNameTheirLineAndRule(t *testing.T) {
	for _, tt := range []struct {
		key, rule string
		values    []string
	}{
		{"compose_variables", "variable-source", []string{"[A]", "{A: hunter2}", "{A: {}}", "{A: {value: a, env: B}}", "{A: {file: a}}", "{A: {value: [a]}}"}},
		{"compose_overlay", "overlay-config", []string{
			"[a]", "{file: a}", "{files: overlay.yaml}", "{files: [absent]}", "{files: [.]}", "{files: ['???']}", "{files: ['${oc.env:A,null}']}",
			"{prompt_template: absent}", "{mcp_servers: {}}", "{mcp_servers: [{name: a}]}", "{mcp_servers: ['???']}",
		}},
	} {
		for _, value := range tt.values {
			_, err := load(t, inHarbor(tt.key+": "+value), Sources{})
			wantError(t, value, err, "c.yaml:1: ")
			wantError(t, value, err, "["+tt.rule+"]")
		}
	}
}
