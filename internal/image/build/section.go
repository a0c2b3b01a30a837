package build

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/dataset/dockerfile"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/record"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/masked"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// section is what a builder takes from a build section. Its other keys never reach one.
type section struct {
	// contextDir and dockerfile are absolute, so that neither can be read as a flag or a URL.
	contextDir, dockerfile string
	inline, target         string
	// args are NAME=value.
	args []string
	// hidden holds the values that a log must not show.
	hidden []masked.Text
	// contexts maps an additional context to the service whose image it is.
	contexts map[string]string
	// onlyCompose says why none of our builders can make the image, if so.
	onlyCompose string
	// settings go into the inputs digest.
	settings map[string]string
}

func (s section) needsDocker() bool { return s.inline != "" || len(s.contexts) > 0 }

// sectionReader fills in a Build from its service's build section.
type sectionReader struct {
	Request
	build     *Build
	service   string
	variables *compose.Interpolator
	tool      string
	findings  finding.List
}

func (r *sectionReader) refuse(rule *finding.Rule, pos source.Pos, format string, args ...any) *finding.Finding {
	return r.findings.Add(rule, pos, "the build of %q "+format, slices.Concat([]any{r.build.Service}, args)...).For(r.build.Service)
}

// unescaped undoes the doubled dollars that Gym hashes.
func unescaped(text string) string { return strings.ReplaceAll(text, "$$", "$") }

// read reports whether the build is sound.
func (r *sectionReader) read() bool {
	written := r.Services.Get(r.service)
	if r.service == compose.Main {
		r.checkMainName(r.variables.Node(written.Get("image"), "services", r.service, "image"))
	}
	keys := r.variables.Node(written.Get("build"), "services", r.service, "build")
	switch {
	case keys.HasUnknown():
		return false
	case keys.Is(syntax.String):
		keys = syntax.NewMap(syntax.Pair{Key: "context", Pos: keys.Pos, Value: keys})
	case keys.IsNull():
		keys = syntax.NewMap()
	case !keys.Is(syntax.Map):
		r.refuse(finding.BuildInvalid, keys.Pos, "is %s", keys.Type()).Fix("write the context's path, or a mapping with context")
		return false
	}
	hashed, _ := record.Compact(keys.Without("context", "dockerfile").JSON(true)) // JSON gives valid JSON
	r.build.settings = map[string]string{"build": string(hashed)}
	r.build.target, r.build.inline = unescaped(keys.Get("target").Value()), unescaped(keys.Get("dockerfile_inline").Value())
	known := r.readArguments(keys.Get("args"))
	r.checkSafety(keys)
	r.readContexts(keys.Pair("additional_contexts"))
	if r.build.needsDocker() && r.tool != "" && r.tool != docker {
		r.refuse(finding.BuildInvalid, r.build.Pos, "uses dockerfile_inline or additional_contexts, which Gym cannot pass to %s", r.tool).Fix("use a Dockerfile with stages, or set builds.tool: docker")
	}
	// A path made of a secret must not even be looked for.
	if !r.drawsOnSecret(keys) {
		r.locate(keys)
	}
	return known && !r.findings.Has(finding.Error)
}

func (r *sectionReader) checkMainName(image *syntax.Node) {
	if image.Truthy() && image.Value() != r.build.Name {
		r.findings.Add(finding.ImageMainName, image.Pos, "main is built from its Dockerfile, but names the image %q", image).For(r.build.Service).
			Fix("write image: ${MAIN_IMAGE_NAME}, or remove image")
	}
}

// readArguments reports false if a value cannot be worked out.
func (r *sectionReader) readArguments(written *syntax.Node) (known bool) {
	if written.IsScalar() {
		r.refuse(finding.BuildInvalid, written.Pos, "has args that are %s", written.Type()).Fix("write a mapping of NAME: value")
	}
	known = true
	for _, pair := range compose.Assignments(written).Entries() {
		value := unescaped(pair.Value.Value())
		if pair.Value.IsNull() {
			variable := r.variables.Variable(pair.Key, pair.Pos)
			if known = known && !variable.Unknown; !variable.Set {
				continue
			}
			value, r.build.hidden = variable.Text.Value, append(r.build.hidden, variable.Text)
			r.refuseSecrets(variable.Text, pair.Pos)
		}
		if r.build.settings["arg:"+pair.Key] = cmp.Or(pair.Value.Value(), value); pair.Key == "" || strings.Contains(pair.Key, "=") {
			r.refuse(finding.BuildInvalid, pair.Pos, `has an argument whose name is empty or holds "="`).Fix("write NAME: value")
		}
		r.build.args = append(r.build.args, pair.Key+"="+value)
	}
	return known
}

func (r *sectionReader) refuseSecrets(text masked.Text, pos source.Pos) {
	for _, name := range text.Secrets() {
		r.refuse(finding.VariableSecretInImage, pos, "draws on %s, which looks like a credential and would end up in the image", name).
			Fix("remove it; if it is no secret, pass --env-allow %s", name)
	}
}

func (r *sectionReader) drawsOnSecret(keys *syntax.Node) bool {
	before := len(r.findings)
	keys.Walk(func(n *syntax.Node) {
		if r.refuseSecrets(n.Text, n.Pos); n.Text.HasHidden() {
			r.build.hidden = append(r.build.hidden, n.Text)
		}
	})
	return len(r.findings) > before
}

