package episode

import (
	"strconv"
	"strings"
	"time"

	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/masked"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// Text is a value, and where it was written. Formatting it masks the parts
// that came from the process environment; Value is the real text.
type Text struct {
	masked.Text
	// Pos has no File if the value is a default or comes from an image.
	Pos source.Pos
	// Unknown is set if the value is faulty, or depends on something that is not known here.
	Unknown bool
	// Quoted is set if a document has the value as a string, which tells the user "1000" from the uid 1000.
	Quoted bool
}

// Plain returns text that hides nothing and has no place in a file.
func Plain(value string) Text { return Text{Text: masked.Plain(value)} }

// TextOf returns a scalar of a document as text. An absent or null value gives empty text.
func TextOf(n *syntax.Node) Text {
	if n.IsNull() {
		return Text{}
	}
	if !n.IsScalar() {
		return Text{Pos: n.Pos, Unknown: true}
	}
	return Text{Text: n.Text, Pos: n.Pos, Quoted: n.Is(syntax.String)}
}

// maxSeconds keeps a duration, and the sum of a few, from overflowing. It is about 30 years.
const maxSeconds = 1e9

// Seconds converts a number of seconds of any size.
func Seconds(seconds float64) time.Duration {
	return time.Duration(max(min(seconds, maxSeconds), -maxSeconds) * float64(time.Second))
}

// IsRoot reports whether a user, as a name or a uid with or without a group,
// is root. The empty user is root, as in an image's config.
func IsRoot(user string) bool {
	name, _, _ := strings.Cut(user, ":")
	return name == "" || name == "root" || name == "0"
}

// UID returns the number of a user that is root, or is written as a number.
func UID(user string) (uid int, ok bool) {
	if user != "" && IsRoot(user) {
		return 0, true
	}
	name, _, _ := strings.Cut(user, ":")
	number, err := strconv.ParseUint(name, 10, 31)
	return int(number), err == nil
}

// IsNamed reports whether a user is given by a name other than root's. Gym reaches such a user through su.
func IsNamed(user string) bool {
	_, numeric := UID(user)
	return user != "" && !numeric
}

// IsNumeric reports whether a user is given by a uid other than root's.
func IsNumeric(user string) bool {
	uid, ok := UID(user)
	return ok && uid != 0
}

// Variable is an entry of an environment.
type Variable struct {
	Name  string
	Value Text
	// Lacks names the process variable that the value should come from, if that is not set. Value is then Unknown.
	Lacks string
}

// Lookup returns the last variable of that name.
func Lookup(env []Variable, name string) (Variable, bool) {
	for i := len(env) - 1; i >= 0; i-- {
		if env[i].Name == name {
			return env[i], true
		}
	}
	return Variable{}, false
}

// Command is a process to start. The zero value is no command.
type Command struct {
	// Argv is the program and its arguments. For a command that was written as
	// shell text, it is the shell, its flags and that text.
	Argv []Text
	// Script is the shell text of a command that was written as such, else empty.
	Script Text
	// PrefersBash is set if Script runs with bash where the image has it, and as Argv says only where it does not.
	PrefersBash bool
	// Pos is where the command was written, or where its image was named.
	Pos source.Pos
	// Unknown is set if Argv is not the whole command: a part is faulty, or comes from an image whose config is not known.
	Unknown bool
}

// ShellCommand returns the command in which a shell, given with its flags, runs script.
func ShellCommand(script Text, shell ...string) Command {
	return Command{Argv: append(Words(shell...), script), Script: script, Pos: script.Pos, Unknown: script.Unknown}
}

// DefaultShellCommand returns the command for shell text that Gym hands to the sandbox as it is.
func DefaultShellCommand(script Text) Command {
	command := ShellCommand(script, "/bin/sh", "-c")
	command.PrefersBash = true
	return command
}

// Words returns plain words as text.
func Words(words ...string) []Text {
	texts := make([]Text, len(words), len(words)+1)
	for i, word := range words {
		texts[i] = Plain(word)
	}
	return texts
}

// HealthCheck is a command that is repeated until it passes once. All defaults are filled in.
type HealthCheck struct {
	Command Command
	// Timeout bounds one attempt. Retries failures after StartPeriod fail the episode.
	Interval      time.Duration
	Timeout       time.Duration
	StartPeriod   time.Duration
	StartInterval time.Duration
	Retries       int
}
