package pipeline

import (
	"maps"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/compose/group"
	"github.com/gym-prepare/gym/internal/dataset/dockerfile"
	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/registry"
)

// runsTaskImage reports whether a service runs the task's own image, whose final name may not be known yet.
func runsTaskImage(s *group.Service, mainImage string) bool {
	return !s.Built && (s.IsMain() && s.Image == nil || s.Image != nil && s.Image.Text.Uses(mainImageName) && s.Image.Value() == mainImage)
}

// listWants names the images that Gym records or pulls for the task.
func (p *Pipeline) listWants(t *Checked) {
	// taskUse stays Plain unless a service runs the task's image.
	taskUse := image.Plain
	planned := t.prepareView != nil && t.prepareView.group != nil
	if planned {
		for _, s := range t.prepareView.group.Services {
			switch {
			case runsTaskImage(s, t.unpinnedImage):
				taskUse = image.Recorded
			case s.Image == nil || s.Image.Is(syntax.Unknown):
			case t.Mode == Prebuilt || !s.Image.Text.Uses(mainImageName): // else the pinned name decides
				p.want(t, s.Image, image.Recorded, s.Name)
			}
		}
	}
	if !t.imageIsKnown() {
		return
	}
	if t.Mode == Prebuilt && (!planned || taskUse == image.Recorded) {
		p.want(t, t.declaredImage(), taskUse, "")
	}
	if file := t.Dockerfile; file != nil && file.Base != "" && (t.declaredImage() == nil || file.Mode == dockerfile.Pull) {
		use := image.Recorded
		if t.runsDockerfile() && taskUse == image.Recorded {
			use = image.RecordedTwice
		}
		p.want(t, t.baseImage(), use, "")
	}
	for _, name := range t.Verifiers.Images {
		p.want(t, name, image.Plain, "")
	}
}

func (p *Pipeline) want(t *Checked, name *syntax.Node, use image.Use, service string) {
	ref, refusal := p.reference(name)
	if refusal != nil {
		t.Findings = append(t.Findings, refusal.For(service))
		return
	}
	// One fault of an image gives one finding, however many services run it.
	if slices.ContainsFunc(t.Wants, func(want image.Want) bool { return want.Key == name.Value() && want.Use >= use }) {
		return
	}
	want := image.Want{Key: name.Value(), Ref: ref, Use: use, Pos: name.Pos, Service: service}
	t.Wants = append(slices.DeleteFunc(t.Wants, func(other image.Want) bool { return other.Key == want.Key }), want)
	if len(p.Deployment.Auth) > 0 {
		p.checkLogin(t, want)
	}
}

// reference parses an image's name, or says why no registry may be asked for it.
func (p *Pipeline) reference(name *syntax.Node) (registry.Reference, *finding.Finding) {
	for _, secret := range name.Text.Secrets() {
		// An overlay may name any variable itself, but a task must not slip one into it.
		if !name.Pos.File.Deployment || !strings.Contains(name.Raw, secret) {
			return registry.Reference{}, finding.New(finding.VariableSecretInImage, name.Pos,
				"an image's name draws on %s, which looks like a credential and would be sent to a registry", secret).
				Fix("remove it; if it is no secret, pass --env-allow %s", secret)
		}
	}
	ref, err := p.parseReference(name.Value())
	if err != nil {
		return ref, finding.New(finding.ImageReference, name.Pos, "%q is not an image reference: %v", name, err).
			Fix("no registry can hold this name; write the one that the image was pushed under, as [HOST/]REPOSITORY[:TAG][@DIGEST]")
	}
	return ref, nil
}

// parseReference is registry.ParseReference, which parses each valid name only once in a run.
func (p *Pipeline) parseReference(name string) (registry.Reference, error) {
	if known, ok := p.references.Load(name); ok {
		return known.(registry.Reference), nil
	}
	// The copy lets the file that holds the name be freed.
	name = strings.Clone(name)
	ref, err := registry.ParseReference(name)
	if err == nil {
		p.references.Store(name, ref)
	}
	return ref, err
}

// checkLogin warns of a login that is a placeholder, or that prepare would use and the provider would not.
func (p *Pipeline) checkLogin(t *Checked, want image.Want) {
	key, found := registry.AuthKey(p.Deployment.Auth, want.Ref)
	if !found {
		return
	}
	login := p.Deployment.Auth[key]
	if isWholePlaceholder(login.Username) || isWholePlaceholder(login.Password) {
		t.Findings.Add(finding.ConfigPlaceholder, want.Pos, "the login under %q in images.auth still holds a placeholder", key).
			For(want.Service).Fix("put the real login in its place")
	}
	pulled := want.Key
	if want.Use != image.Plain {
		pulled = want.Ref.Name() + "@"
	}
	begins := func(prefix string) bool { return strings.HasPrefix(pulled, prefix) }
	rewritten := slices.ContainsFunc(p.Deployment.Rewrites, func(rule deployment.Rewrite) bool { return begins(rule.From) })
	if !rewritten && !slices.ContainsFunc(slices.Collect(maps.Keys(p.Deployment.Auth)), begins) {
		t.Findings.Add(finding.ImageAuthKey, want.Pos,
			"the images.auth key %q covers %q at prepare, but not under the name that the provider pulls", key, want.Key).
			For(want.Service).Fix("write the key as %q", pulled[:strings.LastIndexByte(pulled, '/')+1])
	}
}

// isWholePlaceholder passes over angle brackets within a text, since a real password may hold them.
func isWholePlaceholder(text string) bool {
	return deployment.IsPlaceholder(text) && (text[0] == '<' || !strings.Contains(text, "<"))
}
