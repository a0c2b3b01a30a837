package dataset

import (
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// The tables of a task's entry in [gym.tasks] that repairs write to.
const (
	verifierTable       = "verifier"
	verifierEnvironment = "verifier.environment"
)

// Override is one setting of a task's entry in [gym.tasks] of dataset.toml.
type Override struct {
	// Table is a dotted path below the entry.
	Table, Key string
	// Value is text, a whole number or a list of text.
	Value *syntax.Node
}

// ValueText returns the value as TOML, which spells these types as JSON does.
func (o Override) ValueText() string { return string(o.Value.JSON(false)) }

func (o Override) String() string { return o.Key + " = " + o.ValueText() }

// OverridesFor returns the settings that repair a finding without changing what the task means, if there are any.
func (t *Task) OverridesFor(f *finding.Finding) []Override {
	switch {
	case t.Settings == nil:
		return nil
	case f.Rule == finding.VerifierUnsized:
		return t.Settings.missingVerifierSize()
	case f.Rule == finding.TaskNetwork:
		return t.Settings.movedRestriction(f.Pos)
	}
	return nil
}

// movedRestriction returns the settings that move the restriction at pos from [verifier.environment] to [verifier].
func (s *Settings) movedRestriction(pos source.Pos) []Override {
	own := s.Verifier.Environment
	if own == nil || !own.network.restricts() || own.network.pos != pos || !own.network.isEnforceable() {
		return nil
	}
	// A restriction in [verifier] applies to every step, so it may move there only if every step has it already.
	if slices.ContainsFunc(s.Steps, func(step Step) bool { return !step.usesTaskVerifierEnvironment() }) {
		return nil
	}
	var overrides []Override
	from, to := own.network, s.Verifier.network
	switch {
	case to.mode == "" && len(to.hosts) == 0:
		overrides = append(overrides, Override{verifierTable, "network_mode", syntax.NewText(from.mode)})
		if len(from.hosts) > 0 {
			overrides = append(overrides, Override{verifierTable, "allowed_hosts", syntax.NewList(from.hosts...)})
		}
	case to.mode != from.mode || !slices.Equal(valuesOf(to.hosts), valuesOf(from.hosts)):
		// The two tables disagree, and only the author knows which is meant.
		return nil
	}
	overrides = append(overrides, Override{verifierEnvironment, "network_mode", syntax.NewText("public")})
	if len(from.hosts) > 0 {
		overrides = append(overrides, Override{verifierEnvironment, "allowed_hosts", syntax.NewList()})
	}
	return overrides
}

// WithOverrides returns the dataset as one task will find it once the settings are in dataset.toml.
func (d *Dataset) WithOverrides(id string, overrides []Override) *Dataset {
	if len(overrides) == 0 {
		return d
	}
	entry := d.overrides[id]
	if entry == nil {
		entry = &syntax.Node{Kind: syntax.Map, Pos: source.In(ConfigFile)}
	}
	for _, each := range overrides {
		entry = withValue(entry, append(strings.Split(each.Table, "."), each.Key), each.Value)
	}
	edited := *d
	edited.overrides = map[string]*syntax.Node{id: entry}
	return &edited
}

// withValue returns a table with a value at a path below it.
func withValue(table *syntax.Node, path []string, value *syntax.Node) *syntax.Node {
	if len(path) > 1 {
		inner := table.Get(path[0])
		if !inner.Is(syntax.Map) {
			inner = &syntax.Node{Kind: syntax.Map, Pos: table.Pos}
		}
		return table.With(syntax.Pair{Key: path[0], Pos: table.Pos, Value: withValue(inner, path[1:], value)})
	}
	placed := *value
	placed.Pos = table.Pos
	return table.With(syntax.Pair{Key: path[0], Pos: table.Pos, Value: &placed})
}
