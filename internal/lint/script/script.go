// Package script tells what a shell script runs, reads, writes and installs,
// and under which guards, without running it.
//
// The script is parsed and walked once. The walk follows variables that have
// one sure value, cd, set, and calls of the script's own functions. Whatever
// else a word depends on is left as a Hole.
package script

import (
	"path"
	"strings"
)

// Source is a script to analyse. Equal sources give equal results.
type Source struct {
	Text string
	// Path is the value of $0, or empty for a command that is not a file.
	Path string
	// POSIX is set if sh runs the script, and not bash.
	POSIX bool
}

// Script is what a Source does. It is shared, and must not be changed.
type Script struct {
	// Error is set if the script does not parse.
	Error *SyntaxError
	// Opaque is set if nothing is known of the script: it has an Error, or is binary, too large or too deeply nested.
	Opaque bool

	// Calls holds the simple commands in the order in which they would run. A
	// function's body follows each call of it. A wrapper, such as sudo or
	// timeout, is followed by the command that it runs.
	Calls []Call
	// EarlyExit holds the calls that the traps would make if the script ended at its first test.
	EarlyExit []Call
	// Functions names the functions that the script defines, sorted.
	Functions []string
	// Requires holds a use of each variable that the script never sets, and cannot do without.
	Requires []Variable
	// Sets names the variables that the script assigns, sorted.
	Sets []string
}

// SyntaxError is the first place at which a script does not parse.
type SyntaxError struct {
	Pos     Pos
	Message string
	// InEncoding is set, and Pos is not, if the fault lies in how the whole file was saved.
	InEncoding bool
}

// Pos is a place in a script. Line and Column count from 1, and Column counts bytes.
type Pos struct{ Line, Column int32 }

// Hole stands in a Word for a part that is not known until the script runs.
const Hole = "\x00"

// Word is a shell word without its quotes, and with what is known of its variables put in.
type Word struct {
	Text string
	Pos  Pos
	// Unsure is set if the script may see other text: the word has a Hole or a pattern, rests on a ${NAME:-default},
	// or has the largest of the numbers that a variable gets in different branches.
	Unsure bool
}

// HasHole reports whether a part of the word is unknown.
func (w Word) HasHole() bool { return w.Unsure && strings.Contains(w.Text, Hole) }

// String returns the word for a message, with an ellipsis for each Hole.
func (w Word) String() string { return strings.ReplaceAll(w.Text, Hole, "...") }

// Variable is a use of a variable that must come from the environment.
type Variable struct {
	Name string
	Pos  Pos
}

// Call is one simple command.
type Call struct {
	// Name is empty for a statement that is only a redirection.
	Name Word
	Args []Word
	// Input is the text of a here-document or here-string, or empty.
	Input string
	// Dir is the working directory: absolute, relative to where the script started, or a Hole.
	Dir string
	// Files are those that the call is known to use. An unknown program may use any of its Args as well.
	Files []File

	Kind    Kind
	Guards  Guards
	Effects Effects
	// InputIsUnsure is to Input what Unsure is to a Word.
	InputIsUnsure bool
	// Vital is set if the script must fail if this command cannot start.
	Vital bool
	// OtherUser is set if the command runs through sudo, su or the like.
	OtherUser bool
	// OwnPath is set if the command may not be looked up on the PATH that the
	// script started with: the script has changed PATH, or a runner such as uv supplies the command.
	OwnPath bool
	// Checks is set if the call's status is a verdict, as that of a test runner, of cmp or of a script in /tests is.
	Checks bool
	// LostStatus is set if the call depends on a status that cannot show a failure.
	LostStatus *LostStatus
}

// Program returns the command's name without its folder.
func (c *Call) Program() string { return c.Name.Text[strings.LastIndexByte(c.Name.Text, '/')+1:] }

// Kind says where the shell finds a command.
type Kind uint8

// The kinds of command.
const (
	External Kind = iota // a program, by its path or on PATH
	Builtin              // part of the shell
	Function             // defined earlier in this script
	Dynamic              // its name has a Hole, or it runs text that is not known: eval, sh -c, a pipe into sh
)

// Guards is a set of the conditions under which a call runs.
type Guards uint16

// The guards.
const (
	// Conditional code may not run: it is in a branch, a loop, a trap or an uncalled function, or after && or ||.
	Conditional Guards = 1 << iota
	// AfterFileTest code runs only after a test for some file, such as [ -f x ].
	AfterFileTest
	// AfterProbe code runs only after a test for some program, as with command -v, or of who the user is.
	AfterProbe
	// Tested commands have their status looked at by if, while, !, && or ||.
	Tested
	// Fallback commands have another to run in their place: they are to the left of a || that does not exit.
	Fallback
	// Silenced commands send their errors to /dev/null.
	Silenced
	// Trapped code runs from a trap.
	Trapped
	// Otherwise code is the last branch of a decision: it follows else or ||.
	Otherwise
	// Overruled commands have their status replaced by 0, in a pipe or by || true. Only those that check are marked.
	Overruled
	// Background commands are not waited for.
	Background
)

// Has reports whether the set has any of the given guards.
func (g Guards) Has(guards Guards) bool { return g&guards != 0 }

// Effects is a set of the costly things that a call does.
type Effects uint8

// The effects.
const (
	// Downloads marks a call that needs a host on the internet. Most installers do.
	Downloads Effects = 1 << iota
	// Installs marks a call that may add programs or modules.
	Installs
	// Compiles marks a compiler or build tool.
	Compiles
	// SystemPackages marks a call of apt-get or its like that only root can make.
	SystemPackages
)

// Has reports whether the set has any of the given effects.
func (e Effects) Has(effects Effects) bool { return e&effects != 0 }

// File is a path that a call uses. Its Text is joined to the call's Dir.
type File struct {
	Word
	Use Use
	// Content is all that is written, with Holes, if Use is Write and that is known. Otherwise it is empty.
	Content string
	// Varies is set if the script may write other text than Content.
	Varies bool
}

// Use is what a call does with a file.
type Use uint8

// The uses. All but Write and Append need the file to exist.
const (
	Read      Use = iota
	Write         // makes or replaces a file, or fills a folder
	Append        // adds to a file
	Execute       // runs it as a program, so that its #! line counts
	Include       // runs it in this shell, with source
	RunBash       // gives it to bash
	RunSh         // gives it to sh
	RunPython     // gives it to python
	Collect       // gives a file or a folder to pytest
)

// Writes reports whether the use makes the file if it is absent.
func (u Use) Writes() bool { return u == Write || u == Append }

// Join returns name as seen from dir. Either may have Holes, and a name that starts with one may be absolute.
func Join(dir, name string) string {
	if name == "" || strings.HasPrefix(name, Hole) {
		return name
	}
	if name[0] != '/' && dir != "." {
		name = dir + "/" + name
	}
	if strings.Contains(name, Hole) {
		return name
	}
	return path.Clean(name)
}