var cacheCredential = regexp.MustCompile(`(?i)(^|,)\s*(token|secret|password|credentials|access_key_id|secret_access_key|session_token)\s*(=|$)`)

func (r *sectionReader) checkSafety(keys *syntax.Node) {
	for _, pair := range keys.Pairs {
		var unsafe bool
		switch pair.Key {
		case "secrets", "ssh", "extra_hosts", "entitlements", "privileged":
			unsafe = pair.Value.Truthy()
		case "network":
			unsafe = strings.EqualFold(strings.TrimSpace(pair.Value.Value()), "host")
		case "cache_from", "cache_to":
			unsafe = pair.Value.Any(func(n *syntax.Node) bool {
				return strings.Contains(n.Value(), "=") && cacheCredential.MatchString(n.Value()) ||
					slices.ContainsFunc(n.Pairs, func(option syntax.Pair) bool { return cacheCredential.MatchString(option.Key) })
			})
		}
		if unsafe {
			r.refuse(finding.ImageBuildUnsafe, pair.Pos, "sets %s, which reaches into the build machine or holds a credential", pair.Key).Fix("remove it, or build the image yourself and name it under image")
		}
	}
}

func (r *sectionReader) readContexts(written syntax.Pair) {
	if written.Value.IsScalar() {
		r.refuse(finding.BuildInvalid, written.Pos, "has additional_contexts that are %s", written.Value.Type()).Fix("write a mapping of NAME: service:SERVICE")
	}
	for _, pair := range compose.Assignments(written.Value).Entries() {
		switch service, isService := strings.CutPrefix(pair.Value.Value(), "service:"); {
		case !isService:
			r.refuse(finding.ImageBuildUnsafe, pair.Pos, "has an entry in additional_contexts, %q, that is not service:NAME", pair.Name()).Fix("put those files in the build's own context")
		case service != compose.Main && r.Services.Get(service) == nil, pair.Key == "", strings.Contains(pair.Key, "="):
			r.refuse(finding.BuildInvalid, pair.Pos, "has an entry in additional_contexts, %q, that names no service", pair.Name()).Fix("write NAME: service:SERVICE")
		case r.build.contexts == nil:
			r.build.contexts = map[string]string{pair.Key: service}
		default:
			r.build.contexts[pair.Key] = service
		}
	}
}

var remoteContext = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]*://|git@|github\.com/|~)`)

// find resolves the context or the Dockerfile, which starts at base, and must be of the kind.
func (r *sectionReader) find(key string, written *syntax.Node, base, fallback string, kind taskfs.Kind) (string, bool) {
	name, shown, pos := fallback, fallback, r.build.Pos
	if written.Truthy() {
		name, shown, pos = unescaped(written.Value()), written.String(), written.Pos
	}
	isRemote := remoteContext.MatchString(name)
	if !path.IsAbs(name) {
		name = base + "/" + name
	}
	target := r.Task.Folder.Resolve(strings.TrimSuffix(strings.TrimRight(name, "/"), "/."))
	_, inside := taskfs.Rel(r.Dir, target.Path)
	switch {
	case isRemote, !inside, target.IsLink:
		r.refuse(finding.ImageBuildUnsafe, pos, "has the %s %q, which is remote, a symlink, or outside %s/", key, shown, r.Dir).Fix("keep everything that the build reads under %s/", r.Dir)
	case target.Kind != kind || written.Is(syntax.List, syntax.Map):
		r.refuse(finding.BuildInvalid, pos, "has no %s %q", key, shown).Fix("add it, or correct the path; a context starts at %s/, and a dockerfile at its context", r.Dir)
	default:
		return target.Path, true
	}
	return "", false
}

func (r *sectionReader) locate(keys *syntax.Node) {
	dir, ok := r.find("context", keys.Get("context"), r.Dir, ".", taskfs.Dir)
	if !ok {
		return
	}
	file := dir + "/Dockerfile"
	if r.build.inline == "" {
		if file, ok = r.find("dockerfile", keys.Get("dockerfile"), dir, "Dockerfile", taskfs.File); !ok {
			return
		}
		r.checkSources(dir, file)
	}
	r.build.contextDir, r.build.dockerfile = r.Task.Folder.Abs(dir), r.Task.Folder.Abs(file)
	r.build.settings["build_context"], _ = taskfs.Rel(r.Dir, dir)
	r.build.settings["dockerfile"], _ = taskfs.Rel(r.Dir, file)
}

// checkSources finds the files that COPY and ADD name and the context lacks.
func (r *sectionReader) checkSources(dir, file string) {
	text, err := r.Task.Folder.Text(file, r.Task.Name(file))
	if err != nil {
		return // only the builder has to read it
	}
	for _, needed := range dockerfile.Sources(text, r.build.target) {
		// A builder resolves links from the context's own root, which we do not follow.
		if target := r.Task.Folder.Resolve(path.Join(dir, needed.Path)); target.Kind == taskfs.Missing && len(target.Links) == 0 {
			r.findings.Add(finding.BuildInvalid, needed.Pos, "%s needs %q, which is not in the build context %s/", needed.Instruction, needed.Written, dir).
				For(r.build.Service).Fix("put it under %s/, or remove the line; a build sees nothing outside its context", dir)
		}
	}
}
