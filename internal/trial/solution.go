package trial

import (
	"context"
	"fmt"
	"time"

	"github.com/gym-prepare/gym/internal/episode"
)

const (
	// solutionGrace and verifierGrace are how long Gym waits for a command that the timeout program should have killed.
	solutionGrace = time.Minute
	verifierGrace = 30 * time.Second
	// responseSize is how much of the solution's output stands for the agent's last message.
	responseSize = 4000

	solutionScript = episode.SolutionDir + "/solve.sh"
	solutionLog    = episode.AgentLogsDir + "/oracle.txt"
)

// solve does what Gym's oracle does in the place of an agent.
func (p *play) solve(ctx context.Context, t *turn) (*Exit, error) {
	b := p.main()
	user, err := b.named(ctx, t.AgentUser)
	if err != nil {
		return nil, err
	}
	if isNumeric(user.Value) && b.userNames[user.Value] == "" {
		return nil, b.fault(user.Pos, "uid %s is not in the image's /etc/passwd, so Gym cannot run the solution as it", user).
			withFix("add the user to the image")
	}
	b.queue(chore{
		script: fmt.Sprintf("if [ -d %[1]s ]; then rm -rf %[1]s/* %[1]s/.[!.]* %[1]s/..?*; fi", episode.SolutionDir),
		what:   "empty " + episode.SolutionDir,
		fix:    "leave that path to Gym",
	})
	if t.Name.Value != "" {
		// The log of the step before may belong to another user.
		b.queue(chore{script: "rm -f " + solutionLog, what: "replace " + solutionLog, fix: "leave that path to Gym"})
	}
	if err := p.uploadFolder(ctx, b, episode.SolutionDir, []string{t.Solution.Dir}, nil); err != nil {
		return nil, err
	}
	b.queue(chore{
		script: fmt.Sprintf("chmod -R a+rX %[1]s || [ ! -O %[1]s ]", episode.SolutionDir),
		what:   "make " + episode.SolutionDir + " readable",
		fix:    "leave that path to Gym",
	})

	c := command{
		user:         user,
		dir:          p.workdir,
		env:          assignments([]episode.Variable{variable("DEBIAN_FRONTEND", "noninteractive")}, t.Solution.Env),
		timeout:      t.AgentTimeout + solutionGrace,
		keepChildren: true,
	}
	var got reply
	if t.Solution.Script == "" {
		p.announce("copying %s to the workdir", t.Solution.Answer)
		c.script = inTurn("cat "+episode.SolutionDir+"/answer.md >answer.md", report(factStatus, "$?"))
		got, err = b.runWithChores(ctx, c, "")
	} else {
		p.announce("running %s", t.Solution.Script)
		got, err = p.runBudgeted(ctx, b, c, budgeted{path: solutionScript, budget: t.AgentTimeout, log: solutionLog})
	}
	if err != nil {
		return nil, err
	}
	if got.facts[factStarted] == "" {
		return nil, b.notStarted("the solution", c, got)
	}
	t.response = p.clean.end(got.raw, responseSize)
	if t.Solution.Script == "" {
		answer, _ := p.folder.Bytes(t.Solution.Answer) // one that is too large to read is no message
		t.response = string(answer)
	}
	status, timedOut := budgetedStatus(got, t.AgentTimeout)
	return &Exit{Service: episode.Main, Status: status, TimedOut: timedOut, Output: got.quoted}, nil
}

// solutionFile returns the file that holds a step's solution.
func solutionFile(solution *episode.Solution) string {
	if solution.Script != "" {
		return solution.Script
	}
	return solution.Answer
}
