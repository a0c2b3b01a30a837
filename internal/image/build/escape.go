package build

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"github.com/gym-prepare/gym/internal/dataset/dockerfile"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/registry"
)

// This file is for a builder that cannot itself be put behind the fence, so that its RUN lines get no network
// instead. Before the build, it finds the instructions that would reach this machine or its network anyway.

var (
	// remoteSource matches what ADD may take for a URL.
	remoteSource = lazyregexp.New(`://|^\W*git@|[$\\"']`)
	privilege    = lazyregexp.New(`(?i)^--(network=(host|.*\$)|security|device)`)
	fromFlag     = lazyregexp.New(`(?i)(?:^--|[=,])from=([^,]+)`)
	// localImage is buildah's way to name an image in a file or an engine on this machine.
	localImage  = lazyregexp.New(`^(dir|oci|oci-archive|docker-archive|docker-daemon|containers-storage|ostree|sif|tarball):|://|\$|^$`)
	usualSyntax = lazyregexp.New(`^(docker\.io/)?docker/dockerfile(-upstream)?([:@]|$)`)
)

// escapeOf says how an instruction could reach this machine or its network although RUN lines have none, or returns "".
// noContainer is set if RUN lines cannot be isolated at all.
func escapeOf(step *parser.Node, noContainer bool) string {
	words := dockerfile.Words(step)
	for _, flag := range step.Flags {
		if match := fromFlag.FindStringSubmatch(flag); match != nil && localImage.MatchString(match[1]) {
			return "a --from that may name a file on this machine"
		}
	}
	switch name := strings.ToUpper(step.Value); {
	case name == "ONBUILD" && step.Next != nil && len(step.Next.Children) > 0:
		return escapeOf(step.Next.Children[0], noContainer)
	case name == "RUN" && noContainer:
		return "a RUN line, which cannot be isolated on this machine"
	case name == "RUN" && slices.ContainsFunc(step.Flags, privilege.MatchString):
		return "a RUN line that asks for this machine's network or devices"
	case name == "ADD" && len(words) > 1 && slices.ContainsFunc(words[:len(words)-1], remoteSource.MatchString):
		return "an ADD line that may download, which the builder would do on this machine's network"
	}
	return ""
}

// Escape names the first instruction of a Dockerfile that a builder would carry out beyond the fence, or returns "".
func Escape(text string) string {
	for _, step := range parseRecipe(text).steps {
		if what := escapeOf(step, false); what != "" {
			return "it has " + what
		}
	}
	return ""
}

// checkEscapes refuses a build that would get out of a container without a network, or that needs a container where there is none.
func (w *work) checkEscapes(ctx context.Context, client *registry.Client, noContainer bool) error {
	args := map[string]string{}
	for _, arg := range w.args {
		name, value, _ := strings.Cut(arg, "=")
		args[name] = value
	}
	frontend, _, _, hasFrontend := parser.DetectSyntax([]byte(w.recipe.text))
	switch {
	case hasFrontend && !usualSyntax.MatchString(frontend), args["BUILDKIT_SYNTAX"] != "":
		return untrustedFailure("it names a Dockerfile frontend of its own, which could reach this machine's network")
	case w.recipe.err != nil:
		return taskFailure("correct the Dockerfile", "its Dockerfile does not parse: %v", w.recipe.err)
	}
	for _, step := range w.recipe.steps {
		if what := escapeOf(step, noContainer); what != "" {
			return untrustedFailure("it has %s", what).at(step.StartLine)
		}
	}
	scope := dockerfile.NewScope(w.recipe.escape, args)
	scope.DeclarePlatform(w.platform)
	stages := []string{"scratch"}
	for _, step := range w.recipe.steps {
		switch words, name := dockerfile.Words(step), strings.ToUpper(step.Value); {
		case name == "ARG" && len(stages) == 1:
			scope.Declare(words)
		case name == "FROM" && len(words) > 0:
			base, _ := scope.Expand(words[0])
			if !slices.Contains(stages, base) && w.contexts[base] == "" {
				if refusal := w.checkTriggers(ctx, client, base, noContainer); refusal != nil {
					return refusal.at(step.StartLine)
				}
			}
			stage := strconv.Itoa(len(stages) - 1)
			if len(words) == 3 {
				stage = words[2]
			}
			stages = append(stages, stage)
		}
	}
	return nil
}

// checkTriggers checks the ONBUILD lines of a base image, which run as part of the build.
func (w *work) checkTriggers(ctx context.Context, client *registry.Client, base string, noContainer bool) *failure {
	if localImage.MatchString(base) {
		return untrustedFailure("its base may be a file on this machine")
	}
	ref, err := registry.ParseReference(base)
	if err != nil {
		return taskFailure("correct the name", "its base is not an image reference: %v", err)
	}
	contents, _, err := client.Contents(ctx, ref, w.platform)
	switch {
	case err == nil:
	case ref.Registry() == "docker.io" && !errors.Is(err, registry.ErrUnreachable):
		// The builder gets the same answer, and can only use an image that the user has given it.
		return nil
	default:
		return outageFailure(registry.Remedy(err)+"; or, "+fixTrust,
			"%s", display.Sprintf("the ONBUILD lines of its base %q could not be read: %v", base, err))
	}
	// Pin the base, since a stranger's registry could give the builder another image than the one that we checked.
	if ref.Registry() != "docker.io" && ref.Digest == "" {
		w.contextImages[base] = contents.Image.Pinned
	}
	for _, trigger := range contents.Image.Config.OnBuild {
		parsed := parseRecipe(trigger)
		what := "a line that does not parse"
		if len(parsed.steps) == 1 {
			what = escapeOf(parsed.steps[0], noContainer)
		}
		if what != "" {
			return untrustedFailure("%s", display.Sprintf("its base %q adds, through ONBUILD, %s", base, what))
		}
	}
	return nil
}
