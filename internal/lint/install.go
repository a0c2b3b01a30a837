package lint

import (
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lint/code"
	"github.com/gym-prepare/gym/internal/lint/script"
)

// mayBeNeedless holds the guards of an installation that the image may make needless, or whose failure is planned for.
const mayBeNeedless = script.AfterProbe | script.AfterFileTest | script.Fallback

// installRules judge the commands that install or download something.
type installRules struct{ *checker }

// checkRoot reports the scripts that call a system package manager as another user than root.
func (c installRules) checkRoot() {
	main := c.Episode.Main()
	for i := range c.Episode.Steps {
		s := step{Step: &c.Episode.Steps[i], code: &c.Code.Steps[i]}
		c.checkProgramRoot(&s.code.Setup, s.AgentUser, main, "")
		c.checkProgramRoot(&s.code.Solution, s.AgentUser, main, "")
		c.checkProgramRoot(&s.code.Verifier, s.Verifier.User, c.verifierSandbox(s), `, or set user = "root" under [verifier]`)
	}
	for i, line := range c.Code.RunLines {
		c.checkCommandRoot("RUN line", line, c.Episode.RunLines[i].User, "put USER root before it")
	}
	for each := range c.commands() {
		if !each.isWritten() {
			continue
		}
		if text := c.Code.Command(each.Command); firstNeedingRoot(text) != nil {
			user := c.effectiveUser(each.user, each.sandbox)
			c.checkCommandRoot(each.kind, text, user, "install the packages in the image, or run it as root")
		}
	}
}

func needsRoot(call *script.Call) bool {
	return call.Effects.Has(script.SystemPackages) && !call.OtherUser && !call.Guards.Has(mayBeNeedless)
}

func isOtherThanRoot(user episode.Text) bool { return !user.Unknown && !episode.IsRoot(user.Value) }

func (c installRules) checkProgramRoot(program *code.Program, user episode.Text, sandbox *episode.Sandbox, otherFix string) {
	i := slices.IndexFunc(program.Calls, func(call code.Call) bool {
		return needsRoot(call.Call) && !call.OtherUser && !call.Guards.Has(mayBeNeedless)
	})
	if i < 0 {
		return
	}
	user = c.effectiveUser(user, sandbox)
	if isOtherThanRoot(user) {
		call := program.Calls[i]
		c.Add(finding.ScriptNeedsRoot, call.Pos(),
			"%s runs as user %q, and %s needs root", path.Base(call.Script.Path), user, call.Program()).
			Fix("install the packages in the image%s", otherFix)
	}
}

// firstNeedingRoot returns a command's first call that needs root. It returns nil if there is none, or no command.
func firstNeedingRoot(text *code.Script) *script.Call {
	if text == nil {
		return nil
	}
	for i := range text.Calls {
		if needsRoot(&text.Calls[i]) {
			return &text.Calls[i]
		}
	}
	return nil
}

func (c installRules) checkCommandRoot(kind string, text *code.Script, user episode.Text, fix string) {
	if call := firstNeedingRoot(text); call != nil && isOtherThanRoot(user) {
		program := text.Show(call.Program())
		c.Add(finding.ScriptNeedsRoot, text.Text.Pos,
			"the %s runs as user %q, and %s needs root", kind, user, program).Fix("%s", fix)
	}
}

// checkDownloads reports a verifier's first download, which fails without a network and is a risk with one.
func (c installRules) checkDownloads(s step) {
	judged := 0
	calls := s.code.Verifier.Calls
	isOffline := s.Verifier.Network != nil && len(s.Verifier.Network.AllowedHosts) == 0
	excuses := mayBeNeedless
	if !isOffline {
		// A fallback does not excuse a download that has a network, since the download still runs in every episode.
		excuses &^= script.Fallback
	}
	for i, call := range calls {
		if !call.Effects.Has(script.Downloads) || call.Guards.Has(excuses) || judged >= maxJudged {
			continue
		}
		judged++
		if c.imageInstalls(s, call) || c.staysOffline(s, call) || probesNetwork(calls, i) {
			continue
		}
		const fix = "put what it fetches into the verifier's image"
		if isOffline {
			c.Add(finding.ScriptNeedsNetwork, call.Pos(),
				"%s needs the internet, but this verifier has no network", call.Program()).Fix(fix)
		} else {
			c.Add(finding.VerifierDownloads, call.Pos(),
				"%s downloads in every episode, so an outage scores right work as 0", call.Program()).Fix(fix)
		}
		return
	}
}

// probesNetwork reports whether a script only asks if a host answers, as a check that the network is off does.
func probesNetwork(calls []code.Call, index int) bool {
	call := calls[index]
	keepsNothing := !slices.ContainsFunc(call.Files, func(file script.File) bool { return file.Text != "/dev/null" })
	isAsked := isListed("curl wget", call.Program()) && call.Guards.Has(script.Tested) && !call.Vital
	// The next call of a pipeline is a part of the same condition.
	isPipedOn := index+1 < len(calls) && calls[index+1].Guards&(script.Tested|script.Conditional) == script.Tested
	return isAsked && keepsNothing && !isPipedOn
}

// offlineVariables keep an installer off the network, or give it an index of its own.
const offlineVariables = "CARGO_NET_OFFLINE GOPROXY NPM_CONFIG_OFFLINE PIP_FIND_LINKS PIP_NO_INDEX UV_NO_INDEX UV_OFFLINE"

// staysOffline reports whether a call installs, and the verifier has one of the offlineVariables.
func (c installRules) staysOffline(s step, call code.Call) bool {
	if !call.Effects.Has(script.Installs) || call.Effects.Has(script.SystemPackages) {
		return false
	}
	for name := range strings.FieldsSeq(offlineVariables) {
		if c.mayGetVariable(s, name) || s.code.Verifier.Mentions(name) {
			return true
		}
	}
	return false
}

// imageInstalls reports whether the verifier's Dockerfile names all that a call installs, which then has nothing to fetch.
func (c installRules) imageInstalls(s step, call code.Call) bool {
	dockerfile := dataset.DockerfilePath
	if s.Verifier.Sandbox != nil && c.has("tests/Dockerfile") {
		dockerfile = "tests/Dockerfile"
	}
	if !call.Effects.Has(script.Installs) || !c.has(dockerfile) {
		return false
	}
	return !slices.ContainsFunc(call.Args[:min(len(call.Args), maxJudged)], func(arg script.Word) bool {
		return !strings.HasPrefix(arg.Text, "-") && !arg.HasHole() && !c.mentions(dockerfile, path.Base(arg.Text))
	})
}

// checkReplay notes the first overlay-mode RUN line whose work every episode would repeat.
func (c installRules) checkReplay() {
	for i, line := range c.Episode.RunLines {
		var analysed *script.Script
		if text := c.Code.RunLines[i]; text != nil {
			analysed = text.Script
		} else {
			analysed = c.Code.Argv(values(line.Command.Argv))
		}
		var effects script.Effects
		for _, call := range analysed.Calls {
			effects |= call.Effects
		}
		if work := describeWork(effects); work != "" {
			c.Add(finding.DockerfileReplay, line.Command.Pos,
				"Gym replays this RUN line, so it %s at the start of every episode", work).
				Fix("to have the image built once, add an instruction that needs a build, such as ARG BUILD_ONCE=1; " +
					"or push an image and name it in docker_image")
			return
		}
	}
}

func describeWork(effects script.Effects) string {
	switch {
	case effects.Has(script.Installs):
		return "installs"
	case effects.Has(script.Downloads):
		return "downloads"
	case effects.Has(script.Compiles):
		return "compiles"
	}
	return ""
}
