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
	slices.SortStableFunc(edits, func(a, b edit) int { return a.start - b.start })
	lineEnd := "\n"
	if i := bytes.IndexAny(raw, "\r\n"); i >= 0 && raw[i] == '\r' {
		lineEnd = strings.TrimRight(string(raw[i:min(i+2, len(raw))]), "\r")
		if lineEnd != "\r\n" {
			lineEnd = "\r"
		}
	}
	var out []byte
	decoded := 0
	take := func(until int) []byte {
		length := 0
		for ; decoded < until; decoded, length = decoded+1, length+1 {
			if bytes.HasPrefix(raw[length:], []byte("\r\n")) {
				length++
			}
		}
		taken := raw[:length]
		raw = raw[length:]
		return taken
	}
	for _, e := range edits {
		if e.start < decoded || e.end < e.start {
			return nil, false
		}
		out = append(append(out, take(e.start)...), strings.ReplaceAll(e.text, "\n", lineEnd)...)
		take(e.end)
	}
	return append(out, raw...), true
}

// editor finds nodes in the text. Its methods return no edits for what they cannot change safely.
type editor struct {
	text    string
	cursor  *source.Cursor
	offsets map[source.Pos]int
}

// newEditor finds every node and key in one pass, as a cursor that goes back reads its line again.
func newEditor(file *syntax.YAML) editor {
	e := editor{file.File.Text, file.File.Cursor(), map[source.Pos]int{}}
	var places []source.Pos
	file.Root.Walk(func(n *syntax.Node) {
		places = append(places, n.Pos)
		for _, pair := range n.Pairs {
			places = append(places, pair.Pos)
		}
	})
	slices.SortFunc(places, func(a, b source.Pos) int { return cmp.Or(a.Line-b.Line, a.Column-b.Column) })
	for _, pos := range places {
		e.offsets[pos] = e.cursor.Offset(pos.Line, pos.Column)
	}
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
	if last = syntax.SkipBlanks(e.text, last); strings.HasPrefix(e.text[last:], ",") {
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

// remove deletes keys from a mapping, which is the value of holder if that is a pair.
func (e editor) remove(holder syntax.Pair, keys ...string) []edit {
	mapping, previous, lastKept := holder.Value, -1, -1
	for i, pair := range mapping.Pairs {
		if !slices.Contains(keys, pair.Key) {
			lastKept = i
		}
		// A merged key stands in another mapping, and the order then tells nothing.
		at := e.offset(pair.Pos)
		if merged := at < e.offset(mapping.Pos) || at <= previous; merged && (mapping.Style == syntax.Flow || slices.Contains(keys, pair.Key)) {
			return nil
		}
		previous = at
	}
	if mapping.Aliased {
		return nil
	}
	var edits []edit
	if lastKept < 0 && mapping.Style != syntax.Flow {
		if holder.Pos.File == nil || mapping.Anchored {
			return nil
		}
		edits = append(edits, edit{e.afterColon(holder), e.afterColon(holder), " {}"})
	}
	// A run of keys at the start of a list entry shares its line with the dash.
	leading := mapping.Style != syntax.Flow && holder.Pos.File == nil && strings.Contains(e.lineBefore(mapping.Pairs[0].Pos), "-")
	for i, pair := range mapping.Pairs {
		removed := slices.Contains(keys, pair.Key)
		leading = leading && removed
		switch start := e.offset(pair.Pos); {
		case !removed:
		case leading || mapping.Style == syntax.Flow && i < lastKept:
			edits = append(edits, edit{start, e.offset(mapping.Pairs[i+1].Pos), ""})
		case mapping.Style == syntax.Flow && i > 0:
			edits = append(edits, edit{e.end(mapping.Pairs[i-1].Value), e.end(pair.Value), ""})
		case mapping.Style == syntax.Flow:
			edits = append(edits, edit{start, e.end(pair.Value), ""})
		default:
			edits = append(edits, e.removeLines(pair)...)
		}
	}
	return edits
}

func (e editor) lineBefore(pos source.Pos) string {
	return e.text[e.cursor.Offset(pos.Line, 1):e.offset(pos)]
}

// removeLines deletes an entry of a block mapping, and leaves its comments.
func (e editor) removeLines(pair syntax.Pair) []edit {
	file, start := pair.Pos.File, e.offset(pair.Pos)
	nextLine := func(offset int) int { return min(syntax.LineEnd(e.text, offset)+1, len(e.text)) }
	if value := pair.Value; value.IsScalar() && value.Style != syntax.BlockText && value.Pos.Line >= pair.Pos.Line {
		end := e.end(value)
		if rest := strings.TrimLeft(e.text[end:syntax.LineEnd(e.text, end)], " "); rest != "" {
			return []edit{{start, syntax.LineEnd(e.text, end) - len(rest), ""}}
		}
		return []edit{{e.cursor.Offset(pair.Pos.Line, 1), nextLine(end), ""}}
	}
	// In block text a "#" starts no comment.
	keepComments := !pair.Value.Any(func(n *syntax.Node) bool { return n.Style == syntax.BlockText })
	edits := []edit{{e.cursor.Offset(pair.Pos.Line, 1), nextLine(start), ""}}
	var between []edit
	for line, offset := pair.Pos.Line+1, nextLine(start); offset < len(e.text); line, offset = line+1, nextLine(offset) {
		text := file.Line(line)
		content := strings.TrimLeft(text, " ")
		indent, whole := len(text)-len(content), edit{offset, nextLine(offset), ""}
		switch {
		case content == "":
			between = append(between, whole)
		case content[0] == '#' && (keepComments || indent < pair.Pos.Column):
		case indent >= pair.Pos.Column, indent == pair.Pos.Column-1 && strings.ContainsAny(content[:1], "-]}") && !strings.HasPrefix(content, "---"):
			edits, between = append(append(edits, between...), whole), nil
		default:
			return edits
		}
	}
	return edits
}
