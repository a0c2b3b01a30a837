package deployment

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image/remote"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// Deployment is what the configuration says about the cluster.
type Deployment struct {
	// Layers names what was loaded, lowest priority first.
	Layers []string
	Builds Builds
	// Platform is the sandboxes' platform, which recorded images must match.
	Platform remote.Platform
	Sandbox  *Block
	// GPU is the block that serves GPU work, or nil if Sandbox does.
	GPU       *Block
	Auth      map[string]remote.Credential
	Rewrites  []Rewrite
	Variables map[string]Variable
	Overlay   Overlay
	// Findings are warnings about the configuration.
	Findings finding.List
	// SecretNames lists the variables that the Harbor server's secrets setting gives to verifiers.
	SecretNames []string

	// config is the merged configuration, from which Cluster reads the settings that only a trial needs.
	config *layers
}

// Builds is the builds block.
type Builds struct {
	Enabled, Force   bool
	Tool, Repository string
	// Platform is empty if it is not set.
	Platform remote.Platform
}

// Block is a top-level block that configures a sandbox provider.
type Block struct {
	Name string
	// Provider is empty unless the block names exactly one.
	Provider                                       string
	Networking, LoopbackForwarding, BackgroundExec bool
	ShmKey, HostPath                               string
	Probes, VolumeSources                          map[string]string
}

// Rewrite is a rule of images.rewrites.
type Rewrite struct{ From, To string }

// Load reads and checks the configuration.
func Load(sources Sources) (*Deployment, error) {
	l, err := loadLayers(sources)
	if err != nil {
		return nil, err
	}
	t := &tree{root: l.merged, env: sources.Env, resolved: map[*syntax.Node]setting{}}
	top := t.top()
	top.checkPlacement("sandbox")
	harbor := top
	for key := range strings.SplitSeq(HarborPath, ".") {
		harbor = harbor.at(key).mapping()
		harbor.checkPlacement("sandbox")
	}
	d := &Deployment{Layers: l.names, Sandbox: readBlock(top, "sandbox"), Platform: readPlatform(harbor)}
	if sources.Sandbox != "" && d.Sandbox.Provider == "" {
		t.fail(noSingleProvider(top, sources.Sandbox))
	}
	if name := harbor.at("gpu_sandbox_provider"); name.text() != "" {
		if d.GPU = readBlock(top, name.Value()); top.Get(name.Value()).IsNull() {
			name.refuse("names %q, which is not a top-level block", name)
		}
	}
	if d.Sandbox.Provider != "" {
		d.readImages(top.at("sandbox", d.Sandbox.Provider, "images"), sources.SkipCredentials)
	}
	d.readBuilds(top.at("builds").mapping(), sources.Env["NEMO_GYM_BUILD_REPOSITORY"])
	d.readVariables(harbor.at("compose_variables"))
	d.readOverlay(harbor)
	d.readSecretNames(harbor)
	d.config = l
	return d, t.err
}

func providersOf(block setting) []syntax.Pair {
	return block.Others("default_metadata", "volume_sources", "owner_concurrency")
}

func noSingleProvider(top setting, named string) error {
	where, keys := top.Pair("sandbox").Pos, []string{}
	for _, pair := range providersOf(top.at("sandbox")) {
		keys = append(keys, pair.Key)
		if pair.Key != named {
			where = pair.Pos
		}
	}
	return fmt.Errorf("%s: --sandbox names %s, but the sandbox block then holds the providers [%s], and Gym needs exactly one; write settings as sandbox: {%[2]s: {...}}",
		where, named, strings.Join(keys, ", "))
}

func readBlock(top setting, name string) *Block {
	settings := top.at(name).mapping()
	settings.checkPlacement(name)
	block := &Block{Name: name, Probes: map[string]string{}, VolumeSources: map[string]string{}}
	sources := settings.at("volume_sources").mapping()
	for _, pair := range sources.Entries() {
		if block.VolumeSources[pair.Key] = sources.at(pair.Key).text(); pair.Key == "" || block.VolumeSources[pair.Key] == "" {
			top.tree.fail(fmt.Errorf("%s: each entry of %s needs a name and a path below the storage root", pair.Pos, sources.name()))
		}
	}
	providers := providersOf(settings)
	if len(providers) != 1 {
		return block
	}
	block.Provider = providers[0].Key
	provider := settings.at(block.Provider).mapping()
	section := func(key string) setting {
		found := provider.at(key).mapping()
		found.checkPlacement(name)
		return found
	}
	if block.Provider != OpenSandbox {
		block.HostPath = provider.at("shared_storage", "host_path").Value()
		return block
	}
	provider.checkPlacement(name)
	section("images")
	networking, requirements := section("networking"), section("runtime_requirements")
	block.Networking, block.LoopbackForwarding = networking.at("enabled").enabled(), networking.at("loopback_forwarding").enabled()
	block.BackgroundExec = section("operations").at("background_exec").enabled()
	block.HostPath = section("shared_storage").at("host_path").text()
	block.ShmKey = strings.TrimSpace(requirements.at("shm_size_metadata_key").text())
	probes := requirements.at("capability_probes").mapping()
	for _, pair := range probes.Entries() {
		block.Probes[pair.Key] = strings.TrimSpace(probes.at(pair.Key).text())
	}
	return block
}

