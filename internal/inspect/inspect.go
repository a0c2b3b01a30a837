// Package inspect holds the rules that set an episode against the files of its images.
//
// Each sandbox is followed through the episode in order: its uploads, its
// process, its hooks and health check, then each step's scripts. What has run may
// have changed the files, so a rule reports an absence only if nothing before it
// could have supplied the thing.
package inspect

import (
	"cmp"
	"slices"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image/rootfs"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/lint/code"
)

// Task is what the rules know of a task.
type Task struct {
	Episode *episode.Episode
	Code    *code.Task
	// RelayPython is the program that runs the relay of network_mode. The default is python3.
	RelayPython string
	// Exposed lists the answers that the task's own files already show the agent to get.
	Exposed []string
}

// Sandboxes returns the sandboxes that can be inspected: those whose image is known and available.
func Sandboxes(e *episode.Episode) []*episode.Sandbox {
	return slices.DeleteFunc(e.AllSandboxes(), func(s *episode.Sandbox) bool {
		return s.Image.Reference.Unknown || s.Image.Unavailable || e.GroupUnknown && s == e.Main()
	})
}

// Check applies the rules to one sandbox of a task, given its image.
func Check(task Task, sandbox *episode.Sandbox, image *rootfs.Image) finding.List {
	c := newChecker(task, sandbox, image)
	// A shell creates the sandbox and keeps it alive, so it must be there before any upload. Without it nothing else runs.
	_, shellFault := c.start(systemShell, c.asRoot())
	c.files.upload(sandbox)
	c.accounts = readAccounts(c.files)
	if c.isMain {
		c.history.noteRunLines(task)
	}
	missing := c.missingTools()
	if shellFault == nil {
		c.checkWritable()
		c.checkStart()
	}
	c.reportTools(missing, shellFault)
	if shellFault == nil {
		c.checkSteps()
	}
	return c.findings
}

// checker follows one sandbox through an episode, and its methods are the rules. They ask the
// system what can start and the history what may have been added, and tell the reporter what is wrong.
type checker struct {
	Task
	*system
	reporter
	history history

	sandbox *episode.Sandbox
	// isService is set for main and its sidecars, and not for a separate verifier.
	isMain, isService bool
	// scriptsRead counts the scripts that commands have been followed into.
	scriptsRead int
	// instructionWords is nil until a search for a module needs it.
	instructionWords wordSet
}

func newChecker(task Task, sandbox *episode.Sandbox, image *rootfs.Image) *checker {
	e := task.Episode
	c := &checker{
		Task: task, system: newSystem(image, sandbox, task.Code.Folder),
		reporter: reporter{title: "the verifier", imagePos: ImagePos(e, sandbox), seen: map[subject]bool{}},
		sandbox:  sandbox, isMain: sandbox == e.Main(), isService: sandbox == e.Sandbox(sandbox.Name),
	}
	c.history = history{files: c.files, words: wordSet{}}
	switch {
	case e.Grouped && c.isService:
		c.title, c.service = display.Whole(display.Sprintf("service %q", sandbox.Name)), sandbox.Name
	case c.isMain:
		c.title = "the task"
	}
	return c
}

// is reports whether the sandbox is the service of that name.
func (c *checker) is(service string) bool { return c.isService && c.sandbox.Name == service }

// verifies reports whether a step's verifier runs in this sandbox.
func (c *checker) verifies(step *episode.Step) bool {
	return step.Verifier.Sandbox == c.sandbox || step.Verifier.Sandbox == nil && c.isMain
}

// checkStart covers all that runs before the first step.
func (c *checker) checkStart() {
	s := c.sandbox
	c.checkUser(s.User)
	c.checkUser(episode.Plain(c.image.Config.User))
	if c.isMain {
		for _, line := range c.Episode.RunLines {
			c.checkUser(line.User)
		}
	}

	service := c.launch(s.User, s.Workdir)
	c.checkCommand(processRole, s.Process, service)
	for _, hook := range s.Hooks {
		c.checkUser(hook.User)
		how := c.launch(or(hook.User, s.User), or(hook.Workdir, s.Workdir), hook.Env...)
		c.checkCommand("post_start hook", hook.Command, how)
	}
	c.checkHealth(s.HealthCheck, service)

	if c.isMain {
		if c.Episode.UploadsEnvironment {
			c.files.copyIn("environment", c.workdir())
		}
		c.files.forget(episode.LogsDir)
		c.checkHealth(c.Episode.HealthCheck, c.launch(s.User, c.workdir()))
	}
}

