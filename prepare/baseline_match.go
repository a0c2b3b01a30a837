package prepare

import (
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lazyregexp"
)

// This file decides which findings of a task are those of its baseline. Lines move and
// releases reword their messages, yet another fault of the same rule must count as new.

// subject is what two findings must share to be the same one, wherever the task's folder has moved.
type subject struct {
	rule     string
	file     string
	service  string
	severity finding.Severity
}

func subjectOf(task Task, f Finding) subject {
	file := strings.TrimPrefix(asInJSON(f.File), asInJSON(task.Path))
	return subject{rule: f.Rule, file: file, service: asInJSON(f.Service), severity: f.Severity}
}

// asInJSON returns a name as a baseline holds it, with U+FFFD for each byte that is not UTF-8.
func asInJSON(name string) string { return string([]rune(name)) }

// markKnown marks the findings of now that old has too, and returns those of old that are left over.
func markKnown(old, now Task) []Finding {
	if len(old.Findings) == 0 {
		return nil
	}
	candidates := map[subject][]int{}
	for i, f := range old.Findings {
		key := subjectOf(old, f)
		candidates[key] = append(candidates[key], i)
	}
	matched := make([]bool, len(old.Findings))
	pair := func(same func(before, after Finding) bool) {
		for i, f := range now.Findings {
			if f.Known {
				continue
			}
			for _, j := range candidates[subjectOf(now, f)] {
				if !matched[j] && same(old.Findings[j], f) {
					matched[j] = true
					now.Findings[i].Known = true
					break
				}
			}
		}
	}
	// The digest says nothing of a file outside the task, such as an overlay.
	unedited := func(f Finding) bool {
		return f.File == "" || now.Digest != "" && now.Digest == old.Digest && strings.HasPrefix(f.File, now.Path)
	}
	// The strictest comparison runs first, so that a new fault cannot be paired with an old finding that has a better match.
	pair(func(before, after Finding) bool { return before.Message == after.Message && samePlace(before, after) })
	pair(func(before, after Finding) bool { return before.Message == after.Message })
	pair(func(before, after Finding) bool {
		return samePlace(before, after) && reworded(before, after, unedited(after))
	})
	pair(func(before, after Finding) bool { return reworded(before, after, unedited(after)) })

	var left []Finding
	for i, f := range old.Findings {
		if !matched[i] {
			left = append(left, f)
		}
	}
	return left
}

func samePlace(a, b Finding) bool { return a.Line == b.Line && a.Column == b.Column }

// reworded reports whether two findings of one subject tell of one fault in other words.
func reworded(before, after Finding, unedited bool) bool {
	oldValues := valuesIn(before)
	newValues := valuesIn(after)
	keepsOld := mentionsAll(after.Message, oldValues)
	addsNone := mentionsAll(before.Message, newValues)
	switch {
	case !keepsOld && !addsNone:
		// The messages name different values, such as another port, key or digest. That is still the same fault
		// if the file and the position are unchanged, and a release has reworded the text around the values.
		rule := finding.Lookup(after.Rule)
		return unedited && samePlace(before, after) && rule != nil && !concernsImage(rule) &&
			value.ReplaceAllString(before.Message, "") != value.ReplaceAllString(after.Message, "")
	case unedited:
		return true
	case differInOneWord(before.Message, after.Message): // that word is a value, though it looks like prose
		return false
	case samePlace(before, after) && before.Fix == after.Fix:
		return true
	}
	return keepsOld && addsNone && len(oldValues) > 0
}

// value matches the parts of a message that come from the task and not from our prose:
// quoted text, and words with a digit, a slash, an underscore, an inner dot or two capitals.
var value = lazyregexp.New(`"(?:[^"\\]|\\.)*"|[\w./-]*(?:[\d/_]|\w\.\w|[A-Z]{2})(?:[\w./-]*[\w/])?`)

// valuesIn returns the values that a finding's message names, besides its service.
func valuesIn(f Finding) []string {
	var values []string
	for _, match := range value.Compiled().FindAllString(f.Message, -1) {
		match = strings.Trim(match, `"`)
		if match != f.Service {
			values = append(values, match)
		}
	}
	return values
}

// mentionsAll reports whether a message has each of the values as whole words, quoted or not.
func mentionsAll(message string, values []string) bool {
	text := " " + strings.Join(wordsOf(message), " ") + " "
	return !slices.ContainsFunc(values, func(value string) bool {
		return !strings.Contains(text, " "+strings.Join(wordsOf(value), " ")+" ")
	})
}

func wordsOf(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" \"'`,;:=()[]{}$", r) })
}

func differInOneWord(a, b string) bool {
	wordsA := wordsOf(a)
	wordsB := wordsOf(b)
	if len(wordsA) != len(wordsB) {
		return false
	}
	differences := 0
	for i := range wordsA {
		if wordsA[i] != wordsB[i] {
			differences++
		}
	}
	return differences == 1
}
