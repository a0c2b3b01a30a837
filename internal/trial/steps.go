package trial

import (
	"context"
	"errors"
	"path"

	"github.com/gym-prepare/gym/internal/episode"
)

// runSteps takes each step's turn and verifies it, until one ends the episode.
func (p *play) runSteps(ctx context.Context) error {
	for i := range p.ep.Steps {
		step := &p.ep.Steps[i]
		if step.Name.Value != "" {
			p.announce("step %s", step.Name)
		}
		err := p.enterStep(ctx, i)
		if f, ok := errors.AsType[*fault](err); ok && i > 0 && f.kind != "" {
			// After the first step there is a result, and this step's part in it is 0.
			p.outcome.Steps = append(p.outcome.Steps, StepOutcome{Kind: f.kind, Problem: f.message, Output: f.output})
			break
		}
		if err != nil {
			return withKind(err, "")
		}
		result, err := p.runStep(ctx, i)
		if err != nil {
			return err
		}
		if result.Kind != "" || !meets(result.rewards, step.MinReward) {
			break
		}
	}
	p.outcome.Reward = new(totalReward(p.outcome.Steps, p.ep.FinalStepDecides))
	return nil
}

func totalReward(steps []StepOutcome, finalDecides bool) float64 {
	if finalDecides {
		return steps[len(steps)-1].Reward
	}
	var sum float64
	for _, step := range steps {
		sum += step.Reward
	}
	return sum / float64(len(steps))
}

// withKind gives a fault Gym's name for it, and passes any other error on.
func withKind(err error, kind Kind) error {
	if f, ok := errors.AsType[*fault](err); ok {
		f.kind = kind
	}
	return err
}

// enterStep brings main to where the agent begins a step.
func (p *play) enterStep(ctx context.Context, i int) error {
	step := &p.ep.Steps[i]
	b := p.main()
	if i > 0 && p.ep.Steps[i-1].Verifier.Sandbox == nil {
		b.queue(resetVerifierFolders(p.ep.Steps[i-1].Verifier.Inputs))
		if err := b.flush(ctx); err != nil {
			return err
		}
	}
	if i > 0 && step.AgentUser.Value != p.ep.Steps[i-1].AgentUser.Value {
		user, err := b.named(ctx, step.AgentUser)
		if err != nil {
			return err
		}
		ownWorkdir(b, orElse(p.ep.Workdir, b.def.Workdir), user)
	}
	if step.WorkdirFiles != "" {
		err := p.uploadFolder(ctx, b, orHere(p.workdir), []string{step.WorkdirFiles}, nil)
		if err == nil {
			err = b.flush(ctx)
		}
		if err != nil {
			return withKind(err, StepWorkdir)
		}
	}
	if step.Setup != "" {
		if err := p.runSetup(ctx, step); err != nil {
			return withKind(err, StepSetup)
		}
	}
	return withKind(p.awaitTaskCheck(ctx, step.HealthCheck, "step "+step.Name.String()), StepHealthCheck)
}

func (p *play) runSetup(ctx context.Context, step *episode.Step) error {
	p.announce("running %s", step.Setup)
	b := p.main()
	user, err := b.named(ctx, step.AgentUser)
	if err != nil {
		return err
	}
	script := "bash " + quote(path.Join(orHere(p.workdir), path.Base(step.Setup)))
	c := command{script: script, user: user, dir: p.workdir, timeout: step.AgentTimeout}
	got, err := p.runRecorded(ctx, b, step.Setup, c)
	if err != nil {
		return err
	}
	if got.failed() {
		return b.fault(taskFile(p.ep, step.Setup), "the setup.sh of step %s %s", step.Name, got.ending()).quoting(got.quoted).
			withFix("make it succeed; it runs in the workdir, as the agent")
	}
	return nil
}

// runStep runs a step's solution, unless the episode is the untouched one, and verifies the step.
func (p *play) runStep(ctx context.Context, i int) (*StepOutcome, error) {
	t := &turn{Step: &p.ep.Steps[i], isLast: i == len(p.ep.Steps)-1}
	if t.Name.Value != "" {
		t.logs = path.Join("steps", t.Name.Value)
	}
	var solution *Exit
	if p.solves {
		var err error
		solution, err = p.solve(ctx, t)
		if err != nil {
			return nil, err
		}
	}
	p.outcome.Steps = append(p.outcome.Steps, StepOutcome{Solution: solution})
	t.result = &p.outcome.Steps[i]
	if t.Verifier.Sandbox == nil {
		return t.result, p.verifyShared(ctx, t)
	}
	return t.result, p.verifySeparate(ctx, t)
}

// turn is a step in progress.
type turn struct {
	*episode.Step
	isLast bool
	// logs is the step's folder among the episode's logs.
	logs string
	// response is the agent's last message.
	response string
	result   *StepOutcome
}
