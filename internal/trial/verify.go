package trial

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/sandbox"
)

const (
	testScript  = episode.TestsDir + "/test.sh"
	verifierLog = episode.VerifierLogsDir + "/test-stdout.txt"
)

// verifyShared grades a step in main.
func (p *play) verifyShared(ctx context.Context, t *turn) error {
	b := p.main()
	if err := p.collect(ctx, t, func(string) bool { return true }, p.newHaul(nil)); err != nil {
		return withKind(err, VerifierError)
	}
	b.queue(resetVerifierFolders(t.Verifier.Inputs))
	err := p.uploadTests(ctx, b, t)
	if err == nil {
		err = p.grade(ctx, b, t, p.workdir)
	}
	if err != nil {
		return withKind(err, VerifierError)
	}
	return withKind(p.checkEntrypoint(b), EntrypointFailed)
}

// resetVerifierFolders clears away whatever the agent may have planted for the verifier.
func resetVerifierFolders(inputs []string) chore {
	var spared strings.Builder
	for _, name := range inputs {
		fmt.Fprintf(&spared, ` ! \( -type f -path %s \)`, quote(path.Join(episode.VerifierLogsDir, name)))
	}
	folders := quote(episode.TestsDir, episode.VerifierLogsDir, episode.AgentLogsDir)
	return chore{
		script: allOf(
			fmt.Sprintf(`for dir in %s %s; do [ ! -L "$dir" ] || rm -f "$dir" || exit; done`, episode.LogsDir, folders),
			"mkdir -p "+folders,
			fmt.Sprintf("find %s %s -mindepth 1%s -delete", episode.TestsDir, episode.VerifierLogsDir, &spared),
			openToAll(folders),
		),
		what: "empty /tests and /logs/verifier",
		fix:  "leave those folders to Gym, and give the image a find that has -mindepth and -delete",
	}
}

// openToAll returns a command that lets anyone write to folders. One that cannot be changed must be writable already.
func openToAll(folders string) string {
	return fmt.Sprintf(`{ chmod 777 %[1]s || for dir in %[1]s; do [ -w "$dir" ] || exit; done; }`, folders)
}

// verifySeparate grades a step in a sandbox of its own, which gets nothing of the group but its artifacts.
func (p *play) verifySeparate(ctx context.Context, t *turn) error {
	artifacts, err := newArchive()
	if err != nil {
		return err
	}
	defer artifacts.close()
	if err := p.leaveGroup(ctx, t, p.newHaul(artifacts)); err != nil {
		return err
	}
	group, err := p.provider.NewGroup(ctx, sandbox.GroupSpec{Task: p.ep.TaskID})
	if err != nil {
		return err
	}
	defer p.closeGroup(ctx, group)
	def := t.Verifier.Sandbox
	spec := p.spec(def, loneKeepAlive)
	if t.Verifier.Network != nil {
		spec.Egress = &sandbox.Egress{AllowedHosts: t.Verifier.Network.AllowedHosts}
	}
	b, err := p.create(ctx, group, def, spec)
	if err != nil {
		return withKind(err, VerifierError)
	}
	defer b.stopWatching()
	defer p.keepServiceLog(ctx, b)
	return withKind(p.gradeApart(ctx, b, t, artifacts), VerifierError)
}

// leaveGroup takes the artifacts out of the group: first main's, then the sidecars'. After the last step it stops each.
func (p *play) leaveGroup(ctx context.Context, t *turn, artifacts *haul) error {
	isMain := func(service string) bool { return service == episode.Main }
	isSidecar := func(service string) bool { return service != episode.Main }
	if err := p.collect(ctx, t, isMain, artifacts); err != nil {
		return withKind(err, VerifierError)
	}
	if err := p.keepAgentLogs(ctx, t); err != nil {
		return withKind(err, VerifierError)
	}
	if err := p.checkEntrypoint(p.main()); err != nil {
		return withKind(err, EntrypointFailed)
	}
	if t.isLast {
		if err := p.stopMain(ctx); err != nil {
			return err
		}
	}
	if err := p.collect(ctx, t, isSidecar, artifacts); err != nil {
		return withKind(err, VerifierError)
	}
	if t.isLast {
		p.stop(ctx)
	}
	return nil
}

// stopMain deletes main, so that nothing that the agent left running can touch what the sidecars hand over.
func (p *play) stopMain(ctx context.Context) error {
	b := p.main()
	p.keepServiceLog(ctx, b)
	b.stopWatching()
	delete(p.boxes, episode.Main)
	return b.Delete(ctx)
}

