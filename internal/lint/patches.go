package lint

import (
	"path"
	"slices"
	"strings"

	"github.com/bluekeyes/go-gitdiff/gitdiff"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/lint/code"
	"github.com/gym-prepare/gym/internal/lint/script"
)

// patchRules judge the patches that a script applies.
type patchRules struct{ *checker }

// checkPatches reports the task's patches that a script applies, and that cannot be applied to anything.
func (c patchRules) checkPatches(s step) {
	for _, program := range []*code.Program{&s.code.Setup, &s.code.Solution, &s.code.Verifier} {
		judged := 0
		for i, call := range program.Calls {
			if !appliesPatch(call) {
				continue
			}
			for file := range patchReader(program, i).AbsFiles() {
				target := program.Locate(file.Text)
				if file.Use != script.Read || target.Kind != taskfs.File || judged >= maxJudged {
					continue
				}
				judged++
				if fault := c.patchFault(program, file.Text, target.Path); fault != "" {
					c.Add(finding.ScriptPatchInvalid, call.Script.At(file.Pos),
						"%s applies %s, which %s", path.Base(call.Script.Path), target.Path, fault).
						Fix("make it again with git diff; git apply --stat %s checks the file", target.Path)
				}
			}
		}
	}
}

func appliesPatch(call code.Call) bool {
	return call.Program() == "patch" || call.Program() == "git" && hasArg(call, "apply")
}

// patchReader returns the call that names the patch of another: a cat just before one that names no file, or else that one.
func patchReader(program *code.Program, index int) code.Call {
	if index > 0 && len(program.Calls[index].Files) == 0 && program.Calls[index].Input == "" && program.Calls[index-1].Program() == "cat" {
		return program.Calls[index-1]
	}
	return program.Calls[index]
}

func hasArg(call code.Call, text string) bool {
	return slices.ContainsFunc(call.Args, func(arg script.Word) bool { return arg.Text == text })
}

// patchFault says what is wrong with a patch for the most lenient of the calls that apply it, or returns "".
func (c patchRules) patchFault(program *code.Program, sandboxPath, rel string) string {
	text, err := c.Code.Folder.Content(rel)
	if err != nil || taskfs.IsLFSPointer(text) {
		return ""
	}
	// git takes CRLF line ends, and the parser does not.
	text = strings.ReplaceAll(text, "\r\n", "\n")
	var mayBeEmpty, recounts, usesPatch bool
	for i, call := range program.Calls {
		if !usesFile(patchReader(program, i), sandboxPath) {
			continue
		}
		if call.Program() == "sed" {
			// The script edits the patch first.
			return ""
		}
		if appliesPatch(call) {
			mayBeEmpty = mayBeEmpty || hasArg(call, "--allow-empty") || call.Guards.Has(script.AfterFileTest)
			recounts = recounts || hasArg(call, "--recount")
			usesPatch = usesPatch || call.Program() == "patch"
		}
	}
	switch {
	case strings.TrimSpace(text) == "" && !mayBeEmpty:
		return "is empty"
	case recounts:
		return ""
	case usesPatch && !mayBeEmpty && !startsChange.MatchString(text):
		return "holds no change"
	case usesPatch:
		// patch reads other formats too, and makes up for blank lines that an editor took off the end.
		_, fault := parsePatch(text, " \n \n \n")
		if strings.Contains(fault, "miscounts") {
			return fault
		}
		return ""
	}
	files, fault := parsePatch(text, "")
	switch {
	case strings.Contains(fault, "git file header"):
		// The parser is stricter there than git.
		return ""
	case fault == "" && len(files) == 0 && !mayBeEmpty:
		return "holds no change"
	case fault == "" && lacksLastLineEnd(text, files):
		return "ends in the middle of a line"
	}
	return fault
}

// startsChange matches the first line of a change in each of the formats that patch reads.
var startsChange = lazyregexp.New(`(?m)^[ \tX]*(@@ |\*\*\*|diff --git |\d[\d,]*[acd])`)

// parsePatch reads a patch with some text after it, and says what is wrong with it.
func parsePatch(text, after string) ([]*gitdiff.File, string) {
	files, _, err := gitdiff.Parse(strings.NewReader(text + after))
	if err != nil {
		return nil, "is malformed at " + strings.TrimPrefix(err.Error(), "gitdiff: ")
	}
	return files, ""
}

// lacksLastLineEnd reports whether the last line of a patch belongs to a hunk and has no line end, which only git minds.
func lacksLastLineEnd(text string, files []*gitdiff.File) bool {
	if len(files) == 0 || strings.HasSuffix(text, "\n") {
		return false
	}
	hunks := files[len(files)-1].TextFragments
	if len(hunks) == 0 {
		return false
	}
	lines := hunks[len(hunks)-1].Lines
	return len(lines) > 0 && strings.HasSuffix(text, "\n"+lines[len(lines)-1].String())
}
