package trial

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/lint/code"
)

// This file finds out what probes need to know: which files are a task's answers, and which files of its tests are like them.

const (
	// maxAnswers bounds the answer files of one step, and maxSampled those whose content is looked at.
	maxAnswers = 200
	maxSampled = 8
	// maxTestFiles bounds the files of tests/ that are compared with an answer.
	maxTestFiles = 200
	// sampleSize is how much of two files is compared.
	sampleSize = 32 << 10
	// maxListing bounds the list of changed files that is downloaded.
	maxListing = 1 << 20
)

var (
	// neverAnswers are the folders, Gym's and the system's, in which no file counts as an answer.
	neverAnswers = []string{
		episode.TestsDir, episode.SolutionDir, episode.VerifierLogsDir, episode.AgentLogsDir, "/proc", "/sys", "/dev",
	}
	// incidentalFolders and incidentalNames hold what a solution changes on its way: scratch
	// files, and the work of package managers. A file there is an answer only if the verifier names it.
	incidentalFolders = []string{
		episode.LogsDir, "/tmp", "/run", "/var/cache", "/var/log", "/var/tmp", "/var/lib/apt", "/var/lib/dpkg", "/var/lib/rpm",
		"/var/lib/dnf", "/etc/apk", "/etc/alternatives", "/etc/ld.so.cache", "/bin", "/sbin", "/lib", "/usr/bin", "/usr/sbin",
		"/usr/lib", "/usr/lib64", "/usr/libexec", "/usr/include", "/usr/share", "/usr/local/bin", "/usr/local/lib", "/usr/local/share",
	}
	incidentalNames = []string{
		"site-packages", "dist-packages", "node_modules", "__pycache__", "venv", ".venv", ".cache", ".local", ".npm", ".cargo", ".rustup", ".m2",
	}
)

// answerFinder learns the answer files of each step: from the solution's episode or, if there is no solution, from the untouched one.
type answerFinder struct {
	solved bool
	steps  []stepFacts
}

// stepFacts is what probes know of a step.
type stepFacts struct {
	answers []answerFile
	// named holds the paths that the verifier names, and expected those that the instruction names too.
	named    []string
	expected []string
	// testFiles holds the verifier's files other than its code. It and the fields below are set only for a shared verifier.
	testFiles       []answerFile
	runsPythonTests bool
	// runsPythonModule is set if the verifier starts anything with python -m.
	runsPythonModule bool
}

// answerFile is a file in a sandbox, with the start of its content if that is known.
type answerFile struct {
	path   string
	sample []byte
}

// absolutePath matches a path in prose, but not in a URL.
var absolutePath = lazyregexp.New(`(?:^|[^\w/:.~-])((?:/[\w.+@-]*[\w+@-])+/?)`)

func pathsIn(text []byte) (paths []string) {
	for _, match := range absolutePath.Compiled().FindAllSubmatch(text, -1) {
		paths = append(paths, string(match[1]))
	}
	return paths
}

func newAnswerFinder(t *trial) *answerFinder {
	f := &answerFinder{solved: hasSolution(t.ep), steps: make([]stepFacts, len(t.ep.Steps))}
	for i, step := range t.ep.Steps {
		facts := &f.steps[i]
		program := &t.task.Code.Steps[i].Verifier
		facts.named = slices.DeleteFunc(append(program.Paths(), pathsIn(t.rootVerifier)...), func(name string) bool {
			return name == "/" || slices.Contains(incidentalFolders, name) ||
				slices.ContainsFunc(neverAnswers, func(dir string) bool { return within(dir, name) })
		})
		facts.named = facts.named[:min(len(facts.named), maxAnswers)]
		instruction, _ := t.folder.Bytes(step.Instruction) // the task was checked for one that cannot be read
		asked := pathsIn(instruction)
		for _, name := range facts.named {
			isBelow := func(other string) bool { return strings.HasPrefix(other, name+"/") }
			if slices.Contains(asked, name) && !slices.ContainsFunc(asked, isBelow) && !slices.ContainsFunc(facts.named, isBelow) {
				facts.expected = append(facts.expected, name)
			}
		}
		if step.Verifier.Sandbox == nil {
			facts.runsPythonTests = program.RunsPythonTests()
			facts.runsPythonModule = slices.ContainsFunc(program.Calls, func(c code.Call) bool { return c.Module() != "" })
			facts.testFiles = readTestFiles(t.folder, step.Verifier.Dirs)
		}
	}
	return f
}

// readTestFiles returns the verifier's files that an answer could be compared with.
func readTestFiles(folder *taskfs.Folder, dirs []string) (files []answerFile) {
	for _, dir := range dirs {
		entries, _ := folder.Transferables(dir) // a folder that cannot be read fails the trial before any probe
		for _, entry := range entries {
			name := path.Base(entry.Name)
			if entry.Kind != taskfs.File || testFile.MatchString(name) || name == "Dockerfile" || len(files) == maxTestFiles {
				continue
			}
			file := answerFile{path: path.Join(episode.TestsDir, entry.Name)}
			_ = folder.Transfer(entry.Path, func(content io.Reader, _ int64) (err error) {
				file.sample, err = io.ReadAll(io.LimitReader(content, sampleSize))
				return err
			})
			if len(file.sample) > 0 {
				files = append(files, file)
			}
		}
	}
	return files
}

