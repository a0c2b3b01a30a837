package inspect

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image/rootfs"
	"github.com/gym-prepare/gym/internal/suggest"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// userName returns a user's name or uid, without any group.
func userName(user episode.Text) string {
	name, _, _ := strings.Cut(user.Value, ":")
	return name
}

// isNumeric and isNamed tell the two ways to give a user other than root.
func isNumeric(user episode.Text) bool { return isSure(user) && episode.IsNumeric(user.Value) }
func isNamed(user episode.Text) bool   { return isSure(user) && episode.IsNamed(user.Value) }

// checkUser reports a named user who has no account, and returns the finding or nil.
func (c *checker) checkUser(user episode.Text) *finding.Finding {
	name := userName(user)
	if !isNamed(user) || !c.lacksAccount(name) {
		return nil
	}
	found := c.report(finding.ImageUserMissing, user.Pos, "the image of %s has no user %q in /etc/passwd", c.title, name).
		Fix("add the user to the image, or name one that it has")
	if c.mayHint() {
		nearest := suggest.Nearest(name, c.accounts.names)
		if nearest != "" {
			found.Fix("write %q, or add the user to the image", nearest)
		}
	}
	if c.history.replayed {
		found.WithSeverity(finding.Warning)
	}
	return found
}

// lacksAccount reports whether a user is surely absent. It is true only the first time for each name.
func (c *checker) lacksAccount(name string) bool {
	return c.accounts.lacks(name) && !c.history.installed && !c.history.words[name] && c.isNew("user", name)
}

// checkSolutionUser only warns: an agent can work under a bare uid, but Gym's oracle cannot.
func (c *checker) checkSolutionUser(step *episode.Step) {
	user := step.AgentUser
	if step.Solution != nil && isNumeric(user) && c.switchesTo(user) && c.lacksAccount(userName(user)) {
		const message = "the solution cannot run as uid %s, which is not in the image's /etc/passwd"
		c.report(finding.ImageUserMissing, user.Pos, message, userName(user)).
			Fix("add a user with that uid to the image").WithSeverity(finding.Warning)
	}
}

// switchesTo reports whether a user is another than the one that the image runs as anyway.
func (c *checker) switchesTo(user episode.Text) bool {
	return userName(user) != userName(episode.Plain(c.image.Config.User))
}

// checkWritable reports the folders that Gym cannot prepare in main. Gym tries as
// root first, but OpenSandbox refuses root on an image that has another USER.
func (c *checker) checkWritable() {
	user := c.accounts.identity(episode.Plain(c.image.Config.User))
	if !c.isMain || user.UID == 0 {
		return
	}
	needed := []string{episode.AgentLogsDir, episode.VerifierLogsDir, "/tmp"}
	if slices.ContainsFunc(c.Episode.Steps, func(step episode.Step) bool { return step.Verifier.Sandbox == nil }) {
		needed = append(needed, episode.TestsDir)
	}
	workdir := c.workdir()
	if isSure(workdir) && path.IsAbs(workdir.Value) && path.Clean(workdir.Value) != "/" {
		needed = append(needed, path.Clean(workdir.Value))
	}

	var closed []string
	for _, dir := range needed {
		shown := dir
		if path.Dir(dir) == episode.LogsDir {
			shown = episode.LogsDir
		}
		namedByRunLine := c.history.words[path.Base(shown)]
		if !c.canFill(dir, user) && !namedByRunLine && !slices.Contains(closed, shown) {
			closed = append(closed, shown)
		}
	}
	if len(closed) > 0 {
		const message = "the image runs as %q, who can neither make nor write %s"
		c.report(finding.ImageNotWritable, source.Pos{}, message, c.image.Config.User, list(closed)).
			Fix("make each in the image and give it to that user; or leave the image's USER root, and set [agent].user")
	}
}

// canFill reports whether a user can write in a folder or, if it is absent, make it.
func (c *checker) canFill(dir string, user rootfs.User) bool {
	found, err := c.files.Lookup(dir, user)
	for errors.Is(err, fs.ErrNotExist) {
		dir = path.Dir(dir)
		found, err = c.files.Lookup(dir, user)
	}
	if err != nil {
		return errors.Is(err, rootfs.ErrUnknown)
	}
	// The owner of a folder can change its mode.
	return found.Kind == rootfs.Dir && (found.UID == user.UID || found.Allows(user, rootfs.Write|rootfs.Execute))
}

// list joins words as a sentence does. It shortens each word that is too long, and never the whole.
func list(words []string) display.Whole {
	for i, word := range words {
		words[i] = display.Sprintf("%s", word)
	}
	return display.Whole(display.And(words))
}
