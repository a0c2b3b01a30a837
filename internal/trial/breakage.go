package trial

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	// maxBreakage is how many broken places of one verifier are reported.
	maxBreakage = 3
	// maxScanned is how much of a line of output is looked at.
	maxScanned = 1024
)

// Breakage is a place in the verifier's own files that its output shows to be broken.
type Breakage struct {
	// File is its path below /tests.
	File    string
	Line    int
	Message string
}

var (
	shellError  = regexp.MustCompile(`^/tests/(\S+): line (\d+): (syntax error.*|unexpected EOF.*|.+: command not found)$`)
	pythonPlace = regexp.MustCompile(`^(?:E +| *)File "([^"]+)", line (\d+)(, in )?`)
	pythonError = regexp.MustCompile(`^(?:E +)?((?:Syntax|Indentation|Tab)Error: .*)$`)
)

// outputScanner reads a verifier's output, once it is clean, for signs that the verifier itself is at fault.
type outputScanner struct {
	breakage   []Breakage
	importsGym bool

	line []byte
	// parsing is the place that Python named last, if that is one in /tests that it was parsing rather than running.
	parsing *Breakage
}

func (s *outputScanner) Write(chunk []byte) (int, error) {
	for part := range bytes.Lines(chunk) {
		s.line = append(s.line, part[:min(len(part), maxScanned-len(s.line))]...)
		if bytes.HasSuffix(part, []byte("\n")) {
			s.scan(strings.ToValidUTF8(strings.TrimSuffix(string(s.line), "\n"), ""))
			s.line = s.line[:0]
		}
	}
	return len(chunk), nil
}

func (s *outputScanner) scan(line string) {
	if strings.HasPrefix(line, "ModuleNotFoundError: No module named 'nemo_gym'") {
		s.importsGym = true
	}
	if match := shellError.FindStringSubmatch(line); match != nil {
		number, _ := strconv.Atoi(match[2])
		s.note(Breakage{File: match[1], Line: number, Message: match[3]})
	}
	if match := pythonPlace.FindStringSubmatch(line); match != nil {
		s.parsing = nil
		if file, ok := strings.CutPrefix(match[1], "/tests/"); ok && match[3] == "" {
			number, _ := strconv.Atoi(match[2])
			s.parsing = &Breakage{File: file, Line: number}
		}
	}
	if match := pythonError.FindStringSubmatch(line); match != nil && s.parsing != nil {
		s.parsing.Message = match[1]
		s.note(*s.parsing)
		s.parsing = nil
	}
}

func (s *outputScanner) note(found Breakage) {
	if len(s.breakage) < maxBreakage && !slices.Contains(s.breakage, found) {
		s.breakage = append(s.breakage, found)
	}
}
