package template

import (
	"strings"

	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// This file gives each rendered task.toml its own [task].name.

var (
	// namePart is what Harbor allows on either side of the slash in a task's name.
	namePart = lazyregexp.New(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)
	header   = lazyregexp.New(`^\s*(\[\[?)\s*([^\]]*?)\s*\]\]?\s*(?:#.*)?$`)
	nameLine = lazyregexp.New(`^\s*name\s*=\s*("[^"\\]*"|'[^'\\]*')\s*(?:#.*)?$`)
)

// settings is the text of the template's task.toml. If that has a [task].name, a row's id goes between before and after.
type settings struct {
	before, after string
	named         bool
}

func (s settings) of(id string) []byte {
	if !s.named {
		return []byte(s.before)
	}
	return []byte(s.before + id + s.after)
}

func readSettings(content string, faults *faults) settings {
	document, err := syntax.ParseTOML(&source.File{Name: settingsFile, Text: content})
	if err != nil {
		faults.add(err.Pos.String(), err.Message+"; "+err.Fix)
		return settings{}
	}
	name := document.Get("task", "name")
	if !name.Is(syntax.String) {
		return settings{before: content}
	}
	org, own, _ := strings.Cut(name.Value(), "/")
	if !namePart.MatchString(org) || !namePart.MatchString(own) || strings.Contains(name.Value(), "..") {
		faults.add(name.Pos.String(), `[task].name is not of the form ORG/NAME; write such a name as "acme/sums", or remove it`)
		return settings{}
	}
	start, end, line := findName(content)
	if line != name.Pos.Line {
		faults.add(name.Pos.String(), `Gym cannot rewrite [task].name for each row; write name = "ORG/NAME" on a line of its own under [task]`)
		return settings{}
	}
	return settings{before: content[:start] + `"` + org + "/", after: `"` + content[end:], named: true}
}

// findName finds the quoted text that Gym would replace. It goes by the look of the lines, and the line is 0 if there is none.
func findName(content string) (start, end, line int) {
	inTask, offset := false, 0
	for i, text := range strings.Split(content, "\n") {
		if table := header.FindStringSubmatch(text); table != nil {
			inTask = table[1] == "[" && table[2] == "task"
		} else if match := nameLine.Compiled().FindStringSubmatchIndex(text); inTask && match != nil {
			return offset + match[2], offset + match[3], i + 1
		}
		offset += len(text) + 1
	}
	return 0, 0, 0
}
