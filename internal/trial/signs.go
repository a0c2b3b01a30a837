package trial

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/gym-prepare/gym/internal/lazyregexp"
)

const (
	// maxSigns bounds the signs that are noted of one verifier's output.
	maxSigns = 20
	// maxScanned is how much of a line of output is looked at.
	maxScanned = 1024
)

// Sign is something in a verifier's output which may show that the verifier itself is at fault.
type Sign struct {
	// Lacks is "command", "script" or "module", and Name that thing's. Both are empty for code that does not parse.
	Lacks string
	Name  string
	// File is the path below /tests of the file that the output names, or empty.
	File string
	Line int
	// Message is why the code does not parse.
	Message string
}

// The things that a verifier may lack.
const (
	lacksCommand = "command"
	lacksScript  = "script"
	lacksModule  = "module"
)

var (
	// shellError is how bash and dash begin a complaint about a line of a script in /tests.
	shellError = lazyregexp.New(`^/tests/(\S+): (?:line )?(\d+): (.*)$`)
	// shellSyntax leaves out the syntax errors of arithmetic, which an agent's missing output can cause.
	shellSyntax    = lazyregexp.New(`^(syntax error(: unexpected end of file| near | in conditional)|unexpected EOF|Syntax error: )`)
	missingCommand = lazyregexp.New(`^(?:exec: )?(\S+): (?:command )?not found$`)
	missingScript  = lazyregexp.New(`^(?:(?:/tests/\S+: line \d+|(?:/usr)?(?:/bin/)?bash): (\S+\.sh): No such file` +
		`|\S*python[\d.]*: can't open file '([^']+)': \[Errno 2\]|ERROR: file or directory not found: ([^\s:]+))`)
	missingModule = lazyregexp.New(`^(?:(?:E +)?(?:ModuleNotFound|Import)Error|\S*python[\d.]*): No module named '?(\w+)`)
	pythonPlace   = lazyregexp.New(`^(?:E +| *)File "([^"]+)", line (\d+)(, in )?`)
	pythonSyntax  = lazyregexp.New(`^(?:E +)?((?:Syntax|Indentation|Tab)Error: .*)$`)
	// testsRan matches what pytest and unittest print once they run.
	testsRan = lazyregexp.New(`^=+ test session starts|^(=+ )?\d+ (passed|failed|errors?)\b|^Ran \d+ tests? in `)
)

// testRunners are the programs and modules without which a verifier that calls them can test nothing.
var testRunners = []string{"pytest", "py.test", "nose2", "bats", "jest", "mocha", "vitest", "rspec", "phpunit"}

// outputScanner reads a verifier's output, once it is clean, for signs that the verifier itself is at fault.
type outputScanner struct {
	signs      []Sign
	importsGym bool
	testsRan   bool

	line []byte
	// parsing is the last place that Python's traceback named, if it is in /tests and Python was parsing it rather than
	// running it.
	parsing *Sign
}

func (s *outputScanner) Write(chunk []byte) (int, error) {
	for part := range bytes.Lines(chunk) {
		s.line = append(s.line, part[:min(len(part), maxScanned-len(s.line))]...)
		if bytes.HasSuffix(part, []byte("\n")) {
			s.scanLine()
		}
	}
	return len(chunk), nil
}

// finish returns the signs. If tests did run, a missing test runner is left out: it was installed
// later, or only the agent's code lacks it.
func (s *outputScanner) finish() []Sign {
	s.scanLine()
	return slices.DeleteFunc(s.signs, func(sign Sign) bool { return s.testsRan && slices.Contains(testRunners, sign.Name) })
}

func (s *outputScanner) scanLine() {
	line := strings.ToValidUTF8(strings.TrimSuffix(string(s.line), "\n"), "")
	s.line = s.line[:0]
	s.testsRan = s.testsRan || testsRan.MatchString(line)
	if strings.HasPrefix(line, "Successfully installed ") {
		s.signs = slices.DeleteFunc(s.signs, func(sign Sign) bool { return sign.Lacks == lacksModule })
	}
	var place Sign
	if match := shellError.FindStringSubmatch(line); match != nil {
		place.File = match[1]
		place.Line, _ = strconv.Atoi(match[2])
		if shellSyntax.MatchString(match[3]) {
			s.note(Sign{File: place.File, Line: place.Line, Message: match[3]})
		} else if name := missingCommand.FindStringSubmatch(match[3]); name != nil {
			s.note(Sign{File: place.File, Line: place.Line, Lacks: lacksCommand, Name: name[1]})
		}
	}
	if match := missingScript.FindStringSubmatch(line); match != nil {
		s.note(Sign{File: place.File, Line: place.Line, Lacks: lacksScript, Name: match[1] + match[2] + match[3]})
	}
	if match := missingModule.FindStringSubmatch(line); match != nil {
		s.importsGym = s.importsGym || match[1] == "nemo_gym"
		s.note(Sign{Lacks: lacksModule, Name: match[1]})
	}
	if match := pythonPlace.FindStringSubmatch(line); match != nil {
		s.parsing = nil
		if file, ok := strings.CutPrefix(match[1], "/tests/"); ok && match[3] == "" {
			s.parsing = &Sign{File: file}
			s.parsing.Line, _ = strconv.Atoi(match[2])
		}
	}
	if match := pythonSyntax.FindStringSubmatch(line); match != nil && s.parsing != nil {
		s.parsing.Message = match[1]
		s.note(*s.parsing)
		s.parsing = nil
	}
}

func (s *outputScanner) note(found Sign) {
	isKnown := func(sign Sign) bool { return sign == found || sign.Name != "" && sign.Name == found.Name }
	if len(s.signs) < maxSigns && !slices.ContainsFunc(s.signs, isKnown) {
		s.signs = append(s.signs, found)
	}
}
