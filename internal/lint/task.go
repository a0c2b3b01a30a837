package lint

import (
	"bytes"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// checkInstruction reports an instruction that is blank, or that a generator cut short.
func (c *checker) checkInstruction(s step) {
	raw, err := c.Code.Folder.Bytes(s.Instruction)
	if err != nil {
		return
	}
	name := c.Code.Name(s.Instruction)
	text := bytes.TrimRightFunc(bytes.TrimPrefix(raw, []byte(source.BOM)), unicode.IsSpace)
	if len(text) == 0 {
		c.Add(finding.TaskInstruction, source.In(name),
			"the instruction is blank").Fix("say in it what the agent is to do")
		return
	}
	lastLine := text[bytes.LastIndexByte(text, '\n')+1:]
	if !endsAtOpening(text, lastLine) {
		return
	}
	file, err := source.Decode(name, raw)
	if err != nil {
		return
	}
	file.AllowQuotes()
	opening, _ := utf8.DecodeLastRune(text)
	pos := source.Pos{File: file, Line: bytes.Count(text, []byte("\n")) + 1, Column: utf8.RuneCount(lastLine)}
	c.Add(finding.TaskInstruction, pos, "the instruction breaks off at an opening %c", opening).
		Fix("restore the rest; a generator that mishandles quotes cuts text this way")
}

// openingApostrophe matches a ' that is not inside a word or at its end.
var openingApostrophe = regexp.MustCompile(`(^|[\s(=:*])'`)

func endsAtOpening(text, lastLine []byte) bool {
	last, size := utf8.DecodeLastRune(lastLine)
	previous, _ := utf8.DecodeLastRune(lastLine[:len(lastLine)-size])
	switch last {
	case '(', '[', '{':
		// A face, such as :(, opens nothing.
		return previous != ':' && previous != '-'
	case '“', '‘':
		// German closes its quotes with these.
		return unicode.IsSpace(previous)
	case '"', '`':
		startsWord := unicode.IsSpace(previous) || strings.ContainsRune(":=([{", previous)
		return startsWord && bytes.Count(text, []byte{byte(last)})%2 == 1
	case '\'':
		// Apostrophes leave nothing to be learnt from the whole text.
		return unicode.IsSpace(previous) && !openingApostrophe.Match(lastLine[:len(lastLine)-size])
	}
	return false
}

// checkExposure reports the parts of the solution and the tests that the agent can read.
func (c *checker) checkExposure() {
	for _, upload := range c.Episode.Main().Uploads {
		if what := c.secretIn(upload.Source.Value); what != "" && !upload.Source.Unknown {
			c.Add(finding.AnswerExposed, upload.Source.Pos,
				"%s is mounted into main, where the agent can read %s", upload.Source, what).
				For("main").Fix("remove the mount, and keep what the agent needs in environment/")
		}
	}
}

// secretIn names what a path of the task gives away, or returns "".
func (c *checker) secretIn(rel string) string {
	overlaps := func(dir string) bool { return within(dir, rel) || within(rel, dir) }
	for i := range c.Episode.Steps {
		if solution := c.Episode.Steps[i].Solution; solution != nil && overlaps(solution.Dir) {
			return "the solution"
		}
		for _, dir := range c.Episode.Steps[i].Verifier.Dirs {
			if overlaps(dir) {
				return "the tests"
			}
		}
	}
	if within("solution", rel) {
		return "the solution"
	}
	return ""
}

// checkTrajectory notes a task that only the oracle can run.
func (c *checker) checkTrajectory() {
	const name = "trajectory.json"
	if c.Code.Folder.Follow(name).Kind == taskfs.File {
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
