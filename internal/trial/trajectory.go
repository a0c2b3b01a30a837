package trial

import (
	"context"
	"strings"

	"github.com/gym-prepare/gym/internal/episode"
)

const trajectoryFile = episode.AgentLogsDir + "/trajectory.json"

// uploadTrajectory sends the trajectory as a file. As part of a script it would be in the
// list of processes, where a verifier's pgrep -f would find every word of the instruction.
func (p *play) uploadTrajectory(ctx context.Context, b *box, t *turn) error {
	content := p.trajectory(t)
	file := b.tempFile("json")
	if err := b.upload(ctx, file, 0o600, strings.NewReader(content), int64(len(content))); err != nil {
		return err
	}
	b.queue(chore{
		script: allOf(
			"rm -f "+trajectoryFile,
			"cat "+quote(file)+" >"+trajectoryFile,
			"chmod a+r "+trajectoryFile,
			"rm -f "+quote(file),
		),
		what: "write " + trajectoryFile,
		fix:  "leave that path to Gym",
	})
	return nil
}

// trajectory returns the turn in the Agent Trajectory Interchange Format, for verifiers that read what the agent said.
func (p *play) trajectory(t *turn) string {
	type message struct {
		ID      int    `json:"step_id"`
		Source  string `json:"source"`
		Message string `json:"message"`
	}
	type agent struct {
		Name    string `json:"name"`
		Version string `json:"version"`
	}
	instruction, _ := p.folder.Bytes(t.Instruction) // the task was checked for one that cannot be read
	messages := []message{{1, "user", string(instruction)}, {2, "agent", t.response}}
	return toJSON(struct {
		Schema  string    `json:"schema_version"`
		Session string    `json:"session_id"`
		Agent   agent     `json:"agent"`
		Steps   []message `json:"steps"`
	}{"ATIF-v1.7", p.ep.TaskID, agent{"oracle", "1"}, messages})
}
