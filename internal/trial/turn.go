package trial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"time"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/sandbox"
)

const (
	// solutionGrace and verifierGrace are how long Gym waits for a command that the timeout program should have killed.
	solutionGrace = time.Minute
	verifierGrace = 30 * time.Second
	// collectGrace is what Gym adds to the timeout of a collect hook.
	collectGrace = 30 * time.Second
	// responseSize is how much of the solution's output stands for the agent's last message.
	responseSize = 4000

	solutionLog = episode.AgentLogsDir + "/oracle.txt"
)

// turn is one step of an episode: its set-up, the agent's work, and what is handed to the verifier.
type turn struct {
	*episode.Step
	play  *play
	index int
	// response is the agent's last message.
	response string
	result   StepOutcome
}

// stepLogs returns a step's folder among an episode's logs.
func stepLogs(step *episode.Step) string {
	if step.Name.Value == "" {
		return ""
	}
	return path.Join("steps", step.Name.Value)
}

// run takes the turn, and adds its result to the episode's outcome.
func (t *turn) run(ctx context.Context) (*StepOutcome, error) {
	outcome := t.play.outcome
	err := t.enter(ctx)
	f, isFault := errors.AsType[*fault](err)
	switch {
	case isFault && t.index > 0 && f.kind != "":
		// Once a first step has been scored, Gym gives 0 to a step whose set-up fails, and does not fail the episode.
		t.result = StepOutcome{Kind: f.kind, Problem: f.message, Output: f.output}
		err = nil
	case err != nil:
		return nil, withKind(err, "")
	default:
		if err := t.act(ctx); err != nil {
			return nil, err
		}
		err = t.verify(ctx)
	}
	outcome.Steps = append(outcome.Steps, t.result)
	return &t.result, err
}

// enter brings main to where the agent begins the step.
func (t *turn) enter(ctx context.Context) error {
	p := t.play
	if t.Name.Value == "" {
		return nil
	}
	p.log.announce("step %s", t.Name)
	main := p.main()
	userBefore := p.ep.AgentUser
	if t.index > 0 {
		before := p.ep.Steps[t.index-1]
		userBefore = before.AgentUser
		if before.Verifier.Sandbox == nil {
			main.queue(resetVerifierFolders(before.Verifier.Inputs))
		}
	}
	if t.AgentUser.Value != userBefore.Value {
		if err := p.switchUser(ctx, t.AgentUser); err != nil {
			return err
		}
	}
	if t.WorkdirFiles == "" && t.HealthCheck == nil {
		return nil
	}
	user, err := main.resolveUser(ctx, t.AgentUser)
	if err == nil {
		err = main.flush(ctx)
	}
	if err != nil {
		return err
	}
	if err := t.mergeWorkdir(ctx); err != nil {
		return withKind(err, StepWorkdir)
	}
	if err := t.runSetup(ctx, user); err != nil {
		return withKind(err, StepSetup)
	}
	return withKind(main.awaitTaskCheck(ctx, t.HealthCheck, "step "+t.Name.String(), user, p.workdir), StepHealthCheck)
}

// mergeWorkdir lays the step's files over the workdir. A link in the place of one of its folders is not followed.
func (t *turn) mergeWorkdir(ctx context.Context) error {
	if t.WorkdirFiles == "" {
		return nil
	}
	p := t.play
	entries, err := p.folder.Transferables(t.WorkdirFiles)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Kind == taskfs.Dir {
			at := quote(path.Join(p.workdir, entry.Name))
			p.main().queue(setup{script: fmt.Sprintf("[ ! -L %[1]s ] || rm -f %[1]s", at), what: "replace a link in the workdir", fix: leaveToGym})
		}
	}
	if err := p.main().uploadFolders(ctx, p.workdir, p.folder, []string{t.WorkdirFiles}); err != nil {
		return err
	}
	return p.main().flush(ctx)
}

func (t *turn) runSetup(ctx context.Context, user episode.Text) error {
	if t.Setup == "" {
		return nil
	}
	p := t.play
	p.log.announce("running %s", t.Setup)
	script := "bash " + quote(path.Join(p.workdir, path.Base(t.Setup)))
	got, err := p.main().runRecorded(ctx, t.Setup, command{script: script, user: user, dir: p.workdir, timeout: t.AgentTimeout})
	if err == nil && got.failed() {
		return p.main().fault(taskFile(p.ep, t.Setup), "the setup.sh of step %s %s", t.Name, got.ending()).quoting(got.quoted).
			withFix("make it succeed; it runs in the workdir, as the agent")
	}
	return err
}

