// Package masked provides text that remembers which of its parts came from a
// variable. Formatting a Text prints ${NAME} in place of each hidden part, so a
// message cannot leak a value by accident: reading one takes an explicit .Value.
package masked

import (
	"slices"
	"strings"
)

// Text is a string with the origin of its parts.
type Text struct {
	Value string
	spans []span // by start; a hidden span precedes the spans it encloses
}

type span struct {
	start, end int
	name       string
	hidden     bool
	limits     Limits
}

// Limits says where a variable's value must not go. They stay with any text that draws on the value.
type Limits struct {
	// Secret keeps it out of images' names and builds.
	Secret bool
	// Withheld is set if the user has not offered the variable to tasks, so its value must not leave this process.
	Withheld bool
}

// Plain returns text that may be shown as it is.
func Plain(value string) Text { return Text{Value: value} }

// Tracked returns text that may be shown, and for which Uses(name) holds.
func Tracked(name, value string) Text {
	return Text{value, []span{{end: len(value), name: name}}}
}

// Hidden returns text that prints as ${name}.
func Hidden(name, value string) Text { return Plain(value).HideAs(name) }

// Limited returns hidden text that carries limits.
func Limited(name, value string, limits Limits) Text {
	return Text{value, []span{{end: len(value), name: name, hidden: true, limits: limits}}}
}

// Secret returns hidden text that is also listed by Secrets.
func Secret(name, value string) Text { return Limited(name, value, Limits{Secret: true}) }

// HideAs hides all of t behind ${name}, and keeps what it draws on.
func (t Text) HideAs(name string) Text {
	spans := []span{{end: len(t.Value), name: name, hidden: true}}
	for _, inner := range t.spans {
		// Keep one span for each origin. With A=$B$B, B=$C$C and so on, the spans would otherwise double at each step.
		origin := span{end: len(t.Value), name: inner.name, limits: inner.limits}
		if (inner.limits != Limits{} || !inner.hidden) && !slices.Contains(spans, origin) {
			spans = append(spans, origin)
		}
	}
	return Text{t.Value, spans}
}

// String returns the text with its hidden parts masked.
func (t Text) String() string {
	if !t.HasHidden() {
		return t.Value
	}
	var shown strings.Builder
	done := 0
	for _, s := range t.spans {
		if s.hidden && s.start >= done && s.end > s.start {
			shown.WriteString(t.Value[done:s.start] + "${" + s.name + "}")
			done = s.end
		}
	}
	return shown.String() + t.Value[done:]
}

// HasHidden reports whether String differs from Value.
func (t Text) HasHidden() bool {
	return slices.ContainsFunc(t.spans, func(s span) bool { return s.hidden && s.end > s.start })
}

// Derive returns value, which was computed from t, masked and limited as t is.
func (t Text) Derive(value string) Text {
	var derived Builder
	derived.Consult(t)
	i := slices.IndexFunc(t.spans, func(s span) bool { return s.hidden && s.end > s.start })
	if i < 0 {
		derived.WriteString(value)
	} else {
		derived.Write(Hidden(t.spans[i].name, value))
	}
	return derived.Text()
}

// HiddenParts calls yield with the name and value of each hidden part.
func (t Text) HiddenParts(yield func(name, value string) bool) {
	for _, s := range t.spans {
		if s.hidden && s.end > s.start && !yield(s.name, t.Value[s.start:s.end]) {
			return
		}
	}
}

// Secrets names the secret variables that t draws on.
func (t Text) Secrets() []string { return t.namesWith(func(l Limits) bool { return l.Secret }) }

// Withheld names the variables that t draws on, and that the user has not offered.
func (t Text) Withheld() []string { return t.namesWith(func(l Limits) bool { return l.Withheld }) }

func (t Text) namesWith(limited func(Limits) bool) []string {
	var names []string
	for _, s := range t.spans {
		if limited(s.limits) && !slices.Contains(names, s.name) {
			names = append(names, s.name)
		}
	}
	return names
}

// Uses reports whether t draws on the tracked variable.
func (t Text) Uses(name string) bool {
	return slices.ContainsFunc(t.spans, func(s span) bool { return s.name == name })
}

// Rebind returns t with a new value for a tracked variable, wherever t draws on its old one.
func (t Text) Rebind(name, old, now string) Text {
	var value strings.Builder
	// ends holds where each occurrence of the old value ends.
	var ends []int
	done := 0
	for _, s := range t.spans {
		for from := max(s.start, done); s.name == name && old != "" && from < s.end; from = done {
			i := strings.Index(t.Value[from:s.end], old)
			if i < 0 {
				break
			}
			value.WriteString(t.Value[done : from+i])
			value.WriteString(now)
			done = from + i + len(old)
			ends = append(ends, done)
		}
	}
	value.WriteString(t.Value[done:])
	moved := func(offset int) int {
		before, _ := slices.BinarySearch(ends, offset+1)
		return min(offset+before*(len(now)-len(old)), value.Len())
	}
	spans := slices.Clone(t.spans)
	for i, s := range spans {
		spans[i].end = moved(s.end)
		spans[i].start = min(moved(s.start), spans[i].end)
	}
	return Text{value.String(), spans}
}

// Slice returns t.Value[from:to] with its origins.
func (t Text) Slice(from, to int) Text {
	part := Text{Value: t.Value[from:to]}
	for _, s := range t.spans {
		if s.start <= to && s.end >= from {
			s.start, s.end = max(s.start, from)-from, min(s.end, to)-from
			part.spans = append(part.spans, s)
		}
	}
	return part
}

// Cut is strings.Cut.
func (t Text) Cut(separator string) (before, after Text, found bool) {
	i := strings.Index(t.Value, separator)
	if i < 0 {
		return t, Text{}, false
	}
	return t.Slice(0, i), t.Slice(i+len(separator), len(t.Value)), true
}

// SplitN is strings.SplitN for a positive n.
func (t Text) SplitN(separator string, n int) []Text {
	var parts []Text
	for more := true; more && len(parts) < n-1; {
		var part Text
		part, t, more = t.Cut(separator)
		if !more {
			return append(parts, part)
		}
		parts = append(parts, part)
	}
	return append(parts, t)
}

// Trim is strings.Trim.
func (t Text) Trim(cutset string) Text {
	from := len(t.Value) - len(strings.TrimLeft(t.Value, cutset))
	return t.Slice(from, from+len(strings.TrimRight(t.Value[from:], cutset)))
}

// Builder joins texts.
type Builder struct {
	value strings.Builder
	spans []span
}

// Len returns the number of bytes written.
func (b *Builder) Len() int { return b.value.Len() }

// WriteString appends plain text.
func (b *Builder) WriteString(s string) { b.value.WriteString(s) }

// Write appends t with its origins.
func (b *Builder) Write(t Text) {
	for _, s := range t.spans {
		s.start, s.end = s.start+b.Len(), s.end+b.Len()
		b.spans = append(b.spans, s)
	}
	b.value.WriteString(t.Value)
}

// Consult passes on the limits of t without writing it, for a value that decided what is written, such as A in ${A:+x}.
func (b *Builder) Consult(t Text) {
	var noted []span
	for _, s := range t.spans {
		origin := span{start: b.Len(), end: b.Len(), name: s.name, hidden: true, limits: s.limits}
		if s.limits != (Limits{}) && !slices.Contains(noted, origin) {
			noted = append(noted, origin)
		}
	}
	b.spans = append(b.spans, noted...)
}

// Text returns what was written.
func (b *Builder) Text() Text { return Text{b.value.String(), b.spans} }
