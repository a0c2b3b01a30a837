package python

import "bytes"

// guards are the conditions under which a statement runs.
type guards struct{ conditional, inFunction bool }

// block is the body of a compound statement.
type block struct {
	// indent is that of the statement that opened the block.
	indent int
	guards guards
}

// statements reads the file one logical line at a time.
func (s *scanner) statements() {
	for s.at < len(s.text) {
		start := s.at
		s.skipBlanks()
		if c := s.peek(); c == '\n' || c == '#' {
			s.skipComment()
			s.at++
			continue
		}
		indent := s.at - start
		for len(s.blocks) > 0 && s.blocks[len(s.blocks)-1].indent >= indent {
			s.blocks = s.blocks[:len(s.blocks)-1]
		}
		s.guards = guards{}
		if len(s.blocks) > 0 {
			s.guards = s.blocks[len(s.blocks)-1].guards
		}
		s.logicalLine(indent)
	}
}

func (s *scanner) logicalLine(indent int) {
	for atStatement := true; ; {
		opens := false
		if atStatement {
			opens = s.statementStart(indent)
		}
		switch c := s.code(); c {
		case 0, '\n':
			return
		case ';':
			atStatement = true
		case ':':
			atStatement = opens
		default:
			s.fail(s.at-1, "%q closes nothing", c)
			return
		}
	}
}

// statementStart reads an import, or notes the block that a statement opens and returns true.
func (s *scanner) statementStart(indent int) bool {
	s.skipBlanks()
	start := s.at
	switch string(s.name()) {
	case "import":
		s.importedModules()
		return false
	case "from":
		s.importedModule()
		return false
	case "def", "async":
		s.guards.inFunction = true
	case "if":
		s.skipBlanks()
		s.guards.conditional = s.guards.conditional || !bytes.HasPrefix(s.text[s.at:], []byte("__name__"))
	case "elif", "else", "try", "except", "finally", "for", "while", "match", "case":
		s.guards.conditional = true
	case "with":
		s.guards.conditional = s.guards.conditional || s.expectsFailure()
	case "class":
	default:
		s.at = start
		return false
	}
	s.blocks = append(s.blocks, block{indent: indent, guards: s.guards})
	return true
}

// expectsFailure reports whether the with statement being read may open with suppress, raises or their like.
func (s *scanner) expectsFailure() bool {
	s.skipBlanks()
	return string(s.name()) != "open"
}

func (s *scanner) skipBlanks() {
	for s.at < len(s.text) {
		switch c := s.text[s.at]; {
		case c == ' ' || c == '\t' || c == '\f':
			s.at++
		case c == '\\' && bytes.HasPrefix(s.text[s.at:], []byte("\\\n")):
			s.at += 2
		default:
			return
		}
	}
}

// name moves past a name and returns it. Dots count as part of it.
func (s *scanner) name() []byte {
	start := s.at
	for s.at < len(s.text) && (isNamePart(s.text[s.at]) || s.text[s.at] == '.') {
		s.at++
	}
	return s.text[start:s.at]
}

// importedModules reads the list in "import a.b as c, d".
func (s *scanner) importedModules() {
	for {
		s.importedModule()
		s.skipBlanks()
		if string(s.name()) == "as" {
			s.skipBlanks()
			s.name()
			s.skipBlanks()
		}
		if s.peek() != ',' {
			return
		}
		s.at++
	}
}

func (s *scanner) importedModule() {
	s.skipBlanks()
	start := s.at
	if module := s.name(); len(module) > 0 {
		s.file.Imports = append(s.file.Imports, Import{
			Module:     string(module),
			Pos:        s.position(start),
			Guarded:    s.guards.conditional || s.skips,
			InFunction: s.guards.inFunction,
		})
	}
}
