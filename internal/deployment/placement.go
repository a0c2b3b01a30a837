package deployment

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/syntax"
)

// HarborPath is the block of Gym's Harbor environment server.
const HarborPath = "harbor_environment_server.environment_servers.harbor"

// parentOf returns the mapping in which Gym reads key, for a sandbox block of the given name.
func parentOf(key, block string) (parent string, known bool) {
	provider := block + "." + OpenSandbox
	switch key {
	case "sandbox", "builds", "harbor_environment_server":
		return "", true
	case OpenSandbox, "volume_sources":
		return block, true
	case "networking", "runtime_requirements", "shared_storage", "images", "operations", "connection":
		return provider, true
	case "loopback_forwarding":
		return provider + ".networking", true
	case "shm_size_metadata_key", "capability_probes":
		return provider + ".runtime_requirements", true
	case "host_path":
		return provider + ".shared_storage", true
	case "auth", "rewrites":
		return provider + ".images", true
	case "background_exec":
		return provider + ".operations", true
	case "environment_servers":
		return "harbor_environment_server", true
	case "harbor":
		return "harbor_environment_server.environment_servers", true
	case "compose_overlay", "compose_variables", "gpu_sandbox_provider", "sandbox_provider_options":
		return HarborPath, true
	}
	return "", false
}

// checkPlacement refuses a key that we know in a mapping where Gym would not
// read it. Such a key does nothing, or makes the provider unknown and so turns checks off.
func (s Setting) checkPlacement(block string) {
	for _, pair := range s.Entries() {
		key, rest, dotted := strings.Cut(pair.Key, ".")
		parent, known := parentOf(key, block)
		if !known {
			continue
		}
		// Gym never splits a key at its dots, so a dotted key is in the wrong place anywhere.
		if !dotted && (parent == s.Name() || len(s.path) == 0 && s.tree.isOwnTopLevelKey(key)) {
			continue
		}
		rightPath := strings.Trim(parent+"."+key+"."+rest, ".")
		s.tree.fail(fmt.Errorf("%s: Gym does not read %q %s; write it as %s", pair.Pos, pair.Key, s.where(), syntax.Nested(rightPath, "...")))
	}
}

func (s Setting) where() string {
	if len(s.path) == 0 {
		return "at the top level"
	}
	return "under " + s.Name()
}

// isOwnTopLevelKey reports whether a top-level key may be the user's own: a
// common word, or something that another setting refers to.
func (t *tree) isOwnTopLevelKey(key string) bool {
	return slices.Contains([]string{"images", "operations", "connection", "auth", "rewrites", "host_path", "harbor"}, key) ||
		t.root.Any(func(n *syntax.Node) bool {
			return strings.Contains(n.Value(), "${"+key+"}") || strings.Contains(n.Value(), "${"+key+".")
		})
}
