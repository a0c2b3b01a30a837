package deployment

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/gym-prepare/gym/internal/syntax"
)

// This file reads the kinds of value that only a cluster's settings have. Each
// may be written as text, which is all that an environment variable can give.

// section is a mapping of settings, with the mapping that fills its gaps.
type section struct {
	written  setting
	defaults setting
}

func (s section) section(key string) section {
	return section{written: s.written.at(key).mapping(), defaults: s.defaults.at(key)}
}

// at returns what is written under key, or the default if that is absent or null.
func (s section) at(key string) setting {
	if found := s.written.at(key); !found.IsNull() {
		return found
	}
	return s.defaults.at(key)
}

// nullable is at for a setting that null switches off.
func (s section) nullable(key string) setting {
	if found := s.written.at(key); found.Node != nil {
		return found
	}
	return s.defaults.at(key)
}

// maxAmount keeps a number of seconds within a Duration, also after a few are added up.
const maxAmount = 1e9

// amount reads a number that is not negative. An absent one is 0.
func (s setting) amount() float64 {
	if s.IsNull() {
		return 0
	}
	value, err := strconv.ParseFloat(strings.TrimSpace(s.Value()), 64)
	if err != nil || math.IsNaN(value) || value < 0 || value > maxAmount {
		s.refuse("must be a number from 0 to %d", int(maxAmount))
		return 0
	}
	return value
}

func (s setting) count() int {
	value := s.amount()
	if value != math.Trunc(value) {
		s.refuse("must be a whole number")
	}
	return int(value)
}

func (s setting) seconds() time.Duration {
	return time.Duration(s.amount() * float64(time.Second))
}

// positiveSeconds reads a time that cannot be 0 if it is given.
func (s setting) positiveSeconds() time.Duration {
	value := s.seconds()
	if value == 0 && !s.IsNull() {
		s.refuse("must be more than 0 seconds")
	}
	return value
}

// switchedOn reads true or false. An absent setting is false.
func (s setting) switchedOn() bool {
	if !s.IsNull() && !s.enabled() && !strings.EqualFold(s.Value(), "false") {
		s.refuse("must be true or false")
	}
	return s.enabled()
}

// scalar reads text, a number or a boolean as Python would print it.
func (s setting) scalar() string {
	switch {
	case s.IsNull():
		return ""
	case !s.IsScalar():
		s.refuse("must be text, not %s", s.Type())
	case s.Is(syntax.Bool) && s.Truthy():
		return "True"
	case s.Is(syntax.Bool):
		return "False"
	}
	return s.Value()
}

// table reads a mapping of names to scalars.
func (s setting) table() map[string]string {
	entries := s.mapping()
	values := map[string]string{}
	for _, pair := range entries.Entries() {
		values[pair.Key] = entries.at(pair.Key).scalar()
	}
	return values
}

// either reads a key that OpenSandbox's Python SDK takes in two spellings.
func (s setting) either(key, otherSpelling string) setting {
	if found := s.at(key); !found.IsNull() {
		return found
	}
	return s.at(otherSpelling)
}
