package python

import (
	"strings"

	"github.com/gym-prepare/gym/internal/lazyregexp"
)

// maxRequired bounds the variables noted in one file, as each costs a search of it.
const maxRequired = 50

func (r *reader) follows(offset int, name string) bool {
	return strings.HasSuffix(r.text[:offset], name)
}

// noteClient notes the variable from which a model's client takes its key if it is given no arguments.
func (r *reader) noteClient(class token, variable string) {
	if strings.HasPrefix(r.text[class.end:], "()") {
		r.require(variable, int(class.start), 0)
	}
}

// exitsIfEmpty matches the arguments of a getenv, and then a test that ends the program if the result is empty.
var exitsIfEmpty = lazyregexp.New(`^\(["'](\w+)["'](?:, *(?:""|''|None))?\)(?: or (?:""|''|None)\)?)?(?:\.strip\(\))?\s+` +
	`(?:assert \w+(?: is not None)? *[,\n]|if (?:not \w+|\w+ is None):\s+(?:print\(.*\n\s+)*(?:raise |sys\.exit\())`)

// getenvWindow is how many bytes after a getenv are searched for such a test.
const getenvWindow = 500

// onlyName matches the arguments of a getenv without a default, if it is all of an argument itself.
var onlyName = lazyregexp.New(`^\(["'](\w+)["']\)\s*[,)]`)

// noteGetenv notes a getenv whose result is a client's key, or ends the program if it is empty.
func (r *reader) noteGetenv(open int) {
	pattern := exitsIfEmpty
	if r.follows(open, "api_key=os.getenv") || r.follows(open, "api_key=os.environ.get") {
		pattern = onlyName
	}
	if match := pattern.FindStringSubmatch(r.text[open:min(open+getenvWindow, len(r.text))]); match != nil {
		r.require(match[1], open+1, 1)
	}
}

// noteSubscript notes os.environ["NAME"], given what follows environ.
func (r *reader) noteSubscript(rest statement) {
	if rest.kindAt(1) != plainString || rest.kindAt(2) != ']' {
		return
	}
	isAssigned := rest.kindAt(3) == '='
	isAlternative := r.wordAt(rest, 3) == "if"
	if name := r.content(rest[1]); name != "" && !isAssigned && !isAlternative {
		r.require(name, int(rest[1].start), 1)
	}
}

// require notes a variable that the statement needs, and how often the statement spells out its name.
func (r *reader) require(name string, offset, mentions int) {
	if r.guards.conditional || len(r.mentions) >= maxRequired {
		return
	}
	if r.mentions == nil {
		r.mentions = map[string]int{}
	}
	if _, seen := r.mentions[name]; !seen {
		r.file.Requires = append(r.file.Requires, Variable{Name: name, Pos: r.position(offset)})
	}
	r.mentions[name] += mentions
}

// isOptional reports whether the file also names a variable in another way, such as to test or set it.
func (r *reader) isOptional(name string) bool {
	mentions := 0
	for _, form := range []string{`"` + name + `"`, `'` + name + `'`, `(` + name + `=`} {
		mentions += strings.Count(r.text, form)
	}
	return mentions > r.mentions[name]
}