func (c *checker) checkHealth(check *episode.HealthCheck, how launch) {
	if check != nil {
		c.checkCommand("health check", check.Command, how)
	}
}

func (c *checker) checkSteps() {
	for i := range c.Episode.Steps {
		step := &c.Episode.Steps[i]
		programs := &c.Code.Steps[i]
		if c.isMain {
			c.checkAgentTurn(step, programs)
		}
		c.checkCollectHooks(step)
		if c.verifies(step) {
			c.checkVerifier(step, &programs.Verifier)
		}
	}
}

var asksToInstall = lazyregexp.New(`(?i)\binstall\b`)

func (c *checker) checkAgentTurn(step *episode.Step, programs *code.Step) {
	c.checkUser(step.AgentUser)
	c.checkSolutionUser(step)
	if step.WorkdirFiles != "" {
		c.files.copyIn(step.WorkdirFiles, c.workdir())
	}
	c.history.noteProgram(&programs.Setup)
	c.checkHealth(step.HealthCheck, c.launch(episode.Text{}, c.workdir()))

	if !c.history.agentHasRun {
		c.checkAnswers(step)
		c.checkGitHistory(step)
	}

	if step.Solution != nil {
		c.files.forget(episode.SolutionDir)
		c.checkScripts(solutionRole, &programs.Solution, c.launch(step.AgentUser, c.workdir(), step.Solution.Env...))
	}
	// An agent may install or write whatever it is told about.
	instruction := c.instruction(step)
	c.history.words.add(instruction)
	// An instruction such as "install ripgrep" does not name the program, rg. Only a solution shows what gets installed.
	if step.Solution == nil && asksToInstall.MatchString(instruction) {
		c.history.noteInstall()
	}
	c.history.agentHasRun = true
}

func (c *checker) checkVerifier(step *episode.Step, program *code.Program) {
	c.checkUser(step.Verifier.User)
	if c.holdsOwnTests() {
		return
	}
	c.files.forget(episode.TestsDir)
	c.files.forget(episode.LogsDir)
	if !c.isMain {
		for _, artifact := range step.Verifier.Artifacts {
			c.files.forgetText(artifact.Source)
		}
	}
	c.checkRelativeNames(program)
	c.checkScripts(verifierRole, program, c.launch(step.Verifier.User, c.workdir(), step.Verifier.Env...))
}

// holdsOwnTests reports whether a verifier's image has a test.sh that was not built from the task's. Gym then runs that.
func (c *checker) holdsOwnTests() bool {
	_, err := c.image.Lookup(episode.TestsDir+"/test.sh", rootfs.User{})
	return err == nil && !c.isService && !c.sandbox.Image.Built
}

// workdir returns where the solution and the verifier run.
func (c *checker) workdir() episode.Text {
	dir := or(c.sandbox.Workdir, episode.Plain(cmp.Or(c.image.Config.WorkingDir, "/")))
	if c.isMain {
		return or(c.Episode.Workdir, dir)
	}
	return dir
}

// instruction returns a step's instruction. One that cannot be read is reported elsewhere.
func (c *checker) instruction(step *episode.Step) string {
	text, _ := c.Code.Folder.Content(step.Instruction)
	return text
}

// or returns text, unless it was not given.
func or(text, otherwise episode.Text) episode.Text {
	if text.Value == "" && !text.Unknown {
		return otherwise
	}
	return text
}

// isSure reports whether text will be the same on the server. A value from this process's environment may not be.
func isSure(text episode.Text) bool { return !text.Unknown && !text.HasHidden() }