func (p *play) gradeApart(ctx context.Context, b *box, t *turn, artifacts *archive) error {
	b.require(slices.Concat(verifierNeeds, userNeeds(t.Verifier.User.Value))...)
	ownWorkdir(b, b.def.Workdir, episode.Text{})
	b.queue(makeLogFolders)
	b.queue(chore{
		script: allOf("mkdir -p "+quote(episode.TestsDir, episode.VerifierLogsDir), openToAll(episode.VerifierLogsDir)),
		what:   "make /tests and /logs",
		fix:    "leave those paths to Gym",
	})
	if err := p.startEntrypoint(ctx, b); err != nil {
		return err
	}
	hasOwnTests, err := b.asRoot(ctx, "[ -f "+testScript+" ]")
	if err != nil {
		return err
	}
	if hasOwnTests.failed() || usesPython(t.Verifier) {
		if err := p.uploadTests(ctx, b, t); err != nil {
			return err
		}
	}
	if err := b.unpack(ctx, artifacts, "/", "restore the artifacts"); err != nil {
		return err
	}
	if err := p.grade(ctx, b, t, b.def.Workdir.Value); err != nil {
		return err
	}
	return p.checkEntrypoint(b)
}

func (p *play) uploadTests(ctx context.Context, b *box, t *turn) error {
	var added []addedFile
	if usesPython(t.Verifier) {
		var err error
		added, err = p.pythonFiles(t)
		if err != nil {
			return err
		}
	}
	if err := p.uploadFolder(ctx, b, episode.TestsDir, t.Verifier.Dirs, added); err != nil {
		return err
	}
	b.queue(chore{
		script: "chmod +x " + testScript,
		what:   "run " + testScript,
		pos:    verifierPos(p.ep, t.Verifier),
		fix:    "add a tests/test.sh, as a regular file",
	})
	return nil
}

// grade runs test.sh, and reads the reward.
func (p *play) grade(ctx context.Context, b *box, t *turn, workdir string) error {
	p.announce("running the verifier")
	user, err := b.named(ctx, t.Verifier.User)
	if err != nil {
		return err
	}
	if err := p.uploadTrajectory(ctx, b, t); err != nil {
		return err
	}
	c := command{
		user:    user,
		dir:     workdir,
		env:     assignments(t.Verifier.Env),
		timeout: t.Verifier.Timeout + verifierGrace,
	}
	if usesPython(t.Verifier) {
		b.queue(requirePython)
	}
	script := budgeted{path: testScript, budget: t.Verifier.Timeout, log: verifierLog, after: packResults(b)}
	got, err := p.runBudgeted(ctx, b, c, script)
	if err != nil {
		return err
	}
	if got.facts[factStarted] == "" {
		return b.notStarted("the verifier", c, got)
	}
	t.result.Output = got.quoted
	t.result.VerifierElapsed = got.elapsed
	results, err := p.fetchResults(ctx, b, t.logs, got.facts[factReward])
	if err != nil {
		return err
	}
	if usesPython(t.Verifier) && results.output.importsGym {
		return importsGym(p.ep, t.Verifier)
	}
	t.result.Breakage = results.output.breakage
	p.readReward(t, got, results)
	return nil
}

// readReward fills in a step's reward, or why it has none. The verifier's exit status plays no part.
func (p *play) readReward(t *turn, got reply, results results) {
	result := t.result
	if results.rewardFile == "" {
		result.Kind = MissingReward
		result.Problem = "the verifier wrote neither reward.txt nor reward.json to " + episode.VerifierLogsDir
	} else if err := scoreInto(result, results, t.Verifier.RewardKey); err != nil {
		result.Kind = InvalidReward
		result.Problem = display.Sprintf("the verifier's %s %v", results.rewardFile, err)
		if content := lastLines(p.clean.text(string(results.reward), false)); content != "" && len(results.reward) <= maxReward {
			result.Problem += display.Sprintf(" (it holds: %s)", strings.ReplaceAll(content, "\n", " | "))
		}
	}
	if _, timedOut := budgetedStatus(got, t.Verifier.Timeout); timedOut && result.Kind != "" {
		result.Kind = VerifierTimeout
		result.Problem = fmt.Sprintf("the verifier ran out of its %s before it wrote a valid reward", seconds(t.Verifier.Timeout))
	}
	if result.Kind != "" {
		p.announce("%s", display.Whole(result.Problem))
		return
	}
	p.announce("reward %g", result.Reward)
}

func scoreInto(result *StepOutcome, results results, key string) error {
	rewards, err := parseReward(results.rewardFile, results.reward)
	if err != nil {
		return err
	}
	if results.rewardFile == rewardText && key != "" {
		rewards[key] = rewards[rewardKey]
	}
	result.Reward, err = score(rewards, key)
	if err == nil {
		result.rewards = rewards
	}
	return err
}
