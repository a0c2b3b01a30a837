package fix

import (
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
)

// fieldRules returns the rules whose repairs may change a field of a service.
func fieldRules(key string) []*finding.Rule {
	switch key {
	case "container_name":
		return []*finding.Rule{finding.ServiceUnknownKey}
	case "network_mode":
		return []*finding.Rule{finding.NetworkMode}
	case "command", "entrypoint":
		return []*finding.Rule{finding.ServiceCommand}
	case "labels":
		return []*finding.Rule{finding.ServiceLabels}
	case "ports":
		return []*finding.Rule{finding.PortPublished, finding.ComposeAmbiguous}
	case "healthcheck":
		return []*finding.Rule{finding.HealthTest, finding.ComposePortability}
	case "restart", "user", "depends_on", "volumes":
		return []*finding.Rule{finding.ComposePortability}
	}
	return nil
}

// isUnread reports whether a top-level key is one that means nothing to Compose, so that removing it changes nothing.
func isUnread(topLevelKey string) bool {
	return topLevelKey == "version" || strings.HasPrefix(topLevelKey, "x-")
}

// keepsTheRest reports whether the edited file differs only as the repairs of targets allow. It
// looks at the whole file, since two edits can be right alone and wrong together: one may move a comment into block text.
func keepsTheRest(before, after *syntax.Node, targets finding.List) bool {
	return slices.Equal(commentsOf(before), commentsOf(after)) &&
		slices.Equal(blockTexts(before), blockTexts(after)) &&
		keepsOtherFields(before, after, targets)
}

// blockTexts returns the values that are written after "|" or ">", in the fields that no repair removes.
func blockTexts(root *syntax.Node) []string {
	var texts []string
	for _, service := range root.Get("services").Entries() {
		service.Value.Without("container_name", "network_mode").Walk(func(n *syntax.Node) {
			if n.Style == syntax.BlockText {
				texts = append(texts, n.Raw)
			}
		})
	}
	return texts
}

// keepsOtherFields reports whether only the fields of the targets have changed. No finding
// would tell if an alias gave the edited text a second use, or if an edit took too much.
func keepsOtherFields(before, after *syntax.Node, targets finding.List) bool {
	repaired := make(map[place]bool, len(targets))
	for _, f := range targets {
		repaired[placeOf(f)] = true
	}
	isRepaired := func(field syntax.Pair) bool {
		return slices.ContainsFunc(fieldRules(field.Key), func(rule *finding.Rule) bool {
			return repaired[place{rule, field.Pos}] || field.Value.Any(func(n *syntax.Node) bool { return repaired[place{rule, n.Pos}] })
		})
	}
	sameService := func(old, now syntax.Pair) bool {
		var changed []string
		for _, field := range old.Value.Pairs {
			if isRepaired(field) {
				changed = append(changed, field.Key)
			}
		}
		return old.Key == now.Key && same(old.Value.Without(changed...), now.Value.Without(changed...))
	}
	read := func(root *syntax.Node) *syntax.Node {
		pairs := slices.DeleteFunc(root.Others("services"), func(pair syntax.Pair) bool { return isUnread(pair.Key) })
		return syntax.NewMap(pairs...)
	}
	return same(read(before), read(after)) &&
		slices.EqualFunc(before.Get("services").Entries(), after.Get("services").Entries(), sameService)
}

// same reports whether two values read alike, but for quotes around a base-60 number.
func same(old, now *syntax.Node) bool {
	samePair := func(a, b syntax.Pair) bool { return a.Key == b.Key && same(a.Value, b.Value) }
	return old.Raw == now.Raw && (old.Kind == now.Kind || old.IsBase60()) &&
		slices.EqualFunc(old.Items, now.Items, same) &&
		slices.EqualFunc(old.Pairs, now.Pairs, samePair)
}