// act lets the episode's agent do its work in the step, if it has any.
func (t *turn) act(ctx context.Context) error {
	p := t.play
	who := p.outcome.agent
	main := p.main().box
	if who.answers != nil {
		if err := who.answers.before(ctx, main, t.index); err != nil {
			return err
		}
	}
	if len(who.work) == 0 || who.work[t.index] == nil {
		return nil
	}
	p.acting = true
	p.outcome.acted = true
	var err error
	if t.result.Solution, err = t.do(ctx, main, who.work[t.index]); err != nil {
		return err
	}
	p.acting = false
	if who.answers != nil {
		return who.answers.after(ctx, main, t.index)
	}
	return nil
}

// do runs some work as Gym's oracle runs a solution.
func (t *turn) do(ctx context.Context, main *box, w *work) (*Exit, error) {
	p := t.play
	user, err := main.resolveUser(ctx, t.AgentUser)
	if err != nil {
		return nil, err
	}
	if episode.IsNumeric(user.Value) && main.userNames[user.Value] == "" {
		problem := display.Sprintf("cannot run as uid %s, which is not in the image's /etc/passwd", user)
		p.log.warn("the solution " + problem)
		return &Exit{Status: 1, Problem: problem, Fix: "add a user with that uid to the image"}, nil
	}
	if err := t.upload(ctx, main, w); err != nil {
		return nil, err
	}
	c := command{
		user:         user,
		dir:          p.workdir,
		env:          assignments([]episode.Variable{variable("DEBIAN_FRONTEND", "noninteractive")}, w.env),
		afterSu:      true,
		timeout:      t.AgentTimeout + solutionGrace,
		keepChildren: true,
	}
	var got reply
	if w.script == "" {
		p.log.announce("copying %s to the workdir", w.title)
		c.script = inTurn("cat "+episode.SolutionDir+"/answer.md >answer.md", reportFact(factStatus, "$?"))
		got, err = main.runBetween(ctx, c, "")
		got = withReportedStatus(got, t.AgentTimeout)
		t.response, _ = p.folder.Content(w.answer) // one that is too large to read is no message
	} else {
		p.log.announce("running %s", w.title)
		got, err = main.runTimed(ctx, c, timedScript{path: path.Join(episode.SolutionDir, w.script), budget: t.AgentTimeout, log: solutionLog})
		t.response = p.log.clean.end(got.raw, responseSize)
	}
	switch {
	case err != nil:
		return nil, err
	case !got.started():
		return nil, main.notStarted("the solution", c, got)
	case got.facts[factNoLog] != "":
		problem := display.Sprintf("cannot write %s as user %q, since an earlier step's user owns that file", solutionLog, user)
		p.log.warn("the solution " + problem)
		return &Exit{Status: got.status, Problem: problem, Fix: "give the steps one user, or remove that file in the step's setup.sh"}, nil
	}
	return &Exit{Status: got.status, TimedOut: got.timedOut, Output: got.quoted}, nil
}

// upload fills /solution. For a named step it empties the folder first; otherwise the files are added to what the image has there.
func (t *turn) upload(ctx context.Context, main *box, w *work) error {
	const dir = episode.SolutionDir
	if t.Name.Value != "" {
		main.queue(setup{
			script: fmt.Sprintf("if [ -d %[1]s ]; then rm -rf %[1]s/* %[1]s/.[!.]* %[1]s/..?*; fi", dir),
			what:   "empty " + dir,
			fix:    leaveToGym,
		})
	}
	var dirs []string
	if w.dir != "" {
		dirs = []string{w.dir}
	}
	var added []addedFile
	if w.content != nil {
		added = []addedFile{{w.script, w.content}}
	}
	err := main.uploadFolders(ctx, dir, t.play.folder, dirs, added...)
	main.queue(setup{script: "chmod -R a+rX " + dir + " 2>/dev/null; true"})
	return err
}

func (t *turn) verify(ctx context.Context) error {
	if t.Verifier.Sandbox == nil {
		return t.verifyShared(ctx)
	}
	return t.verifySeparately(ctx)
}

func (t *turn) grader(in *box, workdir string) *grader {
	return &grader{session: t.play.session, step: t.Step, box: in, workdir: workdir, response: t.response, result: &t.result}
}