func readPlatform(harbor setting) remote.Platform {
	written := harbor.at("sandbox_provider_options", "platform")
	platform, err := remote.ParsePlatform(cmp.Or(written.at("os").Value(), "linux") + "/" + cmp.Or(written.at("arch").Value(), "amd64"))
	if err != nil {
		written.refuse("must be like {os: linux, arch: amd64}")
	}
	return platform
}

func (d *Deployment) readImages(images setting, skipCredentials bool) {
	auth := images.at("auth").mapping()
	d.Auth = map[string]remote.Credential{}
	for _, pair := range auth.Entries() {
		if d.Auth[pair.Key] = (remote.Credential{}); skipCredentials {
			continue
		}
		username, password := auth.at(pair.Key, "username"), auth.at(pair.Key, "password")
		if !username.Is(syntax.String) || !password.Is(syntax.String) {
			images.tree.fail(fmt.Errorf("%s: %s[%q] needs a username and a password, both as text; quote a number", pair.Pos, auth.name(), pair.Key))
		}
		d.Auth[pair.Key] = remote.Credential{Username: username.Value(), Password: password.Value()}
	}
	for _, rule := range images.at("rewrites").items() {
		rule = rule.mapping()
		d.Rewrites = append(d.Rewrites, Rewrite{rule.at("from").text(), rule.at("to").text()})
	}
}

func (d *Deployment) readBuilds(builds setting, defaultRepository string) {
	for _, pair := range builds.Others("enabled", "force", "tool", "repository", "platform") {
		builds.tree.fail(fmt.Errorf("%s: Gym refuses builds.%s; the keys are enabled, force, tool, repository and platform", pair.Pos, pair.Key))
	}
	tool, repository, platform := builds.at("tool"), builds.at("repository"), builds.at("platform")
	d.Builds = Builds{
		Enabled: builds.at("enabled").boolean(true), Force: builds.at("force").boolean(false),
		Tool: tool.text(), Repository: strings.TrimRight(cmp.Or(repository.text(), defaultRepository), "/"),
	}
	if !slices.Contains([]string{"", "buildah", "podman", "docker"}, d.Builds.Tool) {
		tool.refuse("must be buildah, podman or docker")
	}
	if name := d.Builds.Repository; name != "" && !IsPlaceholder(name) {
		if _, err := remote.ParseReference(name + "/image"); err != nil {
			where := "NEMO_GYM_BUILD_REPOSITORY"
			if repository.Value() != "" {
				where = repository.Pos.String()
			}
			builds.tree.fail(fmt.Errorf("%s: builds.repository must be like registry.example/team, but %w", where, err))
		}
	}
	if platform.text() == "" {
		if d.Platform.String() != "linux/amd64" {
			d.Findings.Add(finding.BuildPlatform, source.Pos{}, "builds.platform is not set, so Gym's own prepare would record linux/amd64 images for %s sandboxes", d.Platform).
				WithSeverity(finding.Warning).Fix("set builds.platform: %s", d.Platform)
		}
		return
	}
	var err error
	if d.Builds.Platform, err = remote.ParsePlatform(platform.Value()); err != nil {
		platform.refuse("is %v", err)
	} else if d.Builds.Platform.Arch == "amd64" && d.Builds.Platform.Variant != "" {
		platform.refuse("names an amd64 variant above v1, which Gym refuses; write linux/amd64")
	}
}

// PlatformsDiffer reports whether builds.platform is set, and is not the sandboxes' platform.
func (d *Deployment) PlatformsDiffer() bool {
	built := d.Builds.Platform
	return built.OS != "" && (built.OS != d.Platform.OS || built.Arch != d.Platform.Arch)
}

// ImagePlatform is the platform to fetch and build for. Only builds.platform can give it a variant.
func (d *Deployment) ImagePlatform() remote.Platform {
	if d.Builds.Platform.OS == "" || d.PlatformsDiffer() {
		return d.Platform
	}
	return d.Builds.Platform
}
