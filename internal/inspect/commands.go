package inspect

import (
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image/rootfs"
	"github.com/gym-prepare/gym/internal/lint/script"
)

// checkCommand reports the first program that a command needs and that cannot
// start, and notes what the command changes. It returns the finding, or nil.
func (c *checker) checkCommand(role string, command episode.Command, how launch) *finding.Finding {
	if len(command.Argv) == 0 && !command.Unknown {
		return nil
	}
	analysed := analyse(c.Code, command)
	if analysed == nil {
		c.history.noteInstall()
		return nil
	}
	var found *finding.Finding
	if feature := c.bashOnly(command, how); feature != "" {
		const message = "the %s of %s cannot start: it needs %s, which only bash has, and the image's sh is dash"
		found = c.report(finding.ImageCommandMissing, command.Pos, message, role, c.title, feature).
			Fix("give the text to bash -c, in an image that has bash, or do without %s", feature)
	}
	earlier := earlierCalls{madeFiles: c.history.agentHasRun}
	isReached := true
	for i := range analysed.Calls {
		call := &analysed.Calls[i]
		name := call.Name.Text
		// A name that is masked comes from this process's environment, and may be another on the server.
		if found == nil && isReached && call.Vital && analysed.Show(name) == name {
			if failure := c.callFault(call, how, how.dir, earlier); failure != nil {
				found = c.report(finding.ImageCommandMissing, command.Pos, "the %s of %s cannot start: %q %s",
					role, c.title, name, failure.reason).Fix("%s", c.remedy(name, failure))
			}
		}
		c.noteScriptsRun(call, how)
		c.history.noteCall(call, how.dir)
		earlier.note(call, slices.ContainsFunc(call.Files, isRunByShell))
		// A hook or a health check must end, but in a service's "serve; cleanup" nothing may ever call cleanup.
		if role == processRole && mayNeverEnd(call) {
			isReached = false
		}
	}
	c.history.launched = true
	return found
}

// processRole names the command that a sandbox runs for as long as it lives.
const processRole = "command"

// brief lists further programs that soon end, besides the passive ones.
var brief = strings.Fields("cp mv ln sed awk envsubst curl wget su")

// mayNeverEnd reports whether a call may be a server in the foreground. One whose status is looked at is meant to end.
func mayNeverEnd(call *script.Call) bool {
	// What a wrapper runs is the next call, and is asked about in its turn.
	isKnownToEnd := slices.Contains(slices.Concat(passive, brief, wrappers), call.Program())
	return call.Kind == script.External && !isKnownToEnd && !call.Guards.Has(script.Tested|script.Background)
}

// checkCollectHooks only warns, as Gym goes on when such a hook fails.
func (c *checker) checkCollectHooks(step *episode.Step) {
	for _, hook := range step.Verifier.Collect {
		if !c.is(hook.Service) {
			continue
		}
		how := c.launch(or(hook.User, c.sandbox.User), c.workdir())
		for _, found := range []*finding.Finding{c.checkUser(hook.User), c.checkCommand("collect hook", hook.Command, how)} {
			if found != nil {
				found.WithSeverity(finding.Warning)
			}
		}
	}
}

// maxScripts bounds the scripts that a sandbox's commands are followed into.
const maxScripts = 32

// noteScriptsRun notes what the scripts that a call runs may change: an entrypoint may install what the health
// check needs. One whose text is not at hand may install anything, unless it came with a distribution's package.
func (c *checker) noteScriptsRun(call *script.Call, how launch) {
	how.dir = script.Join(how.dir, call.Dir)
	program, _ := c.start(call.Name.Text, how)
	var scripts []rootfs.Found
	if program.Format == rootfs.Script || program.Format == rootfs.Text {
		scripts = append(scripts, program)
	}
	for _, file := range call.Files {
		if file.Use != script.Execute && isRunByShell(file) {
			if found, err := c.files.Lookup(script.Join(how.dir, file.Text), rootfs.User{}); err == nil {
				scripts = append(scripts, found)
			}
		}
	}
	for _, found := range scripts {
		hasText := found.Format == rootfs.Text || found.Format == rootfs.Script && strings.Contains(found.Data, "\n")
		switch {
		case !c.isNew("script", found.Path):
		case hasText && c.scriptsRead < maxScripts:
			c.scriptsRead++
			c.noteScript(found.Entry, how)
		case !rootfs.InPackageFolder(found.Path):
			c.history.noteInstall()
		}
	}
}

func (c *checker) noteScript(file rootfs.Entry, how launch) {
	interpreter, body := "sh", file.Data
	if file.Format == rootfs.Script {
		interpreter, body, _ = strings.Cut(file.Data, "\n")
	}
	analysed := c.Code.Analyze(script.Source{Text: body, POSIX: true})
	if analysed.Opaque || !strings.Contains(interpreter, "sh") {
		c.history.words.add(body)
		return
	}
	for i := range analysed.Calls {
		c.noteScriptsRun(&analysed.Calls[i], how)
		c.history.noteCall(&analysed.Calls[i], how.dir)
	}
}

// earlierCalls holds what a script has done so far that changes how its next call is judged.
type earlierCalls struct {
	// unfollowed is set after code that we could not follow, which may have done anything.
	unfollowed bool
	// ownPath is set once a bare name may be found in other folders than those of the first PATH.
	ownPath bool
	// madeFiles is set after a program that may have made any file outside the system's folders.
	madeFiles bool
	// misread is set for the one call after a wrapper with flags, one of whose values may have been taken for the program.
	misread bool
}

