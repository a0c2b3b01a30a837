package dataset

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

func (t *Task) checkFiles(d *Dataset) {
	t.checkSetupFiles()
	if len(t.Settings.Steps) > 0 {
		for _, step := range t.Settings.Steps {
			if step.Name != nil {
				t.checkStep(step)
			}
		}
		return
	}
	if !t.checkInstruction("instruction.md") {
		t.Findings.Add(finding.TaskFiles, t.At("instruction.md"), "the task has no instruction.md").
			Fix("add instruction.md, with what the agent is to do")
	}
	hasTests, hasScript := t.has("tests", taskfs.Dir), t.has("tests/test.sh", taskfs.File)
	pythonGrades := !hasTests && d.HasVerifier || !hasScript && t.has("tests/verifier.py", taskfs.File)
	switch key := t.Settings.Verifier.RewardKey; {
	case pythonGrades && key != nil && key.Value() != "reward":
		t.Findings.Add(finding.TaskFiles, key.Pos,
			"reward_key is %q, but a verifier.py grades this task, and gives only %q", key, "reward").
			Fix("remove reward_key, or grade with tests/test.sh")
	case pythonGrades || hasScript:
	case hasTests:
		t.Findings.Add(finding.TaskNoTestScript, t.At("tests"), "tests/ holds neither test.sh nor verifier.py").
			Fix("add tests/test.sh, which writes /logs/verifier/reward.txt")
	default:
		t.Findings.Add(finding.TaskFiles, t.At("tests"), "the task has no tests/ folder").
			Fix("add tests/test.sh, or a verifier.py at the dataset's root")
	}
}

func (t *Task) checkStep(step Step) {
	dir := "steps/" + step.Name.Value()
	if !t.has(dir, taskfs.Dir) {
		t.Findings.Add(finding.TaskFiles, step.Name.Pos, "step %q has no folder %s/", step.Name, dir).
			Fix("add %s/instruction.md", dir)
	} else if !t.checkInstruction(dir + "/instruction.md") {
		t.Findings.Add(finding.TaskFiles, step.Name.Pos, "step %q has no instruction.md", step.Name).
			Fix("add %s/instruction.md", dir)
	}
	if !t.has(dir+"/tests/test.sh", taskfs.File) && !t.has("tests/test.sh", taskfs.File) {
		t.Findings.Add(finding.TaskFiles, step.Name.Pos, "step %q has no test.sh", step.Name).
			Fix("add %s/tests/test.sh, or tests/test.sh for all steps", dir)
	}
}

// checkInstruction reports an instruction that is not text, and returns false if there is none.
func (t *Task) checkInstruction(rel string) bool {
	if kind := t.Folder.Resolve(rel).Kind; kind == taskfs.Missing || kind == taskfs.Dir {
		return t.has(rel, taskfs.File)
	}
	if verdict, err := t.Folder.Stream(rel, checkText); cmp.Or(err, verdict) != nil {
		t.Findings.AddReadError(finding.TaskUnreadable, t.Name(rel), cmp.Or(err, verdict))
	}
	return true
}

var namesLFS = lazyregexp.New(`(?i)\bgit[ _-]?lfs\b|\bLFS pointers?\b|\blarge file storage\b`)

// isAboutLFS reports whether an instruction is about Git LFS, so that the task's pointers are its exercise.
func (t *Task) isAboutLFS() bool {
	instructions := []string{"instruction.md"}
	if t.Settings != nil {
		for _, step := range t.Settings.Steps {
			instructions = append(instructions, "steps/"+step.Name.Value()+"/instruction.md")
		}
	}
	return slices.ContainsFunc(instructions, func(rel string) bool {
		text, _ := t.Folder.Content(rel) // checkInstruction reports one that cannot be read
		// An instruction that is itself a pointer names Git LFS too.
		return namesLFS.MatchString(text) && !taskfs.IsLFSPointer(text)
	})
}

// textChunk is how much is checked at a time. It is small, since every task needs such a buffer.
const textChunk = 256

// checkText returns source.ErrNotText unless the content, of any length, is UTF-8 without a NUL.
func checkText(content io.Reader) error {
	buffered := bufio.NewReaderSize(content, textChunk)
	for {
		chunk, err := buffered.Peek(buffered.Size())
		// Leave a character that the chunk's end cuts for the next round.
		for cut := 1; err == nil && cut < utf8.UTFMax; cut++ {
			if utf8.RuneStart(chunk[len(chunk)-cut]) {
				chunk = chunk[:len(chunk)-cut]
				break
			}
		}
		if !utf8.Valid(chunk) || bytes.IndexByte(chunk, 0) >= 0 {
			return source.ErrNotText
		}
		if err != nil {
			return nil //nolint:nilerr // the folder reports a failed read
		}
		_, _ = buffered.Discard(len(chunk)) // they were just peeked
	}
}
