package plan

import (
	"slices"

	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
)

// checkEnvTables looks for the process variables that the verifiers' and the solution's env tables draw on.
// Gym reads them only during an episode, and fails the episode for one that is not set.
// It returns the variables that any env table takes, and that are not offered.
func (t *Checked) checkEnvTables() (withheld compose.Uses) {
	if t.Settings == nil {
		return nil
	}
	for _, variable := range t.sources.TaskEnv {
		withheld.Add(variable.Value.Text, variable.Value.Pos)
	}
	var asked compose.Names
	reported := map[string]bool{}
	check := func(tableName string, table []syntax.Pair, neededAlways bool, serverHas ...string) {
		for _, variable := range t.shared.process.Resolve(table, &asked) {
			withheld.Add(variable.Value.Text, variable.Value.Pos)
			if variable.Lacks != "" && !reported[variable.Lacks] && !slices.Contains(serverHas, variable.Lacks) {
				reported[variable.Lacks] = true
				t.Findings = append(t.Findings, t.shared.unsetInTable(tableName, variable, neededAlways))
			}
		}
	}
	checkVerifier := func(name string, verifier dataset.Verifier) {
		check(name+".env", verifier.Env, true, t.shared.Deployment.SecretNames...)
		if verifier.Environment != nil {
			check(name+".environment.env", verifier.Environment.Env, true)
		}
	}
	checkVerifier("verifier", t.Settings.Verifier)
	for _, step := range t.Settings.Steps {
		checkVerifier("steps.verifier", step.Verifier)
	}
	check("solution.env", t.Settings.SolutionEnv, false)
	t.Asked = append(t.Asked, asked...)
	return withheld
}

// unsetInTable reports an entry whose variable is not set. Unless neededAlways is set, only the reference solution needs it.
func (s *Shared) unsetInTable(table string, entry episode.Variable, neededAlways bool) *finding.Finding {
	rule, outcome := finding.VariableUnset, "the episode will fail unless the server has it"
	switch {
	case !neededAlways:
		outcome = "the reference solution cannot run"
	case s.Mode.KnowsServerEnv():
		rule, outcome = finding.VariableUnsetAtSeed, "every episode will fail"
	}
	fix := display.Sprintf("export %s where the server runs, or give a default: ${%[1]s:-value}", entry.Lacks)
	return finding.New(rule, entry.Value.Pos,
		"%s.%s needs the variable %s, which is not set, so %s", table, entry.Name, entry.Lacks, outcome).
		Fix("%s", display.Whole(compose.HowToSet(entry.Lacks, fix)))
}
