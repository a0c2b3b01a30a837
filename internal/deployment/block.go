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
func providersOf(block setting) []syntax.Pair {
	return block.Others("default_metadata", "volume_sources", "owner_concurrency")
}

func noSingleProvider(top setting, named string) error {
	where := top.Pair("sandbox").Pos
	var keys []string
	var hint string
	for _, pair := range providersOf(top.at("sandbox")) {
		keys = append(keys, pair.Key)
		if pair.Key != named {
			where = pair.Pos
			hint = suggest.Hint(pair.Key, strings.Fields(blockKeys))
		}
	}
	return fmt.Errorf("%s: --sandbox names %s, but the sandbox block then holds the providers [%s], and Gym needs exactly one; "+
		"write settings as sandbox: {%[2]s: {...}}%[4]s", where, named, strings.Join(keys, ", "), hint)
}

func (d *Deployment) readGPUBlock(top, name setting) {
	if name.text() == "" {
		return
	}
	d.GPU = d.readBlock(top, name.Value())
	if top.Get(name.Value()).IsNull() {
		name.refuse("names %q, which is not a top-level block", name)
	}
}

func (d *Deployment) readBlock(top setting, name string) *Block {
	settings := top.at(name).mapping()
	settings.checkPlacement(name)
	d.checkSpelling(settings, blockKeys)
	block := &Block{
		Name:          name,
		Probes:        map[string]string{},
		VolumeSources: readVolumeSources(settings.at("volume_sources").mapping()),
	}
	providers := providersOf(settings)
	if len(providers) != 1 {
		return block
	}
	block.Provider = providers[0].Key
	provider := settings.at(block.Provider).mapping()
	if block.Provider == OpenSandbox {
		d.readOpenSandbox(block, provider)
	} else {
		block.HostPath = provider.at("shared_storage", "host_path").Value()
	}
	return block
}

func readVolumeSources(written setting) map[string]string {
	sources := map[string]string{}
	for _, pair := range written.Entries() {
		path := written.at(pair.Key).text()
		if pair.Key == "" || path == "" {
			written.tree.fail(fmt.Errorf("%s: each entry of %s needs a name and a path below the storage root", pair.Pos, written.name()))
		}
		sources[pair.Key] = path
	}
	return sources
}

func (d *Deployment) readOpenSandbox(block *Block, provider setting) {
	provider.checkPlacement(block.Name)
	d.checkSpelling(provider, providerKeys)
	section := func(key string) setting {
		found := provider.at(key).mapping()
		found.checkPlacement(block.Name)
		d.checkSpelling(found, sectionKeys(key))
		return found
	}
	section("images")
	// Only a trial reads the connection, so it need not resolve now.
	connection, _ := provider.try("connection")
	d.checkSpelling(connection, sectionKeys("connection"))

	networking := section("networking")
	requirements := section("runtime_requirements")
	block.Networking = networking.at("enabled").enabled()
	block.LoopbackForwarding = networking.at("loopback_forwarding").enabled()
	block.Python = networking.at("python_executable").text()
	block.BackgroundExec = section("operations").at("background_exec").enabled()
	block.HostPath = section("shared_storage").at("host_path").text()
	block.ShmKey = strings.TrimSpace(requirements.at("shm_size_metadata_key").text())
	probes := requirements.at("capability_probes").mapping()
	for _, pair := range probes.Entries() {
		block.Probes[pair.Key] = strings.TrimSpace(probes.at(pair.Key).text())
	}
}

func (d *Deployment) readImages(images setting, skipCredentials bool) {
	auth := images.at("auth").mapping()
	d.Auth = map[string]registry.Credential{}
	for _, pair := range auth.Entries() {
		if skipCredentials {
			d.Auth[pair.Key] = registry.Credential{}
			continue
		}
		username := auth.at(pair.Key, "username")
		password := auth.at(pair.Key, "password")
		if !username.Is(syntax.String) || !password.Is(syntax.String) {
			images.tree.fail(fmt.Errorf("%s: %s[%q] needs a username and a password, both as text; quote a number",
				pair.Pos, auth.name(), pair.Key))
		}
		d.Auth[pair.Key] = registry.Credential{Username: username.Value(), Password: password.Value()}
	}
	for _, item := range images.at("rewrites").items() {
		rule := item.mapping()
		d.checkSpelling(rule, "from to")
		d.Rewrites = append(d.Rewrites, Rewrite{From: rule.at("from").text(), To: rule.at("to").text()})
	}
}
