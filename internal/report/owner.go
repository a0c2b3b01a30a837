package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/gym-prepare/gym/internal/trial"
	"github.com/gym-prepare/gym/prepare"
	"github.com/gym-prepare/gym/skipped"
)

// This file tells our own files from the user's. It goes by their content, since no release left a list
// of what it wrote, and Gym shares the default folder. The marks must go on matching what every release wrote.

// window is how much of the start and of the end of a file is searched for a mark.
const window = 256 << 10

const (
	reportMark = `^\{\s*"format": ?\d+,\s*"dataset":`
	totalsMark = `\d+ tasks?: \d+ ready, \d+ skipped, \d+ unchecked`
	totalsLine = `(?m)^` + totalsMark + `$`
	// familyLine is a row of the table that follows the totals, and with -v can fill the window.
	familyLine = `(?m)^  \S+ +\d+ tasks?  .*; such as `
	// changeMark starts a line about pins or a baseline, which comes first if no finding is shown.
	changeMark = `Moved the pin of |Fixed: |(Added|Removed|Changed) \d+ tasks?: |Since the baseline: `
)

// ownName is a name in an output folder, and the test of whether what has that name is ours.
type ownName struct {
	name   string
	isOurs func(*os.File, fs.FileInfo) bool
}

func ownNames() []ownName {
	return []ownName{
		{skipped.FileName, holdsStrings('{')},
		{imagesFile, holdsStrings('[')},
		{prepare.ReportFile, marked(reportMark, ``)},
		{prepare.EarlierFile, marked(reportMark, ``)},
		{textFile, marked(`^(.*: (error|unchecked|warning|note): .*\]\n|`+changeMark+`|`+totalsMark+`)`, totalsLine+`|`+familyLine)},
		{junitFile, marked(`^<\?xml .*\n<testsuites>\n  <testsuite name=".*" tests="\d+" failures="\d+" errors="0" skipped="\d+">`, ``)},
		{sarifFile, marked(`^\{\s*"\$schema": .*\s*"version": .*\s*"runs": \[\s*\{\s*"tool": \{\s*"driver": \{\s*"name": "gym",`, ``)},
		{githubFile, marked(`^(::(error|warning|notice) .*title=|`+changeMark+`|`+totalsMark+`)`, totalsLine)},
		{markdownFile, marked("^## `+ .* `+: "+totalsMark+`\n`, ``)},
		{htmlFile, marked(`^<!doctype html>\n(.*\n){0,5}<meta name="generator" content="gym">`, ``)},
		{CommandFile, marked(`^gym eval run `, ``)},
		{trial.RecordFile, marked(`^\{\s*"format": ?\d+,\s*"on":`, ``)},
		{trial.LogsDir, holdsAny(isTrialLogs)},
		{"builds", holdsAny(isBuildLog)},
	}
}

// checkOwnership refuses a folder in which one of our names is taken by something that we did not write.
func (o Output) checkOwnership() error {
	var foreign []string
	for _, own := range ownNames() {
		isForeign, err := own.isForeignIn(o.Dir)
		if err != nil {
			return fmt.Errorf("cannot tell whether the output folder's files are ours to replace: %w; choose another with --out", err)
		}
		if isForeign {
			foreign = append(foreign, own.name)
		}
	}
	if len(foreign) > 0 {
		return fmt.Errorf("the output folder %s holds %s, which this program did not write and will not replace; "+
			"move that away, or choose another folder with --out", o.Dir, strings.Join(foreign, ", "))
	}
	return nil
}

func (own ownName) isForeignIn(dir string) (bool, error) {
	path := filepath.Join(dir, own.name)
	info, err := os.Lstat(path)
	switch {
	case err != nil: // if the folder itself is at fault, writing to it will say so
		return false, nil
	case !info.Mode().IsRegular() && !info.IsDir(): // we make no links or pipes
		return true, nil
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer file.Close()
	return !own.isOurs(file, info), nil
}

// isEmptyFile reports whether there is nothing to lose in a file.
func isEmptyFile(info fs.FileInfo) bool { return !info.IsDir() && info.Size() == 0 }

// marked tests the start and the end of a file against two regular expressions.
func marked(start, end string) func(*os.File, fs.FileInfo) bool {
	return func(file *os.File, info fs.FileInfo) bool {
		matches := func(pattern string, offset int64) bool {
			text, _ := io.ReadAll(io.NewSectionReader(file, offset, window)) // what cannot be read has no mark
			return regexp.MustCompile(pattern).Match(text)
		}
		return isEmptyFile(info) || matches(start, 0) && (end == "" || matches(end, max(info.Size()-window, 0)))
	}
}

// holdsStrings tests for a JSON object or list that holds only strings.
func holdsStrings(opening json.Delim) func(*os.File, fs.FileInfo) bool {
	return func(file *os.File, info fs.FileInfo) bool {
		decoder := json.NewDecoder(file)
		if token, _ := decoder.Token(); token != opening { // an error gives no token
			return isEmptyFile(info)
		}
		for decoder.More() {
			token, _ := decoder.Token()
			if _, isString := token.(string); !isString {
				return false
			}
		}
		_, unclosed := decoder.Token()
		_, err := decoder.Token()
		return unclosed == nil && errors.Is(err, io.EOF)
	}
}

// holdsAny tests for a folder that is empty, or has one entry of ours. Its other entries are never touched.
func holdsAny(isOurs func(path string) bool) func(*os.File, fs.FileInfo) bool {
	return func(folder *os.File, _ fs.FileInfo) bool {
		for isEmpty := true; ; isEmpty = false {
			names, err := folder.Readdirnames(1)
			if err != nil {
				return isEmpty && errors.Is(err, io.EOF)
			}
			if isOurs(filepath.Join(folder.Name(), names[0])) {
				return true
			}
		}
	}
}

// isTrialLogs reports whether a folder has the mark of a trial's logs, or is empty as just before it gets it.
func isTrialLogs(path string) bool {
	if _, err := os.Lstat(filepath.Join(path, ".gym-logs")); err == nil {
		return true
	}
	entries, err := os.ReadDir(path)
	return err == nil && len(entries) == 0
}

// isBuildLog reports whether a file is named after a built image.
func isBuildLog(path string) bool {
	matched, _ := filepath.Match("hb__*.log", filepath.Base(path)) // the pattern is sound
	return matched
}