// startMark is the file of our own whose time says when the solution began.
const startMark = "start"

// before is called when the agent is about to begin a step.
func (f *answerFinder) before(ctx context.Context, main *box, step int) error {
	facts := &f.steps[step]
	facts.answers = nil
	if f.solved {
		main.makeTempDir()
		// File times move in ticks of a few milliseconds, and the solution's files must be newer.
		main.queue(setup{script: "touch " + quote(main.ownFile(startMark)) + "; sleep 0.02 2>/dev/null || sleep 1"})
		return nil
	}
	if len(facts.expected) == 0 {
		return nil
	}
	script := []string{"absent="}
	for i, name := range facts.expected {
		script = append(script, fmt.Sprintf(`[ -e %s ] || absent="$absent %d"`, quote(name), i))
	}
	got, err := main.asRoot(ctx, inTurn(append(script, reportFact(factAbsent, "$absent"))...))
	for i, name := range facts.expected {
		if slices.Contains(strings.Fields(got.facts[factAbsent]), strconv.Itoa(i)) {
			facts.answers = append(facts.answers, answerFile{path: name})
		}
	}
	return err
}

// after is called when the solution of a step has run. It lists the files that are not empty, and that it made or changed.
func (f *answerFinder) after(ctx context.Context, main *box, step int) error {
	facts := &f.steps[step]
	roots := []string{"/"}
	for _, mount := range main.def.Mounts {
		if !mount.External {
			roots = append(roots, mount.Target.Value)
		}
	}
	var skipped []string
	for _, dir := range slices.Concat(neverAnswers, incidentalFolders) {
		skipped = append(skipped, "-path "+dir)
	}
	for _, name := range incidentalNames {
		skipped = append(skipped, "-name "+name)
	}
	mark, listing := quote(main.ownFile(startMark)), main.ownFile("changed")
	changed := "-type f -size +0 $newer " + mark + " -print"
	finds := fmt.Sprintf(`find %s -xdev \( %s \) -prune -o %s`, quote(roots...), strings.Join(skipped, " -o "), changed)
	if len(facts.named) > 0 {
		finds = inTurn(fmt.Sprintf("find %s -maxdepth 1 %s", quote(facts.named...), changed), finds)
	}
	_, err := main.asRoot(ctx, inTurn(
		// A file that was moved or unpacked keeps its old mtime, so its ctime is compared if the image's find can do that.
		fmt.Sprintf("newer=-cnewer; find %[1]s $newer %[1]s >/dev/null 2>&1 || newer=-newer", mark),
		fmt.Sprintf("{\n%s\n} >%s 2>/dev/null", finds, quote(listing)),
	))
	if err != nil {
		return err
	}
	var listed strings.Builder
	if _, err := main.copyStart(ctx, listing, &listed, maxListing); errors.Is(err, fs.ErrNotExist) {
		// The solution has emptied /tmp. The files that both the instruction and the verifier name are the next best guess.
		listed.WriteString(strings.Join(facts.expected, "\n") + "\n")
	} else if err != nil {
		return fmt.Errorf("downloading the list of files that the solution changed: %w", err)
	}
	var names []string
	for line := range strings.Lines(listed.String()) {
		name, whole := strings.CutSuffix(line, "\n")
		if whole && path.IsAbs(name) && len(names) < maxAnswers && !slices.Contains(names, name) && !strings.ContainsRune(name, 0) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for _, name := range names {
		var sample bytes.Buffer
		if len(facts.testFiles) > 0 && (len(names) <= maxSampled || slices.Contains(facts.named, name)) {
			_, _ = main.copyStart(ctx, name, &sample, sampleSize) // without a sample, mostLike goes by the name
		}
		facts.answers = append(facts.answers, answerFile{name, sample.Bytes()})
	}
	return nil
}

// expectedName matches the names that authors give to a right answer.
var expectedName = lazyregexp.New(`(?i)expect|golden|gold\b|want|answer|truth|reference|solution|correct`)

// mostLike returns the file in /tests that is most like an answer, or "" if none is like it.
func (s *stepFacts) mostLike(answer answerFile) string {
	const leastLikeness = 1
	stem := strings.TrimSuffix(path.Base(answer.path), path.Ext(answer.path))
	best, bestLikeness := "", 0.0
	for _, file := range s.testFiles {
		likeness := 4 * sharedWords(answer.sample, file.sample)
		if strings.Contains(path.Base(file.path), stem) {
			likeness++
		}
		if expectedName.MatchString(file.path) {
			likeness += 0.5
		}
		if extension := path.Ext(answer.path); extension == "" || extension == path.Ext(file.path) {
			likeness += 0.5
		}
		if likeness >= leastLikeness && likeness > bestLikeness {
			best, bestLikeness = file.path, likeness
		}
	}
	return best
}

// sharedWords returns the share, from 0 to 1, of the distinct words of two texts that both have.
func sharedWords(a, b []byte) float64 {
	const inA, inB = 1, 2
	words := map[string]int{}
	for word := range bytes.FieldsSeq(a) {
		words[string(word)] |= inA
	}
	for word := range bytes.FieldsSeq(b) {
		words[string(word)] |= inB
	}
	shared := 0
	for _, in := range words {
		if in == inA|inB {
			shared++
		}
	}
	return float64(shared) / float64(max(len(words), 1))
}
