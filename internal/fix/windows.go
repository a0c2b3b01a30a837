package fix

import (
	"bytes"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/lint"
	"github.com/gym-prepare/gym/internal/lint/code"
	"github.com/gym-prepare/gym/internal/plan"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// This file undoes what an editor on Windows does to a file.

const taskFile = "task.toml"

// ownFile returns the content of a regular file of the task that is not reached through a link, or nil.
func ownFile(t *plan.Planned, rel string) []byte {
	if t.Folder.Kind(rel) != taskfs.File {
		return nil
	}
	raw, _ := t.Folder.Bytes(rel) // what cannot be read has no repair
	return raw
}

// isBOM reports whether a finding is about a byte-order mark in task.toml. The parser stops there, so it is the only fault on line 1.
func isBOM(t *plan.Planned, f *finding.Finding) bool {
	isAtStart := f.Pos.File != nil && f.Pos.File.Name == t.Name(taskFile) && f.Pos.Line == 1
	return f.Rule == finding.TaskTOML && isAtStart && bytes.HasPrefix(ownFile(t, taskFile), []byte(source.BOM))
}

func (d *draft) removeBOM() {
	if i := slices.IndexFunc(d.task.Findings, func(f *finding.Finding) bool { return isBOM(d.task, f) }); i >= 0 {
		d.edit(map[string][]byte{taskFile: bytes.TrimLeft(ownFile(d.task, taskFile), source.BOM)}, d.task.Findings[i])
	}
}

// repairLineEnds goes on until it finds no more, as a repaired script may be seen to run another.
func (d *draft) repairLineEnds() {
	for d.task.Episode != nil {
		findings := slices.Concat(d.task.Findings, lint.Check(lint.TaskOf(d.task, &d.fixer.scripts))).Sorted()
		scripts := d.fixer.crlfScripts(d.task, findings)
		if len(scripts) == 0 {
			return
		}
		files := map[string][]byte{}
		for _, rel := range scripts {
			files[rel] = bytes.ReplaceAll(ownFile(d.task, rel), []byte("\r\n"), []byte("\n"))
		}
		d.edit(files, slices.DeleteFunc(findings, func(f *finding.Finding) bool { return scripts[f] == "" })...)
	}
}

// crlfScripts returns the file of each finding that is about a script which an episode runs, and which was saved with CRLF.
func (x *Fixer) crlfScripts(t *plan.Planned, findings finding.List) map[*finding.Finding]string {
	scripts := map[*finding.Finding]string{}
	var programs *code.Task
	for _, f := range findings {
		if f.Rule != finding.FileCRLFScript || t.Episode == nil {
			continue
		}
		if programs == nil {
			programs = code.Read(t.Episode, t.Folder, t.Path, &x.scripts)
		}
		rel := strings.TrimPrefix(f.Pos.File.Name, t.Path+"/")
		if isAllCRLF(ownFile(t, rel)) && isRun(programs, rel) && !mayBeExercise(t, rel) {
			scripts[f] = rel
		}
	}
	return scripts
}

// isAllCRLF reports whether every line ends in CRLF. In a file with only some, as in a patch that it holds, they may be meant.
func isAllCRLF(text []byte) bool {
	lines := bytes.Count(text, []byte("\n"))
	return lines > 0 && bytes.Count(text, []byte("\r\n")) == lines && !bytes.Contains(text, []byte("\r\r\n"))
}

// isRun reports whether an episode runs a file that has a CRLF finding. Every .sh file outside
// environment/ gets that finding, run or not; any other file gets it only if it is run.
func isRun(programs *code.Task, rel string) bool {
	if strings.HasPrefix(rel, "environment/") || !strings.HasSuffix(rel, ".sh") {
		return true
	}
	return slices.ContainsFunc(programs.Steps, func(step code.Step) bool {
		scripts := slices.Concat(step.Setup.Scripts, step.Solution.Scripts, step.Verifier.Scripts)
		return slices.ContainsFunc(scripts, func(s *code.Script) bool { return s.Path == rel })
	})
}

var aboutLineEnds = lazyregexp.New(`(?i)\b(crlf|dos2unix|line[ -]end(ing)?s?|carriage returns?)\b`)

// mayBeExercise reports whether a file's CRLF may be the point of the task: the agent gets the file, and is told about line ends.
func mayBeExercise(t *plan.Planned, rel string) bool {
	return slices.ContainsFunc(t.Episode.Steps, func(step episode.Step) bool {
		_, isInWorkdir := taskfs.Rel(step.WorkdirFiles, rel)
		isGiven := strings.HasPrefix(rel, "environment/") || isInWorkdir && rel != step.Setup
		instruction, _ := t.Folder.Bytes(step.Instruction) // one that cannot be read says nothing
		return isGiven && aboutLineEnds.Compiled().Match(instruction)
	})
}
