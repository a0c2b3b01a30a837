package trial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/guard"
	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// pullRestarts is how often a failed pull restarts a group.
const pullRestarts = 2

// session is what all parts of one episode share.
type session struct {
	ep *episode.Episode
	// folder holds the task's files, and rootVerifier is the dataset's verifier.py if that grades the task.
	folder       *taskfs.Folder
	rootVerifier []byte
	options      *Options
	log          *journal
	// lifetime is how long the sandboxes are needed at most.
	lifetime time.Duration
}

// play is one episode in progress.
type play struct {
	*session
	outcome *Outcome
	// timeLimit bounds all that follows the start.
	timeLimit time.Duration
	// snapshots is nil if the episode must run its own RUN lines.
	snapshots *snapshots

	// group is the agent's, and verifier that of the last step's separate verifier. Each is nil while it does not exist.
	group    *group
	verifier *group
	// started is set once the agent could begin, and acting while it runs.
	started bool
	acting  bool
	// lost is set if a sidecar's sandbox was gone before we deleted it.
	lost error

	// workdir is where the agent works. firstOwner is the uid:gid that owned it before it was first given to a step's own user.
	workdir    string
	firstOwner string
}

func (p *play) main() *service { return p.group.service(episode.Main) }

// run fills in the episode's outcome, unless the provider is known to be down.
func (p *play) run(ctx context.Context, down *outages) {
	if p.outcome.err = down.persistent(); p.outcome.err != nil {
		return
	}
	err := p.perform(ctx, func() error {
		if err := p.start(ctx); err != nil {
			return err
		}
		down.reset()
		return p.runSteps(ctx)
	})
	switch reason, _ := errors.AsType[*noVerdict](p.outcome.err); {
	case reason == nil:
		down.reset()
	case reason.cause == finding.Outage && !p.started && !errors.Is(err, sandbox.ErrPull):
		down.note(p.ep.TaskID, reason)
	}
}

// perform runs work, deletes the episode's sandboxes, and sets the outcome's error. It returns the unexplained error of work.
func (p *play) perform(ctx context.Context, work func() error) error {
	began := time.Now()
	err := guard.Run(work)
	suspect := err != nil || p.outcome.mayCountAgainst()
	p.stopGroup(ctx, suspect)
	p.stopVerifier(ctx, suspect)
	p.outcome.Elapsed = time.Since(began)
	p.outcome.err = p.explain(err, suspect)
	if p.outcome.err != nil {
		p.outcome.Reward = nil
	}
	if f, ok := errors.AsType[*fault](p.outcome.err); ok && f.log == setupLog {
		p.log.record("[" + f.message + quotation(f.output) + "]")
	}
	p.outcome.hasLogs = p.log.files > 0
	return err
}

// explain returns why the episode has no score: a *fault, a *noVerdict or nil. An episode is suspect
// if it may count against the task. For such an episode, explain also sets the outcome's excuses.
func (p *play) explain(err error, suspect bool) error {
	// A task cannot be blamed for what it did without one of its sidecars.
	if p.lost != nil && (err == nil || isFault(err)) && (suspect || p.outcome.Role != Solution) {
		err = p.lost
	}
	symptoms := &p.log.symptoms
	p.outcome.lackedNetwork = !p.options.Offline && symptoms.failedLine != ""
	if err == nil && !suspect {
		return nil
	}
	if errors.Is(err, sandbox.ErrOutOfStorage) || errors.Is(err, sandbox.ErrOutOfMemory) {
		symptoms.diagnosed(p.ep.Main(), err)
	}
	if def := symptoms.find(sandbox.ErrOutOfStorage); def != nil {
		return outOfStorage(def)
	}
	p.outcome.outOfMemory = symptoms.find(sandbox.ErrOutOfMemory) != nil
	limit := symptoms.machineLimit()
	p.outcome.excuse = symptoms.failedDownload(p.options.Offline)
	if symptoms.failedLine != "" || symptoms.retiredPackage != "" {
		p.outcome.excuseForReward = p.outcome.excuse
	}
	if limit != nil {
		p.outcome.excuse = asNoVerdict(limit, p.log.clean, p.options.Offline)
		if p.outcome.excuse.cause == finding.Outage {
			p.outcome.excuseForReward = p.outcome.excuse
		}
	}
	if f, ok := errors.AsType[*fault](err); ok {
		return f
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(limit, sandbox.ErrUnsupported):
		return p.outcome.excuse
	case p.outcome.outOfMemory:
		f := outOfMemory(symptoms.find(sandbox.ErrOutOfMemory))
		if p.acting {
			f.rule = finding.TrialSolution
			f.message = "during the solution, " + f.message
		}
		return f
	case limit == nil && errors.Is(err, errDamaged) && (p.outcome.Role == Wrong || p.outcome.Role == Probe):
		// Wrong work may well break the programs that Gym needs. It then gets no reward, as it should, so this is no outage.
		return faultIn(p.ep.Main(), source.Pos{}, "%s", p.log.clean.line(err.Error()))
	}
	return asNoVerdict(err, p.log.clean, p.options.Offline)
}

