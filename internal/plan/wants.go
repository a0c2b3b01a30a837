package plan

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
func (t *Checked) listWants() {
	// taskUse stays Plain unless a service runs the task's image.
	taskUse := image.Plain
	planned := t.prepareView != nil && t.prepareView.group != nil
	if planned {
		for _, s := range t.prepareView.group.Services {
			switch {
			case runsTaskImage(s, t.unpinnedImage):
				taskUse = image.Recorded
			case s.Image == nil || s.Image.Is(syntax.Unknown):
			case t.Mode == Prebuilt || !s.Image.Text.Uses(mainImageName): // else the name is known only once MAIN_IMAGE_NAME is pinned
				t.want(s.Image, image.Recorded, s.Name)
			}
		}
	}
	if !t.ImageIsKnown() {
		return
	}
	if t.Mode == Prebuilt && (!planned || taskUse == image.Recorded) {
		t.want(t.declaredImage(), taskUse, "")
	}
	if file := t.Dockerfile; file != nil && file.Base != "" && (t.declaredImage() == nil || file.Mode == dockerfile.Pull) {
		use := image.Recorded
		if t.runsDockerfile() && taskUse == image.Recorded {
			use = image.RecordedTwice
		}
		t.want(t.baseImage(), use, "")
	}
	for _, name := range t.Verifiers.Images {
		t.want(name, image.Plain, "")
	}
}

func (t *Checked) want(name *syntax.Node, use image.Use, service string) {
	ref, refusal := t.shared.reference(name)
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
	if len(t.shared.Deployment.Auth) > 0 {
		t.checkLogin(want)
	}
}

// checkLogin warns of a login that is a placeholder, or that prepare would use and the provider would not.
func (t *Checked) checkLogin(want image.Want) {
	key, found := registry.AuthKey(t.shared.Deployment.Auth, want.Ref)
	if !found {
		return
	}
	login := t.shared.Deployment.Auth[key]
	if isWholePlaceholder(login.Username) || isWholePlaceholder(login.Password) {
		t.Findings.Add(finding.ConfigPlaceholder, want.Pos, "the login under %q in images.auth still holds a placeholder", key).
			For(want.Service).Fix("put the real login in its place")
	}
	pulled := want.Key
	if want.Use != image.Plain {
		pulled = want.Ref.Name() + "@"
	}
	begins := func(prefix string) bool { return strings.HasPrefix(pulled, prefix) }
	rewritten := slices.ContainsFunc(t.shared.Deployment.Rewrites, func(rule deployment.Rewrite) bool { return begins(rule.From) })
	if !rewritten && !slices.ContainsFunc(slices.Collect(maps.Keys(t.shared.Deployment.Auth)), begins) {
		t.Findings.Add(finding.ImageAuthKey, want.Pos,
			"the images.auth key %q covers %q at prepare, but not under the name that the provider pulls", key, want.Key).
			For(want.Service).Fix("write the key as %q", pulled[:strings.LastIndexByte(pulled, '/')+1])
	}
}

// isWholePlaceholder passes over angle brackets within a text, since a real password may hold them.
func isWholePlaceholder(text string) bool {
	return deployment.IsPlaceholder(text) && (text[0] == '<' || !strings.Contains(text, "<"))
}
