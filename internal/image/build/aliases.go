package build

import (
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// buildah and podman have short-name aliases, which send a name such as fedora to another registry than
// Docker Hub. No switch turns them off, so a base image that one would redirect is named in full instead.

// hubContexts returns the flags that keep the build's base images on Docker Hub, as they are for Docker.
func (w *work) hubContexts() []string {
	if !w.readsShortNamesAsDocker {
		return nil
	}
	aliases := readAliases("/etc/containers", filepath.Join(w.env["HOME"], ".config/containers"))
	var flags []string
	for _, base := range w.Bases {
		name, _, _ := strings.Cut(strings.ReplaceAll(base.Reference, "@", ":"), ":")
		hub := "docker.io/"
		if !strings.Contains(name, "/") {
			hub += "library/"
		}
		if alias := aliases[name]; alias != "" && alias != hub+name {
			flags = append(flags, "--build-context="+base.Reference+"=docker-image://"+hub+base.Reference)
		}
	}
	return flags
}

// readAliases returns the aliases that are configured in the given folders. A later file wins.
func readAliases(configDirs ...string) map[string]string {
	aliases := map[string]string{}
	for _, dir := range configDirs {
		paths, _ := filepath.Glob(filepath.Join(dir, "registries.conf.d", "*.conf"))
		for _, path := range paths {
			var config struct{ Aliases map[string]string }
			text, _ := os.ReadFile(path)
			_ = toml.Unmarshal(text, &config) // the builder reports a file that is broken
			maps.Copy(aliases, config.Aliases)
		}
	}
	return aliases
}
