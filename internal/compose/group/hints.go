package group

import (
	"strings"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/suggest"
)

// This file words the fixes that offer a choice of names.

// didYouMean returns the fix for a key that is a slip away from a known one, and otherwise the usual fix.
func didYouMean(key string, known []string, usually string) string {
	if near := suggest.Nearest(key, known); near != "" {
		return "did you mean " + near + "? If not, " + usually
	}
	return usually
}

// keepOnly returns the fix for a key that is not among known.
func keepOnly(key string, known ...string) string {
	return didYouMean(key, known, "keep only "+display.And(known))
}

// maxListed is as many names as fit in a message.
const maxListed = 40

func (g *Group) firstNames() []string {
	var names []string
	for _, s := range g.Services[:min(len(g.Services), maxListed)] {
		names = append(names, s.Name)
	}
	return names
}

// names lists the group's services for a message.
func (g *Group) names() string { return strings.Join(g.firstNames(), ", ") }

// nameOneOf returns the fix for a name that is not a service's.
func (g *Group) nameOneOf(written string) string {
	return didYouMean(written, g.firstNames(), "name one of "+g.names())
}
