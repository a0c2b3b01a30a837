package fix

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// edit replaces a stretch of the decoded text, in which every line ends with LF.
type edit struct {
	start, end int
	text       string
}

// apply makes the edits in the file's own bytes, with its own line ends. It reports false if two overlap.
func apply(raw []byte, edits []edit) ([]byte, bool) {
	edits = slices.Clone(edits)
	slices.SortStableFunc(edits, func(a, b edit) int { return cmp.Or(a.start-b.start, a.end-b.end) })
	lineEnd := firstLineEnd(raw)
	// decoded is how far raw has been consumed, counted in the decoded text, where CRLF is one byte.
	decoded := 0
	take := func(until int) []byte {
		length := 0
		for ; decoded < until; decoded++ {
			if bytes.HasPrefix(raw[length:], []byte("\r\n")) {
				length++
			}
			length++
		}
		taken := raw[:length]
		raw = raw[length:]
		return taken
	}
	var out []byte
	for _, e := range edits {
		if e.start < decoded || e.end < e.start {
			return nil, false
		}
		out = append(out, take(e.start)...)
		out = append(out, strings.ReplaceAll(e.text, "\n", lineEnd)...)
		take(e.end)
	}
	return append(out, raw...), true
}

func firstLineEnd(raw []byte) string {
	i := bytes.IndexAny(raw, "\r\n")
	switch {
	case i < 0 || raw[i] == '\n':
		return "\n"
	case bytes.HasPrefix(raw[i:], []byte("\r\n")):
		return "\r\n"
	}
	return "\r"
}

// editor finds nodes in the text. Its methods return no edits for what they cannot change safely.
type editor struct {
	text     string
	cursor   *source.Cursor
	offsets  map[source.Pos]int
	comments []span
}

// newEditor finds the offset of every node and key in file order, since a cursor that moves back must read its line again.
func newEditor(root *syntax.Node) editor {
	file := root.Pos.File
	e := editor{text: file.Text, cursor: file.Cursor(), offsets: map[source.Pos]int{}}
	var places []source.Pos
	root.Walk(func(n *syntax.Node) {
		places = append(places, n.Pos)
		for _, pair := range n.Pairs {
			places = append(places, pair.Pos)
		}
	})
	slices.SortFunc(places, func(a, b source.Pos) int { return cmp.Or(a.Line-b.Line, a.Column-b.Column) })
	for _, pos := range places {
		e.offsets[pos] = e.cursor.Offset(pos.Line, pos.Column)
	}
	e.comments = e.findComments(root)
	return e
}

func (e editor) offset(pos source.Pos) int { return e.offsets[pos] }

// isOwn reports whether n stands where it is used, with no anchor or tag. An alias may give it a second meaning elsewhere.
func (e editor) isOwn(n *syntax.Node) bool {
	return n != nil && !n.Anchored && !strings.HasPrefix(e.text[e.offset(n.Pos):], "!")
}

// end returns the offset just past a scalar, or a list or mapping in brackets.
func (e editor) end(n *syntax.Node) int {
	start := syntax.SkipProperties(e.text, e.offset(n.Pos))
	if !n.Is(syntax.List, syntax.Map) {
		return syntax.ScalarEnd(e.text, start, n.Style, n.Raw)
	}
	last := start + 1
	if len(n.Items) > 0 {
		last = e.end(n.Items[len(n.Items)-1])
	} else if len(n.Pairs) > 0 {
		last = e.end(n.Pairs[len(n.Pairs)-1].Value)
	}
	last = syntax.SkipBlanks(e.text, last)
	if strings.HasPrefix(e.text[last:], ",") {
		last = syntax.SkipBlanks(e.text, last+1)
	}
	return min(last+1, len(e.text))
}

// replace puts text in the place of a scalar.
func (e editor) replace(n *syntax.Node, text string) []edit {
	if !e.isOwn(n) || n.Is(syntax.List, syntax.Map) || n.Style == syntax.BlockText || n.Raw == "" {
		return nil
	}
	return []edit{{e.offset(n.Pos), e.end(n), text}}
}

// afterColon returns the offset just past the colon of a pair.
func (e editor) afterColon(pair syntax.Pair) int {
	start := e.offset(pair.Pos)
	return start + strings.IndexByte(e.text[start:], ':') + 1
}

