package prepare

import (
	"testing"

	"github.com/gym-prepare/gym/internal/finding"
)

func TestWhichFindingIsKnown(t *testing.T) {
	const (
		unedited = iota
		sameLine // the task was edited, but the finding is where it was
		moved
	)
	for _, c := range []struct {
		before, after string
		state         int
		known         bool
	}{
		{`service "api" sets "pid", which Gym refuses`, `service "api" sets "pid", which Gym refuses`, moved, true},
		{`service "api" sets "pid", which Gym refuses`, `Gym refuses the key pid in api`, moved, true},
		{`the variable JUDGE_MODEL is not set`, `nothing sets ${JUDGE_MODEL} here`, moved, true},
		{`Gym has no Windows sandboxes`, `a sandbox cannot run Windows at all`, unedited, true},
		{`Gym has no Windows sandboxes`, `a sandbox cannot run Windows at all`, sameLine, true},
		{`unknown key environment.memroy_mb`, `unknown key environment.memroy_mb; did you mean "memory_mb"?`, unedited, true},
		{`not valid TOML: unexpected character U+00E2`, `the curly quote U+201C is not a TOML quote`, unedited, true},

		{`service "api" sets "pid", which Gym refuses`, `service "api" sets "ipc", which Gym refuses`, sameLine, false},
		{`service "api" sets "pid", which Gym refuses`, `Gym refuses the key "ipc" in api`, sameLine, false},
		{`it publishes the fixed host port 8080`, `it publishes the fixed host port 80`, sameLine, false},
		{`it publishes the fixed host port 8080`, `it publishes the fixed host port 9090`, unedited, false},
		{`service "api" sets tmpfs, which is refused`, `service "api" sets ulimits, which is refused`, sameLine, false},
		{`Gym has no Windows sandboxes`, `a task cannot ask for this kind of chip`, moved, false},
		{`the image lacks "bash"`, `the image lacks "bash" and "tar"`, moved, false},
	} {
		f := Finding{Rule: "service-unknown-key", Severity: finding.Error, Service: "api", File: "t/compose.yaml", Line: 4}
		f.Message = c.before
		old := Task{Path: "t", Digest: "1", Findings: []Finding{f}}
		f.Message = c.after
		if c.state == moved {
			f.Line++
		}
		now := Task{Path: "t", Digest: "2", Findings: []Finding{f}}
		if c.state == unedited {
			now.Digest = old.Digest
		}
		left := markKnown(old, now)
		if now.Findings[0].Known != c.known || (len(left) == 0) != c.known {
			t.Errorf("%+v: known is %v, and %d are left", c, now.Findings[0].Known, len(left))
		}
	}
}

func TestANewFaultCannotTakeTheMatchOfAnOldOne(t *testing.T) {
	at := func(line int, message string) Finding {
		return Finding{Rule: "task-toml", Severity: finding.Error, File: "t/task.toml", Line: line, Message: message}
	}
	old := Task{Path: "t", Digest: "1", Findings: []Finding{at(2, "it is wrong")}}
	for _, second := range []string{"it is wrong", "this has a fault"} {
		now := Task{Path: "t", Digest: "1", Findings: []Finding{at(1, second), at(2, second)}}
		markKnown(old, now)
		if now.Findings[0].Known || !now.Findings[1].Known {
			t.Errorf("%q: %+v", second, now.Findings)
		}
	}
}

func TestATagThatMovesAgainIsNew(t *testing.T) {
	moved := func(message string) Task {
		return Task{Path: "t", Digest: "1", Findings: []Finding{{Rule: "audit-tag-moved", File: "t/task.toml", Message: message}}}
	}
	now := moved(`"redis:7" has moved to sha256:3c from sha256:1a`)
	markKnown(moved(`the tag "redis:7" now names sha256:2b, but the record pins sha256:1a`), now)
	if now.Findings[0].Known {
		t.Error("it counts as known")
	}
}
