package compose

import (
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/dotenv"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// portability finds where Docker Compose, and so Harbor, would reject a task's
// file or read it differently from Gym.
type portability struct {
	schema *Schema
	// refused holds the places of errors. A field with one gets no warning besides.
	refused  map[source.Pos]bool
	findings finding.List
	service  string
}

// Portability compares the two readings of the task's own file, apart from the fields that have errors.
func (d *Document) Portability(file *File, schema *Schema, errors finding.List) finding.List {
	if d.Own == nil || d.Root == nil {
		return nil
	}
	p := portability{schema: schema, refused: map[source.Pos]bool{}}
	for pos := range d.Provisional {
		p.refused[pos] = true
	}
	for _, f := range errors {
		if f.Severity == finding.Error && f.Rule.Owner == finding.Task {
			p.refused[f.Pos] = true
		}
	}
	for _, pair := range file.Repeated {
		p.warn(pair.Pos, "the key %q is written twice: Gym takes the last, and Docker Compose rejects the file", pair.Key).
			Fix("keep one")
	}
	for _, pair := range file.Retyped {
		p.warn(pair.Pos, "Gym reads the unquoted key %s as %s", pair.Value.Raw, pair.Key).Fix("put the key in quotes")
	}
	for _, section := range []string{"services", "networks", "volumes"} {
		for _, entry := range d.Own.Get(section).Entries() {
			p.service = ""
			if section == "services" {
				p.service = entry.Key
				p.compareLimits(entry.Value)
			}
			for _, field := range entry.Value.Entries() {
				p.checkField(section, entry.Key, field)
			}
		}
	}
	return p.findings
}

func (p *portability) warn(pos source.Pos, format string, args ...any) *finding.Finding {
	return p.findings.Add(finding.ComposePortability, pos, format, args...).For(p.service)
}

func (p *portability) isRefused(field syntax.Pair) bool {
	return p.refused[field.Pos] || field.Value.Any(func(n *syntax.Node) bool {
		return n.Kind == syntax.Unknown || p.refused[n.Pos] || slices.ContainsFunc(n.Pairs, func(pair syntax.Pair) bool { return p.refused[pair.Pos] })
	})
}

func (p *portability) checkField(section, owner string, field syntax.Pair) {
	if p.isRefused(field) {
		return
	}
	name := func() string { return keyPath(section, owner, field.Key) }
	field.Value.Walk(func(n *syntax.Node) { p.checkValue(name, field.Key, n) })
	if section != "services" {
		p.checkRetyped(name, field)
	}
	for _, fault := range p.schema.violations(section, field.Key, field.Value) {
		p.warn(faultPos(field, fault.path), "Docker Compose would reject the file: %s %s", keyPath(append([]string{section, owner}, fault.path...)...), fault.what).
			Fix("%s", schemaFix(fault))
	}
}

// faultPos returns the position of the deepest value on a key path whose first key is the field's.
func faultPos(field syntax.Pair, path []string) source.Pos {
	node := field.Value
	for _, key := range path[min(1, len(path)):] {
		if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(node.Items) {
			node = node.Items[i]
		} else if next := node.Get(key); next != nil {
			node = next
		}
	}
	return node.Pos
}

func schemaFix(fault violation) string {
	wantsText := slices.Equal(fault.wantedTypes, []string{"string"})
	switch {
	case slices.Equal(fault.path, []string{"restart"}):
		return `write restart: "no", or another policy as text`
	case wantsText && len(fault.path) > 1 && fault.path[0] == "healthcheck":
		return "give the duration a unit, as in 30s"
	case wantsText:
		return "write it as quoted text"
	case slices.Contains(fault.keys, "condition"):
		return "add condition: service_started"
	case slices.Contains(fault.keys, "type"):
		return "add type: volume"
	case slices.Contains(fault.keys, "gpus"):
		return "write devices: [{capabilities: [gpu], count: N}]"
	}
	return "spell it as the Compose specification does; docker compose config shows when it is right"
}

var (
	bracesInDefault = lazyregexp.New(`\$\{\w+:?[-+?][^{}$]*\{[^}]*\}[^}]*\}`)
	driveLetter     = lazyregexp.New(`^[A-Za-z]:/`)
)

func (p *portability) checkValue(name func() string, field string, n *syntax.Node) {
	switch {
	case isWordBoolean(n) && (field == "environment" || field == "labels" || field == "build" || field == "post_start"):
		p.warn(n.Pos, "%s has an unquoted yes, no, on or off, which Gym reads as true or false and Docker Compose as text", name()).
			Fix("put it in quotes")
	case isNewerNumber(n):
		p.warn(n.Pos, "%s has an unquoted value that Gym reads as text and Docker Compose as a number", name()).
			Fix("put it in quotes")
	case strings.Count(n.Raw, "{") > 1 && bracesInDefault.MatchString(n.Raw):
		p.warn(n.Pos, "%s has braces inside ${...}: Gym ends the reference at the first }, and Docker Compose at the matching one", name()).
			Fix("move the default to .env")
	case field == "volumes" && n.Is(syntax.String) && driveLetter.MatchString(n.Value()):
		p.warn(n.Pos, "%s mounts a volume with a one-letter name, which Docker Compose reads as a Windows drive", name()).
			Fix("give the volume a longer name")
	case field == "deploy" && n.Get("capabilities") != nil && n.Get("count") == nil && n.Get("device_ids") == nil:
		p.warn(n.Pos, "%s reserves a device without a count: Gym takes 1 GPU, and Docker Compose all", name()).Fix("add count: 1")
	case field == "volumes" || field == "depends_on" || field == "env_file":
		for _, pair := range n.Pairs {
			p.checkRetyped(name, pair)
		}
	}
}

func (p *portability) checkRetyped(name func() string, pair syntax.Pair) {
	if slices.Contains([]string{"external", "read_only", "required", "nocopy"}, pair.Key) && pair.Value.Is(syntax.String) &&
		slices.Contains([]string{"false", "n", "no", "off"}, strings.ToLower(pair.Value.Value())) {
		p.warn(pair.Value.Pos, "in %s, %s is text, which Gym takes for true and Docker Compose for false", name(), pair.Key).
			Fix("write an unquoted true or false, with no variable")
	}
}

func (p *portability) compareLimits(service *syntax.Node) {
	limits := service.Get("deploy", "resources", "limits")
	for _, keys := range [][2]string{{"cpus", "cpus"}, {"mem_limit", "memory"}} {
		short, long := service.Get(keys[0]), limits.Get(keys[1])
		read := func(n *syntax.Node) (float64, bool) { return syntax.ParseNumber(n.Value()) }
		if keys[1] == "memory" {
			read = func(n *syntax.Node) (float64, bool) {
				bytes, ok := ParseSize(n)
				return float64(bytes), ok
			}
		}
		if short == nil || long == nil {
			continue
		}
		first, firstOK := read(short)
		if second, ok := read(long); ok && firstOK && first != second {
			p.warn(short.Pos, "service %q sets %s and another deploy.resources.limits.%s: Gym takes the latter, and Docker Compose rejects the file", p.service, keys[0], keys[1]).
				Fix("remove %s", keys[0])
		}
	}
}

// maxCompared bounds the env files given to compose-go, whose parser is not made for hostile input.
const maxCompared = 64 << 10

// compareWithCompose warns if Docker Compose would get other values from an env_file.
func (r *resolver) compareWithCompose(file *envFile) {
	if len(file.text.Text) > maxCompared {
		return
	}
	// Every variable gets a placeholder. The library would log the name of an unset one, or take its value from an earlier line.
	theirs, err := dotenv.ParseWithLookup(strings.NewReader(file.text.Text), func(string) (string, bool) { return "\x00", true })
	if err != nil { // its text quotes the file
		r.Findings.Add(finding.ComposePortability, source.Pos{File: file.text}, "Docker Compose would reject this env file").
			Fix("put values that hold $ or quotes in single quotes")
		return
	}
	seen := map[string]bool{}
	for _, entry := range slices.Backward(file.entries) {
		if !seen[entry.key] && theirs[entry.key] != entry.value {
			r.Findings.Add(finding.ComposePortability, entry.pos,
				"Gym takes the value of %s literally, and Docker Compose would expand or unescape it", entry.key).
				Fix("put it in single quotes, or move it to environment if it should be interpolated")
		}
		seen[entry.key] = true
	}
}
