package compose

import (
	"errors"
	"path"
	"strings"
	"syscall"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/masked"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// Assignments returns a list of NAME=value as a mapping, in which a bare name
// is null. Any other node comes back as it is.
func Assignments(n *syntax.Node) *syntax.Node {
	return listAsMap(n, func(item *syntax.Node) (masked.Text, *syntax.Node) {
		name, value, assigned := item.Text.Cut("=")
		if !assigned {
			return name, &syntax.Node{Kind: syntax.Null, Pos: item.Pos}
		}
		return name, textAt(item, value)
	})
}

func listAsMap(n *syntax.Node, split func(item *syntax.Node) (masked.Text, *syntax.Node)) *syntax.Node {
	if !n.Is(syntax.List) {
		return n
	}
	var entries syntax.Keyed
	for _, item := range n.Items {
		if item.IsScalar() {
			key, value := split(item)
			value.Tag = item.Tag
			entries.Set(syntax.KeyedBy(key, item.Pos, value))
		}
	}
	return &syntax.Node{Kind: syntax.Map, Tag: n.Tag, Pos: n.Pos, Pairs: entries.Pairs}
}

// filled gives a bare name its variable's value. It stays null if that is unset.
func (r *resolver) filled(pair syntax.Pair) syntax.Pair {
	// A name that came from a variable is not looked up: the result would print as ${NAME}, and so show that variable's value.
	if pair.Value.IsNull() && pair.Value.Tag != syntax.Reset && !pair.KeyText().HasHidden() {
		switch value := r.Variable(pair.Key, pair.Pos); {
		case value.Unknown, !r.spend(len(value.Text.Value), pair.Pos):
			pair.Value = &syntax.Node{Pos: pair.Pos}
		case value.Set:
			pair.Value = &syntax.Node{Kind: syntax.String, Pos: pair.Pos, Text: value.Text}
		}
	}
	return pair
}

// fillBareNames gives values to the names that an overlay's environment lists without one. It must
// run before the merge, since an overlay ranks the sources of variables differently from a task.
func (r *resolver) fillBareNames(_ string, service *syntax.Node) *syntax.Node {
	pair := service.Pair("environment")
	if !pair.Value.Is(syntax.List, syntax.Map) {
		return service
	}
	environment := Assignments(pair.Value).Without()
	for i, entry := range environment.Pairs {
		environment.Pairs[i] = r.filled(entry)
	}
	pair.Value = environment
	return service.With(pair)
}

// listEnvFiles gives env_file one spelling, a list of {path, required}, and
// refuses a task's path that leaves environment/.
func (r *resolver) listEnvFiles(name string, service *syntax.Node) *syntax.Node {
	pair := service.Pair("env_file")
	if pair.Value == nil || pair.Value.Tag == syntax.Reset {
		return service
	}
	written := []*syntax.Node{pair.Value}
	if pair.Value.Is(syntax.List) {
		written = pair.Value.Items
	}
	list := &syntax.Node{Kind: syntax.List, Tag: pair.Value.Tag, Pos: pair.Value.Pos}
	for _, entry := range written {
		if !entry.Is(syntax.Map) {
			entry = &syntax.Node{Kind: syntax.Map, Pos: entry.Pos, Pairs: []syntax.Pair{syntax.Entry("path", entry)}}
		}
		switch file := entry.Get("path"); {
		case file.Is(syntax.Unknown):
		case !file.Is(syntax.String) || file.Value() == "":
			r.Findings.Add(finding.EnvShape, entry.Pos, "service %q has an env_file entry without a path", name).For(name).
				Fix("write a path, or {path: FILE, required: false}")
		case !entry.Get("format").IsNull():
			r.Findings.Add(finding.EnvShape, entry.Pair("format").Pos,
				"service %q sets an env_file's format, which Gym refuses", name).
				For(name).
				Fix("remove format: Gym never interpolates an env_file")
		case r.mayRead(name, file):
			list.Items = append(list.Items, entry)
		}
	}
	pair.Value = list
	return service.With(pair)
}

// InTask returns a path of a Compose file as the task's folder resolves it.
func InTask(written string) string {
	if path.IsAbs(written) {
		return written
	}
	return Dir + "/" + written
}

// Unreachable says why Gym would not find the file that a path in a Compose file resolves to, and what to do. It returns "" if Gym would.
func Unreachable(written *syntax.Node, target taskfs.Target) (problem, fix string) {
	switch {
	case target.Outside:
	case target.ClimbsFromNothing:
		return `has a ".." after something that is not a folder`, "write the plain path"
	case strings.Contains(written.Value(), "$") && written.Value() != written.Raw:
		return `holds a "$", which Gym doubles before it looks for the file`, `rename the file so that its path has no "$"`
	}
	return "", ""
}

func (r *resolver) mayRead(service string, file *syntax.Node) bool {
	target := r.task.Folder.Resolve(InTask(file.Value()))
	_, inside := taskfs.Rel(Dir, target.Path)
	var problem string
	switch {
	case target.Outside && len(target.Links) > 0:
		problem = "leaves the task by a symlink"
	case file.Pos.File.IsUsers():
		return true
	case target.IsLink:
		problem = "is a symlink"
	case !inside:
		problem = "is outside environment/"
	case taskfs.Ignored(target.Path):
		problem = "has a name that the task's digest skips"
	default:
		return true
	}
	r.ExplainedLinks = append(r.ExplainedLinks, target.Links...)
	r.Findings.Add(finding.EnvFileOutside, file.Pos, "the env file %q of service %q %s", file, service, problem).For(service).
		Fix("keep it as a regular file under environment/, with a name such as app.env")
	return false
}

// inlineEnvironment folds env_file into environment, which becomes a mapping of text.
func (r *resolver) inlineEnvironment(name string, service *syntax.Node) *syntax.Node {
	written, files := service.Pair("environment"), service.Pair("env_file")
	if written.Value == nil && files.Value == nil {
		return service
	}
	var environment syntax.Keyed
	for _, entry := range files.Value.Elements() {
		for _, each := range r.readEnvFile(name, entry) {
			environment.Set(syntax.Pair{Key: each.key, Pos: each.pos, Value: &syntax.Node{Kind: syntax.String, Pos: each.pos, Text: masked.Hidden(each.key, each.value)}})
		}
	}
	if written.Value.IsScalar() {
		r.Findings.Add(finding.EnvShape, written.Value.Pos, "the environment of service %q is %s", name, written.Value.Type()).
			For(name).
			Fix("write a mapping of NAME: value, or a list of NAME=value")
	}
	for _, pair := range Assignments(written.Value).Entries() {
		pair = r.filled(pair)
		pair.Value = AsText(name, pair, &r.Findings)
		environment.Set(pair)
	}
	if written.Value == nil {
		written = syntax.Pair{Key: "environment", Pos: files.Pos}
	}
	written.Value = &syntax.Node{Kind: syntax.Map, Pos: written.Pos, Pairs: environment.Present()}
	if files.Value != nil {
		service = service.Without("env_file")
	}
	return service.With(written)
}

// AsText returns the value of a service's variable as the sandbox gets it, or nil for null.
// Gym passes a list or a mapping on in Python's notation, so it is refused unless that is what was written.
func AsText(service string, variable syntax.Pair, findings *finding.List) *syntax.Node {
	switch value := variable.Value; {
	case value.IsNull():
		return nil
	case value.Is(syntax.String, syntax.Unknown):
		return value
	case value.IsScalar():
		return textAt(value, value.Text)
	case hasOneNotation(value):
		return textAt(value, masked.Plain(string(value.JSON(true))))
	}
	findings.Add(finding.EnvShape, variable.Value.Pos,
		"service %q gives the variable %s %s, not text", service, variable.Name(), variable.Value.Type()).
		For(service).Fix("put the whole value in quotes")
	return &syntax.Node{Pos: variable.Value.Pos}
}

// hasOneNotation reports whether YAML, JSON and Python all write a value alike, as they do {} and [1].
func hasOneNotation(value *syntax.Node) bool {
	return !value.Any(func(n *syntax.Node) bool {
		return len(n.Pairs) > 0 || len(n.Items) > 1 || !n.Is(syntax.List, syntax.Map, syntax.Int, syntax.Float)
	})
}

func (r *resolver) readEnvFile(service string, entry *syntax.Node) []envEntry {
	file, required := entry.Get("path"), entry.Get("required")
	if !file.Is(syntax.String) {
		return nil
	}
	isRequired := required == nil || required.Truthy()
	target := r.task.Folder.Resolve(InTask(file.Value()))
	if problem, fix := Unreachable(file, target); problem != "" {
		if isRequired {
			r.Findings.Add(finding.EnvFileMissing, file.Pos, "the env file %q of service %q %s", file, service, problem).
				For(service).Fix("%s", fix)
		}
		return nil
	}
	parsed, read := r.envFiles[target.Path]
	if !read {
		parsed = r.parseEnvFile(target, file)
		if r.envFiles == nil {
			r.envFiles = map[string]*envFile{}
		}
		r.envFiles[target.Path] = parsed
	}
	if parsed == nil {
		if isRequired {
			r.Findings.Add(finding.EnvFileMissing, file.Pos,
				"the env file %q of service %q is missing, or is not a regular file", file, service).
				For(service).
				Fix("add it under environment/, or write {path: FILE, required: false}")
		}
		return nil
	}
	// A file counts against the limit once for each service that names it.
	before := r.inlined
	r.inlined += len(parsed.entries)
	if r.inlined > syntax.MaxNodes {
		if before <= syntax.MaxNodes {
			r.Findings.Add(finding.InputLimit, file.Pos, "the env files give more than the limit of 100,000 values").
				Fix("move bulk data to a file of its own")
		}
		return nil
	}
	if !r.spend(parsed.bytes, file.Pos) {
		return nil
	}
	return parsed.entries
}

// envFile is a parsed env_file. Its text is nil if it cannot be read.
type envFile struct {
	text    *source.File
	entries []envEntry
	bytes   int
}

// parseEnvFile returns nil if there is no such file.
func (r *resolver) parseEnvFile(target taskfs.Target, written *syntax.Node) *envFile {
	var text *source.File
	var err error
	name := r.task.Name(target.Path)
	switch {
	case target.Outside: // only an overlay's path gets here
		name = written.Text.Derive(target.Path).String()
		text, err = source.Read(target.Path, name)
		if taskfs.IsMissing(err) || errors.Is(err, source.ErrNotRegular) || errors.Is(err, syscall.ENOTDIR) {
			return nil
		} else if err == nil {
			text.Deployment = true
		}
	case target.Kind != taskfs.File:
		return nil
	default:
		text, err = r.task.Folder.Text(target.Path, name)
	}
	if err != nil {
		r.Findings.AddReadError(finding.EnvFileSyntax, name, err)
		return &envFile{}
	}
	before := len(r.Findings)
	parsed := &envFile{text: text, entries: parseEnv(text, &r.Findings)}
	for _, entry := range parsed.entries {
		parsed.bytes += len(entry.key) + len(entry.value)
	}
	if len(r.Findings) == before && !written.Pos.File.Deployment {
		r.compareWithCompose(parsed)
	}
	return parsed
}
