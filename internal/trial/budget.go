package trial

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"
)

// killed is the status of a process that SIGKILL ended.
const killed = 137

// budgeted is a script that Gym runs under the timeout program: solve.sh or test.sh.
type budgeted struct {
	path   string
	budget time.Duration
	log    string
	// after is a script of our own that follows it, or empty.
	after string
}

// runBudgeted runs a script with the user, directory and variables of c. The
// reply has the end of the script's log, and its status for budgetedStatus.
func (p *play) runBudgeted(ctx context.Context, b *box, c command, script budgeted) (reply, error) {
	statusFile := b.tempFile("status")
	c.script = inTurn(
		// The outer shell would add "Killed" to what the script printed.
		fmt.Sprintf("{ (exec timeout -s KILL %d bash %s </dev/null >%s 2>&1) 2>&3 3>&-; } 3>&2 2>/dev/null",
			wholeSeconds(script.budget), script.path, script.log),
		"status=$?",
		fmt.Sprintf(`{ echo "$status" >%s; } 2>/dev/null`, quote(statusFile)),
		printTail(script.log),
		report(factStatus, "$status"),
	)
	got, err := p.following(ctx, b, script.log, func() (reply, error) { return b.runWithChores(ctx, c, script.after) })
	isSilent := got.raw == "" && got.facts[factStarted] == ""
	if !isSilent || (err != nil && !errors.Is(err, errCutShort)) {
		return got, err
	}

	// OpenSandbox keeps a command's output in /tmp, so a script that empties that folder takes our report with it.
	again, againErr := b.asRoot(ctx, inTurn(
		fmt.Sprintf("read -r status <%s || exit", quote(statusFile)),
		printTail(script.log),
		report(factStarted, "yes"),
		report(factStatus, "$status"),
		script.after,
	))
	if againErr == nil && again.facts[factStatus] == "" {
		return got, err
	}
	again.elapsed = got.elapsed
	return again, againErr
}

// budgetedStatus reads how a budgeted script ended.
func budgetedStatus(got reply, budget time.Duration) (status int, timedOut bool) {
	status, err := strconv.Atoi(got.facts[factStatus])
	if err != nil {
		// Our own shell was killed with it.
		return killed, got.timedOut
	}
	return status, status == killed && got.elapsed >= budget
}
