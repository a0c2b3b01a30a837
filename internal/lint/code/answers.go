package code

import (
	"crypto/sha256"
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/lint/script"
)

// Answer is a file of the task that the agent must not get a copy of.
type Answer struct {
	// Path is the file in the task.
	Path string
	Sum  [sha256.Size]byte
	Size int64
	Kind AnswerKind

	// isRun is set for code that the episode runs, which is never an input.
	isRun bool
	step  int
}

// AnswerKind says, in the words of a message, what an answer is.
type AnswerKind string

// The kinds of answer, the most telling first.
const (
	Solution       AnswerKind = "the solution"
	ExpectedOutput AnswerKind = "the expected output"
	VerifierCode   AnswerKind = "the verifier's code"
)

const (
	// MinAnswerSize is the size under which two files may be equal by chance.
	MinAnswerSize = 16
	// maxAnswerFiles bounds the files of one folder that are judged, as each costs a search of the code.
	maxAnswerFiles = 500
)

// Answers returns the files that give the task away: the solution's, those that the verifier compares
// the agent's output with, and the verifier's code. Whether a copy of one is a leak is for Leaks to say.
func (t *Task) Answers() []Answer {
	var answers []Answer
	seen := map[string]bool{}
	for i := range t.Steps[:min(len(t.Steps), MaxSteps)] {
		add := func(rel string, kind AnswerKind, isRun bool) {
			if seen[rel] || isBoilerplate(path.Base(rel)) {
				return
			}
			seen[rel] = true
			if scan := t.scan(rel); scan != nil && scan.Size >= MinAnswerSize && !scan.LFSPointer {
				answers = append(answers, Answer{Path: rel, Sum: scan.Sum, Size: scan.Size, Kind: kind, isRun: isRun, step: i})
			}
		}
		t.addSolution(i, add)
		t.Steps[i].Verifier.addExpected(add)
		for _, file := range t.Steps[i].Verifier.Python {
			if !file.Imported || suggestsAnswer(path.Base(file.Path)) {
				add(file.Path, VerifierCode, true)
			}
		}
		for _, file := range slices.Backward(t.Steps[i].Verifier.Scripts) {
			if !file.isStub() {
				add(file.Path, VerifierCode, true)
			}
		}
		t.Steps[i].Verifier.addOtherCode(add)
	}
	return answers
}

type addAnswer func(rel string, kind AnswerKind, isRun bool)

// scan returns the hash and size of a regular file of the task, or nil.
func (t *Task) scan(rel string) *taskfs.Scan {
	entry, err := t.Folder.Entry(t.Folder.Follow(rel).Path)
	if err != nil || entry.Kind() != taskfs.File {
		return nil
	}
	scan, _ := t.Folder.Scan(entry) // the content hash reports what cannot be read
	return scan
}

// Scans returns the path, hash and size of each regular file below a folder of the task.
func (t *Task) Scans(dir string) iter.Seq2[string, *taskfs.Scan] {
	return func(yield func(string, *taskfs.Scan) bool) {
		top, err := t.Folder.Entry(dir)
		if err != nil {
			return
		}
		for _, entry := range t.Folder.AppendBelow(nil, top) {
			if entry.Kind() != taskfs.File || taskfs.Ignored(entry.Path) {
				continue
			}
			if scan, err := t.Folder.Scan(entry); err == nil && !yield(entry.Path, scan) {
				return
			}
		}
	}
}

