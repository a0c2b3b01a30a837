package finding

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// List collects findings.
type List []*Finding

// Add appends a new finding and returns it, to be given its fix.
func (l *List) Add(rule *Rule, pos source.Pos, format string, args ...any) *Finding {
	f := New(rule, pos, format, args...)
	*l = append(*l, f)
	return f
}

// AddParseError reports a document that does not parse under rule, or under InputLimit.
func (l *List) AddParseError(rule *Rule, err *syntax.Error) {
	if err.Limit {
		rule = InputLimit
	}
	l.Add(rule, err.Pos, "%s", err.Message).Fix("%s", err.Fix)
}

// AddReadError reports a file that cannot be read as text under rule, or under InputLimit.
func (l *List) AddReadError(rule *Rule, name string, err error) *Finding {
	fix := "make it a regular file that this user can read"
	switch {
	case errors.Is(err, source.ErrTooLarge):
		rule, fix = InputLimit, "move bulk data to a file of its own"
	case errors.Is(err, source.ErrLFSPointer):
		fix = "run git lfs pull"
	case errors.Is(err, source.ErrNotText):
		fix = "save it as UTF-8"
	}
	return l.Add(rule, source.In(name), "%s %v", name[strings.LastIndexByte(name, '/')+1:], err).Fix("%s", fix)
}

// At returns copies of the findings, marked with the depth at which they were made.
func (l List) At(depth Depth) List {
	marked := make(List, len(l))
	for i, f := range l {
		marked[i] = new(*f)
		marked[i].Depth = depth
	}
	return marked
}

// Has reports whether any finding has the severity.
func (l List) Has(severity Severity) bool {
	return slices.ContainsFunc(l, func(f *Finding) bool { return f.Severity == severity })
}

// Sorted returns the findings by place, without repeats.
func (l List) Sorted() List {
	name := func(f *Finding) string {
		if f.Pos.File == nil {
			return ""
		}
		return f.Pos.File.Name
	}
	compare := func(a, b *Finding) int {
		return cmp.Or(
			strings.Compare(name(a), name(b)), a.Pos.Line-b.Pos.Line, a.Pos.Column-b.Pos.Column,
			strings.Compare(a.Rule.ID, b.Rule.ID), strings.Compare(a.Message, b.Message))
	}
	sorted := slices.Clone(l)
	slices.SortStableFunc(sorted, compare)
	return slices.CompactFunc(sorted, func(a, b *Finding) bool { return compare(a, b) == 0 })
}

// MaxOfOneRule bounds the findings of one rule in one task.
const MaxOfOneRule = 100

// Capped returns the first findings of each rule. The last one kept says how many more there are.
// An error is never dropped in favour of a warning.
func (l List) Capped() List {
	if len(l) <= MaxOfOneRule {
		return l
	}
	type kind struct {
		rule     *Rule
		severity Severity
	}
	totals := map[kind]int{}
	for _, f := range l {
		totals[kind{f.Rule, f.Severity}]++
	}
	var kept List
	seen := map[kind]int{}
	for _, f := range l {
		key := kind{f.Rule, f.Severity}
		seen[key]++
		switch more := totals[key] - MaxOfOneRule; {
		case seen[key] == MaxOfOneRule && more > 0:
			last := *f
			last.Message += fmt.Sprintf(" (and %d more of this rule)", more)
			kept = append(kept, &last)
		case seen[key] <= MaxOfOneRule:
			kept = append(kept, f)
		}
	}
	return kept
}
