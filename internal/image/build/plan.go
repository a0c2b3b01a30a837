// Package build works out which images a task needs built, checks those
// builds before any runs, drives the builders, and keeps built-images.json.
package build

import (
	"crypto/sha256"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/gym-prepare/gym/digest"
	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/masked"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// Verifier is the service name under which a separate verifier is built.
const Verifier = "verifier"

// VerifierDir is the folder that a separate verifier is built from.
const VerifierDir = "tests"

// Key identifies a build, which all tasks with that context share.
type Key struct{ Context, Service string }

// Build is one image to build.
type Build struct {
	// The Key's Context, and Name, are empty if the Request was Unnamed.
	Key
	// Name has the repository, if there is one, and no tag.
	Name string
	// Dir is the hashed folder: environment, or tests for a verifier.
	Dir string
	// Why says what calls for the build, and Pos where.
	Why string
	Pos source.Pos
	// Inputs is the inputs digest. Tree is the same without settings.
	Inputs, Tree string
	// Bases are the images that the build is sure to pull.
	Bases []Base

	// Values holds each setting and argument that draws on a variable. All of them reach the builder.
	Values []masked.Text

	// files tells the builds of one context from those of another, even if they are unnamed.
	files  [sha256.Size]byte
	taskID string
	folder *taskfs.Folder
	// file is the Dockerfile, unless the Compose file holds its text or it cannot be read.
	file    *source.File
	timeout time.Duration
	section
}

// Base is an image that a Dockerfile names in FROM or --from, with its variables put in. It may not be a valid reference.
type Base struct {
	Reference string
	Pos       source.Pos
}

// IsMain reports whether this is the task's own image.
func (b *Build) IsMain() bool { return b.Service == compose.Main }

// Location returns the build's context and Dockerfile as paths in the task's folder, and
// the stage that it builds. The Dockerfile is empty if the Compose file holds its text.
func (b *Build) Location() (context, dockerfile, target string) {
	return b.contextDir, b.dockerfile, b.target
}

// place returns the position of a line of the Dockerfile, or the build's own if that is not known.
func (b *Build) place(line int) source.Pos {
	if line == 0 || b.file == nil {
		return b.Pos
	}
	return source.Pos{File: b.file, Line: line, Column: 1}
}

// Subject names the image in a message.
func (b *Build) Subject() string {
	switch {
	case b.Dir == VerifierDir:
		return "the verifier's image"
	case b.IsMain():
		return "the task's image"
	}
	return display.Sprintf("the image of service %q", b.Service)
}

var notInName = lazyregexp.New(`[^a-z0-9._-]`)

// Name returns the name that Gym gives a service's image, or "" for a key with no context.
func Name(repository string, key Key) string {
	if key.Context == "" {
		return ""
	}
	name := "hb__" + key.Context
	if key.Service != compose.Main {
		name += "-" + notInName.ReplaceAllString(strings.ToLower(key.Service), "-")
	}
	return strings.TrimPrefix(repository+"/"+name, "/")
}

// Request says what to plan for one folder of a task.
type Request struct {
	Task *dataset.Task
	Dir  string
	// Services is the raw services mapping of the folder's docker-compose.yaml, or nil.
	Services *syntax.Node
	// MainWhy is set if the folder's own Dockerfile is built, and says why.
	MainWhy string
	MainPos source.Pos
	// Variables returns the variables of a build in which main has that name.
	Variables func(mainName string) *compose.Interpolator
	Timeout   time.Duration
	// Unnamed is set if nothing can ask for the images' names. The folder is then not hashed a second time for its context digest.
	Unnamed bool
}

// Built lists the services that Gym builds, by their names in the Compose file.
func (r Request) Built() []string {
	var names []string
	if r.MainWhy != "" {
		names = append(names, compose.Main)
	}
	for _, pair := range r.Services.Entries() {
		if r.Dir == compose.Dir && pair.Key != compose.Main && !pair.Value.Get("build").IsNull() {
			names = append(names, pair.Key)
		}
	}
	return names
}

// Planner checks builds without running any.
type Planner struct {
	Repository, Tool string
	// ComposeEnvFiles is set if the process has COMPOSE_ENV_FILES.
	ComposeEnvFiles bool

	// Builds holds the sound builds.
	Builds   []*Build
	Findings finding.List
	// Explained are the unreadable paths that a finding already covers.
	Explained []string
}

// Add plans the builds of one folder.
func (p *Planner) Add(r Request) {
	services := r.Built()
	if len(services) == 0 || r.Task.Folder.Kind(r.Dir) != taskfs.Dir { // if it is a link, hashing the task has reported that
		return
	}
	var contextDigest string
	var err error
	if !r.Unnamed {
		contextDigest, err = r.Task.Context(r.Dir)
	}
	var inputs digest.Inputs
	if err == nil {
		inputs, err = digest.ReadInputs(r.Task.Folder, r.Dir)
	}
	if err != nil {
		p.refuseUnreadable(r, err)
		return
	}
	p.checkFolder(r)
	// Even a verifier's MAIN_IMAGE_NAME is the name of a main, without "-verifier".
	mainName := Name(p.Repository, Key{contextDigest, compose.Main})
	variables := r.Variables(mainName)
	sound := map[string]*Build{}
	names := map[string]string{}
	for _, service := range services {
		b := r.newBuild(contextDigest, service)
		b.Name = Name(p.Repository, b.Key)
		b.Tree = inputs.Digest(nil)
		b.files = inputs.Files
		reader := sectionReader{Request: r, build: b, service: service, mainName: mainName, variables: variables, tool: p.Tool}
		if other, clash := names[b.Name]; clash {
			reader.refuse(finding.BuildInvalid, b.Pos, "would get the same image name as %q", other).Fix("rename one of the two services")
		}
		names[b.Name] = service
		if reader.read() {
			sound[service] = b
		}
		p.Findings = append(p.Findings, reader.findings...)
	}
	p.Findings = append(p.Findings, variables.Findings...)
	for _, service := range slices.Sorted(maps.Keys(sound)) {
		if p.digestInputs(sound, service, services, inputs, nil) {
			p.Builds = append(p.Builds, sound[service])
		}
	}
}

// newBuild begins the build of a service of the Compose file.
func (r Request) newBuild(digest, service string) *Build {
	b := &Build{
		Key: Key{digest, service}, Dir: r.Dir, Why: r.MainWhy, Pos: r.MainPos,
		taskID: r.Task.ID, folder: r.Task.Folder, timeout: r.Timeout,
	}
	switch {
	case r.Dir == VerifierDir:
		b.Service = Verifier
	case service != compose.Main:
		b.Why = "it has a build section"
		b.Pos = r.Services.Get(service).Pair("build").Pos
	}
	return b
}

func (p *Planner) refuseUnreadable(r Request, err error) {
	name := r.Dir
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		name = pathErr.Path
	}
	p.Explained = append(p.Explained, name)
	p.Findings.Add(finding.TaskUnreadable, r.Task.At(name), "%s %v, so its folder cannot be built", name, source.Cause(err)).
		Fix("let this user read it, or remove it")
}

