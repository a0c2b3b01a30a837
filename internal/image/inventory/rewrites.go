package inventory

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/registry"
)

// manyRepositories is how many repositories of one namespace it takes for them to share a rule.
const manyRepositories = 10

// Rewrite is a rule of images.rewrites. Gym takes the first rule whose From
// begins the name as it is spelled, and puts To in its place.
type Rewrite struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// rewritesFor returns rules that send each copied name to its copy, and leave each other name as it is.
// The rules are as narrow as a list of sensible length allows, since a later image that matches one has no copy.
func rewritesFor(destination Destination, copied, others []string) []Rewrite {
	rules := ruleSet{}
	wanted := map[string]string{}
	for _, name := range others {
		wanted[name] = name
	}
	byNamespace := map[Rewrite]ruleSet{}
	for _, name := range copied {
		rule := ruleFor(destination, name)
		wanted[name] = rule.To + name[len(rule.From):]
		namespace := widened(rule)
		if byNamespace[namespace] == nil {
			byNamespace[namespace] = ruleSet{}
		}
		byNamespace[namespace][rule.From] = rule.To
	}
	for namespace, members := range byNamespace {
		if len(members) >= manyRepositories && namespace.From != "" {
			rules[namespace.From] = namespace.To
		} else {
			maps.Copy(rules, members)
		}
	}
	// A rule may catch a name that it is not meant for, as "ubuntu" does "ubuntu-dev:1". Such a name gets a rule
	// of its own, which can in turn catch only longer names.
	names := slices.SortedFunc(maps.Keys(wanted), func(a, b string) int { return cmp.Compare(len(a), len(b)) })
	for _, name := range names {
		if rules.apply(name) != wanted[name] {
			rules[name] = wanted[name]
		}
	}
	return rules.list()
}

// ruleFor returns the rule for a name's repository. It includes the ":" or "@" that
// follows, if there is one, so that it does not match a repository with a longer name.
func ruleFor(destination Destination, name string) Rewrite {
	ref, _ := registry.ParseReference(name) // every name of an inventory has been parsed before
	repository, _, _ := strings.Cut(name, "@")
	if ref.Tag != "" {
		repository = strings.TrimSuffix(repository, ":"+ref.Tag)
	}
	separator := name[len(repository):min(len(repository)+1, len(name))]
	return Rewrite{From: repository + separator, To: destination.repositoryFor(ref).Name() + separator}
}

// widened returns the rule for the whole namespace of a repository's rule, or the zero rule if there is none.
func widened(rule Rewrite) Rewrite {
	end := strings.LastIndexByte(rule.From, '/') + 1
	from := rule.From[:end]
	to, keepsName := strings.CutSuffix(rule.To, rule.From[end:])
	// "docker.io/redis" lacks the "library/" of its copy, so its namespace is not "docker.io/".
	isLibrary := func(namespace string) bool {
		return strings.HasSuffix("/"+strings.ReplaceAll(namespace, flatSeparator, "/"), "/library/")
	}
	if !keepsName || isLibrary(from) != isLibrary(to) {
		return Rewrite{}
	}
	return Rewrite{from, to}
}

// ruleSet maps From to To. Of the rules that match a name, the longest applies.
type ruleSet map[string]string

func (r ruleSet) apply(name string) string {
	for length := len(name); length > 0; length-- {
		if to, ok := r[name[:length]]; ok {
			return to + name[length:]
		}
	}
	return name
}

// list sorts the rules by name, but puts each before any rule that is a prefix of it, so that the first match is the
// longest.
func (r ruleSet) list() []Rewrite {
	rules := make([]Rewrite, 0, len(r))
	for from, to := range r {
		rules = append(rules, Rewrite{from, to})
	}
	const afterEveryCharacter = "\xff"
	slices.SortFunc(rules, func(a, b Rewrite) int { return cmp.Compare(a.From+afterEveryCharacter, b.From+afterEveryCharacter) })
	return rules
}
