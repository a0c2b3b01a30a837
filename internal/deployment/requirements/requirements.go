// Package requirements writes the smallest deployment config that a dataset needs.
package requirements

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/gym-prepare/gym/internal/compose/group"
	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/plan"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/masked"
	"github.com/gym-prepare/gym/internal/wrap"
	"github.com/gym-prepare/gym/registry"
)

const placeholder = "CHANGE-ME"

// users is the tasks that need something.
type users struct {
	count int
	// first is the first by id, and last the one that was added last.
	first, last string
}

// add counts a task. It counts once however often it is added, as long as no other task comes between.
func (u *users) add(id string) {
	if id != u.last {
		u.count++
		u.last = id
	}
	if u.first == "" || id < u.first {
		u.first = id
	}
}

func (u *users) String() string {
	if u.count == 1 {
		return display.Printable("1 task: " + u.first)
	}
	return display.Printable(fmt.Sprintf("%d tasks, such as %s", u.count, u.first))
}

// setting is a node of the config: a value with its users, or a mapping.
type setting struct {
	users
	value, hint string
	below       map[string]*setting
}

// Needs collects what tasks need. It is safe for concurrent use.
type Needs struct {
	mutex sync.Mutex
	root  setting
	// The rest is only listed, in comments.
	capacity   capacity
	variables  map[string]*users
	registries map[string]*users
	// hidden holds the keys of settings whose real text comes from a process variable.
	hidden map[string]*users
}

// New returns an empty collection.
func New() *Needs {
	return &Needs{
		capacity:   capacity{gpuTasks: map[string][]string{}},
		variables:  map[string]*users{},
		registries: map[string]*users{},
		hidden:     map[string]*users{},
	}
}

func note(list map[string]*users, name, id string) {
	if list[name] == nil {
		list[name] = &users{}
	}
	list[name].add(id)
}

// set notes that a task needs the setting at path.
func (n *Needs) set(id, value, hint string, path ...string) {
	node := &n.root
	for _, key := range path {
		if node.below == nil {
			node.below = map[string]*setting{}
		}
		if node.below[key] == nil {
			node.below[key] = &setting{}
		}
		node = node.below[key]
	}
	node.value = value
	node.hint = hint
	node.add(id)
}

// Add takes in one task.
func (n *Needs) Add(t *plan.Planned) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	for _, need := range t.Needs {
		n.addNeed(t.ID, need)
	}
	if t.NeedsBuilds {
		n.set(t.ID, placeholder, "where built images are pushed, such as registry.example/team", "builds", "repository")
	}
	for _, want := range t.Wants {
		n.addRegistry(t.ID, want.Ref)
	}
	for _, build := range t.Builds {
		for _, base := range build.Bases {
			// A base that is no reference has no registry, and is its builder's to refuse.
			if ref, err := registry.ParseReference(base.Reference); err == nil {
				n.addRegistry(t.ID, ref)
			}
		}
	}
	if t.Episode != nil {
		n.capacity.add(t.Episode)
	}
	for _, name := range t.Asked {
		note(n.variables, name, t.ID)
	}
}

func (n *Needs) addRegistry(id string, ref registry.Reference) {
	note(n.registries, strings.Replace(ref.Host, "registry-1.docker.io", "docker.io", 1), id)
}

func (n *Needs) addNeed(id string, need group.Need) {
	path := append([]string{need.Block.Name, deployment.OpenSandbox}, strings.Split(string(need.Setting), ".")...)
	keyed := func(key masked.Text, value, hint string, path ...string) {
		if key.HasHidden() {
			note(n.hidden, need.Path()+": "+key.String(), id)
		} else {
			n.set(id, value, hint, append(path, key.Value)...)
		}
	}
	switch need.Setting {
	case group.Networking, group.Loopback:
		n.set(id, "true", "", path...)
	case group.BackgroundExec:
		if !need.Block.BackgroundExec { // --sandbox opensandbox sets it
			n.set(id, "true", "", path...)
		}
	case group.ShmKey:
		n.set(id, placeholder, "the label by which the cluster sizes /dev/shm", path...)
	case group.Probe:
		keyed(need.Key, placeholder, "a command that succeeds only with this capability", path...)
	case group.Storage:
		n.set(id, "/"+placeholder, "a folder that every node mounts", path...)
	case group.VolumeSource:
		keyed(need.Key, placeholder, "a path below host_path", need.Block.Name, string(need.Setting))
		need.Setting = group.Storage
		n.addNeed(id, need)
	}
}

// YAML returns the config, with a comment on each setting.
func (n *Needs) YAML(dataset string) string {
	var out, settings strings.Builder
	n.root.write(&settings, "")
	comment(&out, "What "+dataset+" needs of a deployment. Pass this file as --config.")
	if strings.Contains(settings.String(), placeholder) {
		comment(&out, "Only you know the values marked "+placeholder+
			". They validate with a warning, and keep their tasks out of an evaluation.")
	}
	switch {
	case len(n.capacity.gpuTasks) > 0:
		comment(&out, "It needs a cluster with GPUs; see below.")
	case settings.Len() == 0 && len(n.hidden) == 0:
		comment(&out, "It needs no setting.")
	}
	out.WriteString(cmp.Or(settings.String(), "{}\n"))

	list(&out, "Keys that come from a variable, and that you must add under their real text:", n.hidden)
	list(&out, "Variables that tasks look for in the process environment. "+
		"Export the same for prepare and the server:", n.variables)
	list(&out, "Registries that tasks pull from or build on. "+
		"A private one needs a login under sandbox.opensandbox.images.auth:", n.registries)
	n.capacity.write(&out)
	return out.String()
}

// maxSimpleKey is under the 1,024 characters that YAML allows a key without "?".
const maxSimpleKey = 1000

func (s *setting) write(out *strings.Builder, indent string) {
	for _, key := range slices.Sorted(maps.Keys(s.below)) {
		spelt := syntax.Scalar(key)
		if len(spelt) > maxSimpleKey {
			spelt = "? " + spelt + "\n" + indent
		}
		node := s.below[key]
		if node.below != nil {
			fmt.Fprintf(out, "%s%s:\n", indent, spelt)
			node.write(out, indent+"  ")
			continue
		}
		remark := node.String()
		if node.hint != "" {
			remark = node.hint + "; " + remark
		}
		fmt.Fprintf(out, "%s%s: %s  # %s\n", indent, spelt, node.value, remark)
	}
}

func list(out *strings.Builder, title string, entries map[string]*users) {
	if len(entries) > 0 {
		heading(out, title)
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		item(out, name+" ("+entries[name].String()+")")
	}
}

// commentWidth is fixed, as the output is a file and must not depend on the terminal.
const commentWidth = 80

// comment writes text, which may come from the dataset, as comment lines.
func comment(out *strings.Builder, text string) {
	out.WriteString(wrap.Line("# "+display.Printable(text), commentWidth, "# ") + "\n")
}

// heading starts a new block of comments.
func heading(out *strings.Builder, text string) {
	out.WriteString("\n")
	comment(out, text)
}

// item writes an entry of a list below a heading.
func item(out *strings.Builder, text string) {
	out.WriteString(wrap.Line("#   "+display.Printable(text), commentWidth, "#     ") + "\n")
}