// wrappers lists the programs that run their arguments, and have flags that the analysis of scripts may not know.
var wrappers = strings.Fields("env nice ionice setsid stdbuf time tini dumb-init xvfb-run sudo doas")

// passive lists the programs that create no files beyond those that their command line shows.
var passive = strings.Fields(`sh bash dash ash env timeout nohup nice setsid tini dumb-init gosu su-exec sudo
	sleep mkdir touch rm chmod chown cat tee grep ls date id nc`)

// note adds a call. runsUnseen is set if it runs a script whose calls we do not see.
func (e *earlierCalls) note(call *script.Call, runsUnseen bool) {
	program := call.Program()
	activates := slices.ContainsFunc(call.Files, func(file script.File) bool {
		return file.Use == script.Include && slices.Contains([]string{"activate", "conda.sh"}, path.Base(file.Text))
	})
	switch {
	case activates, call.OwnPath, program == "su", script.IsShell(program) && readsProfile(call.Args):
		e.ownPath = true
	case runsUnseen, call.Kind == script.Dynamic, call.Effects.Has(script.Compiles):
		e.unfollowed = true
	}
	if call.Kind == script.External && !slices.Contains(passive, program) {
		e.madeFiles = true
	}
	e.misread = slices.Contains(wrappers, program) && slices.ContainsFunc(call.Args, func(arg script.Word) bool {
		return strings.HasPrefix(arg.Text, "-") && arg.Text != "--"
	})
}

// readsProfile reports whether a shell's flags make it a login or interactive shell.
func readsProfile(args []script.Word) bool {
	return slices.ContainsFunc(args, func(arg script.Word) bool {
		isShort := strings.HasPrefix(arg.Text, "-") && !strings.HasPrefix(arg.Text, "--")
		return arg.Text == "--login" || isShort && strings.ContainsAny(arg.Text, "li")
	})
}

// callFault returns why a call surely cannot start, or nil. Its script started in dir.
func (c *checker) callFault(call *script.Call, how launch, dir string, earlier earlierCalls) *fault {
	name := call.Name.Text
	if call.Kind != script.External || call.Name.Unsure || name == "" {
		return nil
	}
	if earlier.unfollowed || earlier.misread || c.history.mayHaveMade(path.Base(name)) {
		return nil
	}
	// reportTools names all the missing programs that Gym itself needs, in one finding.
	if c.hasSeen("tool", path.Base(name)) {
		return nil
	}
	how.dir = script.Join(dir, call.Dir)
	if call.OwnPath || call.OtherUser || earlier.ownPath {
		how.path = nil
	}
	if call.OtherUser {
		how.user = rootfs.User{}
	}
	if strings.Contains(name, "/") && c.mayBeMade(script.Join(how.dir, name), earlier) {
		return nil
	}
	_, failure := c.start(name, how)
	if failure == nil || failure.denied && c.history.changedModes {
		return nil
	}
	return failure
}

// mayBeMade reports whether an earlier command may have put a program at this path.
func (c *checker) mayBeMade(name string, earlier earlierCalls) bool {
	isScratch := strings.HasPrefix(name, "/tmp/") || strings.HasPrefix(name, "/run/") || strings.HasPrefix(name, "/var/")
	return isScratch && c.history.launched || earlier.madeFiles && !inSystemFolder(name)
}

// remedy returns what to do about a fault of the named program.
func (c *checker) remedy(name string, failure *fault) string {
	if failure.fix != "" {
		return failure.fix
	}
	if failure.absent && c.mayHint() {
		if elsewhere := c.findElsewhere(name); elsewhere != "" {
			return "call it as " + elsewhere + ", where the image has it"
		}
	}
	return "add it to the image, or use a program that the image has"
}

// bashBuiltins are the commands that bash has and dash lacks.
var bashBuiltins = strings.Fields("[[ source declare typeset let shopt pushd popd mapfile readarray disown")

// bashOnly returns the first feature of bash that a command needs, if it is dash that runs the command. Otherwise it returns "".
func (c *checker) bashOnly(command episode.Command, how launch) string {
	analysed := c.Code.Command(command)
	if analysed == nil || !c.runsInDash(command, how) {
		return ""
	}
	for _, call := range analysed.Calls {
		// The calls that follow may be those of another shell.
		if script.IsShell(call.Program()) || call.Program() == "su" {
			break
		}
		if !call.Vital {
			continue
		}
		for _, file := range call.Files {
			if dir := file.Text[:min(len(file.Text), len("/dev/tcp/"))]; dir == "/dev/tcp/" || dir == "/dev/udp/" {
				return path.Clean(dir)
			}
		}
		if call.Kind == script.Builtin && slices.Contains(bashBuiltins, call.Name.Text) {
			// Busybox has a program named [[.
			if _, failure := c.start(call.Name.Text, how); failure != nil {
				return call.Name.Text
			}
		}
	}
	return ""
}

func (c *checker) runsInDash(command episode.Command, how launch) bool {
	// An earlier command may have made sh a link to bash, or installed the bash that Gym prefers.
	if len(command.Argv) == 0 || c.history.mayHaveMade("dash") || c.history.words["bash"] {
		return false
	}
	if _, failure := c.start("bash", how); command.PrefersBash && failure == nil {
		return false
	}
	shell, failure := c.start(command.Argv[0].Value, how)
	return failure == nil && path.Base(shell.Path) == "dash"
}
