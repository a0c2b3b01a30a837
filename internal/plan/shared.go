// Package plan takes one task from its files to its episode. Load, Check and Plan each make a new
// value from the one before. Between the last two, the driver gets the task's Images.
package plan

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/published"
	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/glob"
	"github.com/gym-prepare/gym/internal/image/build"
	"github.com/gym-prepare/gym/internal/mode"
	"github.com/gym-prepare/gym/internal/prompt"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/registry"
)

// Inputs is what every task of a run is checked against.
type Inputs struct {
	Mode       mode.Mode
	Dataset    *dataset.Dataset
	Deployment *deployment.Deployment
	// Images and Builds are the two records, as they stood when the run began.
	Images registry.Record
	Builds *build.Record
	// Env is the process environment, and EnvAllow the values of --env-allow.
	Env      environ.Env
	EnvAllow glob.Set
	// Tries is set if the run starts sandboxes.
	Tries  bool
	Policy finding.Policy
}

// Shared is the Inputs, with what is worked out from them once for all tasks. It is safe for concurrent use.
type Shared struct {
	Inputs
	// Findings concern the whole run.
	Findings finding.List

	process  compose.Process
	overlays []*compose.Overlay
	// prompt is nil if there is no prompt template.
	prompt *prompt.Template
	// server holds compose_variables.
	server    map[string]compose.Value
	published *published.Published
	schema    compose.Schema
	// references maps the valid image names seen so far to their registry.Reference.
	// Docker's grammar is slow, and tasks share names.
	references sync.Map
}

// NewShared reads the job's overlay and prompt template, and the dataset's published digests. Its errors end the run.
func NewShared(inputs Inputs) (*Shared, error) {
	s := &Shared{Inputs: inputs, Findings: slices.Clone(inputs.Deployment.Findings)}
	if err := s.readVariables(); err != nil {
		return nil, err
	}
	if err := s.readOverlays(); err != nil {
		return nil, err
	}
	if err := s.readPrompt(); err != nil {
		return nil, err
	}
	s.published = published.Read(s.Dataset)
	s.Findings = append(s.Findings, s.published.Findings...)
	return s, nil
}

// readVariables settles what tasks see of the process environment, and of compose_variables.
func (s *Shared) readVariables() error {
	s.process = compose.Process{Env: s.Env, Allow: s.EnvAllow, Configured: map[string]bool{}, IsServers: s.Mode.KnowsServerEnv()}
	for _, name := range s.Deployment.Offered {
		s.process.Configured[name] = true
	}
	s.server = map[string]compose.Value{}
	for _, name := range slices.Sorted(maps.Keys(s.Deployment.Variables)) {
		variable := s.Deployment.Variables[name]
		s.server[name] = compose.Value{Text: variable.Value, Set: true, Provisional: variable.Unresolved != nil}
		if variable.Unresolved == nil {
			continue
		}
		if s.Mode.KnowsServerEnv() {
			return variable.Unresolved.Fatal()
		}
		s.Findings = append(s.Findings, variable.Unresolved.WithSeverity(finding.Warning))
	}
	return nil
}

// readOverlays parses the job's overlay files. One that the user has named offers its variables.
func (s *Shared) readOverlays() error {
	for _, path := range s.Deployment.Overlay.Files {
		isUsers := s.Deployment.Overlay.NamedByUser(path)
		overlay := compose.LoadOverlay(path, !isUsers)
		s.overlays = append(s.overlays, overlay)
		for _, name := range overlay.Variables() {
			if isUsers {
				s.process.Configured[name] = true
			} else if s.Env[name] != "" {
				if err := s.Deployment.CheckOverlayVariable(path, name); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (s *Shared) readPrompt() error {
	name := s.Deployment.Overlay.PromptTemplate
	if name == "" {
		return nil
	}
	template, failure := prompt.Load(name)
	if failure != nil {
		return failure.Fatal()
	}
	s.prompt = template
	if template.Warning != nil {
		s.Findings = append(s.Findings, template.Warning)
	}
	return nil
}

// Weigh gives a task's findings the severity that they have in this run. The empty id stands for the run as a whole.
func (s *Shared) Weigh(task string, findings finding.List) finding.List {
	weighed := slices.Clone(findings)
	for i, f := range weighed {
		if f.Rule == finding.ConfigPlaceholder && task != "" && (s.Mode.Purpose == mode.Evaluate || s.Mode.Purpose == mode.Export) {
			raised := *f
			weighed[i] = raised.WithSeverity(finding.Error)
		}
	}
	return s.Policy.Apply(task, weighed)
}

// recorded returns an image's entry if the record has a current one, and else nil.
func (s *Shared) recorded(key string) *registry.Image {
	recorded := s.Images[key]
	if !recorded.Current(s.Deployment.Platform) {
		return nil
	}
	return &recorded
}

// reference parses an image's name, or says why no registry may be asked for it.
func (s *Shared) reference(name *syntax.Node) (registry.Reference, *finding.Finding) {
	if refusal := gateImageName(name); refusal != nil {
		return registry.Reference{}, refusal
	}
	ref, err := s.ParseReference(name.Value())
	if err != nil {
		return ref, finding.New(finding.ImageReference, name.Pos, "%q is not an image reference: %v", name, err).
			Fix("no registry can hold this name; write the one that the image was pushed under, as [HOST/]REPOSITORY[:TAG][@DIGEST]")
	}
	return ref, nil
}

// ParseReference is registry.ParseReference, which parses each valid name only once in a run.
func (s *Shared) ParseReference(name string) (registry.Reference, error) {
	if known, ok := s.references.Load(name); ok {
		return known.(registry.Reference), nil
	}
	// The copy lets the file that holds the name be freed.
	name = strings.Clone(name)
	ref, err := registry.ParseReference(name)
	if err == nil {
		s.references.Store(name, ref)
	}
	return ref, err
}
