package plan

import (
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image"
)

// This file checks that the deployment can provide what a task asks for outside its Compose file.

// Block returns the block that serves the task's own sandbox.
func (t *Loaded) Block() *deployment.Block { return t.shared.Deployment.BlockFor(t.DeclaresGPUs()) }

func (t *Checked) checkDeployment() {
	block := t.Block()
	if policy := t.Verifiers.Network; policy != nil && !block.Traits().MayBeCluster {
		t.Findings.Add(finding.TaskNetwork, policy.Pos,
			"[verifier] restricts the network, which the %s provider cannot enforce", block.Provider).
			Fix("run it with --sandbox opensandbox")
	}
	needsRecords := t.NeedsBuilds || slices.ContainsFunc(t.Wants, func(want image.Want) bool { return want.Use != image.Plain })
	if needsRecords && t.shared.Deployment.PlatformsDiffer() {
		built, run := t.shared.Deployment.Builds.Platform, t.shared.Deployment.Platform
		t.Findings.Add(finding.BuildPlatform, t.At("task.toml"),
			"Gym would record the task's images for builds.platform, %s, but the sandboxes run %s", built, run).
			Fix("write builds: {platform: %s} in a --config file, or change sandbox_provider_options.platform", run)
	}
	if t.Settings != nil {
		for _, user := range t.Settings.Users {
			t.Findings = append(t.Findings, t.checkUserGroups(episode.TextOf(user))...)
		}
	}
}

// checkUserGroups refuses users that come with a group, unless the task's provider can apply one.
func (t *Loaded) checkUserGroups(users ...episode.Text) (findings finding.List) {
	if t.Block().Traits().AppliesUserGroups {
		return nil
	}
	isRoot := func(name string) bool { return name == "root" || name == "0" }
	for _, written := range users {
		user, group, hasGroup := strings.Cut(written.Value, ":")
		if hasGroup && (!isRoot(user) || !isRoot(group)) {
			findings.Add(finding.ServiceUserGroup, written.Pos,
				"the task runs as the user %q, and a sandbox cannot apply a group", written).
				Fix("write the user alone: %q", user)
		}
	}
	return findings
}
