package lint

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// taskRules judge a task's instruction and other documents.
type taskRules struct{ *checker }

// checkInstruction reports an instruction that is blank, or that a generator left empty or cut short.
func (c taskRules) checkInstruction(s step) {
	raw, err := c.Code.Folder.Content(s.Instruction)
	if err != nil {
		return
	}
	text := strings.TrimRightFunc(strings.TrimPrefix(raw, source.BOM), unicode.IsSpace)
	if text == "" {
		c.Add(finding.TaskInstruction, source.In(c.Code.Name(s.Instruction)),
			"the instruction is blank").Fix("say in it what the agent is to do")
		return
	}
	if offset := emptyStatement(text); offset >= 0 {
		c.Add(finding.TaskInstruction, c.instructionPos(s, text, offset), "the instruction is a template whose statement is empty").
			Fix("put the statement in; the generator had none for this task")
	}
	if lastLine := text[strings.LastIndexByte(text, '\n')+1:]; endsAtOpening(text, lastLine) {
		opening, size := utf8.DecodeLastRuneInString(text)
		c.Add(finding.TaskInstruction, c.instructionPos(s, text, len(text)-size), "the instruction breaks off at an opening %c", opening).
			Fix("restore the rest; a generator that mishandles quotes cuts text this way")
	}
}

// instructionPos returns the place of an offset in an instruction's text.
func (c taskRules) instructionPos(s step, text string, offset int) source.Pos {
	name := c.Code.Name(s.Instruction)
	file, err := c.Code.Folder.Text(s.Instruction, name)
	if err != nil {
		return source.In(name)
	}
	file.AllowQuotes()
	return posAfter(file, text[:offset])
}

// posAfter returns the position in a file that follows the text before it.
func posAfter(file *source.File, before string) source.Pos {
	column := utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:]) + 1
	return source.Pos{File: file, Line: strings.Count(before, "\n") + 1, Column: column}
}

const (
	// statementTag matches the names of the tags in which a template holds the statement of its task.
	statementTag = `(?:\w+[_-])?(?:issue|problem|task|question|statement|request|bug_report|pr_description)(?:[ _-]\w+)?`
	// nothing matches what a generator leaves of a statement that it did not have.
	nothing = `\s*(?:None|null|nan|\{+ *\w* *\}+)?\s*`
)

var (
	emptyTag = lazyregexp.New(`(?i)^<` + statementTag + `>` + nothing + `</` + statementTag + `>\s*(?:\n|$)`)
	// emptySection matches a heading up to the next one, or to the end. Its group is the next one's title.
	emptySection = lazyregexp.New(`(?i)^#+ *(?:issue|problem|question|task)(?: (?:statement|description|text))?:? *\r?(?:\n` + nothing + `)?(?:\n#+ (.*)|$)`)
	// templateHeading matches the titles of the sections that follow a statement.
	templateHeading = lazyregexp.New(`(?i)^(?:constraints|deliverables?|guidelines|hints?|notes?|output(?: format)?|rules|submission)\W*$`)
)

// emptyStatement returns the offset of a statement's tag or heading that has nothing in it, or -1.
func emptyStatement(text string) int {
	offset := 0
	inCode := false
	for line := range strings.Lines(text) {
		rest := text[offset:min(offset+maxFirstLine, len(text))]
		switch {
		case strings.HasPrefix(line, "```"):
			inCode = !inCode
		case inCode:
		case line[0] == '<' && emptyTag.MatchString(rest), line[0] == '#' && isEmptySection(rest):
			return offset
		}
		offset += len(line)
	}
	return -1
}

// isEmptySection reports whether text starts with the heading of a statement, and nothing follows under it.
func isEmptySection(text string) bool {
	match := emptySection.FindStringSubmatch(text)
	if match == nil {
		return false
	}
	// The next heading may be the statement's own title, unless it is one that templates have.
	return match[1] == "" || templateHeading.MatchString(match[1])
}

// openingApostrophe matches a ' that is not inside a word or at its end.
var openingApostrophe = lazyregexp.New(`(^|[\s(=:*])'`)

func endsAtOpening(text, lastLine string) bool {
	last, size := utf8.DecodeLastRuneInString(lastLine)
	previous, _ := utf8.DecodeLastRuneInString(lastLine[:len(lastLine)-size])
	switch last {
	case '(', '[', '{':
		// A face, such as :(, opens nothing.
		return previous != ':' && previous != '-'
	case '“', '‘':
		// German closes its quotes with these.
		return unicode.IsSpace(previous)
	case '"', '`':
		startsWord := unicode.IsSpace(previous) || strings.ContainsRune(":=([{", previous)
		return startsWord && strings.Count(text, string(last))%2 == 1
	case '\'':
		// Counting ' in the whole text would include apostrophes, so only the last line is searched for an earlier opening quote.
		return unicode.IsSpace(previous) && !openingApostrophe.MatchString(lastLine[:len(lastLine)-size])
	}
	return false
}

// checkTrajectory notes a task that only the oracle can run.
func (c taskRules) checkTrajectory() {
	const name = "trajectory.json"
	if c.has(name) {
		c.Add(finding.TaskTrajectory, source.In(c.Code.Name(name)),
			"Gym refuses a task with a trajectory.json for every agent but the oracle").
			Fix("remove the file to evaluate other agents")
	}
}

// CheckDataset applies the rules on the files at a dataset's root.
func CheckDataset(root *taskfs.Folder) finding.List {
	const name = "missing_reward.py"
	var findings finding.List
	if root.IsFile(name) {
		findings.Add(finding.DatasetMissingReward, source.In(name),
			"Gym runs missing_reward.py on the host, outside any sandbox, when a verifier writes no reward").
			Fix("read it before you evaluate a dataset that others wrote")
	}
	return findings
}
