package inspect

import (
	"io"
	"slices"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image/rootfs"
	"github.com/gym-prepare/gym/internal/lint/code"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// checkAnswers reports the task's answers of which main's image holds a copy that the agent can read.
func (c *checker) checkAnswers(step *episode.Step) {
	agent := c.launch(step.AgentUser, c.workdir()).user
	// A command may have closed any file to a user other than root.
	if agent.UID != 0 && (c.history.changedModes || c.history.words["chmod"] || c.history.words["chown"]) {
		return
	}
	answers := slices.DeleteFunc(c.Code.Answers(), func(answer code.Answer) bool {
		return answer.Size > rootfs.MaxSummed || slices.Contains(c.Exposed, answer.Path)
	})
	if len(answers) == 0 {
		return
	}
	sums := make([]rootfs.Sum, len(answers))
	for i, answer := range answers {
		// The content hash reports a file that cannot be read. It keeps the sum 0, which matches nothing.
		_, _ = c.Code.Folder.Stream(answer.Path, func(content io.Reader) (err error) {
			sums[i], err = rootfs.SumOf(content)
			return err
		})
	}
	copies := c.files.Copies(sums, agent)
	for i, answer := range answers {
		paths := copies[sums[i]]
		leak := slices.IndexFunc(paths, func(name string) bool { return c.Code.Leaks(answer, name) && !c.history.mayHaveRemoved(name) })
		if leak >= 0 && c.isNew("answer", paths[leak]) {
			c.report(finding.AnswerExposed, source.In(c.Code.Name(answer.Path)),
				"the agent can read %s: its image holds a copy of %s at %s", answer.Kind, answer.Path, paths[leak]).
				Fix("take that copy out of the image; Gym uploads tests/ and solution/ only when it needs them")
		}
	}
}
