package fix

import (
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// span is a stretch of the decoded text.
type span struct{ start, end int }

// findComments returns the comments of the file, in order. A "#" inside a value starts none.
func (e editor) findComments(root *syntax.Node) []span {
	var comments []span
	at := 0
	scanTo := func(end int) {
		for ; at < end; at++ {
			if e.text[at] == '#' && e.endsAToken(at) {
				comments = append(comments, span{at, syntax.LineEnd(e.text, at)})
				at = syntax.LineEnd(e.text, at)
			}
		}
	}
	for _, value := range e.valueSpans(root) {
		scanTo(value.start)
		at = max(at, value.end)
	}
	scanTo(len(e.text))
	return comments
}

// endsAToken reports whether what stands before offset lets a comment start there.
func (e editor) endsAToken(offset int) bool {
	before := strings.TrimPrefix(e.text[:offset], source.BOM)
	return before == "" || strings.IndexByte(" \t\n[]{},\"'", before[len(before)-1]) >= 0
}

// valueSpans returns the text of each scalar and each quoted key, in order.
func (e editor) valueSpans(root *syntax.Node) []span {
	ends := map[int]int{}
	add := func(pos source.Pos, style syntax.Style, value string) {
		start := syntax.SkipProperties(e.text, e.offset(pos))
		if _, seen := ends[start]; seen {
			return
		}
		end := syntax.ScalarEnd(e.text, start, style, value)
		if style == syntax.BlockText {
			// A comment may follow the "|".
			ends[start] = start
			start = syntax.LineEnd(e.text, start)
		}
		ends[start] = end
	}
	root.Walk(func(n *syntax.Node) {
		if n.Raw != "" {
			add(n.Pos, n.Style, n.Raw)
		}
		for _, pair := range n.Pairs {
			if written := e.text[e.offset(pair.Pos):]; strings.HasPrefix(written, `"`) || strings.HasPrefix(written, "'") {
				add(pair.Pos, syntax.Quoted, pair.Key)
			}
		}
	})
	var spans []span
	for start, end := range ends {
		spans = append(spans, span{start, end})
	}
	slices.SortFunc(spans, func(a, b span) int { return a.start - b.start })
	return spans
}

// commentsIn returns the comments that start between two offsets.
func (e editor) commentsIn(start, end int) []span {
	first := func(offset int) int {
		i, _ := slices.BinarySearchFunc(e.comments, offset, func(c span, offset int) int { return c.start - offset })
		return i
	}
	return e.comments[first(start):max(first(start), first(end))]
}

// keepingComments adds to edits what puts each comment that they delete on a line of its own, above the edit.
func (e editor) keepingComments(edits []edit) []edit {
	var insertions []edit
	// above is the offset at which rescued comments are inserted: the start of a line that no earlier edit covers.
	above, previousEnd := 0, 0
	for i, each := range edits {
		deleted := e.commentsIn(each.start, each.end)
		if len(deleted) == 0 && !strings.Contains(e.text[each.start:max(each.start, each.end)], "\n") {
			continue
		}
		if start := e.lineStart(each.start); i == 0 || start >= previousEnd {
			above = start
		}
		previousEnd = each.end
		line := e.text[above:]
		indent := line[:len(line)-len(strings.TrimLeft(line, " "))]
		for _, comment := range deleted {
			insertions = append(insertions, edit{above, above, indent + e.text[comment.start:comment.end] + "\n"})
		}
	}
	return append(insertions, edits...)
}

func (e editor) lineStart(offset int) int {
	start := strings.LastIndexByte(e.text[:offset], '\n') + 1
	if start == 0 && strings.HasPrefix(e.text, source.BOM) {
		return len(source.BOM)
	}
	return start
}

// commentsOf returns the text of a file's comments, sorted, as a repair may move one.
func commentsOf(root *syntax.Node) []string {
	e := newEditor(root)
	var texts []string
	for _, comment := range e.comments {
		texts = append(texts, e.text[comment.start:comment.end])
	}
	slices.Sort(texts)
	return texts
}
