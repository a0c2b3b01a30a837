package inspect

import (
	"io"
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image/rootfs"
	"github.com/gym-prepare/gym/internal/lazyregexp"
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
		// A file that cannot be read was reported when the task was hashed. Its sum stays 0, which matches nothing.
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

// aboutHistory matches an instruction for which a repository's other commits are the exercise.
var aboutHistory = lazyregexp.New(`(?i)\b(reflog|rebase|cherry-pick|bisect|git history|(lost|dangling|missing) commits?)\b`)

// checkGitHistory reports a repository at the workdir, or directly in it, whose later commits the agent can read.
func (c *checker) checkGitHistory(step *episode.Step) {
	workdir := c.workdir()
	// A command that names git may have removed those commits.
	if !isSure(workdir) || c.history.words["git"] {
		return
	}
	found, err := c.files.Lookup(workdir.Value, rootfs.User{})
	if err != nil {
		return
	}
	dirs := []string{found.Path}
	for name, child := range found.Children {
		// A repository in a hidden folder, such as .nvm, belongs to a tool and not to the task.
		if _, isRepository := child.Child(".git"); isRepository && !strings.HasPrefix(name, ".") {
			dirs = append(dirs, path.Join(found.Path, name))
		}
	}
	for _, dir := range dirs {
		sign := repository{c.files, path.Join(dir, ".git")}.signOfLaterHistory()
		if sign != "" && !aboutHistory.MatchString(c.instruction(step)) {
			c.report(finding.ImageGitHistory, source.Pos{}, "the repository at %s may hold commits after its HEAD: %s", dir, sign).
				Fix("in the image, delete its remotes and its other branches and tags, then run " +
					"`git reflog expire --expire=now --all && git gc --prune=now`")
			return
		}
	}
}
