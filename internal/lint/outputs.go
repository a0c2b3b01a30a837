package lint

import (
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/lint/code"
	"github.com/gym-prepare/gym/internal/suggest"
)

// outputRules compare the files that the verifier reads with those that the instruction asks for.
type outputRules struct{ *checker }

// checkOutputs reports a file that the verifier reads, where the instruction asks for one of nearly that name.
func (c outputRules) checkOutputs(s step) {
	verifier := &s.code.Verifier
	instruction := c.read(s.Instruction)
	if verifier.Partial {
		return
	}
	var asked []string
	judged := 0
	for named := range verifier.NamedPaths() {
		name := named.Name
		top, _, _ := strings.Cut(name[1:], "/")
		// Gym fills /solution only for the oracle, so a task may have its agent write there.
		isSystem := isListed(systemFolders, top) && top != "solution"
		if isSystem || strings.Contains(instruction, name) || judged >= maxJudged {
			continue
		}
		if judged++; judged == 1 {
			asked = askedFor(instruction)
		}
		i := slices.IndexFunc(asked, func(other string) bool {
			if !path.IsAbs(other) {
				other = path.Join(path.Dir(name), other)
			}
			return isNear(name, other) && !verifierMayRead(verifier, other, name)
		})
		if i < 0 || c.isToldOf(name, asked[i]) || c.isProvided(s, name) {
			continue
		}
		c.Add(finding.TaskOutputUnnamed, named.Pos(), "the verifier reads %s, but the instruction asks for %s", name, asked[i]).
			Fix("use one name in the instruction, the solution and the verifier")
		return
	}
}

// systemFolders are the top-level folders that hold no output of an agent.
const systemFolders = "bin dev etc lib logs proc sbin solution sys tests usr"

// askedFor returns the absolute paths and bare names in each line that asks for a file to be made, or that follows such a line's colon.
func askedFor(instruction string) []string {
	var names []string
	previous := ""
	for line := range strings.Lines(instruction) {
		for word := range code.PathWords(line) {
			isPlaced := path.IsAbs(word) || isListed(dataExtensions, path.Ext(word)) && !strings.Contains(word, "/")
			if isPlaced && len(names) < maxJudged && asksForFile.MatchString(previous+strings.ReplaceAll(line, word, "")) {
				names = append(names, word)
			}
		}
		if line = strings.TrimSpace(line); strings.HasSuffix(strings.TrimRight(line, "*"), ":") {
			previous = line + "\n"
		} else if line != "" {
			previous = ""
		}
	}
	return names
}

var asksForFile = lazyregexp.New(`(?i)\b(writ|sav|creat|produc|generat|stor|put|plac|output|export|submit|deliver)`)

// isNear reports whether two files differ by a slip in their names, by their extension, or by their folder alone.
func isNear(a, b string) bool {
	dirA, baseA := path.Split(a)
	dirB, baseB := path.Split(b)
	switch {
	case a == b || path.Ext(a) == "" && path.Ext(b) == "":
		return false
	case dirA != dirB:
		return baseA == baseB
	case strings.ContainsAny(baseA+baseB, "0123456789") && withoutDigits(baseA) == withoutDigits(baseB):
		// These are two of a series.
		return false
	}
	stemA, stemB := strings.TrimSuffix(baseA, path.Ext(a)), strings.TrimSuffix(baseB, path.Ext(b))
	if path.Ext(a) != path.Ext(b) {
		return stemA == stemB && isListed(dataExtensions, path.Ext(a)) && isListed(dataExtensions, path.Ext(b))
	}
	return suggest.Nearest(stemA, []string{stemB}) != ""
}

// dataExtensions are those of files that are not made from one another, as a program is from its source.
const dataExtensions = ".csv .json .jsonl .md .tsv .txt .yaml .yml"

func withoutDigits(text string) string {
	return strings.Join(strings.FieldsFunc(text, unicode.IsDigit), "")
}

// verifierMayRead reports whether a verifier names the file that is asked for, whole or in parts, besides the near one.
func verifierMayRead(verifier *code.Program, asked, near string) bool {
	if path.Base(asked) != path.Base(near) {
		return verifier.Mentions(path.Base(asked))
	}
	return verifier.Mentions(asked) || verifier.Mentions(path.Dir(asked)+`"`) || verifier.Mentions(path.Dir(asked)+"'")
}

// isToldOf reports whether any step's instruction names a file, other than by the path that is asked for.
func (c outputRules) isToldOf(name, asked string) bool {
	return slices.ContainsFunc(c.Episode.Steps, func(each episode.Step) bool {
		instruction := strings.ReplaceAll(c.read(each.Instruction), asked, "")
		if path.Base(name) == path.Base(asked) {
			return strings.Contains(instruction, name) || code.PointsTo(instruction, path.Dir(name))
		}
		return code.PointsTo(instruction, name)
	})
}

// isProvided reports whether the task or its verifier may make a file, which is then not the agent's to write.
func (c outputRules) isProvided(s step, name string) bool {
	base := path.Base(name)
	if slices.ContainsFunc(s.code.Verifier.Calls, func(call code.Call) bool { return creates(call, name) }) {
		return true
	}
	files := c.Code.Folder.FilesBelow("environment")
	return len(files) > maxPaths || slices.ContainsFunc(files, func(rel string) bool { return path.Base(rel) == base || c.mentions(rel, base) })
}
