package taskfs

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gym-prepare/gym/internal/syntax/source"
)

func coveredFile(name string) bool {
	return slices.Contains([]string{"task.toml", "instruction.md", "README.md", "trajectory.json", "task_data.json"}, name)
}

func coveredDir(name string) bool {
	return slices.Contains([]string{"environment", "tests", "solution", "steps"}, name)
}

// Ignored reports whether the content hash skips a path for one of its names.
func Ignored(rel string) bool {
	for name := range strings.SplitSeq(rel, "/") {
		if name == "__pycache__" || name == ".DS_Store" || strings.HasSuffix(name, "~") ||
			strings.HasSuffix(name, ".pyc") || strings.HasSuffix(name, ".swp") || strings.HasSuffix(name, ".swo") {
			return true
		}
	}
	return false
}

// Covered reports whether a clean path counts towards the content hash.
func Covered(rel string) bool {
	first, _, _ := strings.Cut(rel, "/")
	return (coveredFile(rel) || coveredDir(first)) && !Ignored(rel)
}

// Problem is a path that keeps a task from being hashed.
type Problem struct {
	Path string
	Link bool
	Err  error // reads as what follows the path
}

// Content is the outcome of hashing a task.
type Content struct {
	// Hash is empty if there are Problems.
	Hash     string
	Problems []Problem
	// LFSPointers and CRLFScripts are covered files noticed on the way.
	LFSPointers, CRLFScripts []string
}

// Content computes the task's content hash.
func (f *Folder) Content() Content {
	var content Content
	sum := sha256.New()
	var line []byte
	for _, each := range f.covered(&content) {
		file, problem := f.hashable(each)
		if problem == nil && (file.kind != File || Ignored(each.path)) {
			continue
		}
		var found *scan
		if problem == nil {
			var err error
			if found, err = f.scanned(file); err != nil {
				problem = source.Cause(err)
			}
		}
		if problem != nil {
			content.Problems = append(content.Problems, Problem{each.path, each.kind == Link, problem})
			continue
		}
		line = append(append(line[:0], each.path...), 0)
		line = append(hex.AppendEncode(line, found.sum[:]), '\n')
		sum.Write(line)
		if found.lfsPointer {
			content.LFSPointers = append(content.LFSPointers, each.path)
		}
		if found.crlf {
			content.CRLFScripts = append(content.CRLFScripts, each.path)
		}
	}
	if len(content.Problems) == 0 {
		content.Hash = hex.EncodeToString(sum.Sum(nil))
	}
	return content
}

// covered lists the covered paths in order, ignored names included.
func (f *Folder) covered(content *Content) []located {
	top, err := f.list(&f.top, ".")
	if err != nil {
		content.Problems = append(content.Problems, Problem{Path: ".", Err: source.Cause(err)})
	}
	all := make([]located, 0, 16)
	for i := range top {
		switch each := (located{top[i].name, &top[i]}); {
		case coveredFile(each.name), coveredDir(each.name) && each.kind == Link:
			all = append(all, each)
		case coveredDir(each.name) && each.kind == Dir:
			all = f.below(append(all, each), each)
		}
	}
	sortByPath(all)
	return all
}

// dangles catches what Resolve takes as written and the system does not: "absent/../a" and "file/".
func (f *Folder) dangles(link string) bool {
	_, err := os.Stat(f.Abs(link))
	return err != nil
}

// hashable returns the entry whose bytes stand for a covered path.
func (f *Folder) hashable(each located) (located, error) {
	switch {
	case each.listErr != nil:
		return each, source.Cause(each.listErr)
	case (each.kind == File || each.kind == Link) && !utf8.ValidString(each.path) && !Ignored(each.path):
		return each, errors.New("has a name that is not UTF-8")
	case each.kind != Link:
		return each, nil
	}
	switch target := f.Resolve(each.path); {
	case target.Outside:
		return each, errors.New("is a link that leaves the task")
	case target.Kind == Missing || f.dangles(each.path):
		return each, errors.New("is a link that leads nowhere")
	case target.Kind == Dir:
		return each, errors.New("is a link to a folder")
	default:
		file, err := f.find(target.Path)
		return located{target.Path, file}, err
	}
}
