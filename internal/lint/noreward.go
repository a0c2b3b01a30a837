package lint

import (
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/lint/code"
	"github.com/gym-prepare/gym/internal/lint/python"
	"github.com/gym-prepare/gym/internal/lint/script"
)

// noRewardRules find the verifiers that never write a reward.
type noRewardRules struct{ *checker }

// checkNoReward reports a verifier if all that it runs is known, and none of it could write a reward.
func (c noRewardRules) checkNoReward(s step) {
	verifier := &s.code.Verifier
	if verifier.Partial || slices.ContainsFunc(verifier.Calls, writesReward) {
		return
	}
	calls := withoutInstallers(verifier.Calls)
	if slices.ContainsFunc(calls, mayWriteReward) || c.filesNameReward(verifier) || c.getsRewardElsewhere(s) {
		return
	}
	// A script that ends by writing its reward to the wrong place does not expect an earlier program to have written one.
	for _, call := range slices.Backward(calls) {
		if !isKnown(verifier, call) {
			return
		}
		if i := slices.IndexFunc(call.Files, isMisplacedReward); i >= 0 {
			file := call.Files[i]
			c.Add(finding.VerifierNoReward, call.Script.At(file.Pos),
				"the verifier writes no reward, since Gym does not read %s", file.Word).
				Fix("write the score to %s", rewardText)
			return
		}
	}
	if c.importsUnknown(s) {
		return
	}
	c.Add(finding.VerifierNoReward, verifier.Scripts[0].At(script.Pos{}),
		"nothing that test.sh runs writes a reward, and Gym ignores its exit status").
		Fix("write the score as in: echo 1 > %s", rewardText)
}

// withoutInstallers leaves out the shells into which the installer of a common tool is piped.
func withoutInstallers(calls []code.Call) []code.Call {
	isInstallerHost := func(host string) bool { return isListed("astral.sh bun.sh deb.nodesource.com sh.rustup.rs", host) }
	var kept []code.Call
	for i, call := range calls {
		isInstaller := i > 0 && call.Effects.Has(script.Installs) && slices.ContainsFunc(calls[i-1].Hosts(), isInstallerHost)
		if !isInstaller {
			kept = append(kept, call)
		}
	}
	return kept
}

func isMisplacedReward(file script.File) bool {
	return file.Use.Writes() && strings.HasPrefix(strings.ToLower(path.Base(file.Text)), "reward")
}

// mayWriteReward reports whether a call's own words leave it open that it writes a reward.
func mayWriteReward(call code.Call) bool {
	for _, file := range call.Files {
		if file.Use.Writes() && mayBeReward(call, file) {
			return true
		}
	}
	if call.Kind == script.Builtin || call.Kind == script.Function || onlyHandlesNames(call) {
		return false
	}
	if isListed("cp mv tee touch", call.Program()) {
		// Their Files are all that they write.
		return false
	}
	isReward := func(arg script.Word) bool {
		return namesReward(arg.Text) || path.Clean(arg.Text) == episode.VerifierLogsDir
	}
	return call.Kind == script.Dynamic || namesReward(call.Input) || slices.ContainsFunc(call.Args, isReward)
}

func mayBeReward(call code.Call, file script.File) bool {
	name := file.Text
	if !path.IsAbs(name) && !file.HasHole() {
		// A relative path can reach the reward's file if the verifier starts in /, so an unknown working directory is taken for that.
		name = strings.TrimPrefix(script.Join(call.StartDir, name), script.Hole)
	}
	return mayBe(name, rewardText) || mayBe(name, rewardJSON) || within(name, episode.VerifierLogsDir)
}

// namesReward reports whether code may be about the reward's file.
func namesReward(text string) bool {
	return strings.Contains(strings.ToLower(text), "reward") && rewardName.MatchString(wrongFolder.ReplaceAllString(text, ""))
}

var wrongFolder = lazyregexp.New(`/logs/reward\.(txt|json)`)

// rewardName matches the ways in which code spells the reward's file, and the libraries that write it.
var rewardName = lazyregexp.New(`(?i)reward(\.(txt|json)|\.?[{$%]|\.["']|["'] *[+)]|[_-]?(path|file|kit))` +
	`|["']reward["'] *[,\r\n]|logs/verifier/[{$%]` +
	`|import.*reward|reward.* import`)

// commonPrograms never write a reward unless they are told to.
const commonPrograms = `
	apk apt apt-get awk base64 basename bash bc cargo cat chmod chown cmp comm cp curl cut date diff dirname dnf
	egrep env find g++ gcc git go grep gunzip gzip head id jest jq ln ls md5sum mkdir mktemp mv mvn mysql nc nohup
	npm patch pgrep pip pip3 pkill ps psql py.test pytest readlink realpath redis-cli rm sed seq sh sha256sum sleep
	sort sqlite3 stat sudo tail tar tee timeout touch tr uniq unittest unzip uv uvx venv wc wget which whoami yarn
	yum`