func (p *play) stopGroup(ctx context.Context, diagnose bool) {
	if p.group == nil {
		return
	}
	p.outcome.Exits = p.group.exits()
	p.outcome.fromSnapshot = p.group.fromSnapshot
	if ctx.Err() == nil && (diagnose || p.outcome.Role != Solution) {
		p.lost = p.group.findLostSidecar(ctx)
	}
	p.group.stop(ctx, diagnose || p.lost != nil)
	p.group = nil
}

func (p *play) stopVerifier(ctx context.Context, diagnose bool) {
	if p.verifier != nil {
		p.verifier.stop(ctx, diagnose)
		p.verifier = nil
	}
}

// start brings the episode to where the agent would begin.
func (p *play) start(ctx context.Context) error {
	err := p.create(ctx)
	for restarts := 0; errors.Is(err, sandbox.ErrPull) && restarts < pullRestarts; restarts++ {
		p.stopGroup(ctx, false)
		err = p.create(ctx)
	}
	if err == nil && p.ep.Grouped {
		err = p.group.startServices(ctx)
	}
	if err == nil {
		err = p.seed(ctx)
	}
	p.started = err == nil
	return err
}

func (p *play) create(ctx context.Context) (err error) {
	p.group, err = newGroup(ctx, p.session, sandbox.GroupSpec{Volumes: volumeNames(p.ep), Peers: p.ep.Grouped})
	switch {
	case err != nil:
		return err
	case p.ep.Grouped:
		return p.group.createServices(ctx)
	}
	return p.group.createLone(ctx, p.snapshots)
}

// seed does in main what Gym does for every task, once any group is up.
func (p *play) seed(ctx context.Context) error {
	main := p.main()
	p.log.announce("preparing main")
	if !p.ep.Grouped {
		p.group.require(main.box, true)
		main.makeTempDir()
	}
	p.group.require(main.box, false)
	user, err := main.resolveUser(ctx, p.ep.AgentUser)
	if err != nil {
		return err
	}
	workdir := orElse(p.ep.Workdir, main.def.Workdir)
	if workdir.Value != "" {
		main.queue(makeDir(workdir, "workdir"))
	}
	if !episode.IsRoot(user.Value) {
		main.queue(giveWorkdir(main.orImageDir(workdir.Value), user))
	}
	if p.ep.UploadsEnvironment {
		if err := main.uploadFolders(ctx, main.orImageDir(workdir.Value), p.folder, []string{"environment"}); err != nil {
			return err
		}
	}
	main.queue(makeLogFolders)
	if len(p.ep.ToolServers) > 0 || p.ep.SkillsDir.Value != "" {
		main.queue(writeTaskInfo(p.ep))
	}
	if dir := main.def.Workdir; !p.ep.Grouped && dir.Value != "" && (!onlySleeps(main.def.Process) || main.def.HealthCheck != nil) {
		main.queue(makeDockerfileWorkdir(dir, main.def.User))
	}
	if err := main.flush(ctx); err != nil {
		return err
	}
	p.workdir = main.orImageDir(workdir.Value)
	if !p.ep.Grouped {
		if err := main.startEntrypoint(ctx); err != nil {
			return err
		}
	}
	for _, s := range p.group.services {
		if err := s.awaitHeadStart(ctx); err != nil {
			return err
		}
	}
	return main.awaitTaskCheck(ctx, p.ep.HealthCheck, "the environment", p.ep.HealthCheckUser, p.workdir)
}

// runSteps takes a turn for each step, until one ends the episode or its time is up.
func (p *play) runSteps(ctx context.Context) error {
	overdue := &noVerdict{
		cause:   finding.Outage,
		message: fmt.Sprintf("the episode outlasted the %s that Gym allows for the whole of it", seconds(p.timeLimit)),
		fix:     "make its logs and artifacts smaller, or try again where the engine is less busy",
	}
	limited, cancel := context.WithTimeoutCause(ctx, p.timeLimit, overdue)
	defer cancel()
	for i := range p.ep.Steps {
		p.stopVerifier(ctx, false)
		result, err := (&turn{play: p, Step: &p.ep.Steps[i], index: i}).run(limited)
		if err != nil && errors.Is(context.Cause(limited), overdue) {
			return overdue
		}
		if err != nil {
			return err
		}
		if result.Kind != "" || !meets(result.rewards, p.ep.Steps[i].MinReward) {
			break
		}
	}
	p.outcome.Reward = new(totalReward(p.outcome.Steps, p.ep.FinalStepDecides))
	return nil
}

// switchUser hands the workdir to a step's own user, or back to whoever had it at first.
func (p *play) switchUser(ctx context.Context, user episode.Text) error {
	main := p.main()
	if p.firstOwner == "" {
		got, err := main.asRoot(ctx, reportFact(factUser, "$(stat -c %u:%g "+quote(p.workdir)+")"))
		if err != nil {
			return err
		}
		p.firstOwner = cmp.Or(got.facts[factUser], "0:0")
	}
	owner, err := main.resolveUser(ctx, user)
	if episode.IsRoot(user.Value) {
		owner = episode.Plain(p.log.clean.line(p.firstOwner))
	}
	main.queue(giveWorkdir(p.workdir, owner))
	return err
}

func sharesVerifier(ep *episode.Episode) bool {
	return slices.ContainsFunc(ep.Steps, func(step episode.Step) bool { return step.Verifier.Sandbox == nil })
}
