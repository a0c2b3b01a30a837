package lint

import (
	"cmp"
	"crypto/sha256"
	"path"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"github.com/gym-prepare/gym/internal/dataset/dockerfile"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lint/code"
	"github.com/gym-prepare/gym/internal/lint/script"
	"github.com/gym-prepare/gym/internal/plan"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// exposure is a copy of an answer in the agent's sandbox.
type exposure struct {
	answer code.Answer
	// copy is the file in the task, and sandboxPath where the agent finds it.
	copy, sandboxPath string
	// how names what puts it there, at pos.
	how string
	pos source.Pos
}

// exposureRules find the answers that the agent can read.
type exposureRules struct{ *checker }

// checkExposure reports the parts of the solution and the tests that the agent can read.
func (c exposureRules) checkExposure() {
	for _, upload := range c.Episode.Main().Uploads {
		if what := c.secretIn(upload.Source.Value); what != "" && !upload.Source.Unknown {
			c.Add(finding.AnswerExposed, upload.Source.Pos,
				"%s is mounted into main, where the agent can read %s", upload.Source, what).
				For(episode.Main).Fix("remove the mount, and keep what the agent needs in environment/")
		}
	}
	exposures := c.exposures()
	for len(exposures) > 0 {
		first := exposures[0]
		before := len(exposures)
		exposures = slices.DeleteFunc(exposures, func(each exposure) bool { return each.how == first.how && each.pos.Line == first.pos.Line })
		others := ""
		if n := before - len(exposures) - 1; n > 0 {
			others = ", and " + display.Count(n, "more such file")
		}
		found := c.Add(finding.AnswerExposed, first.pos, "%s gives the agent %s at %s, a copy of %s%s",
			first.how, first.answer.Kind, first.sandboxPath, first.answer.Path, others)
		if first.copy == first.answer.Path {
			found.Fix("copy only what the agent needs")
		} else {
			found.Fix("remove %s; Gym uploads solution/ and tests/ itself, when they are needed", first.copy)
		}
	}
}

// ExposedAnswers returns the paths of the answers that a planned task's own files are seen to give to the agent.
func ExposedAnswers(planned *plan.Planned, taskCode *code.Task) []string {
	task := Task{Episode: planned.Episode, Code: taskCode, Builds: buildsOf(planned)}
	var paths []string
	for _, each := range (exposureRules{&checker{Task: task}}).exposures() {
		paths = append(paths, each.answer.Path)
	}
	return paths
}

// secretIn names what a path of the task gives away, or returns "".
func (c exposureRules) secretIn(rel string) string {
	overlaps := func(dir string) bool { return within(dir, rel) || within(rel, dir) }
	for i := range c.Episode.Steps {
		if solution := c.Episode.Steps[i].Solution; solution != nil && overlaps(solution.Dir) {
			return "the solution"
		}
		if slices.ContainsFunc(c.Episode.Steps[i].Verifier.Dirs, overlaps) {
			return "the tests"
		}
	}
	if within("solution", rel) {
		return "the solution"
	}
	return ""
}

// exposures returns one copy of each answer that the agent is given, the most telling first.
func (c exposureRules) exposures() []exposure {
	copies := c.copiesOfHiddenFiles()
	if len(copies) == 0 {
		return nil
	}
	var found []exposure
	for _, answer := range c.Code.Answers() {
		for _, rel := range copies[answer.Sum] {
			places := c.placesOf(rel)
			if i := slices.IndexFunc(places, func(e exposure) bool { return c.Code.Leaks(answer, e.sandboxPath) }); i >= 0 {
				places[i].answer = answer
				found = append(found, places[i])
				break
			}
		}
	}
	return found
}

// copiesOfHiddenFiles returns, by their hash, the files that main may get and that equal one of a solution or of tests.
// It reads nothing, since the task's digest has hashed every file.
func (c exposureRules) copiesOfHiddenFiles() map[[sha256.Size]byte][]string {
	given := c.givenFolders()
	if len(given) == 0 {
		return nil
	}
	hidden := map[[sha256.Size]byte]bool{}
	for _, dir := range c.hiddenFolders() {
		for _, scan := range c.Code.Scans(dir) {
			hidden[scan.Sum] = scan.Size >= code.MinAnswerSize
		}
	}
	copies := map[[sha256.Size]byte][]string{}
	for _, dir := range given {
		for rel, scan := range c.Code.Scans(dir) {
			if hidden[scan.Sum] && len(copies[scan.Sum]) < maxJudged {
				copies[scan.Sum] = append(copies[scan.Sum], rel)
			}
		}
	}
	return copies
}

// givenFolders returns the task's top folders from which main may get files. For a file at the top, that folder is ".".
func (c exposureRules) givenFolders() []string {
	main := c.Episode.Main()
	var dirs []string
	if c.Episode.UploadsEnvironment {
		dirs = append(dirs, "environment")
	}
	if build := c.build(main); build.Dockerfile != "" {
		top, _, _ := strings.Cut(build.Context, "/")
		dirs = append(dirs, top)
	}
	for _, upload := range main.Uploads {
		top, _, _ := strings.Cut(upload.Source.Value, "/")
		if c.Code.Folder.Kind(top) != taskfs.Dir {
			top = "."
		}
		dirs = append(dirs, top)
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

// hiddenFolders returns those that Gym keeps from the agent.
func (c exposureRules) hiddenFolders() []string {
	var dirs []string
	for i := range c.Episode.Steps {
		each := &c.Episode.Steps[i]
		dirs = append(dirs, each.Verifier.Dirs...)
		if each.Solution != nil {
			dirs = append(dirs, each.Solution.Dir)
		}
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

// placesOf returns where main has a file of the task when the agent starts.
func (c exposureRules) placesOf(rel string) []exposure {
	main := c.Episode.Main()
	var places []exposure
	for _, upload := range main.Uploads {
		if rest, ok := taskfs.Rel(upload.Source.Value, rel); ok && !upload.Target.HasHidden() && c.secretIn(upload.Source.Value) == "" {
			places = append(places, exposure{copy: rel, sandboxPath: path.Join(upload.Target.Value, rest), how: "this mount", pos: upload.Source.Pos})
		}
	}
	if rest, ok := taskfs.Rel("environment", rel); ok && c.Episode.UploadsEnvironment {
		pos := source.In(c.Code.Name(rel))
		places = append(places, exposure{copy: rel, sandboxPath: path.Join(c.Episode.Workdir.Value, rest), how: "the upload of environment/", pos: pos})
	}
	build := c.build(main)
	inContext, ok := taskfs.Rel(build.Context, rel)
	layout := c.layout(build)
	if !ok || layout == nil || c.isIgnored(build, inContext) {
		return places
	}
	for _, arrival := range layout.Arrivals(inContext) {
		if origin, _ := c.origin(build, layout, arrival.Path); (origin == rel || origin == "") && !c.mayBeRemoved(build, layout, arrival) {
			places = append(places, exposure{copy: rel, sandboxPath: arrival.Path, how: "this COPY", pos: arrival.Pos})
		}
	}
	return places
}

// isIgnored reports whether a .dockerignore keeps a file out of a build's context, or may.
func (c exposureRules) isIgnored(build Build, contextPath string) bool {
	file := build.Dockerfile + ".dockerignore"
	if !c.has(file) {
		file = path.Join(build.Context, ".dockerignore")
	}
	patterns, err := ignorefile.ReadAll(strings.NewReader(c.read(file)))
	if err != nil || len(patterns) > maxPaths {
		return true
	}
	ignored, err := patternmatcher.MatchesOrParentMatches(contextPath, patterns)
	return ignored || err != nil
}

// mayBeRemoved reports whether a later RUN line may delete a file, or lock it away from an agent who is not root.
func (c exposureRules) mayBeRemoved(build Build, layout *dockerfile.Layout, arrival dockerfile.Arrival) bool {
	removers := "find mv rm shred truncate unlink"
	user := c.effectiveUser(c.Episode.Steps[0].AgentUser, c.Episode.Main())
	if user.Unknown || isOtherThanRoot(user) {
		if arrival.SetsMode || within("/root", arrival.Path) {
			return true
		}
		removers += " chmod"
	}
	for _, run := range arrival.Later {
		calls := c.Code.Analyze(script.Source{Text: run.Text}).Calls
		for i := 0; i < min(len(calls), maxPaths); i++ {
			call := code.Call{Call: &calls[i], StartDir: cmp.Or(run.Workdir, "/")}
			if isListed(removers, call.Program()) && covers(call, arrival.Path) {
				return true
			}
			for file := range call.AbsFiles() {
				if origin, _ := c.origin(build, layout, file.Text); origin != "" && isRunByShell(file.Use) {
					calls = append(slices.Clip(calls), c.Code.Analyze(script.Source{Text: c.read(origin), Path: file.Text}).Calls...)
				}
			}
		}
	}
	return false
}

// covers reports whether a call that deletes or locks files may reach a path.
func covers(call code.Call, name string) bool {
	switch mode := firstOperand(call); call.Program() {
	case "chmod":
		if strings.Contains(mode, "+") || strings.HasSuffix(mode, "4") || strings.HasSuffix(mode, "5") || strings.HasSuffix(mode, "7") {
			return false
		}
	case "find":
		if !hasArg(call, "-delete") && !hasArg(call, "rm") {
			return false
		}
	}
	return slices.ContainsFunc(call.Args, func(arg script.Word) bool {
		pattern := strings.ReplaceAll(call.Abs(arg.Text), script.Hole, "*")
		for dir := name; dir != "/" && dir != "."; dir = path.Dir(dir) {
			if matches, _ := path.Match(pattern, dir); matches || strings.HasPrefix(arg.Text, script.Hole) {
				return true
			}
		}
		return false
	})
}

func firstOperand(call code.Call) string {
	for _, arg := range call.Args {
		if !strings.HasPrefix(arg.Text, "-") {
			return arg.Text
		}
	}
	return ""
}
