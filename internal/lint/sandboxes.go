package lint

import (
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lint/code"
	"github.com/gym-prepare/gym/internal/lint/python"
	"github.com/gym-prepare/gym/internal/lint/script"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// sandboxRules find where Gym starts a sandbox in another way than its author expects.
type sandboxRules struct{ *checker }

// checkEntrypoints reports a lone sandbox whose entrypoint takes the command that Gym appends for a script's name.
func (c sandboxRules) checkEntrypoints() {
	for _, sandbox := range c.Episode.AllSandboxes() {
		if c.Episode.Grouped && slices.Contains(c.Episode.Sandboxes, sandbox) {
			continue
		}
		if entrypoint, pos := c.entrypoint(sandbox); isBareInterpreter(entrypoint) {
			c.Add(finding.ImageEntrypoint, pos,
				`the entrypoint is a bare %s, which takes Gym's sh -c "sleep infinity" for a script and fails`, path.Base(entrypoint[0])).
				For(sandbox.Name).Fix("end the Dockerfile with ENTRYPOINT []")
		}
	}
}

// entrypoint returns that of a lone sandbox's recorded image, or else that of its Dockerfile.
func (c sandboxRules) entrypoint(sandbox *episode.Sandbox) ([]string, source.Pos) {
	const appended = 3 // sh -c "sleep infinity"
	if argv := sandbox.Process.Argv; len(argv) > appended && !sandbox.Process.Unknown {
		return values(argv[:len(argv)-appended]), sandbox.Process.Pos
	}
	if build := c.build(sandbox); c.mentions(build.Dockerfile, "ENTRYPOINT") {
		if layout := c.layout(build); layout != nil {
			return layout.Entrypoint, source.In(c.Code.Name(build.Dockerfile))
		}
	}
	return nil, source.Pos{}
}

// isBareInterpreter matches a shell or an interpreter that has not been given its code.
func isBareInterpreter(argv []string) bool {
	if len(argv) == 0 || !isListed("ash bash dash node perl python ruby sh zsh", strings.TrimRight(path.Base(argv[0]), "0123456789.")) {
		return false
	}
	return !slices.ContainsFunc(argv[1:], func(arg string) bool { return !isListed("--login -B -e -eu -l -u -x", arg) })
}

// checkVolumes reports the named volumes that Gym cannot fill from a sidecar's image.
func (c sandboxRules) checkVolumes() {
	for _, sandbox := range c.Episode.Sandboxes {
		i := slices.IndexFunc(sandbox.Mounts, episode.Mount.IsFilled)
		if i < 0 || sandbox.Name == episode.Main {
			continue
		}
		if user := c.effectiveUser(episode.Text{}, sandbox); isOtherThanRoot(user) {
			mount := sandbox.Mounts[i]
			c.Add(finding.VolumeNonRoot, mount.Volume.Pos,
				"Gym fills volume %q as root, which the sandbox of service %q refuses, as its image runs as %q", mount.Volume, sandbox.Name, user).
				For(sandbox.Name).Fix(`add the option nocopy, as in "%s:%s:nocopy"; the volume then starts empty`, mount.Volume, mount.Target)
		}
	}
}

// checkInputs reports a file that a sidecar leaves in /logs/verifier, and that Gym deletes before the verifier reads it.
func (c sandboxRules) checkInputs(s step) {
	verifier := &s.code.Verifier
	writer := c.sharingSidecar(episode.VerifierLogsDir)
	if writer == nil || s.Verifier.Sandbox != nil || verifier.Partial {
		return
	}
	judged := 0
	for named := range verifier.NamedPaths() {
		name, isThere := strings.CutPrefix(named.Name, episode.VerifierLogsDir+"/")
		isGyms := isListed("reward.txt reward.json test-stdout.txt", name)
		if !isThere || isGyms || slices.Contains(s.Verifier.Inputs, name) || judged >= maxJudged {
			continue
		}
		judged++
		isRead := named.Read || named.Call == nil && !mayWriteFiles(verifier) || named.Call != nil && isListed("[ test", named.Call.Name.Text)
		isSidecars := named.Call == nil && isToldOfFile(writer, name)
		if isSidecars || isRead && !mayWriteLog(verifier, named.Name) {
			c.Add(finding.VerifierInputWiped, named.Pos(),
				"Gym empties %s before the verifier runs, so the %s that service %q leaves there is gone", episode.VerifierLogsDir, name, writer.Name).
				Fix("add inputs = [%q] under [verifier]", name)
			return
		}
	}
}

// sharingSidecar returns a sidecar that can write to a folder of main, or nil.
func (c sandboxRules) sharingSidecar(dir string) *episode.Sandbox {
	for _, own := range c.Episode.Main().Mounts {
		if own.Target.Value != dir {
			continue
		}
		for _, sandbox := range c.Episode.Sandboxes {
			isShared := func(mount episode.Mount) bool { return mount.Volume.Value == own.Volume.Value && !mount.ReadOnly }
			if sandbox.Name != episode.Main && slices.ContainsFunc(sandbox.Mounts, isShared) {
				return sandbox
			}
		}
	}
	return nil
}

// isToldOfFile reports whether a sandbox's command or variables name a file in some folder.
func isToldOfFile(sandbox *episode.Sandbox, name string) bool {
	namesIt := func(text episode.Text) bool { return strings.Contains(text.Value, "/"+name) }
	return slices.ContainsFunc(sandbox.Process.Argv, namesIt) ||
		slices.ContainsFunc(sandbox.Env, func(variable episode.Variable) bool { return namesIt(variable.Value) })
}

// mayWriteFiles reports whether a program's Python seems to write any file.
func mayWriteFiles(program *code.Program) bool {
	return program.Mentions("write") || program.Mentions("dump(") || program.Mentions(`"w`) || program.Mentions("'w")
}

// mayWriteLog reports whether a verifier may make a file in /logs/verifier itself.
func mayWriteLog(verifier *code.Program, name string) bool {
	for _, call := range verifier.Calls {
		isGiven := slices.ContainsFunc(call.Args, func(arg script.Word) bool { return strings.Contains(arg.Text, name) })
		isOnlyLookedAt := call.Kind == script.Builtin || usesFile(call, name) || onlyHandlesNames(call)
		if isGiven && !isOnlyLookedAt || creates(call, name) && call.Program() != "mkdir" {
			return true
		}
	}
	return mayWriteFiles(verifier) && slices.ContainsFunc(verifier.Python, func(file *code.Python) bool {
		isOnlyOpened := slices.ContainsFunc(file.Paths, func(p python.Path) bool { return p.Name == name && p.Opened })
		mentions := strings.Count(file.Text, path.Base(name))
		return mentions > 1 || mentions == 1 && !isOnlyOpened
	})
}
