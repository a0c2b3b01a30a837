package lint

import (
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset/dockerfile"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lint/code"
)

// checker is what every family of rules starts from: a task, the common questions about it, and what has been found.
type checker struct {
	Task
	finding.List
	// layouts holds the Dockerfiles that have been parsed.
	layouts map[Build]*dockerfile.Layout
}

// step is a step of the episode with its code.
type step struct {
	*episode.Step
	code *code.Step
}

// verifierSandbox returns the sandbox in which a step's verifier runs.
func (c *checker) verifierSandbox(s step) *episode.Sandbox {
	if s.Verifier.Sandbox != nil {
		return s.Verifier.Sandbox
	}
	return c.Episode.Main()
}

// has reports whether the task has a file.
func (c *checker) has(rel string) bool { return c.Code.Folder.Follow(rel).Kind == taskfs.File }

// read returns a file of the task, or "". Another stage reports a file that cannot be read.
func (c *checker) read(rel string) string {
	if !c.has(rel) {
		return ""
	}
	text, _ := c.Code.Folder.Content(rel)
	return text
}

// mentions reports whether a file of the task has some text in it.
func (c *checker) mentions(rel, text string) bool { return strings.Contains(c.read(rel), text) }

// build returns the build of a sandbox's image. Its Dockerfile is empty if there is none.
func (c *checker) build(sandbox *episode.Sandbox) Build {
	for _, build := range c.Builds {
		if build.Sandbox == sandbox.Name && (sandbox.Image.Built || sandbox.Image.Reference.Unknown) {
			return build
		}
	}
	return Build{}
}

// layout parses a build's Dockerfile, which costs more than all the rules together. It returns nil if it cannot.
func (c *checker) layout(build Build) *dockerfile.Layout {
	if build.Dockerfile == "" {
		return nil
	}
	key := Build{Dockerfile: build.Dockerfile, Target: build.Target}
	if layout, isParsed := c.layouts[key]; isParsed {
		return layout
	}
	file, err := c.Code.Folder.Text(build.Dockerfile, c.Code.Name(build.Dockerfile))
	if err != nil || len(c.layouts) >= maxJudged {
		return nil
	}
	if c.layouts == nil {
		c.layouts = map[Build]*dockerfile.Layout{}
	}
	c.layouts[key] = dockerfile.ReadLayout(file, build.Target)
	return c.layouts[key]
}

// origin returns the task's path that a build copies to a path of its image, or "". It returns false if that cannot be told.
func (c *checker) origin(build Build, layout *dockerfile.Layout, imagePath string) (string, bool) {
	origin, known := layout.Origin(imagePath, func(contextPath string) bool {
		return c.Code.Folder.Follow(path.Join(build.Context, contextPath)).Kind != taskfs.Missing
	})
	if origin == "" {
		return "", known
	}
	return path.Join(build.Context, origin), true
}

// effectiveUser puts in the image's user for an empty one, if the record or the Dockerfile tells it.
func (c *checker) effectiveUser(user episode.Text, sandbox *episode.Sandbox) episode.Text {
	if user.Value != "" {
		return user
	}
	if sandbox.Image.Config != nil {
		return episode.Plain(sandbox.Image.Config.User)
	}
	if build := c.build(sandbox); c.mentions(build.Dockerfile, "\nUSER ") {
		if layout := c.layout(build); layout != nil && !strings.Contains(layout.User, "$") {
			return episode.Plain(layout.User)
		}
	}
	return user
}

// mayGetVariable reports whether an env table or the image may give the verifier a variable.
func (c *checker) mayGetVariable(s step, name string) bool {
	sandbox := c.verifierSandbox(s)
	_, inTable := episode.Lookup(s.Verifier.Env, name)
	_, inSandbox := episode.Lookup(sandbox.Env, name)
	if inTable || inSandbox || c.Episode.GroupUnknown || c.mentions(c.build(sandbox).Dockerfile, name) {
		return true
	}
	config := sandbox.Image.Config
	setsIt := func(entry string) bool { return strings.HasPrefix(entry, name+"=") }
	return config != nil && slices.ContainsFunc(config.Env, setsIt)
}
