package compose

import (
	"slices"
	"strconv"
	"strings"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/masked"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// Interpolator substitutes a task's variables as one view sees them.
//
// It does not use compose-go's template package, which balances braces where
// Gym does not, logs unset names globally, and cannot say where a value came from.
type Interpolator struct {
	Findings finding.List
	// UsesServer is set once a name of compose_variables is looked up.
	UsesServer bool
	// Asked lists the names that were sought in the process environment.
	Asked Names
	// Withheld lists the variables whose values were put in, although the user has not offered them.
	Withheld Uses
	// FirstUnset is the first place in a Compose file that needs a variable which is not set, or nil.
	FirstUnset *source.Pos
	// KeepEscapes leaves $$ as it is written, as in the text that Gym hashes for a build.
	KeepEscapes bool
	// Provisional holds the places of the values that may differ on the server, since a variable in them is not known here.
	Provisional map[source.Pos]bool

	sources    *Sources
	view       View
	dotEnv     map[string]Value
	dotEnvRead bool
	unset      map[string]bool
	unsetCount int
	refused    map[fault]bool
	written    int
	path       []string
}

// NewInterpolator evaluates the task's .env in the view.
func NewInterpolator(sources *Sources, view View) *Interpolator {
	in := &Interpolator{sources: sources, view: view}
	if len(sources.dotEnv) > 0 {
		in.dotEnv = make(map[string]Value, len(sources.dotEnv))
	}
	for _, entry := range sources.dotEnv {
		value := Known(masked.Plain(entry.value))
		if entry.template != "" {
			in.path = append(in.path[:0], entry.key)
			value = in.dotEnvText(entry.template, entry.pos)
		}
		value.Text = value.Text.HideAs(entry.key)
		in.dotEnv[entry.key] = value
	}
	in.dotEnvRead, in.path, in.unsetCount = true, nil, 0
	return in
}

// dotEnvText evaluates a value of .env. For a build, Gym turns each $$ into $ only
// once the variables are put in, and so also those that a variable's value holds.
func (in *Interpolator) dotEnvText(template string, pos source.Pos) Value {
	if !in.view.ForBuild {
		return in.text(template, pos)
	}
	in.KeepEscapes = true
	value := in.text(template, pos)
	in.KeepEscapes = false
	var halved masked.Builder
	halved.Consult(value.Text)
	halved.WriteString(strings.ReplaceAll(value.Text.Value, "$$", "$"))
	value.Text = halved.Text()
	return value
}

// Variable returns the value of a name written at pos. Every value that enters a Compose file passes through here.
func (in *Interpolator) Variable(name string, pos source.Pos) Value {
	value := in.lookup(name, pos.File != nil && pos.File.Deployment)
	// A variable in .env is not noted yet. The resulting value stays marked as withheld, and is noted if a Compose file uses it.
	if in.dotEnvRead {
		in.Withheld.Add(value.Text, pos)
	}
	return value
}

// Node returns n with its text values interpolated. A value that fails is Unknown.
// What does not change is shared with n, which is at the given key path.
func (in *Interpolator) Node(n *syntax.Node, path ...string) *syntax.Node {
	in.path = append(in.path[:0], path...)
	return in.node(n)
}

func (in *Interpolator) node(n *syntax.Node) *syntax.Node {
	switch {
	case n == nil || n.Tag == syntax.Reset:
		return n
	case n.Kind == syntax.List || n.Kind == syntax.Map:
		return in.children(n)
	case n.IsBase60():
		in.refuse(finding.ComposeAmbiguous, n.Pos, "is unquoted digits and colons, which Gym reads as one base-60 number").
			Fix("put it in quotes")
		return &syntax.Node{Pos: n.Pos, Tag: n.Tag}
	case n.Kind != syntax.String || !strings.Contains(n.Text.Value, "$"):
		return n
	}
	changed := *n
	value := in.text(n.Text.Value, n.Pos)
	changed.Text = value.Text
	if value.Unknown {
		changed.Kind = syntax.Unknown
	}
	return &changed
}

func (in *Interpolator) children(n *syntax.Node) *syntax.Node {
	result, depth := n, len(in.path)
	own := func() *syntax.Node {
		if result == n {
			changed := *n
			changed.Items, changed.Pairs = slices.Clone(n.Items), slices.Clone(n.Pairs)
			result = &changed
		}
		return result
	}
	for i, item := range n.Items {
		in.path = append(in.path[:depth], strconv.Itoa(i))
		if value := in.node(item); value != item {
			own().Items[i] = value
		}
	}
	for i, pair := range n.Pairs {
		in.path = append(in.path[:depth], pair.Key)
		if value := in.node(pair.Value); value != pair.Value {
			own().Pairs[i].Value = value
		}
	}
	in.path = in.path[:depth]
	return result
}

// maxFaults bounds the findings of each kind, as one value can hold a million references.
const maxFaults = 1000

// fault is what is wrong with a value, under whichever key path an alias repeats it.
type fault struct {
	pos  source.Pos
	what string
}

// refuse reports a fault of the value being interpolated, which it names by its key path.
func (in *Interpolator) refuse(rule *finding.Rule, pos source.Pos, format string, args ...any) *finding.Finding {
	found := fault{pos, display.Sprintf(format, args...)}
	if in.refused[found] || len(in.refused) == maxFaults {
		return &finding.Finding{}
	}
	if in.refused == nil {
		in.refused = map[fault]bool{}
	}
	in.refused[found] = true
	f := in.Findings.Add(rule, pos, "%s %s", keyPath(in.path...), display.Whole(found.what))
	if len(in.path) > 1 && in.path[0] == "services" {
		f.For(in.path[1])
	}
	return f
}

// keyPath joins keys for a message. A key can be megabytes long, and lead to thousands of faults.
func keyPath(keys ...string) string {
	const enough = 400
	var joined []byte
	for i, key := range keys {
		if i > 0 {
			joined = append(joined, '.')
		}
		joined = append(joined, key[:min(len(key), max(enough-len(joined), 0))]...)
	}
	return string(joined)
}

// spend counts bytes that a variable or an env file puts in, and reports whether they are within the limit.
func (in *Interpolator) spend(bytes int, pos source.Pos) bool {
	if in.written > syntax.MaxBytes {
		return false
	}
	in.written += bytes
	if in.written > syntax.MaxBytes {
		in.Findings.AddParseError(finding.InputLimit, syntax.TooLarge(pos))
	}
	return in.written <= syntax.MaxBytes
}

func (in *Interpolator) text(template string, pos source.Pos) Value {
	e := expansion{Interpolator: in, pos: pos}
	e.expand(template, 0)
	text := e.out.Text()
	for _, at := range e.loneDollars {
		if rest := text.Value[at+1:]; !e.failed && (strings.HasPrefix(rest, "{") || nameAt(rest) != "") {
			e.syntax("holds a new reference once its variables are put in")
		}
	}
	if e.provisional {
		if in.Provisional == nil {
			in.Provisional = map[source.Pos]bool{}
		}
		in.Provisional[pos] = true
	}
	if e.failed {
		return Value{Unknown: true}
	}
	return Known(text)
}

// expansion is the interpolation of one value.
type expansion struct {
	*Interpolator
	pos                 source.Pos
	out                 masked.Builder
	loneDollars         []int
	failed, provisional bool
}

func nameAt(text string) string {
	end := 0
	for ; end < len(text); end++ {
		if c := text[end]; c != '_' && (c|0x20 < 'a' || c|0x20 > 'z') && (end == 0 || c < '0' || c > '9') {
			break
		}
	}
	return text[:end]
}

func (e *expansion) expand(template string, depth int) {
	if depth > syntax.MaxDepth {
		e.failed = true
		e.refuse(finding.InputLimit, e.pos, "nests variables deeper than the limit of %d", syntax.MaxDepth).
			Fix("use fewer levels of defaults")
		return
	}
	for more := true; more; {
		var literal string
		literal, template, more = strings.Cut(template, "$")
		e.out.WriteString(literal)
		switch name := nameAt(template); {
		case !more:
		case name != "":
			e.reference(name, "", "", depth)
			template = template[len(name):]
		case strings.HasPrefix(template, "$"):
			e.write(masked.Plain("$"))
			if e.KeepEscapes {
				e.out.WriteString("$")
			}
			template = template[1:]
		case strings.HasPrefix(template, "{"):
			template, more = e.braced(template[1:], depth)
		default:
			e.loneDollars = append(e.loneDollars, e.out.Len())
			e.out.WriteString("$")
		}
	}
}

// braced expands the reference that starts text, after its "${", and returns what follows it.
func (e *expansion) braced(text string, depth int) (rest string, ok bool) {
	end := closingBrace(text)
	if end < 0 {
		e.syntax("has a ${ that is never closed")
		return "", false
	}
	name := nameAt(text[:end])
	tail := text[len(name):end]
	operator := tail[:min(len(tail), 1)]
	if operator == ":" {
		operator = tail[:min(len(tail), 2)]
	}
	switch {
	case name == "":
		e.syntax("has a ${...} that does not start with a variable's name")
	case operator != "" && !strings.ContainsAny(operator[len(operator)-1:], "-?+"):
		e.syntax("applies an operator to %s that is not one of :- - :? ? :+ +", name)
	default:
		e.reference(name, operator, tail[len(operator):], depth)
		return text[end+1:], true
	}
	return "", false
}

// closingBrace counts nested references but not bare braces, as Gym does.
func closingBrace(text string) int {
	for i, open := 0, 1; i < len(text); i++ {
		switch {
		case strings.HasPrefix(text[i:], "$$"):
			i++
		case strings.HasPrefix(text[i:], "${"):
			open++
		case text[i] == '}':
			open--
			if open == 0 {
				return i
			}
		}
	}
	return -1
}

func (e *expansion) syntax(format string, args ...any) {
	e.failed = true
	e.refuse(finding.VariableSyntax, e.pos, format, args...).
		Fix("write ${NAME} or ${NAME:-default}; for a dollar that the sandbox's shell should see, write $$")
}

func (e *expansion) reference(name, operator, argument string, depth int) {
	value := e.Variable(name, e.pos)
	e.provisional = e.provisional || value.Provisional
	present := value.Set && (value.Text.Value != "" || !strings.HasPrefix(operator, ":") || value.Provisional)
	operator = strings.TrimPrefix(operator, ":")
	switch {
	case value.Unknown:
		e.failed = true
	case operator == "+" && present, operator == "-" && !present:
		e.out.Consult(value.Text)
		e.expand(argument, depth+1)
	case operator == "+":
		e.out.Consult(value.Text)
	case present:
		e.write(value.Text)
	case operator == "?":
		e.failed = true
		if !e.dotEnvRead {
			argument = "" // it is part of an env file's line
		}
		e.refuse(finding.VariableRequired, e.pos,
			"requires the variable %s, which is unset or empty%s", name, strings.TrimSuffix(": "+argument, ": ")).
			Fix("%s", HowToSet(name, "export "+name+" for prepare and for the server; compose_variables do not count here"))
	default:
		e.provisional = true
		e.reportUnset(name)
	}
}

func (e *expansion) write(text masked.Text) {
	if !e.spend(len(text.Value), e.pos) {
		e.failed = true
		return
	}
	e.out.Write(text)
}

func (e *expansion) reportUnset(name string) {
	if _, supplied := e.view.Server[name]; supplied {
		return
	}
	if e.dotEnvRead && e.FirstUnset == nil {
		e.FirstUnset = new(e.pos)
	}
	// A variable that is unset in .env does not stop the server. It gets its own key, so that its finding does not hide a
	// later use of the same name that does.
	key := name + strconv.FormatBool(e.sources.process.IsServers && e.dotEnvRead)
	if e.unset[key] || e.unsetCount == maxFaults {
		return
	}
	if e.unset == nil {
		e.unset = map[string]bool{}
	}
	e.unset[key] = true
	e.unsetCount++
	rule, outcome := finding.VariableUnset, "the episode will fail unless the server has it"
	if !e.dotEnvRead {
		outcome = ".env reads it as empty"
	} else if !e.view.ForBuild && e.sources.process.IsServers {
		rule, outcome = finding.VariableUnsetAtSeed, "the server will refuse the episode"
	}
	e.Findings.Add(rule, e.pos, "the variable %s is not set, so %s", name, outcome).
		Fix("%s", HowToSet(name, display.Sprintf("export %s, add it to compose_variables, or give a default; if it is the sandbox's own variable, write $$%[1]s", name)))
}
