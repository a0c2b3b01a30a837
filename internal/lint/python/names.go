package python

import (
	"bytes"
	"regexp"
	"slices"
)

// maxRequired bounds the variables noted in one file, as each costs a search of it.
const maxRequired = 50

// maxOpens bounds the paths noted in one file, as each is compared with the rest.
const maxOpens = 50

// noteCall looks at the name before the parenthesis at open. Its last letter rules out most calls.
func (s *scanner) noteCall(open int) {
	if open == 0 {
		return
	}
	switch s.text[open-1] {
	case 'p':
		s.skips = s.skips || s.follows(open, "importorskip") || !s.guards.inFunction && s.follows(open, ".skip")
	case 'v', 't':
		if s.follows(open, "getenv") || s.follows(open, "environ.get") {
			s.noteDemand(open)
		}
	case 'n':
		s.noteOpen(open)
	case 'c':
		s.noteClient(open, "Anthropic", "ANTHROPIC_API_KEY")
	case 'I':
		s.noteClient(open, "OpenAI", "OPENAI_API_KEY")
	}
}

func (s *scanner) follows(offset int, name string) bool {
	return bytes.HasSuffix(s.text[:offset], []byte(name))
}

// noteOpen notes open("/path"), with no mode or one that reads.
func (s *scanner) noteOpen(open int) {
	rest := s.text[open+1:]
	if s.guards.conditional || len(rest) < 2 || rest[0] != '"' && rest[0] != '\'' || rest[1] != '/' || !s.follows(open, "open") {
		return
	}
	name, after, _ := bytes.Cut(rest[1:], rest[:1])
	mode := bytes.TrimLeft(after, ", ")
	reads := bytes.HasPrefix(after, []byte(")")) || len(mode) > 1 && mode[1] == 'r' && (mode[0] == '"' || mode[0] == '\'')
	isNoted := slices.ContainsFunc(s.file.Opens, func(p Path) bool { return p.Name == string(name) })
	if !reads || isNoted || len(s.file.Opens) >= maxOpens {
		return
	}
	s.file.Opens = append(s.file.Opens, Path{Name: string(name), Pos: s.position(open + 1)})
}

// noteClient notes the variable from which a model's client takes its key if it is given no arguments.
func (s *scanner) noteClient(open int, class, variable string) {
	if !s.follows(open, class) || s.peek() != ')' {
		return
	}
	start := open - len(class)
	if s.follows(start, "Async") {
		start -= len("Async")
	}
	if start == 0 || !isNamePart(s.text[start-1]) {
		s.require(variable, start, 0)
	}
}

// demand matches the arguments of a getenv, and then a test that ends the program if the result is empty.
var demand = regexp.MustCompile(`^\(["'](\w+)["'](?:, *(?:""|''|None))?\)(?:\.strip\(\))?\s+` +
	`(?:assert \w+(?: is not None)? *[,\n]|if (?:not \w+|\w+ is None):\s+(?:print\(.*\n\s+)*(?:raise |sys\.exit\())`)

// demandLength is how far a demand is looked for.
const demandLength = 500

// onlyName matches the arguments of a getenv without a default, if it is all of an argument itself.
var onlyName = regexp.MustCompile(`^\(["'](\w+)["']\)\s*[,)]`)

// noteDemand notes a getenv whose result is a client's key, or ends the program if it is empty.
func (s *scanner) noteDemand(open int) {
	pattern := demand
	if s.follows(open, "api_key=os.getenv") || s.follows(open, "api_key=os.environ.get") {
		pattern = onlyName
	}
	if match := pattern.FindSubmatch(s.text[open:min(open+demandLength, len(s.text))]); match != nil {
		s.require(string(match[1]), open+1, 1)
	}
}

// noteSubscript notes os.environ["NAME"], once the scanner has passed the brackets that start at open.
func (s *scanner) noteSubscript(open int) {
	if open == 0 || s.text[open-1] != 'n' || !s.follows(open, "environ") || s.stopped() {
		return
	}
	key := s.text[open+1 : s.at-1]
	name := bytes.Trim(key, `"'`)
	if len(name) != len(key)-2 || bytes.ContainsFunc(name, func(r rune) bool { return !isNamePart(byte(r)) }) {
		return
	}
	end := s.at
	s.skipBlanks()
	isAssigned := s.peek() == '=' && !bytes.HasPrefix(s.text[s.at:], []byte("=="))
	isAlternative := bytes.HasPrefix(s.text[s.at:], []byte("if "))
	s.at = end
	if !isAssigned && !isAlternative {
		s.require(string(name), open+1, 1)
	}
}

// require notes a variable that the statement needs, and how often the statement spells out its name.
func (s *scanner) require(name string, offset, mentions int) {
	if s.guards.conditional || len(s.mentions) >= maxRequired {
		return
	}
	if s.mentions == nil {
		s.mentions = map[string]int{}
	}
	if _, seen := s.mentions[name]; !seen {
		s.file.Requires = append(s.file.Requires, Variable{Name: name, Pos: s.position(offset)})
	}
	s.mentions[name] += mentions
}

// isOptional reports whether the file also names a variable in another way, such as to test or set it.
func (s *scanner) isOptional(name string) bool {
	mentions := 0
	for _, form := range []string{`"` + name + `"`, `'` + name + `'`, `(` + name + `=`} {
		mentions += bytes.Count(s.text, []byte(form))
	}
	return mentions > s.mentions[name]
}
