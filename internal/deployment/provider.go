package deployment

// Traits is what the rules need to know of a block's provider.
type Traits struct {
	// Known is set if the block names one provider. Otherwise no rule on providers can run.
	Known bool
	// IsCluster is set for OpenSandbox. It alone starts groups and restricts
	// networks, and it can start only images that are in a registry.
	IsCluster bool
	// MayBeCluster is set unless the provider is known to be another.
	MayBeCluster bool
	// AppliesUserGroups is set for Docker, the one provider that can run a command as user:group.
	AppliesUserGroups bool
}

// Traits returns what the block's provider can do.
func (b *Block) Traits() Traits {
	return Traits{
		Known:             b.Provider != "",
		IsCluster:         b.Provider == OpenSandbox,
		MayBeCluster:      b.Provider == OpenSandbox || b.Provider == "",
		AppliesUserGroups: b.Provider == "docker",
	}
}

// BlockFor returns the block that serves a sandbox, with GPUs or without.
func (d *Deployment) BlockFor(gpus bool) *Block {
	if gpus && d.GPU != nil {
		return d.GPU
	}
	return d.Sandbox
}
