// Package compose turns a task's Compose file into the document that Gym
// plans from: interpolated, merged with the job's overlay, env files inlined.
package compose

import (
	"path"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

const (
	// Main is the agent's service.
	Main = episode.Main
	// Dir is the folder of the Compose file, where its relative paths start.
	Dir = "environment"
	// FileName is the one name that both Gym and Harbor read.
	FileName = "docker-compose.yaml"
)

// FallbackNames lists the names that Gym tries after FileName, in order.
func FallbackNames() []string { return []string{"docker-compose.yml", "compose.yaml", "compose.yml"} }

// File is a parsed Compose file.
type File struct {
	// YAML is nil if the file cannot be read, which is reported.
	*syntax.YAML
	// Path leads to it from the task.
	Path string
}

// Load parses the Compose file that Gym would read, and adds its faults to findings. It returns nil if the task has none.
func Load(t *dataset.Task, findings *finding.List) *File {
	for _, name := range append([]string{FileName}, FallbackNames()...) {
		rel := Dir + "/" + name
		switch target := t.Folder.Resolve(rel); {
		case target.Kind == taskfs.Missing && target.IsLink:
			return &File{Path: rel} // hashing reports the link
		case target.Kind != taskfs.Missing && target.Kind != taskfs.Dir:
			return Parse(dataset.ReadText(t.Folder, rel, t.Name(rel), finding.ComposeInvalid, findings), rel, findings)
		}
	}
	return nil
}

// Parse reads text, which may be nil, as the Compose file at rel.
func Parse(text *source.File, rel string, findings *finding.List) *File {
	file := &File{Path: rel}
	if text == nil {
		return file
	}
	parsed, err := syntax.ParseYAML(text, false)
	switch {
	case err != nil:
		findings.AddParseError(finding.ComposeInvalid, err)
	case parsed.Root.IsNull():
		findings.Add(finding.ComposeInvalid, source.Pos{File: text}, "the file is empty, so it has no services").
			Fix("add services, or delete the file")
	case !parsed.Root.Is(syntax.Map):
		findings.Add(finding.ComposeInvalid, parsed.Root.Pos, "the file is %s, not a mapping", parsed.Root.Type()).
			Fix(`start it with "services:"`)
	default:
		file.YAML = parsed
		parsed.AllowComposeQuotes()
	}
	return file
}

// Buildable reports whether Gym looks for build sections in the file.
func (f *File) Buildable() bool { return f != nil && f.YAML != nil && path.Base(f.Path) == FileName }

// Overlay is a file of compose_overlay, parsed once for all tasks.
type Overlay struct {
	// root is nil for an empty file, and for one with findings.
	root     *syntax.Node
	findings finding.List
}

// LoadOverlay parses the overlay file at name. Its faults become findings of every task.
// foreign is set for a file that may have come with the dataset, and so offers no variable.
func LoadOverlay(name string, foreign bool) *Overlay {
	overlay := &Overlay{}
	text, err := source.Read(name, name)
	if err != nil {
		overlay.findings.AddReadError(finding.OverlayFile, name, err).Pos.File.Deployment = true
		return overlay
	}
	text.Deployment = true
	text.Foreign = foreign
	parsed, parseErr := syntax.ParseYAML(text, true)
	switch {
	case parseErr != nil:
		overlay.findings.AddParseError(finding.OverlayFile, parseErr)
	case parsed.Root.IsNull():
	case !parsed.Root.Is(syntax.Map):
		overlay.findings.Add(finding.OverlayFile, parsed.Root.Pos, "the overlay file is %s, not a mapping", parsed.Root.Type()).
			Fix(`start it with "services:"`)
	default:
		parsed.AllowComposeQuotes()
		overlay.root = withoutExtensions(parsed.Root)
	}
	return overlay
}

// variableReference captures the name in $NAME or ${NAME. It also matches $$, so that $$NAME captures nothing.
var variableReference = lazyregexp.New(`\$\$|\$\{?([A-Za-z_]\w*)`)

// Variables returns the names of the variables that the overlay takes, perhaps more than once.
func (o *Overlay) Variables() (names []string) {
	if o.root == nil {
		return nil
	}
	o.root.Walk(func(n *syntax.Node) {
		for _, match := range variableReference.FindAllStringSubmatch(n.Value(), -1) {
			if match[1] != "" {
				names = append(names, match[1])
			}
		}
	})
	for _, service := range o.root.Get("services").Entries() {
		for _, variable := range Assignments(service.Value.Get("environment")).Entries() {
			if variable.Value.IsNull() && variable.Value.Tag != syntax.Reset {
				names = append(names, variable.Key)
			}
		}
	}
	return names
}
