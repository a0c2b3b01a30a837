package fix

import (
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/plan"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// repair is a set of edits that fixes one or more findings.
type repair struct {
	edits []edit
	// within is the mapping or value that is changed. Two repairs of one are not made together.
	within source.Pos
}

// place is where a rule reports a fault.
type place struct {
	rule *finding.Rule
	pos  source.Pos
}

func placeOf(f *finding.Finding) place { return place{f.Rule, f.Pos} }

// finder offers a repair for each fault that could be there. Only those that
// match a finding are used, so it need not repeat the rules' conditions. It
// works on the file as written, so no variable's value can get into an edit.
type finder struct {
	editor
	repairs map[place]*repair
}

func findRepairs(t *plan.Checked) map[place]*repair {
	file := t.File.YAML
	f := finder{newEditor(file.Root), map[place]*repair{}}
	file.Root.Walk(func(n *syntax.Node) {
		if n.IsBase60() {
			f.offer(finding.ComposeAmbiguous, n.Pos, f.replace(n, syntax.Quote(n.Raw)), n.Pos)
		}
	})
	f.topLevel(file.Root)
	services := file.Root.Get("services").Entries()
	for _, service := range services {
		f.service(service)
	}
	mode := t.Own().Get("services", compose.Main, "network_mode")
	if len(services) == 1 && mode.Value() == "bridge" {
		f.offer(finding.NetworkMode, services[0].Value.Pos, f.remove(services[0], "network_mode"), mode.Pos)
	}
	return f.repairs
}

// offer registers edits as the repair of rule's findings at the given places.
func (f finder) offer(rule *finding.Rule, within source.Pos, edits []edit, at ...source.Pos) {
	if len(edits) == 0 {
		return
	}
	r := &repair{f.keepingComments(edits), within}
	for _, pos := range at {
		f.repairs[place{rule, pos}] = r
	}
}

// maxTopLevelKeys is more than people write. It bounds the removal, which compares each key with all.
const maxTopLevelKeys = 200

func (f finder) topLevel(root *syntax.Node) {
	var keys []string
	var places []source.Pos
	for _, pair := range root.Pairs {
		definesAnchorInUse := func(n *syntax.Node) bool { return n.Aliased && n.Pos.Line >= pair.Pos.Line }
		if isUnread(pair.Key) && !pair.Value.Any(definesAnchorInUse) {
			keys = append(keys, pair.Key)
			places = append(places, pair.Pos)
		}
	}
	if len(keys) > 0 && len(root.Pairs) < maxTopLevelKeys {
		f.offer(finding.ComposeUnknownKey, root.Pos, f.remove(syntax.Pair{Value: root}, keys...), places...)
	}
}

func (f finder) service(service syntax.Pair) {
	fields := service.Value
	name := fields.Pair("container_name")
	if name.Value.Is(syntax.String) && name.Value.Raw == service.Key {
		f.offer(finding.ServiceUnknownKey, fields.Pos, f.remove(service, "container_name"), name.Pos)
	}
	f.quoteItems(finding.ServiceCommand, fields.Get("command"))
	f.quoteItems(finding.ServiceCommand, fields.Get("entrypoint"))
	f.quoteItems(finding.HealthTest, fields.Get("healthcheck", "test"))
	test := fields.Get("healthcheck").Pair("test")
	if test.Value.Is(syntax.String) {
		f.offer(finding.HealthTest, test.Value.Pos, f.wrapInShell(test), test.Value.Pos)
	}
	labels := fields.Pair("labels")
	if labels.Value.Is(syntax.List) {
		f.offer(finding.ServiceLabels, labels.Value.Pos, f.labelsAsMapping(labels), labels.Pos)
	}
	for _, port := range fields.Get("ports").Elements() {
		f.port(port)
	}
	for _, field := range fields.Entries() {
		f.spellForDocker(field)
	}
}

func (f finder) quoteItems(rule *finding.Rule, list *syntax.Node) {
	for _, item := range list.Elements() {
		if !item.Is(syntax.String) {
			f.offer(rule, item.Pos, f.replace(item, syntax.Quote(item.Raw)), item.Pos)
		}
	}
}

func (f finder) wrapInShell(test syntax.Pair) []edit {
	start := f.offset(test.Value.Pos)
	end := f.end(test.Value)
	switch {
	case !f.isOwn(test.Value):
		return nil
	case test.Value.Style == syntax.Quoted:
		return []edit{{start, start, `["CMD-SHELL", `}, {end, end, "]"}}
	case test.Value.Style == syntax.Plain:
		return f.replace(test.Value, `["CMD-SHELL", `+syntax.Quote(test.Value.Raw)+"]")
	}
	// YAML lets a list's dashes align with its key, so the lines of the block text need no further indentation.
	item := "\n" + strings.Repeat(" ", test.Pos.Column-1) + "- "
	return []edit{{f.afterColon(test), start, item + "CMD-SHELL" + item}}
}

func (f finder) labelsAsMapping(labels syntax.Pair) []edit {
	list := labels.Value
	if !f.isOwn(list) {
		return nil
	}
	var edits []edit
	if list.Style == syntax.Flow {
		start := f.offset(list.Pos)
		end := f.end(list)
		edits = append(edits, edit{start, start + 1, "{"}, edit{end - 1, end, "}"})
	}
	for _, item := range list.Items {
		name, value, _ := strings.Cut(item.Raw, "=")
		entry := f.replace(item, syntax.Scalar(name)+": "+syntax.Quote(value))
		if entry == nil || strings.Contains(name, "$") { // keys are not interpolated
			return nil
		}
		if list.Style != syntax.Flow {
			// The entry takes the dash's place. A list may stand at its key's indentation, and a mapping may not.
			entry[0].start = f.cursor.Offset(item.Pos.Line, list.Pos.Column)
			if list.Pos.Column == labels.Pos.Column {
				entry[0].text = "  " + entry[0].text
			}
		}
		edits = append(edits, entry...)
	}
	return edits
}

func (f finder) port(port *syntax.Node) {
	if port.Is(syntax.Map) {
		var places []source.Pos
		for _, key := range []string{"published", "host_ip"} {
			if value := port.Get(key); value != nil {
				places = append(places, value.Pos)
			}
		}
		if len(places) > 0 && port.Get("target") != nil {
			f.offer(finding.PortPublished, port.Pos, f.remove(syntax.Pair{Value: port}, "published", "host_ip"), places...)
		}
		return
	}
	cut := lastColon(port.Raw)
	if cut < 0 {
		return
	}
	alone := syntax.Quote(port.Raw[cut+1:])
	if strings.HasPrefix(f.text[f.offset(port.Pos):], "'") && !strings.ContainsAny(alone, `'\`) {
		alone = "'" + port.Raw[cut+1:] + "'"
	}
	// Quoting 22:22 would only turn one fault into another.
	for _, rule := range []*finding.Rule{finding.PortPublished, finding.ComposeAmbiguous} {
		f.offer(rule, port.Pos, f.replace(port, alone), port.Pos)
	}
}

// lastColon returns the index of the last colon that is outside any ${...}, or -1.
func lastColon(text string) int {
	last := -1
	depth := 0
	for i, c := range text {
		switch {
		case c == '{':
			depth++
		case c == '}':
			depth--
		case c == ':' && depth == 0:
			last = i
		}
	}
	return last
}

// spellForDocker rewrites what Gym accepts and Docker Compose rejects, as Gym
// reads it. One repair takes all the faults of a field.
func (f finder) spellForDocker(field syntax.Pair) {
	var edits []edit
	var places []source.Pos
	add := func(at *syntax.Node, more []edit) {
		edits = append(edits, more...)
		places = append(places, at.Pos)
	}
	switch value := field.Value; {
	case field.Key == "restart" && value.Is(syntax.Bool) && value.Truthy():
		add(value, f.replace(value, "always"))
	case field.Key == "restart" && value.Is(syntax.Bool):
		add(value, f.replace(value, `"no"`))
	case field.Key == "user" && value.Is(syntax.Int) && !value.IsBase60():
		add(value, f.replace(value, syntax.Quote(value.Value())))
	case field.Key == "healthcheck":
		for _, pair := range value.Pairs {
			isDuration := slices.Contains([]string{"interval", "timeout", "start_period", "start_interval"}, pair.Key)
			if isDuration && pair.Value.Is(syntax.Int, syntax.Float) {
				add(pair.Value, f.replace(pair.Value, pair.Value.Value()+"s"))
			}
		}
	case field.Key == "depends_on":
		for _, pair := range value.Pairs {
			if pair.Value.Is(syntax.Map) && pair.Value.Get("condition") == nil {
				add(pair.Value, f.insert(pair.Value, "condition: service_started"))
			}
		}
	case field.Key == "volumes":
		for _, mount := range value.Items {
			if mount.Is(syntax.Map) && mount.Get("type") == nil {
				add(mount, f.insert(mount, "type: volume"))
			}
		}
	}
	f.offer(finding.ComposePortability, field.Pos, edits, places...)
}
