package trial

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/episode"
)

const (
	testScript     = episode.TestsDir + "/test.sh"
	verifierLog    = episode.VerifierLogsDir + "/test-stdout.txt"
	trajectoryFile = episode.AgentLogsDir + "/trajectory.json"
	// logsArchive is the file of our own into which /logs is packed.
	logsArchive = "results.tar.gz"
	// diagnosedStart is how much of the start of a long log is searched for a failed download.
	diagnosedStart = 16 << 10
)

// grader runs one step's verifier in a sandbox, and reads its reward.
type grader struct {
	*session
	step *episode.Step
	box  *box
	// workdir is empty for the image's working directory.
	workdir string
	// response is the agent's last message.
	response string
	result   *StepOutcome
}

// gradeSeparately readies a separate verifier's new sandbox, and grades in it.
func (g *grader) gradeSeparately(ctx context.Context, s *service, artifacts *collection) error {
	s.makeTempDir()
	s.queue(makeVerifierFolders)
	if err := s.startEntrypoint(ctx); err != nil {
		return err
	}
	hasOwnTests, err := s.asRoot(ctx, "[ -e "+testScript+" ]")
	if err == nil && (hasOwnTests.failed() || usesPython(g.step.Verifier)) {
		err = g.uploadTests(ctx)
	}
	if err == nil {
		err = artifacts.restore(ctx, s.box)
	}
	if err == nil {
		err = s.checkEntrypoint()
	}
	if err != nil {
		return err
	}
	if dir := s.def.Workdir; dir.Value != "" {
		s.queue(setup{
			script: "cd -- " + quote(dir.Value),
			what:   fmt.Sprintf("enter the workdir %s, which it does not make for a separate verifier,", dir),
			pos:    dir.Pos,
			fix:    "make that folder in the verifier's image, or name one that it has in [verifier.environment].workdir",
		})
	}
	return g.grade(ctx)
}

func (g *grader) uploadTests(ctx context.Context) error {
	verifier := g.step.Verifier
	var added []addedFile
	var err error
	if usesPython(verifier) {
		g.box.queue(requirePython)
		added, err = pythonFiles(g.session, verifier, g.response)
	}
	if err == nil {
		err = g.box.uploadFolders(ctx, episode.TestsDir, g.folder, verifier.Dirs, added...)
	}
	g.box.queue(setup{
		script: "chmod +x " + testScript,
		what:   "run " + testScript,
		pos:    verifierPos(g.ep, verifier),
		fix:    "add a tests/test.sh, as a regular file",
	})
	return err
}

// uploadTrajectory sends the turn in the Agent Trajectory Interchange Format, for verifiers that read what the agent said.
// As part of a script it would be in the list of processes, where a verifier's pgrep -f would find every word of the instruction.
func (g *grader) uploadTrajectory(ctx context.Context) error {
	type message struct {
		ID      int    `json:"step_id"`
		Source  string `json:"source"`
		Message string `json:"message"`
	}
	type author struct {
		Name    string `json:"name"`
		Version string `json:"version"`
	}
	instruction, _ := g.folder.Content(g.step.Instruction) // the task was checked for one that cannot be read
	content := toJSON(struct {
		Schema  string    `json:"schema_version"`
		Session string    `json:"session_id"`
		Agent   author    `json:"agent"`
		Steps   []message `json:"steps"`
	}{"ATIF-v1.7", g.ep.TaskID, author{"oracle", "1"}, []message{{1, "user", instruction}, {2, "agent", g.response}}})
	file := g.box.tempFile("json")
	g.box.queue(setup{
		script: allOf("rm -rf "+trajectoryFile, "cat "+quote(file)+" >"+trajectoryFile, "chmod a+r "+trajectoryFile, "rm -f "+quote(file)),
		what:   "write " + trajectoryFile,
		fix:    leaveToGym,
	})
	return g.box.upload(ctx, file, 0o600, strings.NewReader(content), int64(len(content)))
}

