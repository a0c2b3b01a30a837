package inspect

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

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

func parseID(text string) (uint32, bool) {
	id, err := strconv.ParseUint(text, 10, 32)
	return uint32(id), err == nil
}

// isNumeric and isNamed tell the two ways to give a user other than root.
func isNumeric(user episode.Text) bool {
	uid, ok := parseID(userName(user))
	return isSure(user) && ok && uid != 0
}

func isNamed(user episode.Text) bool {
	_, isID := parseID(userName(user))
	return isSure(user) && !isID && !episode.IsRoot(user.Value)
}

// rows returns the fields of the lines of /etc/passwd or /etc/group. Both have a name, a password and an id first.
func (f *files) rows(name string) (rows [][]string, known bool) {
	text, known := f.text(name)
	for line := range strings.Lines(text) {
		fields := strings.Split(strings.TrimSpace(line), ":")
		if strings.HasPrefix(line, "+") {
			// The line brings in a directory service's users.
			known = false
		}
		if len(fields) >= 4 {
			rows = append(rows, fields)
		}
	}
	return rows, known
}

// account returns the line of /etc/passwd for a name or a uid, or nil. known is false if there may be other users.
func (f *files) account(name string) (fields []string, known bool) {
	rows, known := f.rows("/etc/passwd")
	if i := slices.IndexFunc(rows, func(row []string) bool { return row[0] == name || row[2] == name }); i >= 0 {
		return rows[i], true
	}
	sources, _ := f.text("/etc/nsswitch.conf")
	for line := range strings.Lines(sources) {
		isOther := func(source string) bool { return strings.Contains(line, source) }
		if strings.HasPrefix(line, "passwd:") && slices.ContainsFunc([]string{"extrausers", "altfiles", "ldap"}, isOther) {
			known = false
		}
	}
	return nil, known
}

// identity returns the ids of a user. If they are not known, it returns root and false.
func (c *checker) identity(user episode.Text) (rootfs.User, bool) {
	if !isSure(user) || episode.IsRoot(user.Value) {
		return rootfs.User{}, isSure(user)
	}
	name, group, _ := strings.Cut(user.Value, ":")
	fields, _ := c.files.account(name)
	if fields == nil {
		// A uid without an account runs in group 0.
		fields = []string{name, "", name, "0"}
	}
	uid, ok := parseID(fields[2])
	if !ok {
		return rootfs.User{}, false
	}
	gids := []string{fields[3], group}
	groups, _ := c.files.rows("/etc/group")
	for _, row := range groups {
		if row[0] == group || slices.Contains(strings.Split(row[3], ","), fields[0]) {
			gids = append(gids, row[2])
		}
	}
	identity := rootfs.User{UID: uid}
	for _, text := range gids {
		if gid, ok := parseID(text); ok {
			identity.GIDs = append(identity.GIDs, gid)
		}
	}
	return identity, true
}

// checkUser reports a named user who has no account, and returns the finding or nil.
func (c *checker) checkUser(user episode.Text) *finding.Finding {
	name := userName(user)
	if !isNamed(user) || !c.lacksAccount(name) {
		return nil
	}
	rows, _ := c.files.rows("/etc/passwd")
	var names []string
	for _, row := range rows {
		names = append(names, row[0])
	}
	found := c.report(finding.ImageUserMissing, user.Pos, "the image of %s has no user %q in /etc/passwd", finding.Whole(c.title()), name)
	if nearest := suggest.Nearest(name, names); nearest != "" {
		found.Fix("write %q, or add the user to the image", nearest)
	} else {
		found.Fix("add the user to the image, or name one that it has")
	}
	if c.history.replayed {
		found.WithSeverity(finding.Warning)
	}
	return found
}

// lacksAccount reports, once, that a user is surely absent.
func (c *checker) lacksAccount(name string) bool {
	if c.history.installed || c.history.words[name] || !c.isNew("user", name) {
		return false
	}
	fields, known := c.files.account(name)
	return fields == nil && known
}

// checkSolutionUser only warns: an agent can work under a bare uid, but Gym's oracle cannot.
func (c *checker) checkSolutionUser(step *episode.Step) {
	user := step.AgentUser
	if step.Solution != nil && isNumeric(user) && c.switchesTo(user) && c.lacksAccount(userName(user)) {
		c.report(finding.ImageUserMissing, user.Pos, "the solution cannot run as uid %s, which is not in the image's /etc/passwd", userName(user)).
			Fix("add a user with that uid to the image").WithSeverity(finding.Warning)
	}
}

// switchesTo reports whether a user is another than the one that the image runs as anyway.
func (c *checker) switchesTo(user episode.Text) bool {
	return userName(user) != userName(episode.Plain(c.image.Config.User))
}

// checkWritable reports the folders that Gym cannot prepare in main. It tries as
// root first, but OpenSandbox refuses root on an image that has another USER.
func (c *checker) checkWritable() {
	user, known := c.identity(episode.Plain(c.image.Config.User))
	if !c.isMain || !known || user.UID == 0 {
		return
	}
	needed := []string{episode.AgentLogsDir, episode.VerifierLogsDir, "/tmp"}
	if slices.ContainsFunc(c.Episode.Steps, func(step episode.Step) bool { return step.Verifier.Sandbox == nil }) {
		needed = append(needed, episode.TestsDir)
	}
	if workdir := c.workdir(); isSure(workdir) && path.IsAbs(workdir.Value) && path.Clean(workdir.Value) != "/" {
		needed = append(needed, path.Clean(workdir.Value))
	}

	var closed []string
	for _, dir := range needed {
		shown := dir
		if path.Dir(dir) == episode.LogsDir {
			shown = episode.LogsDir
		}
		if !c.canFill(dir, user) && !c.history.words[path.Base(shown)] && !slices.Contains(closed, shown) {
			closed = append(closed, shown)
		}
	}
	if len(closed) > 0 {
		c.report(finding.ImageNotWritable, source.Pos{}, "the image runs as %q, who can neither make nor write %s", c.image.Config.User, list(closed)).
			Fix("in the image, make each and give it to that user; or end the image with `USER root`, and set [agent].user")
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

// list joins words as a sentence does.
func list(words []string) finding.Whole {
	last := len(words) - 1
	if last == 0 {
		return finding.Whole(words[0])
	}
	return finding.Whole(strings.Join(words[:last], ", ") + " and " + words[last])
}