// verifyShared grades the step in main.
func (t *turn) verifyShared(ctx context.Context) error {
	main := t.play.main()
	if err := main.checkEntrypoint(); err != nil {
		return withKind(err, EntrypointFailed)
	}
	artifacts := newCollection(t.play.log, t.Step)
	err := t.collect(ctx, artifacts, true)
	if err == nil {
		err = t.collect(ctx, artifacts, false)
	}
	g := t.grader(main.box, t.play.workdir)
	if err == nil {
		main.queue(resetVerifierFolders(t.Verifier.Inputs))
		err = g.uploadTests(ctx)
	}
	if err == nil {
		err = g.grade(ctx)
	}
	return withKind(err, VerifierError)
}

// collect runs the collect hooks of main, or else those of the sidecars, and then downloads their artifacts.
func (t *turn) collect(ctx context.Context, into *collection, ofMain bool) error {
	chosen := func(name string) *service {
		if name = cmp.Or(name, episode.Main); (name == episode.Main) != ofMain {
			return nil
		}
		return t.play.group.service(name)
	}
	for _, hook := range t.Verifier.Collect {
		if s := chosen(hook.Service); s != nil {
			if err := t.runCollectHook(ctx, s, hook); err != nil {
				return err
			}
		}
	}
	for i, artifact := range into.wanted {
		if s := chosen(artifact.Service); s != nil {
			if err := into.fetch(ctx, s.box, i); err != nil {
				return err
			}
		}
	}
	return nil
}

// runCollectHook runs a hook whose failure Gym only warns of. Unless it names
// a user, it has the task's agent user in main, and the image's in a sidecar.
func (t *turn) runCollectHook(ctx context.Context, s *service, hook episode.CollectHook) (err error) {
	title := "a collect hook in " + s.label() + ": " + describe(hook.Command)
	s.log.announce("running %s", display.Whole(title))
	c := command{script: invoke(hook.Command), user: hook.User, dir: s.def.Workdir.Value, timeout: hook.Timeout + collectGrace}
	c.quotedIsName = hook.User.Value != ""
	if s.def.Name == episode.Main {
		c.dir = t.play.workdir
		if hook.User.Value == "" {
			c.user, err = s.resolveUser(ctx, t.play.ep.AgentUser)
		}
	}
	var got reply
	if err == nil {
		got, err = s.runRecorded(ctx, title, c)
	}
	if err != nil && !isFault(err) {
		return err
	}
	if err != nil || got.failed() {
		problem := display.Sprintf("a collect hook in %s %s", s.label(), got.ending())
		if err != nil {
			problem = err.Error()
		}
		t.result.passOver(s.log, problem)
	}
	return nil
}

// verifySeparately grades the step in a sandbox of its own, which gets nothing of the group but its artifacts.
func (t *turn) verifySeparately(ctx context.Context) error {
	p := t.play
	artifacts := newCollection(p.log, t.Step)
	defer artifacts.discard()
	if err := t.leaveGroup(ctx, artifacts); err != nil {
		return err
	}
	for _, reason := range artifacts.dropped {
		t.result.passOver(p.log, reason)
	}
	var err error
	if p.verifier, err = newGroup(ctx, p.session, sandbox.GroupSpec{}); err != nil {
		return err
	}
	spec := p.verifier.spec(t.Verifier.Sandbox)
	if t.Verifier.Network != nil {
		spec.Egress = &sandbox.Egress{AllowedHosts: t.Verifier.Network.AllowedHosts}
	}
	s, err := p.verifier.create(ctx, t.Verifier.Sandbox, spec)
	if err == nil {
		p.verifier.services = []*service{s}
		p.verifier.require(s.box, true)
		p.verifier.require(s.box, false)
		err = t.grader(s.box, s.def.Workdir.Value).gradeSeparately(ctx, s, artifacts)
	}
	return withKind(err, VerifierError)
}

// leaveGroup downloads the group's artifacts: first main's, then the sidecars'. In the last step, main
// and then the sidecars are deleted once their artifacts are out.
func (t *turn) leaveGroup(ctx context.Context, artifacts *collection) error {
	p := t.play
	isLast := t.index == len(p.ep.Steps)-1
	err := t.collect(ctx, artifacts, true)
	if err == nil && t.result.Solution != nil {
		err = keepAgentLogs(ctx, p.main().box, stepLogs(t.Step))
	}
	if err != nil {
		return withKind(err, VerifierError)
	}
	if err := p.main().checkEntrypoint(); err != nil {
		return withKind(err, EntrypointFailed)
	}
	if isLast {
		if err := p.group.stopMain(ctx); err != nil {
			return err
		}
	}
	if err := t.collect(ctx, artifacts, false); err != nil {
		return withKind(err, VerifierError)
	}
	if isLast {
		p.stopGroup(ctx, true) // the reward is not known yet
	}
	return nil
}
