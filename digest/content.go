// Package digest computes Gym's three digests: the content hash of a task, and
// the context and inputs digests of a folder that is built.
package digest

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

func coveredFile(name string) bool {
	return slices.Contains([]string{"task.toml", "instruction.md", "README.md", "trajectory.json", "task_data.json"}, name)
}

func coveredDir(name string) bool {
	return slices.Contains([]string{"environment", "tests", "solution", "steps"}, name)
}

// Covered reports whether a clean path counts towards the content hash.
func Covered(rel string) bool {
	first, _, _ := strings.Cut(rel, "/")
	return (coveredFile(rel) || coveredDir(first)) && !taskfs.Ignored(rel)
}

// Problem is a path that keeps a task from being hashed.
type Problem struct {
	Path string
	// Link is set if the path is a link.
	Link bool
	// Err is worded to follow the path.
	Err error
}

// Content is the outcome of hashing a task.
type Content struct {
	// Hash is empty if there are Problems.
	Hash     string
	Problems []Problem
	// Rest is a hash of the covered files other than task.toml.
	Rest [sha256.Size]byte
	// LFSPointers and CRLFScripts are covered files noticed on the way.
	LFSPointers []string
	CRLFScripts []string
}

// Err returns all the problems as one error, or nil.
func (c Content) Err() error {
	var problems []error
	for _, problem := range c.Problems {
		problems = append(problems, fmt.Errorf("%s %w", problem.Path, problem.Err))
	}
	return errors.Join(problems...)
}

// HashTask computes the content hash of the task in folder.
func HashTask(folder *taskfs.Folder) Content { return hashCovered(folder, taskfs.Ignored) }

// HashPackage computes the hash under which Harbor's store keeps a task. It is the content hash with no name ignored.
func HashPackage(folder *taskfs.Folder) Content {
	return hashCovered(folder, func(string) bool { return false })
}

func hashCovered(folder *taskfs.Folder, ignored func(rel string) bool) Content {
	var content Content
	entries, err := coveredEntries(folder)
	if err != nil {
		content.Problems = append(content.Problems, Problem{Path: ".", Err: source.Cause(err)})
	}
	sum, rest := sha256.New(), sha256.New()
	line := make([]byte, 0, usualLine)
	for _, entry := range entries {
		scan, err := scanEntry(folder, entry, ignored(entry.Path))
		if err != nil {
			content.Problems = append(content.Problems, Problem{entry.Path, entry.Kind() == taskfs.Link, err})
		}
		if scan == nil {
			continue
		}
		line = append(append(line[:0], entry.Path...), 0)
		line = append(hex.AppendEncode(line, scan.Sum[:]), '\n')
		sum.Write(line)
		if entry.Path != "task.toml" {
			rest.Write(line)
		}
		if scan.LFSPointer {
			content.LFSPointers = append(content.LFSPointers, entry.Path)
		}
		if scan.CRLF {
			content.CRLFScripts = append(content.CRLFScripts, entry.Path)
		}
	}
	if len(content.Problems) == 0 {
		content.Hash = hex.EncodeToString(sum.Sum(nil))
		rest.Sum(content.Rest[:0])
	}
	return content
}

// coveredEntries lists the covered paths in order. It includes ignored names, since Gym checks their links too.
func coveredEntries(folder *taskfs.Folder) ([]taskfs.Entry, error) {
	top, err := folder.Top()
	all := make([]taskfs.Entry, 0, 16)
	for _, entry := range top {
		switch {
		case coveredFile(entry.Path), coveredDir(entry.Path) && entry.Kind() == taskfs.Link:
			all = append(all, entry)
		case coveredDir(entry.Path) && entry.Kind() == taskfs.Dir:
			all = folder.AppendBelow(append(all, entry), entry)
		}
	}
	taskfs.SortByPath(all)
	return all, err
}

// scanEntry reads the file whose bytes stand for a covered path. It returns nil for an entry that adds nothing to the hash.
func scanEntry(folder *taskfs.Folder, entry taskfs.Entry, ignored bool) (*taskfs.Scan, error) {
	isLink := entry.Kind() == taskfs.Link
	if err := entry.ListError(); err != nil {
		return nil, source.Cause(err)
	}
	// Gym also hashes environment/ as a build context, whether or not it builds, and skips fewer names there.
	if !utf8.ValidString(entry.Path) && (inContext("environment", entry) || (isLink || entry.Kind() == taskfs.File) && !ignored) {
		return nil, errors.New("has a name that is not UTF-8")
	}
	if isLink {
		var err error
		if entry, err = follow(folder, entry); err != nil {
			return nil, err
		}
	}
	if ignored || entry.Kind() != taskfs.File {
		return nil, nil
	}
	scan, err := folder.Scan(entry)
	if err != nil {
		return nil, source.Cause(err)
	}
	return scan, nil
}

// follow returns what a link leads to, which must be in the task and not a folder.
func follow(folder *taskfs.Folder, link taskfs.Entry) (taskfs.Entry, error) {
	target := folder.Resolve(link.Path)
	switch {
	case target.Outside:
		return link, errors.New("is a link that leaves the task")
	case target.Kind == taskfs.Missing || folder.Dangles(link):
		return link, errors.New("is a link that leads nowhere")
	case target.Kind == taskfs.Dir:
		return link, errors.New("is a link to a folder")
	}
	return folder.Entry(target.Path)
}