func (p *Planner) checkFolder(r Request) {
	for _, name := range compose.FallbackNames() {
		if rel := path.Join(r.Dir, name); r.Task.Folder.Kind(rel) != taskfs.Missing {
			p.Findings.Add(finding.ComposeFileName, r.Task.At(rel), "Gym refuses to build a folder that holds %s", name).
				WithSeverity(finding.Error).Fix("rename it to %s, or remove it", compose.FileName)
		}
	}
	if p.ComposeEnvFiles {
		p.Findings.Add(finding.BuildInvalid, r.Task.At(r.Dir), "Gym refuses to build while COMPOSE_ENV_FILES is set").
			Fix("unset COMPOSE_ENV_FILES, and use %s/.env", r.Dir)
	}
}

// digestInputs sets a build's inputs digest, after those of the builds that it
// draws on. It reports false if one of them is unsound.
func (p *Planner) digestInputs(sound map[string]*Build, service string, built []string, inputs digest.Inputs, waiting []string) bool {
	b := sound[service]
	if b == nil || b.Inputs != "" {
		return b != nil
	}
	if slices.Contains(waiting, service) {
		p.Findings.Add(finding.BuildInvalid, b.Pos, "builds wait for each other through additional_contexts: %s -> %s",
			strings.Join(waiting, " -> "), service).
			For(service).Fix("remove one of these contexts")
		return false
	}
	for _, name := range slices.Sorted(maps.Keys(b.contexts)) {
		other := b.contexts[name]
		switch {
		case !slices.Contains(built, other):
			b.onlyCompose = display.Sprintf("it draws on %q, which is not built itself", other)
		case p.digestInputs(sound, other, built, inputs, append(waiting, service)):
			b.settings["dep:"+other] = sound[other].Inputs
		default:
			delete(sound, service)
			return false
		}
	}
	b.Inputs = inputs.Digest(b.settings)
	b.settings = nil
	return true
}
