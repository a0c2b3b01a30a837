package deployment

import (
	"strings"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/suggest"
)

// The keys that Gym reads in the mappings that we read. Gym gains keys between
// releases, so an unknown key gets a warning only if it looks like a typo of one of these.
const (
	topKeys    = "sandbox builds harbor_environment_server config_paths"
	harborKeys = "compose_overlay compose_variables gpu_sandbox_provider sandbox_provider sandbox_provider_options secrets task_mcp_grants " +
		"request_gpu_type sandbox_resources_override"
	blockKeys = "opensandbox default_metadata volume_sources owner_concurrency"
	// providerKeys are the sections of OpenSandbox's settings.
	providerKeys = "attribution connection create images networking operations probe runtime_requirements setup shared_storage"
	buildsKeys   = "enabled force tool repository platform"
)

// sectionKeys holds the keys of each section of OpenSandbox's settings.
var sectionKeys = map[string]string{
	"connection":           "api_key domain protocol use_server_proxy tls_verify",
	"images":               "auth rewrites",
	"networking":           "enabled loopback_forwarding python_executable setup_command",
	"operations":           "background_exec",
	"runtime_requirements": "capability_metadata capability_probes shm_size_metadata_key",
	"shared_storage":       "host_path metadata",
}

// checkSpelling warns of each key that looks like a mistyped one of known.
func (d *Deployment) checkSpelling(mapping Setting, known string) {
	candidates := strings.Fields(known)
	for _, pair := range mapping.Entries() {
		meant := suggest.Nearest(pair.Key, candidates)
		if meant == "" {
			continue
		}
		// Users name top-level blocks as they like, such as sandbox2 beside sandbox.
		if len(mapping.path) == 0 && (mapping.Get(meant) != nil || mapping.tree.isOwnTopLevelKey(pair.Key)) {
			continue
		}
		d.Findings.Add(finding.ConfigUnknownKey, pair.Pos, "Gym has no setting %q %s", pair.Key, mapping.where()).
			Fix("did you mean %q?", meant)
	}
}
