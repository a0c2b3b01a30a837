package deployment

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/syntax"
)

// This file reads settings by type. No message here shows a value: a config holds credentials.

// Refuse notes a fault. The message follows the place and name of the setting.
func (s Setting) Refuse(format string, args ...any) {
	if s.Node == nil {
		s.tree.fail(fmt.Errorf("%s %s", s.Name(), fmt.Sprintf(format, args...)))
		return
	}
	cause := s.Pos.InvisibleCause()
	// A reference may lead to the line that holds the cause.
	if written := s.tree.root.Get(s.writtenAt...); cause == "" && written != nil {
		cause = written.Pos.InvisibleCause()
	}
	s.tree.fail(fmt.Errorf("%s: %s %s%s", s.Pos, s.Name(), fmt.Sprintf(format, args...), cause))
}

// expect returns s if it is of the kind, and an absent setting if it is null or refused.
func (s Setting) expect(kind syntax.Kind, want string) Setting {
	if !s.IsNull() && s.Kind != kind {
		s.Refuse("must be %s, not %s", want, s.Type())
	}
	if !s.Is(kind) {
		s.Node = nil
	}
	return s
}

// AsMapping returns s if it is a mapping.
func (s Setting) AsMapping() Setting { return s.expect(syntax.Map, "a mapping") }

// AsText reads a setting that must be text.
func (s Setting) AsText() string { return s.expect(syntax.String, "text").Value() }

// AsList returns the items of a list.
func (s Setting) AsList() []Setting {
	items := make([]Setting, len(s.expect(syntax.List, "a list").Elements()))
	for i := range items {
		items[i] = s.At(strconv.Itoa(i))
	}
	return items
}

// boolean reads a setting that Gym takes only as a real boolean.
func (s Setting) boolean(fallback bool) bool {
	s = s.expect(syntax.Bool, "true or false, unquoted")
	if s.Node == nil {
		return fallback
	}
	return s.Truthy()
}

// enabled reads a provider's switch, which may come from the environment as text.
func (s Setting) enabled() bool { return strings.EqualFold(s.Value(), "true") }

// The readers below also take text, which is all that an environment variable can give.
// Those with a fallback return it for a setting that is absent or null.

// AsSwitch reads true or false.
func (s Setting) AsSwitch(fallback bool) bool {
	if s.IsNull() {
		return fallback
	}
	if !s.enabled() && !strings.EqualFold(s.Value(), "false") {
		s.Refuse("must be true or false")
	}
	return s.enabled()
}

// maxAmount keeps a number of seconds within a Duration, also after a few are added up.
const maxAmount = 1e9

// AsAmount reads a number that is not negative.
func (s Setting) AsAmount(fallback float64) float64 {
	if s.IsNull() {
		return fallback
	}
	value, err := strconv.ParseFloat(strings.TrimSpace(s.Value()), 64)
	if err != nil || math.IsNaN(value) || value < 0 || value > maxAmount {
		s.Refuse("must be a number from 0 to %d", int(maxAmount))
		return 0
	}
	return value
}

// AsCount reads a whole number that is not negative.
func (s Setting) AsCount(fallback int) int {
	value := s.AsAmount(float64(fallback))
	if value != math.Trunc(value) {
		s.Refuse("must be a whole number")
	}
	return int(value)
}

// AsSeconds reads a time. The fallback is in seconds too.
func (s Setting) AsSeconds(fallback float64) time.Duration {
	return time.Duration(s.AsAmount(fallback) * float64(time.Second))
}

// AsTimeout is AsSeconds for a time that cannot be 0 if it is given.
func (s Setting) AsTimeout(fallback float64) time.Duration {
	value := s.AsSeconds(fallback)
	if value == 0 && !s.IsNull() {
		s.Refuse("must be more than 0 seconds")
	}
	return value
}

// AsScalar reads text, a number or a boolean as Python would print it.
func (s Setting) AsScalar(fallback string) string {
	switch {
	case s.IsNull():
		return fallback
	case !s.IsScalar():
		s.Refuse("must be text, not %s", s.Type())
	}
	return pythonText(s.Node).Value
}

// AsTable reads a mapping of names to scalars.
func (s Setting) AsTable() map[string]string {
	entries := s.AsMapping()
	values := map[string]string{}
	for _, pair := range entries.Entries() {
		values[pair.Key] = entries.At(pair.Key).AsScalar("")
	}
	return values
}

var placeholder = lazyregexp.New(`CHANGE-ME|^<.*>$|<[\w.-]+( [\w.-]+)*>`)

// IsPlaceholder reports whether a setting still holds CHANGE-ME or <...>.
func IsPlaceholder(value string) bool { return value != "" && placeholder.MatchString(value) }