// grade runs test.sh, and reads the reward.
func (g *grader) grade(ctx context.Context) error {
	verifier := g.step.Verifier
	g.log.announce("running the verifier")
	if err := g.uploadTrajectory(ctx); err != nil {
		return err
	}
	c := command{
		user:         verifier.User,
		quotedIsName: true,
		dir:          g.workdir,
		env:          assignments(verifier.Env),
		timeout:      verifier.Timeout + verifierGrace,
	}
	got, err := g.box.runTimed(ctx, c, timedScript{path: testScript, budget: verifier.Timeout, log: verifierLog, after: g.packResults()})
	if err != nil {
		return err
	}
	if !got.started() {
		return g.box.notStarted("the verifier", c, got)
	}
	g.result.Output = got.quoted
	g.result.VerifierElapsed = got.elapsed
	var output outputScanner
	files, err := g.fetchResults(ctx, strings.Fields(got.facts[factReward]), &output)
	if err != nil {
		return err
	}
	if usesPython(verifier) && output.importsGym {
		return importsGym(g.ep, verifier)
	}
	g.result.Signs = output.finish()
	if err := g.readReward(files); err != nil {
		return err
	}
	if got.timedOut && g.result.Kind != "" {
		g.result.Kind = VerifierTimeout
		g.result.Problem = fmt.Sprintf("the verifier ran out of its %s before it wrote a valid reward", seconds(verifier.Timeout))
	}
	if g.result.Kind != "" {
		g.log.announce("%s", display.Whole(g.result.Problem))
	} else {
		g.log.announce("reward %s", display.Whole(g.result.explainedReward()))
	}
	return nil
}

// packResults returns a script that packs the reward files and /logs for one
// download. The reward files come first, since they are needed and the logs are not.
func (g *grader) packResults() string {
	file := g.box.ownFile(logsArchive)
	return inTurn(
		"mkdir -p "+quote(g.box.tempDir()),
		"rm -rf "+quote(file),
		"set --",
		fmt.Sprintf("for file in %[1]s/%[2]s %[1]s/%[3]s; do", episode.VerifierLogsDir[1:], rewardJSON, rewardText),
		`  if [ -e "/$file" ] || [ -L "/$file" ]; then set -- "$@" "$file"; fi`,
		"done",
		reportFact(factReward, "$*"),
		packInto(file, `-C / "$@" `+episode.LogsDir[1:])+" 2>/dev/null",
	)
}

// rewardFile is reward.json or reward.txt, as the verifier left it.
type rewardFile struct {
	*tar.Header
	content []byte
}

// fetchResults downloads what packResults made, keeps the logs, and returns the reward files, reward.json first.
func (g *grader) fetchResults(ctx context.Context, expected []string, output io.Writer) ([]rewardFile, error) {
	var files []rewardFile
	entries := 0
	err := g.box.readArchive(ctx, g.box.ownFile(logsArchive), func(header *tar.Header, content io.Reader) error {
		entries++
		name := strings.TrimSuffix(header.Name, "/")
		if len(files) < len(expected) && name == expected[len(files)] {
			text, err := io.ReadAll(io.LimitReader(content, maxReward+1))
			if err != nil {
				return err
			}
			files = append(files, rewardFile{header, text})
			content = io.MultiReader(bytes.NewReader(text), content)
		}
		if "/"+name == verifierLog {
			return keepLog(g.box, stepLogs(g.step), header, content, output)
		}
		return keepLog(g.box, stepLogs(g.step), header, content, io.Discard)
	})
	switch complete := entries > 0 && len(files) == len(expected); {
	case complete && err != nil:
		g.log.record("[not all of /logs was kept: " + g.log.clean.line(err.Error()) + "]")
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, io.EOF), err == nil && len(files) < len(expected):
		return nil, fmt.Errorf("packing the reward in %s: %w", g.box.label(), errDamaged)
	case err != nil:
		return nil, fmt.Errorf("downloading the reward from %s: %w", g.box.label(), err)
	}
	return files, nil
}

