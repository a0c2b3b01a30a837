package code

import (
	"strings"
	"unicode/utf8"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/lint/python"
	"github.com/gym-prepare/gym/internal/lint/script"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// Script is a shell script of the task, or a command that was written as shell text.
type Script struct {
	*script.Script
	// Path is the file in the task. It is empty for a command.
	Path string
	// Text is the script. A command's may have hidden parts, which its words then show: see Show.
	Text episode.Text

	file lazyFile
}

// At returns the place of a finding. All of a command is at the place where it was written.
func (s *Script) At(pos script.Pos) source.Pos {
	if s.Path == "" {
		return s.Text.Pos
	}
	return s.file.at(s.Text.Value, int(pos.Line), int(pos.Column))
}

// Show returns a part of the script for a message, with the values from the process environment masked.
func (s *Script) Show(part string) string {
	for name, value := range s.Text.HiddenParts {
		// The shell may have cut a value into words, or taken its quotes off.
		if strings.Contains(value, part) || strings.ContainsAny(value, " \t\n'\"\\$;|&<>()`") {
			return "${" + name + "}"
		}
		part = strings.ReplaceAll(part, value, "${"+name+"}")
	}
	return strings.ReplaceAll(part, script.Hole, "...")
}

// Python is a Python file of the task that a program runs, collects with pytest, or imports from one of those.
type Python struct {
	*python.File
	// Path is the file in the task, and SandboxPath where the program finds it.
	Path        string
	SandboxPath string
	Text        string
	// Call is the index of the program's first call that leads to the file, or -1 if Gym runs it.
	Call int
	// Guards are that call's. A guarded import adds Conditional.
	Guards script.Guards
	// Imported is set if another file imports it, and no call runs or collects it before that.
	Imported bool

	file lazyFile
}

// At returns the place of a finding.
func (p *Python) At(pos python.Pos) source.Pos {
	return p.file.at(p.Text, int(pos.Line), int(pos.Column))
}

// lazyFile makes a source.File only for a file that has a finding.
type lazyFile struct {
	task *Task
	path string
	file *source.File
}

func (f *lazyFile) at(text string, line, byteColumn int) source.Pos {
	if f.file == nil {
		text = strings.ToValidUTF8(strings.ReplaceAll(text, "\r\n", "\n"), "_")
		f.file = &source.File{Name: f.task.Name(f.path), Text: text}
		f.file.AllowQuotes()
	}
	pos := source.Pos{File: f.file, Line: line}
	if before := strings.TrimPrefix(f.file.Line(line), source.BOM); byteColumn > 0 {
		pos.Column = utf8.RuneCountInString(before[:min(byteColumn-1, len(before))]) + 1
	}
	return pos
}
