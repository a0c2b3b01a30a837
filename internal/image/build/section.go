package build

import (
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/record"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/masked"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// section is what a builder takes from a build section. Its other keys never reach one.
type section struct {
	// contextDir and dockerfile are paths in the task's folder. dockerfile is empty if inline holds its text.
	contextDir string
	dockerfile string
	inline     string
	target     string
	// args are NAME=value.
	args []string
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
	build   *Build
	service string
	// mainName is the value of MAIN_IMAGE_NAME.
	mainName  string
	variables *compose.Interpolator
	tool      string
	findings  finding.List
}

func (r *sectionReader) refuse(rule *finding.Rule, pos source.Pos, format string, args ...any) *finding.Finding {
	return r.findings.Add(rule, pos, "the build of %q "+format, slices.Concat([]any{r.build.Service}, args)...).For(r.build.Service)
}

// read reports whether the build is sound.
func (r *sectionReader) read() bool {
	if r.service == compose.Main {
		r.checkMainName(r.interpolated("image"))
	}
	keys := r.interpolated("build")
	if keys.HasUnknown() {
		return false
	}
	if !keys.IsNull() && !keys.Is(syntax.String, syntax.Map) {
		r.refuse(finding.BuildInvalid, keys.Pos, "is %s", keys.Type()).Fix("write the context's path, or a mapping with context")
		return false
	}
	keys = asMapping(keys)
	r.build.settings = map[string]string{}
	r.build.target = keys.Get("target").Value()
	r.build.inline = keys.Get("dockerfile_inline").Value()
	known := r.readArguments(keys.Get("args"))
	r.readHashed()
	r.checkHashable(keys)
	r.checkSafety(keys)
	r.readContexts(keys.Pair("additional_contexts"))
	if r.build.needsDocker() && r.tool != "" && r.tool != docker {
		r.refuse(finding.BuildInvalid, r.build.Pos, "uses dockerfile_inline or additional_contexts, which Gym cannot pass to %s", r.tool).
			Fix("use a Dockerfile with stages, or write builds: {tool: docker} in a --config file")
	}
	// A path made of a secret must not even be looked for.
	if !r.drawsOnSecret(keys) {
		r.locate(keys)
	}
	return known && !r.findings.Has(finding.Error)
}

// interpolated returns a field of the service with its variables put in.
func (r *sectionReader) interpolated(key string) *syntax.Node {
	return r.variables.Node(r.Services.Get(r.service, key), "services", r.service, key)
}

// asMapping returns a build section in its long form.
func asMapping(section *syntax.Node) *syntax.Node {
	switch {
	case section.Is(syntax.Map):
		return section
	case section.Is(syntax.String):
		return syntax.NewMap(syntax.Pair{Key: "context", Pos: section.Pos, Value: section})
	}
	return syntax.NewMap()
}

// readHashed notes the section as Gym hashes it, which differs from what a builder gets: a written $$ stays doubled.
func (r *sectionReader) readHashed() {
	r.variables.KeepEscapes = true
	keys := asMapping(r.interpolated("build"))
	r.variables.KeepEscapes = false
	r.build.settings["build"] = "{}"
	if others := keys.Without("context", "dockerfile"); len(others.Entries()) > 0 {
		hashed, _ := record.Compact(others.JSON(true)) // the input is valid JSON, so this cannot fail
		r.build.settings["build"] = string(hashed)
	}
	for _, pair := range compose.Assignments(keys.Get("args")).Entries() {
		if !pair.Value.IsNull() {
			r.build.settings["arg:"+pair.Key] = pair.Value.Value()
		}
	}
}

// checkHashable refuses the oddities of YAML for which our inputs digest would not be Gym's.
func (r *sectionReader) checkHashable(keys *syntax.Node) {
	keys.Walk(func(n *syntax.Node) {
		if _, finite := n.Number(); n.Is(syntax.Float) && !finite {
			r.refuse(finding.BuildInvalid, n.Pos, "has a value that YAML reads as infinity or as not a number").Fix("put it in quotes")
		}
		// To Python, true is 1 and false is 0.
		for boolean, number := range map[string]string{"True": "1", "False": "0"} {
			if pair := n.Pair(boolean); pair.KeyNotText && n.Pair(number).KeyNotText {
				r.refuse(finding.BuildInvalid, pair.Pos, "has the keys %s and %s, which Gym takes for one", number, boolean).
					Fix("put them in quotes")
			}
		}
	})
}

func (r *sectionReader) checkMainName(image *syntax.Node) {
	if image.Truthy() && strings.TrimSpace(image.Value()) != r.mainName {
		r.findings.Add(finding.ImageMainName, image.Pos, "main is built from its Dockerfile, but names the image %q", image).
			For(r.build.Service).Fix("write image: ${MAIN_IMAGE_NAME}, or remove image")
	}
}

// readArguments reports false if a value cannot be worked out.
func (r *sectionReader) readArguments(written *syntax.Node) (known bool) {
	if written.IsScalar() {
		r.refuse(finding.BuildInvalid, written.Pos, "has args that are %s", written.Type()).Fix("write a mapping of NAME: value")
	}
	if slices.ContainsFunc(written.Elements(), func(item *syntax.Node) bool { return !item.IsScalar() }) {
		r.refuse(finding.BuildInvalid, written.Pos, "has an entry in args that is not NAME=value").Fix("write a mapping of NAME: value")
	}
	known = true
	for _, pair := range compose.Assignments(written).Entries() {
		value := pair.Value.Value()
		// A bare name takes its variable's value, and is dropped if that is unset.
		if pair.Value.IsNull() {
			variable := r.variables.Variable(pair.Key, pair.Pos)
			known = known && !variable.Unknown
			if !variable.Set {
				continue
			}
			value = variable.Text.Value
			r.build.settings["arg:"+pair.Key] = value
			r.build.Values = append(r.build.Values, variable.Text)
			r.refuseSecrets(variable.Text, pair.Pos)
		}
		switch {
		case pair.Key == "" || strings.Contains(pair.Key, "="):
			r.refuse(finding.BuildInvalid, pair.Pos, `has an argument whose name is empty or holds "="`).Fix("write NAME: value")
		case pair.Value.Is(syntax.List, syntax.Map):
			r.refuse(finding.BuildInvalid, pair.Pos, "has an argument that is %s", pair.Value.Type()).Fix("write its value as text")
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
		r.refuseSecrets(n.Text, n.Pos)
		if n.Text.HasHidden() {
			r.build.Values = append(r.build.Values, n.Text)
		}
	})
	return len(r.findings) > before
}

var cacheCredential = lazyregexp.New(
	`(?i)(^|,)\s*(token|secret|password|credentials|access_key_id|secret_access_key|session_token)\s*(=|,|$)`)

// holdsCacheCredential takes a cache's options as text, or as a mapping.
func holdsCacheCredential(options *syntax.Node) bool {
	return cacheCredential.MatchString(options.Value()) ||
		slices.ContainsFunc(options.Pairs, func(option syntax.Pair) bool { return cacheCredential.MatchString(option.Key) })
}

func (r *sectionReader) checkSafety(keys *syntax.Node) {
	for _, pair := range keys.Pairs {
		var unsafe bool
		switch pair.Key {
		case "secrets", "ssh", "extra_hosts", "entitlements", "privileged":
			unsafe = true // Gym refuses the key, even with an empty value
		case "network":
			unsafe = strings.EqualFold(strings.TrimSpace(pair.Value.Value()), "host")
		case "cache_from", "cache_to":
			unsafe = pair.Value.Any(holdsCacheCredential)
		}
		if unsafe {
			r.refuse(finding.ImageBuildUnsafe, pair.Pos, "sets %s, which reaches into the build machine or holds a credential", pair.Key).
				Fix("remove it, or build the image yourself and name it under image")
		}
	}
}

func (r *sectionReader) readContexts(written syntax.Pair) {
	if written.Value.IsScalar() {
		r.refuse(finding.BuildInvalid, written.Pos, "has additional_contexts that are %s", written.Value.Type()).
			Fix("write a mapping of NAME: service:SERVICE")
	}
	r.build.contexts = map[string]string{}
	for _, pair := range compose.Assignments(written.Value).Entries() {
		service, isService := strings.CutPrefix(pair.Value.Value(), "service:")
		switch {
		case !isService:
			r.refuse(finding.ImageBuildUnsafe, pair.Pos, "has an entry in additional_contexts, %q, that is not service:NAME", pair.Name()).
				Fix("put those files in the build's own context")
		case service != compose.Main && r.Services.Get(service) == nil, pair.Key == "", strings.Contains(pair.Key, "="):
			r.refuse(finding.BuildInvalid, pair.Pos, "has an entry in additional_contexts, %q, that names no service", pair.Name()).
				Fix("write NAME: service:SERVICE")
		default:
			r.build.contexts[pair.Key] = service
		}
	}
}