// readReward fills in the step's reward, or why it has none. The verifier's exit status plays no part.
func (g *grader) readReward(files []rewardFile) error {
	result := g.result
	for _, file := range files {
		name := path.Base(file.Name)
		isLink := file.Typeflag == tar.TypeSymlink
		leadsOut := isLink && (path.IsAbs(file.Linkname) || strings.HasPrefix(path.Clean(file.Linkname)+"/", "../"))
		if leadsOut || isSpecial(file.Header) {
			const message = "Gym cannot download the verifier's %s, which is a special file or a link out of its folder"
			f := g.box.fault(verifierPos(g.ep, g.step.Verifier), message, name).withFix("write the reward as a regular file")
			f.log = path.Join(stepLogs(g.step), verifierLog[1:])
			return f
		}
		if isLink {
			result.passOver(g.log, name+" is a link, and Gym downloads it without its target")
		}
	}
	i := slices.IndexFunc(files, func(file rewardFile) bool { return file.Typeflag == tar.TypeReg })
	if i < 0 {
		result.Kind = MissingReward
		result.Problem = "the verifier wrote neither reward.txt nor reward.json to " + episode.VerifierLogsDir
		return nil
	}
	name, content := path.Base(files[i].Name), files[i].content
	if err := result.score(name, content, g.step.Verifier.RewardKey, g.log.clean); err != nil {
		result.Kind = InvalidReward
		result.Problem = display.Sprintf("the verifier's %s %v", name, err)
		if text := lastLines(g.log.clean.text(string(content), false)); text != "" && len(content) <= maxReward {
			result.Problem += display.Sprintf(" (it holds%s)", quotation(text))
		}
	}
	return nil
}

// isSpecial reports whether an entry is a pipe or a device, which Gym refuses to download.
func isSpecial(header *tar.Header) bool {
	return header.Typeflag == tar.TypeFifo || header.Typeflag == tar.TypeChar || header.Typeflag == tar.TypeBlock
}

// keepAgentLogs keeps the solution's output, which a separate verifier's /logs does not have.
func keepAgentLogs(ctx context.Context, main *box, folder string) error {
	if main.log.logs == nil {
		return nil
	}
	main.makeTempDir()
	file := main.ownFile(logsArchive)
	if _, err := main.asRoot(ctx, packInto(file, "-C / "+episode.AgentLogsDir[1:])+" 2>/dev/null"); err != nil {
		return err
	}
	// No verdict depends on these logs.
	_ = main.readArchive(ctx, file, func(header *tar.Header, content io.Reader) error {
		return keepLog(main, folder, header, content, io.Discard)
	})
	return nil
}

// keepLog keeps an entry of an archive in a folder of the episode's logs, if it is a regular file below /logs.
func keepLog(from *box, folder string, header *tar.Header, content io.Reader, also io.Writer) error {
	name := path.Clean("/" + header.Name)
	if header.Typeflag != tar.TypeReg || !strings.HasPrefix(name, episode.LogsDir+"/") {
		return nil
	}
	// Only the end of these two logs was searched for symptoms when their commands ended, so the start is searched here.
	if (name == solutionLog || name == verifierLog) && header.Size > tailSize {
		start, err := io.ReadAll(io.LimitReader(content, diagnosedStart))
		if err != nil {
			return err
		}
		wholeLines := start[:bytes.LastIndexByte(start, '\n')+1]
		text := from.log.clean.text(string(wholeLines), false)
		from.log.symptoms.noteDisk(text)
		from.noteDownloads(text, false)
		content = io.MultiReader(bytes.NewReader(start), content)
	}
	return from.log.keep(path.Join(folder, name), content, header.Size, middleOf(header.Size), also)
}
