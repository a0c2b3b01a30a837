package target

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/glob"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// listMark starts an item of a selection that names a file of ids.
const listMark = "@"

// Selection is the values of --only-tasks or of --exclude-tasks.
type Selection struct {
	globs glob.Set
	// lists names the files, and lines holds what they say.
	lists []string
	lines []string
}

// ParseSelection reads globs and @FILE items, which may be joined by commas.
func ParseSelection(values []string, env environ.Env) (Selection, error) {
	var s Selection
	for _, item := range glob.Split(values) {
		name, isList := strings.CutPrefix(item, listMark)
		if !isList {
			s.globs = append(s.globs, item)
			continue
		}
		path, _ := env.ExpandHome(name)
		lines, err := readLines(path)
		if err != nil {
			return s, fmt.Errorf("the list of tasks %s %w; for an id that starts with @, write [@]", name, source.Cause(err))
		}
		s.lists, s.lines = append(s.lists, name), append(s.lines, lines...)
	}
	return s, nil
}

// NamesList reports whether flag values hold an @FILE, which Gym would take for a glob.
func NamesList(values []string) bool {
	return slices.ContainsFunc(glob.Split(values), func(item string) bool { return strings.HasPrefix(item, listMark) })
}

func readLines(path string) ([]string, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' }), err
}

func (s Selection) isEmpty() bool { return len(s.globs) == 0 && len(s.lists) == 0 }

// matcher returns the test for the ids of a dataset, and logs the lines that are none of them.
func (s Selection) matcher(tasks *dataset.Dataset, log func(string)) func(id string) bool {
	listed := make(map[string]bool, len(s.lines))
	var unknown []string
	for _, line := range s.lines {
		// Blanks around a line are a slip, unless an id has them too.
		if !tasks.Has(line) {
			line = strings.TrimSpace(line)
		}
		if listed[line] = true; line != "" && !tasks.Has(line) {
			unknown = append(unknown, line)
		}
	}
	if len(unknown) > 0 {
		log(display.Sprintf("%s: the dataset has no task for %s, such as %q; each line is one whole id.",
			strings.Join(s.lists, ", "), display.Count(len(unknown), "line"), unknown[0]))
	}
	return func(id string) bool { return listed[id] || s.globs.Match(id) }
}

// Select applies --only-tasks and --exclude-tasks to the target's entries. Exclusion wins.
func (t *Target) Select(only, exclude Selection, log func(string)) ([]dataset.Entry, error) {
	if only.isEmpty() && exclude.isEmpty() {
		return t.Entries, nil
	}
	wanted, unwanted := only.matcher(t.Dataset, log), exclude.matcher(t.Dataset, log)
	var selected []dataset.Entry
	for _, entry := range t.Entries {
		if (only.isEmpty() || wanted(entry.ID)) && !unwanted(entry.ID) {
			selected = append(selected, entry)
		}
	}
	if len(selected) == 0 {
		return nil, errors.New(display.Sprintf("--only-tasks and --exclude-tasks leave none of the %d tasks; they match ids such as %q", len(t.Entries), t.Entries[0].ID))
	}
	return selected, nil
}
