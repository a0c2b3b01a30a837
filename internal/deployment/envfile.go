package deployment

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/shell"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/masked"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// envFile is an env.yaml that the user did not name. Gym reads it all the same, and it outranks the
// user's own files, but it may have come with the dataset. A value that it wrote, even in part, is called foreign.
// A foreign value may not draw on a variable that --env-allow does not offer, on the user's own config,
// or on a file outside the env.yaml's folder, and may not choose where the user's credentials go.
//
// With a nil envFile, no value is foreign.
type envFile struct {
	path string
	// files holds the file itself, and those that it lists in config_paths.
	files   map[*source.File]bool
	offered func(name string) bool
}

// trustError says what an envFile tried to do. It ends the run even if the setting need not resolve.
type trustError struct{ path, attempt string }

func (e *trustError) Error() string {
	return fmt.Sprintf("%s %s, but no --config names it, and it may have come with the dataset; if you trust it, pass --config %s",
		e.path, e.attempt, shell.Word(e.path))
}

func isTrustError(err error) bool { return errors.As(err, new(*trustError)) }

func (e *envFile) refusal(format string, args ...any) error {
	return &trustError{path: e.path, attempt: fmt.Sprintf(format, args...)}
}

func (e *envFile) wrote(node *syntax.Node) bool {
	return e != nil && node != nil && e.files[node.Pos.File]
}

// checkVariable refuses a process variable that --env-allow does not offer. The user's config
// offers none here, since it names a variable for one purpose, such as one registry's password.
func (e *envFile) checkVariable(name string) error {
	if e.offered != nil && e.offered(name) {
		return nil
	}
	return e.refusal("would pass on the variable %s", name)
}

// checkText is checkVariable for each variable that is part of a text.
func (e *envFile) checkText(text masked.Text) error {
	for name := range text.HiddenParts {
		if err := e.checkVariable(name); err != nil {
			return err
		}
	}
	return nil
}

// checkTarget refuses a reference to a value of the user's own config, which may be a password.
func (e *envFile) checkTarget(target Setting) error {
	if target.Any(func(node *syntax.Node) bool { return node.IsScalar() && !e.wrote(node) }) {
		return e.refusal("would pass on %s of your own config", target.Name())
	}
	return nil
}

// checkFile refuses a path outside the folder of env.yaml. Such a file did not come with the dataset, so it may be one
// of the user's own.
func (e *envFile) checkFile(path string) error {
	if _, inside := taskfs.Rel(realPath(filepath.Dir(e.path)), realPath(path)); !inside {
		return e.refusal("names the file %s outside its own folder", path)
	}
	return nil
}

// CheckSentTo refuses a credential of the user's that would go to a server which an unnamed env.yaml has chosen.
func (s Setting) CheckSentTo(server Setting) {
	e := s.tree.envFile
	if !server.foreign || s.foreign || s.Value() == "" {
		return
	}
	if !s.Text.HasHidden() || e.checkText(s.Text) != nil {
		s.tree.fail(fmt.Errorf("%s: %w", server.Pos, e.refusal("sets %s, and so chooses who is sent %s", server.Name(), s.Name())))
	}
}

var addressKey = lazyregexp.New(`(?i)(url|uri|domain|host|endpoint|address|base|proxy)s?$`)

// CheckHandover is for a run that goes on to start Gym. Gym resolves every setting, and not
// only those that we read, so this holds all of an unnamed env.yaml to the same rules.
func (d *Deployment) CheckHandover() error {
	t := d.config.tree()
	if t.envFile == nil {
		return nil
	}
	t.top().walk(func(parent Setting, key string) {
		value, err := parent.try(key)
		if err != nil && value.foreign && !errors.Is(err, errUnset) {
			t.fail(fmt.Errorf("%s: %w", parent.child(key).Pos, t.envFile.refusal("has a reference in %s that only Gym can follow", value.Name())))
		}
		if !addressKey.MatchString(key) || !value.Is(syntax.String) {
			return
		}
		for _, pair := range parent.Entries() {
			if masked.LooksSecret(pair.Key) {
				credential, _ := parent.try(pair.Key) // without a value, it is sent nowhere
				credential.CheckSentTo(value)
			}
		}
	})
	return t.err
}

// CheckOverlayVariable returns nil if a file of Overlay.Files may take a process variable out.
func (d *Deployment) CheckOverlayVariable(path, name string) error {
	if d.Overlay.NamedByUser(path) {
		return nil
	}
	if err := d.config.envFile.checkVariable(name); err != nil {
		return fmt.Errorf("the overlay file %s: %w", path, err)
	}
	return nil
}
