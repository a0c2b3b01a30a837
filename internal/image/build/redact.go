package build

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/syntax/masked"
)

// minRedacted spares values such as "1", which would garble the log and hide nothing.
const minRedacted = 4

var loginInURL = regexp.MustCompile(`://([^/@:]*:[^/]+)@`)

// newRedactor replaces the hidden values, and the process's credentials, with their names.
func newRedactor(env environ.Env, hidden []masked.Text) *strings.Replacer {
	type secret struct{ name, value string }
	var secrets []secret
	hide := func(name, value string) {
		// The log is redacted a line at a time.
		for line := range strings.Lines(value) {
			line = strings.TrimSpace(line)
			if len(line) >= minRedacted {
				secrets = append(secrets, secret{name, line})
			}
		}
	}
	for name, value := range env {
		if masked.LooksSecret(name) {
			hide(name, value)
			continue
		}
		// Builders pass proxies on to RUN lines.
		if login := loginInURL.FindStringSubmatch(value); login != nil {
			hide(name, login[1])
		}
	}
	for _, text := range hidden {
		for name, value := range text.HiddenParts {
			hide(name, value)
		}
	}
	// The longest comes first, so that a secret which holds another is hidden whole.
	slices.SortFunc(secrets, func(a, b secret) int { return cmp.Or(len(b.value)-len(a.value), cmp.Compare(a.name, b.name)) })
	var pairs []string
	for _, each := range secrets {
		pairs = append(pairs, each.value, "${"+each.name+"}")
	}
	return strings.NewReplacer(pairs...)
}
