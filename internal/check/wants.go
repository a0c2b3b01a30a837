package check

import (
	"maps"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/config"
	"github.com/gym-prepare/gym/internal/doc"
	"github.com/gym-prepare/gym/internal/dockerfile"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/images"
	"github.com/gym-prepare/gym/internal/plan"
	"github.com/gym-prepare/gym/registry"
)

// runsTaskImage reports whether a service runs the task's own image, whose final name may not be known yet.
func runsTaskImage(s *plan.Service, mainImage string) bool {
	return !s.Built && (s.IsMain() && s.Image == nil || s.Image != nil && s.Image.Text.Uses(mainImageName) && s.Image.Value() == mainImage)
}

// listWants names the images that Gym records or pulls for the task.
func (c *Checker) listWants(t *Checked) {
	// taskUse stays Plain unless a service runs the task's image.
	taskUse, planned := images.Plain, t.first != nil && t.first.group != nil
	if planned {
		for _, s := range t.first.group.Services {
			switch {
			case runsTaskImage(s, t.mainImage):
				taskUse = images.Recorded
			case s.Image == nil || s.Image.Is(doc.Unknown):
			case t.Mode == Prebuilt || !s.Image.Text.Uses(mainImageName): // else the pinned name decides
				c.want(t, s.Image, images.Recorded, s.Name)
			}
		}
	}
	if !t.imageIsKnown() {
		return
	}
	if t.Mode == Prebuilt && (!planned || taskUse == images.Recorded) {
		c.want(t, t.declaredImage(), taskUse, "")
	}
	if file := t.Dockerfile; file != nil && file.Base != "" && (t.declaredImage() == nil || file.Mode == dockerfile.Pull) {
		base, use := doc.NewText(file.Base), images.Recorded
		if base.Pos = file.BasePos; t.runsDockerfile() && taskUse == images.Recorded {
			use = images.RecordedTwice
		}
		c.want(t, base, use, "")
	}
	for _, image := range t.Verifier.Images {
		c.want(t, image, images.Plain, "")
	}
}

func (c *Checker) want(t *Checked, image *doc.Node, use images.Use, service string) {
	ref, refusal := c.reference(image)
	if refusal != nil {
		t.Findings = append(t.Findings, refusal.For(service))
		return
	}
	// One fault of an image gives one finding, however many services run it.
	if slices.ContainsFunc(t.Wants, func(want images.Want) bool { return want.Key == image.Value() && want.Use >= use }) {
		return
	}
	want := images.Want{Key: image.Value(), Ref: ref, Use: use, Pos: image.Pos, Service: service}
	t.Wants = append(slices.DeleteFunc(t.Wants, func(other images.Want) bool { return other.Key == want.Key }), want)
	if len(c.Deployment.Auth) > 0 {
		c.checkLogin(t, want)
	}
}

// reference parses an image's name, or says why no registry may be asked for it.
func (c *Checker) reference(image *doc.Node) (registry.Reference, *finding.Finding) {
	for _, name := range image.Text.Secrets() {
		// An overlay may name any variable itself, but a task must not slip one into it.
		if !image.Pos.File.Deployment || !strings.Contains(image.Raw, name) {
			return registry.Reference{}, finding.New(finding.VariableSecretInImage, image.Pos, "an image's name draws on %s, which looks like a credential and would be sent to a registry", name).
				Fix("remove it; if it is no secret, pass --env-allow %s", name)
		}
	}
	if known, ok := c.references.Load(image.Value()); ok {
		return known.(registry.Reference), nil
	}
	// The copy lets the file that holds the name be freed.
	text := strings.Clone(image.Value())
	ref, err := registry.ParseReference(text)
	if err != nil {
		return ref, finding.New(finding.ImageReference, image.Pos, "%q is not an image reference: %v", image, err).
			Fix("no registry can hold this name; write the one that the image was pushed under, as [HOST/]REPOSITORY[:TAG][@DIGEST]")
	}
	c.references.Store(text, ref)
	return ref, nil
}

// checkLogin warns of a login that is a placeholder, or that prepare would use and the provider would not.
func (c *Checker) checkLogin(t *Checked, want images.Want) {
	key, found := registry.AuthKey(c.Deployment.Auth, want.Ref)
	// A real password may hold angle brackets, so only the whole of one counts.
	isPlaceholder := func(text string) bool {
		return config.IsPlaceholder(text) && (text[0] == '<' || !strings.Contains(text, "<"))
	}
	if login := c.Deployment.Auth[key]; found && (isPlaceholder(login.Username) || isPlaceholder(login.Password)) {
		t.Findings.Add(finding.ConfigPlaceholder, want.Pos, "the login under %q in images.auth still holds a placeholder", key).For(want.Service).Fix("put the real login in its place")
	}
	pulled := want.Key
	if want.Use != images.Plain {
		pulled = want.Ref.Name() + "@"
	}
	starts := func(prefix string) bool { return strings.HasPrefix(pulled, prefix) }
	rewritten := slices.ContainsFunc(c.Deployment.Rewrites, func(rule config.Rewrite) bool { return starts(rule.From) })
	if found && !rewritten && !slices.ContainsFunc(slices.Collect(maps.Keys(c.Deployment.Auth)), starts) {
		t.Findings.Add(finding.ImageAuthKey, want.Pos, "the images.auth key %q covers %q at prepare, but not under the name that the provider pulls", key, want.Key).
			For(want.Service).Fix("write the key as %q", pulled[:strings.LastIndexByte(pulled, '/')+1])
	}
}