// insert makes entry the first of a mapping.
func (e editor) insert(mapping *syntax.Node, entry string) []edit {
	start := e.offset(mapping.Pos)
	switch {
	case !e.isOwn(mapping):
		return nil
	case mapping.Style != syntax.Flow:
		return []edit{{start, start, entry + "\n" + strings.Repeat(" ", mapping.Pos.Column-1)}}
	case len(mapping.Pairs) > 0:
		entry += ", "
	}
	start++
	start += len(e.text[start:]) - len(strings.TrimLeft(e.text[start:], " "))
	return []edit{{start, start, entry}}
}

// remove deletes keys from the mapping holder.Value. For a mapping that is no value of a key, holder has no key.
func (e editor) remove(holder syntax.Pair, keys ...string) []edit {
	mapping := holder.Value
	if mapping.Aliased || e.touchesMerge(mapping, keys) {
		return nil
	}
	if mapping.Style == syntax.Flow {
		return e.removeFromFlow(mapping, keys)
	}
	hasKey := holder.Pos.File != nil
	var edits []edit
	if len(mapping.Others(keys...)) == 0 {
		if !hasKey || mapping.Anchored {
			return nil
		}
		edits = append(edits, edit{e.afterColon(holder), e.afterColon(holder), " {}"})
	}
	// The first key of a list's entry shares its line with the dash, and the next key moves up there.
	besideDash := !hasKey && strings.Contains(e.lineBefore(mapping.Pairs[0].Pos), "-")
	for i, pair := range mapping.Pairs {
		switch {
		case !slices.Contains(keys, pair.Key):
			besideDash = false
		case besideDash:
			edits = append(edits, edit{e.offset(pair.Pos), e.offset(mapping.Pairs[i+1].Pos), ""})
		default:
			edits = append(edits, e.removeLines(pair))
		}
	}
	return edits
}

// touchesMerge reports whether removing keys would concern an entry that "<<" brought from another mapping.
func (e editor) touchesMerge(mapping *syntax.Node, keys []string) bool {
	previous := -1
	for _, pair := range mapping.Pairs {
		at := e.offset(pair.Pos)
		merged := at < e.offset(mapping.Pos) || at <= previous
		// Between braces an entry is removed up to its neighbour, so none may be merged.
		if merged && (mapping.Style == syntax.Flow || slices.Contains(keys, pair.Key)) {
			return true
		}
		previous = at
	}
	return false
}

// removeFromFlow deletes entries between braces, each with the comma after it, or else the one before.
func (e editor) removeFromFlow(mapping *syntax.Node, keys []string) []edit {
	lastKept := -1
	for i, pair := range mapping.Pairs {
		if !slices.Contains(keys, pair.Key) {
			lastKept = i
		}
	}
	var edits []edit
	for i, pair := range mapping.Pairs {
		switch {
		case !slices.Contains(keys, pair.Key):
		case i < lastKept:
			edits = append(edits, edit{e.offset(pair.Pos), e.offset(mapping.Pairs[i+1].Pos), ""})
		case i > 0:
			edits = append(edits, edit{e.end(mapping.Pairs[i-1].Value), e.end(pair.Value), ""})
		default:
			edits = append(edits, edit{e.offset(pair.Pos), e.end(pair.Value), ""})
		}
	}
	return edits
}

func (e editor) lineBefore(pos source.Pos) string {
	return e.text[e.cursor.Offset(pos.Line, 1):e.offset(pos)]
}

// nextLine returns the start of the line after the one that holds offset.
func (e editor) nextLine(offset int) int { return min(syntax.LineEnd(e.text, offset)+1, len(e.text)) }

// removeLines deletes an entry of a block mapping, from its key's line to its value's last.
func (e editor) removeLines(pair syntax.Pair) edit {
	start := e.cursor.Offset(pair.Pos.Line, 1)
	value := pair.Value
	if value.IsScalar() && value.Style != syntax.BlockText && value.Pos.Line >= pair.Pos.Line {
		return edit{start, e.nextLine(e.end(value)), ""}
	}
	keyIndent := pair.Pos.Column - 1
	end := e.nextLine(start)
	for at := end; at < len(e.text); at = e.nextLine(at) {
		line := e.text[at:syntax.LineEnd(e.text, at)]
		content := strings.TrimLeft(line, " ")
		indent := len(line) - len(content)
		if content == "" || len(e.commentsIn(at+indent, at+indent+1)) > 0 {
			continue
		}
		// A list's dashes, and a closing bracket, may stand at the key's own indentation.
		continues := strings.ContainsAny(content[:1], "-]}") && !strings.HasPrefix(content, "---")
		if indent < keyIndent || indent == keyIndent && !continues {
			break
		}
		end = e.nextLine(at)
	}
	return edit{start, end, ""}
}
