package trial

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/shell"
)

// This file writes the shell text that goes to a sandbox, and reads the facts that it reports back.

// factPrefix starts a line in which one of our scripts tells us something, as NAME=value.
const factPrefix = "@gym:"

// The facts that scripts report.
const (
	factFailed  = "failed"  // the index of the set-up command that failed
	factSetUp   = "chores"  // set once all set-up commands are done
	factAfter   = "after"   // set once the script that follows a command is done
	factMissing = "missing" // the programs that are not on the PATH
	factDir     = "dir"     // the image's working directory
	factStarted = "started" // set once a command has its user and directory
	factStatus  = "status"  // how the solution or the verifier ended
	factNoLog   = "nolog"   // set if the solution's or the verifier's user cannot write its log
	factUser    = "user"    // the name of a uid, or the owner of a folder
	factReward  = "reward"  // the reward files that exist
	factShape   = "shape"   // what kind of thing an artifact is
	factState   = "state"   // what a snapshot of the sandbox would not hold
	factAbsent  = "absent"  // the indexes of the paths that do not exist
)

// reportFact returns a command that reports a fact. The value is shell text in double quotes.
func reportFact(name, value string) string {
	return fmt.Sprintf(`printf '\n%s%s=%%s\n' "%s"`, factPrefix, name, value)
}

var factLine = lazyregexp.New(`\n?` + factPrefix + `(\w+)=(.*)\n?`)

// splitFacts takes the facts out of a script's output. The last of two with one name wins.
func splitFacts(output []byte) (rest string, facts map[string]string) {
	facts = map[string]string{}
	for _, match := range factLine.Compiled().FindAllSubmatch(output, -1) {
		facts[string(match[1])] = string(match[2])
	}
	return string(factLine.Compiled().ReplaceAll(output, nil)), facts
}

// quote makes each word one word of shell text. Like Gym, it leaves NAME=value bare.
func quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = shell.Word(word)
	}
	return strings.Join(quoted, " ")
}

func argvOf(command episode.Command) []string {
	argv := make([]string, len(command.Argv))
	for i, word := range command.Argv {
		argv[i] = word.Value
	}
	return argv
}

// invoke returns shell text that runs a command. Gym hands its words to a shell, so the first may be a builtin or an assignment.
func invoke(command episode.Command) string {
	if command.PrefersBash {
		return `"$(command -v bash || echo /bin/sh)" -c ` + quote(command.Script.Value)
	}
	return "(" + quote(argvOf(command)...) + ")"
}

// describe returns a command as a message may show it.
func describe(command episode.Command) string {
	words := []string{command.Script.String()}
	if command.Script.Value == "" {
		words = nil
		for _, word := range command.Argv {
			words = append(words, word.String())
		}
	}
	const width = 80
	return clip(strings.Join(strings.Fields(strings.Join(words, " ")), " "), width)
}

// allOf joins commands so that the first failure ends them.
func allOf(commands ...string) string { return strings.Join(commands, " &&\n") }

// inTurn joins commands so that each runs, whatever became of the one before.
func inTurn(commands ...string) string { return strings.Join(commands, "\n") }

// assignments returns variables as NAME=value. Each name comes once, with its last value.
func assignments(layers ...[]episode.Variable) []string {
	var env []string
	place := map[string]int{}
	for _, layer := range layers {
		for _, variable := range layer {
			if _, ok := place[variable.Name]; !ok {
				place[variable.Name] = len(env)
				env = append(env, "")
			}
			env[place[variable.Name]] = variable.Name + "=" + variable.Value.Value
		}
	}
	return env
}

func variable(name, value string) episode.Variable {
	return episode.Variable{Name: name, Value: episode.Plain(value)}
}

// logged returns shell text that runs a script with its output in a log, and then prints the end of that log.
func logged(script, log string) string {
	return inTurn(
		fmt.Sprintf("{\n%s\n} </dev/null >%s 2>&1", script, quote(log)),
		"status=$?",
		printTail(log),
		`exit "$status"`,
	)
}

// printTail returns a command that prints the end of a log.
func printTail(log string) string {
	return fmt.Sprintf("tail -c %d %s 2>/dev/null", tailSize, quote(log))
}

// toJSON encodes a value made only of strings, integers, lists and structs, for which encoding cannot fail.
func toJSON(value any) string {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return strings.TrimSuffix(encoded.String(), "\n")
}
