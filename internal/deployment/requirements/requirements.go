// Package requirements writes the smallest deployment config that a dataset needs.
package requirements

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/gym-prepare/gym/internal/compose/group"
	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/pipeline"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/masked"
)

const placeholder = "CHANGE-ME"

// users is the tasks that need something.
type users struct {
	count       int
	first, last string
}

// add counts a task once, if its needs are added together.
func (u *users) add(id string) {
	if id != u.last {
		u.count, u.last = u.count+1, id
	}
	if u.first == "" || id < u.first {
		u.first = id
	}
}

func (u *users) String() string {
	if u.count == 1 {
		return finding.Printable("1 task: " + u.first)
	}
	return finding.Printable(fmt.Sprintf("%d tasks, such as %s", u.count, u.first))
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
	// variables and registries are only listed. So are hidden keys, whose text is a process value.
	variables, registries, hidden map[string]*users
}

// New returns an empty collection.
func New() *Needs {
	return &Needs{variables: map[string]*users{}, registries: map[string]*users{}, hidden: map[string]*users{}}
}

func note(list map[string]*users, name, id string) {
	if list[name] == nil {
		list[name] = &users{}
	}
	list[name].add(id)
}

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
	node.value, node.hint = value, hint
	node.add(id)
}

// Add takes in one task.
func (n *Needs) Add(t *pipeline.Planned) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	for _, need := range t.Needs {
		n.addNeed(t.ID, need)
	}
	if t.NeedsBuilds {
		n.set(t.ID, placeholder, "where built images are pushed, such as registry.example/team", "builds", "repository")
	}
	for _, want := range t.Wants {
		note(n.registries, strings.Replace(want.Ref.Host, "registry-1.docker.io", "docker.io", 1), t.ID)
	}
	for _, name := range t.Asked {
		note(n.variables, name, t.ID)
	}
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
	var out strings.Builder
	fmt.Fprintf(&out, "# What %s needs of a deployment. Pass this file as --config.\n", finding.Printable(dataset))
	var settings strings.Builder
	n.root.write(&settings, "")
	switch {
	case settings.Len() == 0:
		out.WriteString("# It needs no setting.\n{}\n")
	case strings.Contains(settings.String(), placeholder):
		out.WriteString("# Only you know the values marked " + placeholder + ". They validate with a warning, and keep their tasks out of an evaluation.\n")
	}
	out.WriteString(settings.String())
	list(&out, "Keys that come from a variable, and that you must add under their real text:", n.hidden)
	list(&out, "Variables that tasks look for in the process environment. Export the same for prepare and the server:", n.variables)
	list(&out, "Registries that tasks use. A private one needs a login under sandbox.opensandbox.images.auth:", n.registries)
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
		if node := s.below[key]; node.below != nil {
			fmt.Fprintf(out, "%s%s:\n", indent, spelt)
			node.write(out, indent+"  ")
		} else {
			fmt.Fprintf(out, "%s%s: %s  # %s\n", indent, spelt, node.value, strings.TrimPrefix(node.hint+"; "+node.String(), "; "))
		}
	}
}

func list(out *strings.Builder, title string, entries map[string]*users) {
	if len(entries) > 0 {
		fmt.Fprintf(out, "\n# %s\n", title)
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		fmt.Fprintf(out, "#   %s (%s)\n", finding.Printable(name), entries[name])
	}
}
