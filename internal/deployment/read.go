package deployment

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/gym-prepare/gym/internal/syntax"
)

// This file reads settings by type. No message here shows a value: a config holds credentials.

func (s setting) refuse(format string, args ...any) {
	cause := s.Pos.InvisibleCause()
	// A reference may lead to the line that holds the cause.
	if written := s.tree.root.Get(s.home...); cause == "" && written != nil {
		cause = written.Pos.InvisibleCause()
	}
	s.tree.fail(fmt.Errorf("%s: %s %s%s", s.Pos, s.name(), fmt.Sprintf(format, args...), cause))
}

// expect returns s if it is of the kind, and an absent setting if it is null or refused.
func (s setting) expect(kind syntax.Kind, want string) setting {
	if !s.IsNull() && s.Kind != kind {
		s.refuse("must be %s, not %s", want, s.Type())
	}
	if !s.Is(kind) {
		s.Node = nil
	}
	return s
}

func (s setting) mapping() setting { return s.expect(syntax.Map, "a mapping") }

func (s setting) text() string { return s.expect(syntax.String, "text").Value() }

func (s setting) items() []setting {
	items := make([]setting, len(s.expect(syntax.List, "a list").Elements()))
	for i := range items {
		items[i] = s.at(strconv.Itoa(i))
	}
	return items
}

// boolean reads a setting that Gym takes only as a real boolean.
func (s setting) boolean(fallback bool) bool {
	s = s.expect(syntax.Bool, "true or false, unquoted")
	if s.Node == nil {
		return fallback
	}
	return s.Truthy()
}

// enabled reads a provider's switch, which may come from the environment as text.
func (s setting) enabled() bool { return strings.EqualFold(s.Value(), "true") }

var placeholder = regexp.MustCompile(`CHANGE-ME|^<.*>$|<[\w.-]+( [\w.-]+)*>`)

// IsPlaceholder reports whether a setting still holds CHANGE-ME or <...>.
func IsPlaceholder(value string) bool { return value != "" && placeholder.MatchString(value) }
