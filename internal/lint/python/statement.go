package python

import "iter"

// statement is a run of tokens: a simple statement, the header of a block, or a part of either.
type statement []token

// kindAt returns the kind of a token, or 0 if there is none.
func (s statement) kindAt(i int) byte {
	if i < 0 || i >= len(s) {
		return 0
	}
	return s[i].kind
}

// index finds the first token of a kind that is in no brackets of its own, or returns -1.
func (s statement) index(kind byte) int {
	for i, each := range s {
		if each.kind == kind && each.depth == s[0].depth {
			return i
		}
	}
	return -1
}

// cut splits around the token that index finds.
func (s statement) cut(kind byte) (before, after statement) {
	if i := s.index(kind); i >= 0 {
		return s[:i], s[i+1:]
	}
	return s, nil
}

// items returns the parts between the commas that are in no brackets of their own.
func (s statement) items() iter.Seq[statement] {
	return func(yield func(statement) bool) {
		for item, rest := s.cut(','); len(item) > 0 && yield(item); {
			item, rest = rest.cut(',')
		}
	}
}

// inside returns what the brackets that start the statement hold, and what follows them.
func (s statement) inside() (content, rest statement) {
	for i := 1; i < len(s); i++ {
		if s[i].depth == s[0].depth {
			return s[1:i], s[i+1:]
		}
	}
	return nil, nil
}

// isGroup reports whether the statement is one pair of brackets of a kind, with their content.
func (s statement) isGroup(opener byte) bool {
	if s.kindAt(0) != opener {
		return false
	}
	_, rest := s.inside()
	return len(rest) == 0
}

// isString reports whether the statement holds nothing but string literals.
func (s statement) isString() bool {
	for _, each := range s {
		if each.depth == s[0].depth && each.kind != plainString && each.kind != formattedString {
			return false
		}
	}
	return len(s) > 0
}
