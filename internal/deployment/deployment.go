package deployment

import (
	"cmp"
	"strings"

	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/registry"
)

// Deployment is what the configuration says about the cluster.
type Deployment struct {
	// Layers names what was loaded, lowest priority first.
	Layers []string
	Builds Builds
	// Platform is the sandboxes' platform, which recorded images must match.
	Platform registry.Platform
	Sandbox  *Block
	// GPU is the block that serves GPU work, or nil if Sandbox does.
	GPU       *Block
	Auth      map[string]registry.Credential
	Rewrites  []Rewrite
	Variables map[string]Variable
	Overlay   Overlay
	// Findings are warnings about the configuration.
	Findings finding.List
	// SecretNames lists the variables that the Harbor server's secrets setting gives to verifiers.
	SecretNames []string
	// Offered lists, sorted, the process variables that the user's own config names. Tasks may take their values.
	Offered []string
	// Addresses lists the servers that the user's own config names for tasks, each as host:port. It is sorted.
	Addresses []string

	// config is the merged configuration, from which the settings that only a trial needs are read later.
	config *layers
}

// Load reads and checks the configuration.
func Load(sources Sources) (*Deployment, error) {
	l, err := loadLayers(sources)
	if err != nil {
		return nil, err
	}
	top := l.tree().top()
	d := &Deployment{Layers: l.names, config: l}
	harbor := d.findHarbor(top)
	d.Sandbox = d.readBlock(top, "sandbox")
	d.Platform = readPlatform(harbor)
	if sources.Sandbox != "" && d.Sandbox.Provider == "" {
		top.tree.fail(noSingleProvider(top, sources.Sandbox))
	}
	d.readGPUBlock(top, harbor.At("gpu_sandbox_provider"))
	if d.Sandbox.Provider != "" {
		d.readImages(top.At("sandbox", d.Sandbox.Provider, "images"), sources.SkipCredentials)
	}
	d.readBuilds(top.At("builds").AsMapping(), sources.Env["NEMO_GYM_BUILD_REPOSITORY"])
	d.readVariables(harbor.At("compose_variables"))
	d.readOverlay(harbor)
	d.readSecretNames(harbor)
	own := newTree(l.own, l.Env, nil).top()
	d.Offered = offeredVariables(own)
	d.Addresses = namedAddresses(own, d.Overlay)
	return d, top.tree.err
}

// Settings begins a new reading of the configuration, and returns its top level. A provider
// reads its own settings from it, so a run that starts no sandbox needs neither a server nor a key.
func (d *Deployment) Settings() Setting { return d.config.tree().top() }

// Env returns the process environment in which the settings resolve.
func (d *Deployment) Env() environ.Env { return d.config.Env }

// Harbor returns the Harbor server's block below the top level.
func (s Setting) Harbor() Setting { return s.At(strings.Split(HarborPath, ".")...) }

// findHarbor returns the Harbor server's block, and checks the keys of the mappings on the way there.
func (d *Deployment) findHarbor(top Setting) Setting {
	top.checkPlacement("sandbox")
	d.checkSpelling(top, topKeys)
	mapping := top
	for key := range strings.SplitSeq(HarborPath, ".") {
		if len(mapping.path) > 0 {
			d.checkSpelling(mapping, key)
		}
		mapping = mapping.At(key).AsMapping()
		mapping.checkPlacement("sandbox")
	}
	d.checkSpelling(mapping, harborKeys)
	return mapping
}

func readPlatform(harbor Setting) registry.Platform {
	written := harbor.At("sandbox_provider_options", "platform")
	system := cmp.Or(written.At("os").Value(), "linux")
	arch := cmp.Or(written.At("arch").Value(), "amd64")
	platform, err := registry.ParsePlatform(system + "/" + arch)
	if err != nil {
		written.Refuse("must be like {os: linux, arch: amd64}")
	}
	return platform
}

// PlatformsDiffer reports whether builds.platform is set, and is not the sandboxes' platform.
func (d *Deployment) PlatformsDiffer() bool {
	built := d.Builds.Platform
	return built.OS != "" && (built.OS != d.Platform.OS || built.Arch != d.Platform.Arch)
}

// ImagePlatform is the platform to fetch and build for. Only builds.platform can give it a variant.
func (d *Deployment) ImagePlatform() registry.Platform {
	if d.Builds.Platform.OS == "" || d.PlatformsDiffer() {
		return d.Platform
	}
	return d.Builds.Platform
}
