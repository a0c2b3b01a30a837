package target

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"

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
	Globs glob.Set
	// Lists names the files, and lines holds what they say.
	Lists []string
	lines []string
	// spell escapes an id as `report --format ids` does. A line may hold the id or its escaped form.
	spell func(id string) string
}

// ParseSelection reads globs and @FILE items, which may be joined by commas.
func ParseSelection(values []string, env environ.Env, spell func(id string) string) (Selection, error) {
	s := Selection{spell: spell}
	for _, item := range glob.Split(values) {
		name, isList := strings.CutPrefix(item, listMark)
		if !isList {
			s.Globs = append(s.Globs, item)
			continue
		}
		path, _ := env.ExpandHome(name)
		lines, err := readLines(path)
		if err != nil {
			return s, fmt.Errorf("the list of tasks %s %w; for an id that starts with @, write [@]", name, source.Cause(err))
		}
		s.Lists = append(s.Lists, name)
		s.lines = append(s.lines, lines...)
	}
	return s, nil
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

// IsEmpty reports whether the flag was not given.
func (s Selection) IsEmpty() bool { return len(s.Globs) == 0 && len(s.Lists) == 0 }

// Listed returns the ids that the lists name, and the lines that name no task of the dataset.
func (s Selection) Listed(tasks *dataset.Dataset) (ids, unknown []string) {
	// escaped maps a line of `report --format ids` to its id, where the two differ. It is built on first use.
	escaped := sync.OnceValue(func() map[string]string {
		byLine := map[string]string{}
		for _, entry := range tasks.Entries {
			if line := s.spell(entry.ID); line != entry.ID {
				byLine[line] = entry.ID
			}
		}
		return byLine
	})
	for _, line := range s.lines {
		// Spaces around a line are ignored, unless an id has them too.
		switch trimmed := strings.TrimSpace(line); {
		case tasks.Has(line):
			ids = append(ids, line)
		case escaped()[line] != "":
			ids = append(ids, escaped()[line])
		case tasks.Has(trimmed):
			ids = append(ids, trimmed)
		case trimmed != "":
			unknown = append(unknown, trimmed)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids), unknown
}

// matcher returns a function that reports whether an id is selected. It logs the lines that name no task.
func (s Selection) matcher(tasks *dataset.Dataset, log func(string)) func(id string) bool {
	ids, unknown := s.Listed(tasks)
	if len(unknown) > 0 {
		log(display.Sprintf("%s: the dataset has no task for %s, such as %q; each line is one whole id.",
			strings.Join(s.Lists, ", "), display.Count(len(unknown), "line"), unknown[0]))
	}
	return func(id string) bool {
		_, listed := slices.BinarySearch(ids, id)
		return listed || s.Globs.Match(id)
	}
}

// Select applies --only-tasks and --exclude-tasks to the target's entries. Exclusion wins.
func (t *Target) Select(only, exclude Selection, log func(string)) ([]dataset.Entry, error) {
	if only.IsEmpty() && exclude.IsEmpty() {
		return t.Entries, nil
	}
	wanted, unwanted := only.matcher(t.Dataset, log), exclude.matcher(t.Dataset, log)
	var selected []dataset.Entry
	for _, entry := range t.Entries {
		if (only.IsEmpty() || wanted(entry.ID)) && !unwanted(entry.ID) {
			selected = append(selected, entry)
		}
	}
	if len(selected) == 0 {
		return nil, errors.New(display.Sprintf("--only-tasks and --exclude-tasks leave none of the %d tasks; they match ids such as %q", len(t.Entries), t.Entries[0].ID))
	}
	return selected, nil
}
