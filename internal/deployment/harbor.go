package deployment

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/masked"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// Variable is an entry of compose_variables.
type Variable struct {
	Value masked.Text
	// Unresolved says why this environment gives it no value. The server's may.
	Unresolved *finding.Finding
}

func (d *Deployment) readVariables(block Setting) {
	d.Variables = map[string]Variable{}
	if !block.IsNull() && !block.Is(syntax.Map) {
		block.tree.fail(malformedVariable(block.Pos, "each entry of compose_variables"))
	}
	for _, pair := range block.Entries() {
		variable, ok := readVariable(pair, block.At(pair.Key))
		if !ok {
			block.tree.fail(malformedVariable(pair.Pos, "compose_variables."+pair.Key))
		}
		d.Variables[pair.Key] = variable
	}
}

func malformedVariable(pos source.Pos, what string) error {
	return finding.New(finding.VariableSource, pos, "%s must have exactly one of value, env and model_server", what).
		Fix("write NAME: {value: text}, NAME: {env: VARIABLE} or NAME: {model_server: name}").Fatal()
}

// readVariable reads the entry of compose_variables that is written at pair. It reports false if that is malformed.
func readVariable(pair syntax.Pair, entry Setting) (Variable, bool) {
	name := pair.Key
	sources := slices.DeleteFunc(slices.Clone(entry.Entries()), func(p syntax.Pair) bool { return p.Value.IsNull() })
	if len(sources) != 1 || len(entry.Others("value", "env", "model_server")) > 0 {
		return Variable{}, false
	}
	unresolved := func(why string) Variable {
		f := finding.New(finding.VariableSource, pair.Pos, "compose_variables.%s has no value here: %s", name, why).
			Fix("export the variable where the server runs")
		return Variable{Value: masked.Hidden(name, ""), Unresolved: f}
	}
	value, err := entry.try(sources[0].Key)
	if failure, ok := errors.AsType[*unresolvedError](err); ok {
		return unresolved(failure.cause.Error()), true
	}
	switch {
	case sources[0].Key == "model_server":
		return Variable{Value: masked.Plain("http://model-server.invalid/v1")}, true
	case !value.IsScalar():
		return Variable{}, false
	case sources[0].Key == "env":
		text, set := entry.tree.env[value.Value()]
		if !set {
			return unresolved("the environment variable " + value.String() + " is not set"), true
		}
		if value.foreign {
			if err := entry.tree.envFile.checkVariable(value.String()); err != nil {
				entry.tree.fail(fmt.Errorf("%s: compose_variables.%s: %w", value.Pos, name, err))
			}
		}
		return Variable{Value: masked.Hidden(name, text)}, true
	case masked.LooksSecret(name):
		return Variable{Value: value.Text.HideAs(name)}, true
	}
	return Variable{Value: value.Text}, true
}

// readSecretNames reads only the keys. The values need to resolve only where the server runs.
func (d *Deployment) readSecretNames(harbor Setting) {
	secrets, _ := harbor.try("secrets") // the mapping itself may be a reference that resolves only there
	for _, pair := range secrets.Entries() {
		d.SecretNames = append(d.SecretNames, pair.Key)
	}
}
