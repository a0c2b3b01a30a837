package deployment

import (
	"fmt"
	"strings"

	"github.com/gym-prepare/gym/internal/suggest"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/registry"
)

// Block is a top-level block that configures a sandbox provider.
type Block struct {
	Name string
	// Provider is empty unless the block names exactly one.
	Provider string

	Networking         bool
	LoopbackForwarding bool
	BackgroundExec     bool
	// Python is networking.python_executable, or empty if that is not set.
	Python string
	// ShmKey is the metadata key that asks for a size of /dev/shm.
	ShmKey string
	// Probes maps a capability to the command that tests for it.
	Probes map[string]string
	// HostPath is the root of the shared storage, and VolumeSources maps names to paths below it.
	HostPath      string
	VolumeSources map[string]string
}

// Rewrite is a rule of images.rewrites.
type Rewrite struct{ From, To string }

// providersOf returns the entries of a block that Gym takes for a provider's name.
func providersOf(block Setting) []syntax.Pair {
	return block.Others("default_metadata", "volume_sources", "owner_concurrency")
}

func noSingleProvider(top Setting, named string) error {
	where := top.Pair("sandbox").Pos
	var keys []string
	var hint string
	for _, pair := range providersOf(top.At("sandbox")) {
		keys = append(keys, pair.Key)
		if pair.Key != named {
			where = pair.Pos
			hint = suggest.Hint(pair.Key, strings.Fields(blockKeys))
		}
	}
	return fmt.Errorf("%s: --sandbox names %s, but the sandbox block then holds the providers [%s], and Gym needs exactly one; "+
		"write settings as sandbox: {%[2]s: {...}}%[4]s", where, named, strings.Join(keys, ", "), hint)
}

func (d *Deployment) readGPUBlock(top, name Setting) {
	if name.AsText() == "" {
		return
	}
	d.GPU = d.readBlock(top, name.Value())
	if top.Get(name.Value()).IsNull() {
		name.Refuse("names %q, which is not a top-level block", name)
	}
}

func (d *Deployment) readBlock(top Setting, name string) *Block {
	settings := top.At(name).AsMapping()
	settings.checkPlacement(name)
	d.checkSpelling(settings, blockKeys)
	block := &Block{
		Name:          name,
		Probes:        map[string]string{},
		VolumeSources: readVolumeSources(settings.At("volume_sources").AsMapping()),
	}
	providers := providersOf(settings)
	if len(providers) != 1 {
		return block
	}
	block.Provider = providers[0].Key
	provider := settings.At(block.Provider).AsMapping()
	if block.Provider == OpenSandbox {
		d.readOpenSandbox(block, provider)
	} else {
		block.HostPath = provider.At("shared_storage", "host_path").Value()
	}
	return block
}

func readVolumeSources(written Setting) map[string]string {
	sources := map[string]string{}
	for _, pair := range written.Entries() {
		path := written.At(pair.Key).AsText()
		if pair.Key == "" || path == "" {
			written.tree.fail(fmt.Errorf("%s: each entry of %s needs a name and a path below the storage root", pair.Pos, written.Name()))
		}
		sources[pair.Key] = path
	}
	return sources
}

func (d *Deployment) readOpenSandbox(block *Block, provider Setting) {
	provider.checkPlacement(block.Name)
	d.checkSpelling(provider, providerKeys)
	section := func(key string) Setting {
		found := provider.At(key).AsMapping()
		found.checkPlacement(block.Name)
		d.checkSpelling(found, sectionKeys[key])
		return found
	}
	section("images")
	// Only a trial reads the connection, so it need not resolve now.
	connection, _ := provider.try("connection")
	d.checkSpelling(connection, sectionKeys["connection"])

	networking := section("networking")
	requirements := section("runtime_requirements")
	block.Networking = networking.At("enabled").enabled()
	block.LoopbackForwarding = networking.At("loopback_forwarding").enabled()
	block.Python = networking.At("python_executable").AsText()
	block.BackgroundExec = section("operations").At("background_exec").enabled()
	block.HostPath = section("shared_storage").At("host_path").AsText()
	block.ShmKey = strings.TrimSpace(requirements.At("shm_size_metadata_key").AsText())
	probes := requirements.At("capability_probes").AsMapping()
	for _, pair := range probes.Entries() {
		block.Probes[pair.Key] = strings.TrimSpace(probes.At(pair.Key).AsText())
	}
}

func (d *Deployment) readImages(images Setting, skipCredentials bool) {
	auth := images.At("auth").AsMapping()
	d.Auth = map[string]registry.Credential{}
	for _, pair := range auth.Entries() {
		if skipCredentials {
			d.Auth[pair.Key] = registry.Credential{}
			continue
		}
		username := auth.At(pair.Key, "username")
		password := auth.At(pair.Key, "password")
		if !username.Is(syntax.String) || !password.Is(syntax.String) {
			images.tree.fail(fmt.Errorf("%s: %s[%q] needs a username and a password, both as text; quote a number",
				pair.Pos, auth.Name(), pair.Key))
		}
		d.Auth[pair.Key] = registry.Credential{Username: username.Value(), Password: password.Value()}
	}
	for _, item := range images.At("rewrites").AsList() {
		rule := item.AsMapping()
		d.checkSpelling(rule, "from to")
		d.Rewrites = append(d.Rewrites, Rewrite{From: rule.At("from").AsText(), To: rule.At("to").AsText()})
	}
}