// isBoilerplate matches the files that many folders have, and that tell nothing.
func isBoilerplate(name string) bool {
	name = strings.ToLower(name)
	for _, prefix := range []string{".", "__init__", "conftest", "copying", "dockerfile", "license", "readme", "requirements"} {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return strings.HasSuffix(name, ".lock") || strings.HasSuffix(name, "-lock.json")
}

// isStub reports whether a script starts no program and touches no file.
func (s *Script) isStub() bool {
	return !s.Opaque && len(s.Functions) == 0 && len(s.Sets) == 0 &&
		!slices.ContainsFunc(s.Calls, func(call script.Call) bool { return call.Kind != script.Builtin || len(call.Files) > 0 })
}

func (t *Task) addSolution(step int, add addAnswer) {
	solution := t.episode.Steps[step].Solution
	if solution == nil {
		return
	}
	program := &t.Steps[step].Solution
	files := t.Folder.FilesBelow(solution.Dir)
	for _, rel := range files[:min(len(files), maxAnswerFiles)] {
		i := slices.IndexFunc(program.Scripts, func(s *Script) bool { return s.Path == rel })
		isRun := rel == solution.Answer || i >= 0 ||
			slices.ContainsFunc(program.Python, func(p *Python) bool { return p.Path == rel && !p.Imported })
		if !strings.HasPrefix(rel, solution.Dir+"/wrong/") && (i < 0 || !program.Scripts[i].isStub()) {
			add(rel, Solution, isRun)
		}
	}
}

// addExpected adds the files that a verifier gives to cmp or diff, or names in a way that says what they are.
func (p *Program) addExpected(add addAnswer) {
	for _, call := range p.Calls {
		if name := call.Program(); name == "cmp" || name == "diff" {
			for file := range call.AbsFiles() {
				if target := p.Locate(file.Text); target.Kind == taskfs.File && !isExample(target.Path) {
					add(target.Path, ExpectedOutput, false)
				}
			}
		}
	}
	files := p.FilesBelow(episode.TestsDir)
	for _, name := range files[:min(len(files), maxAnswerFiles)] {
		if !isExample(name) && path.Ext(name) != ".py" && path.Ext(name) != ".sh" && p.isExpected(name) {
			add(p.Locate(name).Path, ExpectedOutput, false)
		}
	}
}

func (p *Program) isExpected(name string) bool {
	dir, base := path.Split(name)
	if inputWord.MatchString(base) && !suggestsAnswer(base) {
		return false
	}
	line := p.lineWith(base)
	if line == "" {
		// A folder of expected files may be read as a whole.
		return suggestsAnswer(path.Base(dir)) && !strings.Contains(dir, "reference") && p.Mentions(path.Base(dir))
	}
	// A folder further up, such as reference/, mostly holds the untouched copy of a whole project.
	return suggestsAnswer(base) || suggestsAnswer(path.Base(dir)) || suggestsAnswer(line) || strings.Contains(line, "==") || strings.Contains(line, "filecmp")
}

// addOtherCode adds the tests in a language that we do not read, if the verifier names them.
func (p *Program) addOtherCode(add addAnswer) {
	for _, call := range p.Calls {
		for _, arg := range call.Args {
			name := call.Abs(arg.Text)
			if target := p.Locate(name); target.Kind == taskfs.File && testCode.MatchString(path.Base(name)) {
				add(target.Path, VerifierCode, false)
			}
		}
	}
}

var (
	testCode    = lazyregexp.New(`(?i)(test|spec|check|verif|grade).*\.(c|cc|cpp|go|java|js|mjs|py|r|rb|rs|ts)$`)
	answerWord  = lazyregexp.New(`(?i)expected|golden|(^|[^a-z])(gold|answers?|truth|groundtruth|oracle|reference|solutions?|want|wanted)([^a-z]|$)`)
	inputWord   = lazyregexp.New(`(?i)input|orig|initial|pristine|\.in$`)
	exampleWord = lazyregexp.New(`(?i)example|sample|public|visible`)
)

func suggestsAnswer(text string) bool { return answerWord.MatchString(text) }

// isExample matches the names under which authors show the agent a case on purpose.
func isExample(name string) bool { return exampleWord.MatchString(name) }

// lineWith returns the first line of the program's code that has some text in it, or "". A "with open" comes with its next line.
func (p *Program) lineWith(text string) string {
	cut := func(code string) string {
		before, after, _ := strings.Cut(code, text)
		after, rest, _ := strings.Cut(after, "\n")
		line := before[strings.LastIndexByte(before, '\n')+1:] + text + after
		if strings.Contains(line, "with open(") {
			next, _, _ := strings.Cut(rest, "\n")
			line += next
		}
		return line
	}
	for _, file := range p.Scripts {
		if strings.Contains(file.Text.Value, text) {
			return cut(file.Text.Value)
		}
	}
	for _, file := range p.Python {
		if strings.Contains(file.Text, text) {
			return cut(file.Text)
		}
	}
	return ""
}

// Leaks reports whether a copy of an answer at a path of the agent's sandbox gives it away.
// It does not if the file is given on purpose, or is an input of which the verifier or the solution keeps a copy.
func (t *Task) Leaks(answer Answer, sandboxPath string) bool {
	step := &t.Steps[answer.step]
	instruction, _ := t.Folder.Content(t.episode.Steps[answer.step].Instruction) // what cannot be read points to nothing
	dir, base := path.Dir(sandboxPath), path.Base(sandboxPath)
	switch answer.Kind {
	case VerifierCode:
		isProjectsOwn := strings.HasPrefix(path.Base(dir), "test") && PointsTo(instruction, dir) || step.Verifier.writesOver(answer.Path, sandboxPath)
		return !PointsTo(instruction, sandboxPath) && !isExample(sandboxPath) && !isProjectsOwn
	case ExpectedOutput:
		named := step.Verifier.Paths()
		if slices.ContainsFunc(named, func(name string) bool { return isNamesake(name, sandboxPath) }) {
			// The verifier reads another file of that name, so a bare name in the instruction means that output, and not this copy.
			instruction = strings.Join(slices.DeleteFunc(slices.Collect(PathWords(instruction)), func(word string) bool { return word == base }), " ")
		}
		isInput := slices.Contains(named, sandboxPath) && !suggestsAnswer(sandboxPath) || step.Verifier.writesOver(answer.Path, sandboxPath)
		return !PointsTo(instruction, sandboxPath) && !isExample(sandboxPath) && !isInput
	}
	switch {
	case strings.HasSuffix(sandboxPath, "/"+answer.Path) && suggestsAnswer(base):
		// The whole folder was copied. If the instruction names the file, it asks for what is there already.
		return true
	case PointsTo(instruction, sandboxPath):
		return false
	case answer.isRun:
		return true
	case slices.Contains(step.Verifier.Paths(), sandboxPath) && !suggestsAnswer(sandboxPath),
		PointsTo(instruction, dir) && strings.Count(dir, "/") > 1,
		step.Solution.writesOver(answer.Path, sandboxPath):
		return false
	}
	// A solution that is a whole project repeats the files that it leaves unchanged.
	return suggestsAnswer(sandboxPath) || base != path.Base(answer.Path) || step.Solution.installs(answer.Path)
}

// isNamesake reports whether a path outside /tests has the same last part as another.
func isNamesake(name, other string) bool {
	return name != other && path.Base(name) == path.Base(other) && !strings.HasPrefix(name, episode.TestsDir+"/")
}

// installs reports whether the program copies or applies this very file of the task.
func (p *Program) installs(rel string) bool {
	return slices.ContainsFunc(p.Calls, func(call Call) bool {
		_, isSource := p.destination(call, rel)
		return isSource
	})
}

// writesOver reports whether the program copies a file of the task to a path of the sandbox.
func (p *Program) writesOver(rel, sandboxPath string) bool {
	return slices.ContainsFunc(p.Calls, func(call Call) bool {
		to, isSource := p.destination(call, rel)
		return isSource && to != "" && (strings.Contains(to, script.Hole) || to == sandboxPath || to == path.Dir(sandboxPath))
	})
}

// destination tells whether a call copies or applies a file of the task, and what it writes.
func (p *Program) destination(call Call, rel string) (to string, isSource bool) {
	if !slices.Contains([]string{"cp", "mv", "install", "cat", "git", "patch"}, call.Program()) {
		return "", false
	}
	for file := range call.AbsFiles() {
		if file.Use.Writes() {
			to = file.Text
		} else if p.Locate(file.Text).Path == rel {
			isSource = true
		}
	}
	return to, isSource
}
