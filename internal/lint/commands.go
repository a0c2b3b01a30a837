package lint

import (
	"iter"

	"github.com/gym-prepare/gym/internal/episode"
)

// command is a process that Gym starts in a sandbox, other than a RUN line or a step's script.
type command struct {
	episode.Command
	// kind names it in a message.
	kind    string
	sandbox *episode.Sandbox
	// user is empty if it is the image's.
	user episode.Text
}

const healthCheck = "health check"

// commands returns the episode's entrypoints, hooks and health checks.
func (c *checker) commands() iter.Seq[command] {
	return func(yield func(command) bool) {
		stopped := false
		add := func(kind string, each episode.Command, sandbox *episode.Sandbox, user episode.Text) {
			if stopped || sandbox == nil || len(each.Argv) == 0 {
				return
			}
			if user.Value == "" && !user.Unknown {
				user = sandbox.User
			}
			stopped = !yield(command{Command: each, kind: kind, sandbox: sandbox, user: user})
		}
		addCheck := func(check *episode.HealthCheck, sandbox *episode.Sandbox) {
			if check != nil {
				add(healthCheck, check.Command, sandbox, episode.Text{})
			}
		}
		for _, sandbox := range c.Episode.AllSandboxes() {
			add("command", sandbox.Process, sandbox, episode.Text{})
			for _, hook := range sandbox.Hooks {
				add("hook", hook.Command, sandbox, hook.User)
			}
			addCheck(sandbox.HealthCheck, sandbox)
		}
		addCheck(c.Episode.HealthCheck, c.Episode.Main())
		for i := range c.Episode.Steps {
			addCheck(c.Episode.Steps[i].HealthCheck, c.Episode.Main())
			for _, hook := range c.Episode.Steps[i].Verifier.Collect {
				add("hook", hook.Command, c.Episode.Sandbox(hook.Service), hook.User)
			}
		}
	}
}

// isWritten reports whether the task spells the command out, and does not take it from an image.
func (c command) isWritten() bool {
	return c.Script.Pos.File != nil || c.Argv[len(c.Argv)-1].Pos.File != nil
}

func values(texts []episode.Text) []string {
	plain := make([]string, len(texts))
	for i, text := range texts {
		plain[i] = text.Value
	}
	return plain
}