// commonModules never write a reward unless they are told to.
const commonModules = `
	__future__ argparse ast base64 collections contextlib copy csv dataclasses datetime decimal difflib enum
	filecmp functools glob hashlib http io itertools json logging math numpy os pandas pathlib pickle pytest random
	re requests shutil socket sqlite3 statistics string struct subprocess sys tempfile textwrap time tomllib
	traceback typing unittest urllib xml yaml`

// isKnown reports whether a call runs only common programs and code that the task ships.
func isKnown(verifier *code.Program, call code.Call) bool {
	runsShipped := false
	for file := range call.AbsFiles() {
		if file.Use == script.Collect && isImageGrader(file) {
			return false
		}
		if file.Use.Writes() || file.Use == script.Collect || file.Use == script.Read && isListed(commonPrograms, call.Program()) {
			continue
		}
		runsShipped = verifier.Locate(file.Text).Kind == taskfs.File
		if !runsShipped && !isToolSetup(file) {
			return false
		}
	}
	switch {
	case call.Kind == script.Builtin || call.Kind == script.Function || runsShipped || verifier.Defines(call.Name.Text):
		return true
	case call.Module() != "":
		return isListed(commonPrograms, call.Module())
	case call.IsPython():
		// Its code is an argument or its input, in which mayWriteReward has looked.
		return isPlainPython(call)
	case isListed("cargo go npm yarn", call.Program()):
		return firstArg(call) != "run" && firstArg(call) != "start"
	}
	return isListed(commonPrograms, call.Program())
}

// isImageGrader matches tests that are neither shipped nor a part of the project that the agent works on.
func isImageGrader(tests script.File) bool {
	top, _, _ := strings.Cut(strings.TrimPrefix(tests.Text, "/"), "/")
	return !tests.Unsure && top != "tests" && !isListed(workFolders, top)
}

// isPlainPython reports whether the code that a call gives to Python runs nothing but itself and common modules.
func isPlainPython(call code.Call) bool {
	text := call.InlinePython()
	isUnknown := func(each python.Import) bool {
		top, _, _ := strings.Cut(each.Module, ".")
		return top == "subprocess" || !isListed(commonModules, top)
	}
	return !strings.Contains(text, "/tests") && !strings.Contains(text, script.Hole) &&
		(call.Inline == nil || !slices.ContainsFunc(call.Inline.Imports, isUnknown))
}

// isToolSetup matches the files with which uv, cargo and venv put their programs on PATH.
func isToolSetup(file script.File) bool {
	return file.Use == script.Include && (strings.HasSuffix(file.Text, "/env") || strings.HasSuffix(file.Text, "/activate"))
}

// importsUnknown reports whether the verifier's Python imports a module that is not common, shipped or the agent's to write.
func (c noRewardRules) importsUnknown(s step) bool {
	verifier := &s.code.Verifier
	judged := 0
	for _, file := range verifier.Python {
		for _, each := range file.Imports {
			top, _, _ := strings.Cut(each.Module, ".")
			isShipped := verifier.Locate(path.Dir(file.SandboxPath)+"/"+top+".py").Kind == taskfs.File
			if isShipped || isListed(commonModules, top) {
				continue
			}
			judged++
			if judged > maxJudged || top == "" || !c.mentions(s.Instruction, top+".py") {
				return true
			}
		}
	}
	return false
}

// filesNameReward reports whether a file below /tests names the reward, if the verifier runs any but shell scripts.
func (c *checker) filesNameReward(verifier *code.Program) bool {
	runsOtherCode := len(verifier.Python) > 0 || slices.ContainsFunc(verifier.Calls, func(call code.Call) bool {
		return call.Kind == script.External && !isListed(textTools, call.Program())
	})
	if !runsOtherCode {
		return false
	}
	for _, name := range verifier.FilesBelow(episode.TestsDir) {
		rel := verifier.Locate(name).Path
		if slices.ContainsFunc(verifier.Scripts, func(s *code.Script) bool { return s.Path == rel }) {
			continue
		}
		if namesReward(c.read(rel)) {
			return true
		}
	}
	return false
}

// textTools run no file of the task.
const textTools = "cat chmod cmp diff grep head jq ls mkdir tail tee wc"

// getsRewardElsewhere reports whether the reward may not come from the test.sh that the task ships.
func (c noRewardRules) getsRewardElsewhere(s step) bool {
	leadsToReward := func(variable episode.Variable) bool { return within(episode.VerifierLogsDir, variable.Value.Value) }
	isToldWhere := slices.ContainsFunc(s.Verifier.Env, leadsToReward) ||
		slices.ContainsFunc(c.verifierSandbox(s).Env, leadsToReward)
	if isToldWhere || slices.ContainsFunc(s.Verifier.Inputs, namesReward) {
		return true
	}
	if image := c.verifierImage(s); image != nil {
		if image.layout == nil {
			return true
		}
		entry, known := c.origin(image.build, image.layout, episode.TestsDir+"/test.sh")
		return !known || entry != "" && entry != s.Verifier.Script
	}
	holdsReward := func(mount episode.Mount) bool { return within(mount.Target.Value, episode.VerifierLogsDir) }
	return slices.ContainsFunc(c.Episode.Main().Mounts, holdsReward)
}
