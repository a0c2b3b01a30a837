package python

import "strings"

// reader gathers the facts of a File from its tokens, one statement at a time.
type reader struct {
	text string
	file File

	// blocks are the file itself, and the indented blocks around the current statement.
	blocks []block
	// guards are those of the current statement.
	guards guards
	// skips is set once the file has called importorskip or skip.
	skips bool
	// mentions counts how often the statements that require a variable name it.
	mentions map[string]int
	names    names
	// rewards is nil if the file names no reward.
	rewards *rewards

	// line counts the line ends before counted. The last of them is just before lineStart.
	line, lineStart, counted int
}

// guards are the conditions under which a statement runs.
type guards struct{ conditional, inFunction bool }

// block is the body of a compound statement.
type block struct {
	indent indent
	guards guards
}

// indent measures indentation with a tab as up to eight columns, and as one. Python wants both to agree.
type indent struct{ wide, narrow int }

func measure(blanks string) indent {
	var in indent
	for i := range len(blanks) {
		switch blanks[i] {
		case ' ':
			in = indent{in.wide + 1, in.narrow + 1}
		case '\t':
			in = indent{(in.wide/8 + 1) * 8, in.narrow + 1}
		case '\f':
			in = indent{}
		case '\\':
			// A backslash fixes the indentation, unless it starts the line.
			if in.wide > 0 {
				return in
			}
		}
	}
	return in
}

// position takes linear time over all calls, if offsets never go back.
func (r *reader) position(offset int) Pos {
	if offset < r.counted {
		r.line -= strings.Count(r.text[offset:r.counted], "\n")
		r.lineStart = strings.LastIndexByte(r.text[:offset], '\n') + 1
		r.counted = offset
	}
	passed := r.text[r.counted:offset]
	if last := strings.LastIndexByte(passed, '\n'); last >= 0 {
		r.line += strings.Count(passed, "\n")
		r.lineStart = r.counted + last + 1
	}
	r.counted = offset
	return Pos{Line: int32(r.line + 1), Column: int32(offset - r.lineStart + 1)}
}

func (r *reader) source(t token) string { return r.text[t.start:t.end] }

// wordAt returns a token that is a name or a keyword, or "".
func (r *reader) wordAt(s statement, i int) string {
	if s.kindAt(i) != identifier {
		return ""
	}
	return r.source(s[i])
}

// content returns a string without its prefix and quotes. Escapes stay as written.
func (r *reader) content(t token) string {
	text := r.source(t)
	for isNamePart[text[0]] {
		text = text[1:]
	}
	if len(text) >= 6 && text[1] == text[0] {
		return text[3 : len(text)-3]
	}
	return text[1 : len(text)-1]
}

// readLines reads the file up to the first line whose indentation is wrong, and returns that fault.
func (r *reader) readLines(lines []logicalLine, tokens []token) *SyntaxError {
	r.blocks = append(r.blocks, block{})
	opensBlock := false
	for _, line := range lines {
		s := statement(tokens[line.first:line.end])
		if fault := r.enterLine(measure(r.text[line.start:s[0].start]), opensBlock); fault != "" {
			return &SyntaxError{Pos: r.position(int(s[0].start)), Message: fault}
		}
		r.guards = r.blocks[len(r.blocks)-1].guards
		opensBlock = s[len(s)-1].kind == ':'
		if r.noteHeader(s) {
			var header statement
			header, s = s.cut(':')
			r.readStatement(header)
		}
		for len(s) > 0 {
			var first statement
			first, s = s.cut(';')
			r.readStatement(first)
		}
	}
	if opensBlock {
		return &SyntaxError{Pos: r.position(int(tokens[len(tokens)-1].start)), Message: "no block follows the colon"}
	}
	return nil
}

// enterLine opens or closes blocks for a line. It says what is wrong with the line's indentation, or returns "".
func (r *reader) enterLine(in indent, startsBlock bool) string {
	const mixed = "the indentation mixes tabs and spaces"
	outer := r.blocks[len(r.blocks)-1].indent
	switch {
	case startsBlock && in.wide <= outer.wide:
		return "the line is not indented, though it follows a colon"
	case startsBlock && in.narrow <= outer.narrow:
		return mixed
	case startsBlock:
		r.blocks = append(r.blocks, block{indent: in, guards: r.guards})
		return ""
	case in.wide > outer.wide:
		return "the line is indented, though no block starts here"
	}
	for outer.wide > in.wide {
		r.blocks = r.blocks[:len(r.blocks)-1]
		outer = r.blocks[len(r.blocks)-1].indent
	}
	switch {
	case in.wide != outer.wide:
		return "the indentation matches no outer block"
	case in != outer:
		return mixed
	}
	return ""
}

// noteHeader reports whether a line starts a compound statement, and adds that statement's guards.
func (r *reader) noteHeader(s statement) bool {
	switch r.wordAt(s, 0) {
	case "def", "async":
		r.guards.inFunction = true
	case "if":
		r.guards.conditional = r.guards.conditional || r.wordAt(s, 1) != "__name__"
	case "match", "case":
		// These are also ordinary names.
		if s.index(':') < 0 || s.kindAt(1) == '=' {
			return false
		}
		r.guards.conditional = true
	case "elif", "else", "try", "except", "finally", "for", "while":
		r.guards.conditional = true
	case "with":
		// Anything else may be suppress, raises or their like.
		r.guards.conditional = r.guards.conditional || r.wordAt(s, 1) != "open"
	case "class":
	default:
		return false
	}
	return true
}

func (r *reader) readStatement(s statement) {
	switch r.wordAt(s, 0) {
	case "import":
		for rest := s[1:]; len(rest) > 0; _, rest = rest.cut(',') {
			r.noteImport(rest)
		}
	case "from":
		r.noteImport(s[1:])
	}
	r.noteNames(s)
	for i, each := range s {
		switch {
		case each.kind == plainString:
			r.notePath(s, i)
		case each.kind == '(' && s.kindAt(i-1) == identifier:
			r.noteCall(s[i-1], int(each.start))
		case each.kind == '[' && r.wordAt(s, i-1) == "environ":
			r.noteSubscript(s[i:])
		}
	}
	if r.rewards != nil {
		r.rewards.read(s)
	}
}

// noteImport notes the dotted name that starts a part of an import statement.
func (r *reader) noteImport(s statement) {
	n := 0
	for n < len(s) && (s[n].kind == '.' || s.kindAt(n-1) != identifier && s[n].kind == identifier && r.source(s[n]) != "import") {
		n++
	}
	if n > 0 {
		r.file.Imports = append(r.file.Imports, Import{
			Module:     r.text[s[0].start:s[n-1].end],
			Pos:        r.position(int(s[0].start)),
			Guarded:    r.guards.conditional || r.skips,
			InFunction: r.guards.inFunction,
		})
	}
}

// noteCall looks at the name before the parenthesis at open.
func (r *reader) noteCall(function token, open int) {
	switch r.source(function) {
	case "importorskip":
		r.skips = true
	case "skip":
		r.skips = r.skips || !r.guards.inFunction
	case "getenv":
		r.noteGetenv(open)
	case "get":
		if r.follows(open, "environ.get") {
			r.noteGetenv(open)
		}
	case "Anthropic", "AsyncAnthropic":
		r.noteClient(function, "ANTHROPIC_API_KEY")
	case "OpenAI", "AsyncOpenAI":
		r.noteClient(function, "OPENAI_API_KEY")
	}
}
