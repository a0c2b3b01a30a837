package prepare

import (
	"context"
	"slices"
	"sync"

	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/syntax/masked"
	"github.com/gym-prepare/gym/internal/syntax/source"
	"github.com/gym-prepare/gym/registry"
)

// This file completes what a trial must know of a task beyond its episode.

// imageDigests returns the digests of an episode's images, or nil if one is unavailable.
func (t *trials) imageDigests(ctx context.Context, ep *episode.Episode) (digests []string) {
	for _, each := range ep.AllSandboxes() {
		if image := each.Image; image.Config != nil {
			digests = append(digests, image.Config.Digest+" "+image.Reference.Value)
		} else {
			digests = append(digests, t.digestOfTag(ctx, image.Reference.Value))
		}
	}
	if slices.Contains(digests, "") {
		return nil
	}
	return digests
}

// digestOfTag returns what an image without a record is today, or "". Its tag may have moved since a trial passed.
func (t *trials) digestOfTag(ctx context.Context, name string) string {
	ask, _ := t.tags.LoadOrStore(name, sync.OnceValue(func() string {
		ref, err := registry.ParseReference(name)
		if err != nil || ref.Digest != "" || !t.options.Online() {
			return ref.Digest
		}
		digest, _, _ := t.images.client.Digest(ctx, ref) // without it, the task is tried afresh
		return digest
	}))
	return ask.(func() string)()
}

// withSecrets returns a task's episode with the server's secrets in its verifiers' variables.
// A secret wins over the environment, and over the default of ${NAME:-default}.
func withSecrets(result *Result, secrets map[string]masked.Text) *episode.Episode {
	if len(secrets) == 0 {
		return result.Episode
	}
	written := slices.Clone(result.Settings.Verifier.Env)
	for _, step := range result.Settings.Steps {
		written = append(written, step.Verifier.Env...)
	}
	secretAt := map[source.Pos]masked.Text{}
	for i, entry := range written {
		var asked compose.Names
		// Resolving an entry tells which variable it draws on.
		compose.Process{}.Resolve(written[i:i+1], &asked)
		for _, name := range asked {
			if secret, ok := secrets[name]; ok {
				secretAt[entry.Value.Pos] = secret
			}
		}
	}
	changed := *result.Episode
	changed.Steps = slices.Clone(changed.Steps)
	for i := range changed.Steps {
		env := slices.Clone(changed.Steps[i].Verifier.Env)
		for j, variable := range env {
			pos := variable.Value.Pos
			if secret, ok := secretAt[pos]; ok {
				env[j] = episode.Variable{Name: variable.Name, Value: episode.Text{Text: secret, Pos: pos}}
			}
		}
		changed.Steps[i].Verifier.Env = env
	}
	return &changed
}
