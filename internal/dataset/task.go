package dataset

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"slices"

	"github.com/gym-prepare/gym/digest"
	"github.com/gym-prepare/gym/internal/dataset/dockerfile"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// DockerfilePath is where a task keeps its Dockerfile.
const DockerfilePath = "environment/Dockerfile"

// Task is a loaded task.
type Task struct {
	Entry
	// Folder is nil if nothing in the task can be looked at.
	Folder *taskfs.Folder
	// Settings is nil if task.toml does not parse.
	Settings *Settings
	// Dockerfile is nil if there is none, or it cannot be read.
	Dockerfile *dockerfile.File
	Verifiers  SeparateVerifiers
	Findings   finding.List

	// Substance is a hash that is equal for tasks that differ only in their name, [task] and [metadata]. Hash sets it, unless it fails.
	Substance [sha256.Size]byte

	// document is task.toml with the dataset's overrides, or nil.
	document *syntax.Node
	// contexts remembers the context digests, by folder.
	contexts map[string]string
}

// Load reads one task. Whatever is wrong with it becomes a finding. The slot may be nil.
func (d *Dataset) Load(ctx context.Context, entry Entry, slot taskfs.Slot) *Task {
	t := &Task{Entry: entry, Findings: slices.Clone(d.findings)}
	var refusal *finding.Finding
	if t.Folder, refusal = d.Files(ctx, entry); refusal != nil {
		t.Findings = append(t.Findings, refusal)
		return t
	}
	t.Folder.Slot = slot
	t.loadSettings(d)
	if file := t.Text(DockerfilePath, finding.TaskUnreadable); file != nil {
		t.Dockerfile = dockerfile.Read(file)
	}
	t.checkData()
	if t.Settings != nil {
		t.checkImage()
		t.checkFiles(d)
		t.checkVerifiers()
		t.checkRestriction()
	}
	return t
}

// Name returns a path in the task as findings show it.
func (t *Task) Name(rel string) string {
	if rel == "." {
		return t.Path
	}
	return t.Path + "/" + rel
}

// At returns the position of a whole file of the task.
func (t *Task) At(rel string) source.Pos { return source.In(t.Name(rel)) }

// Text reads a file of the task. It returns nil for one that is absent, or
// unreadable and reported under rule. A bad link is left for Hash to report.
func (t *Task) Text(rel string, rule *finding.Rule) *source.File {
	return ReadText(t.Folder, rel, t.Name(rel), rule, &t.Findings)
}

// ReadText is Task.Text for any folder and list of findings. Findings show the file under name.
func ReadText(from *taskfs.Folder, rel, name string, rule *finding.Rule, findings *finding.List) *source.File {
	if from.Resolve(rel).Kind == taskfs.Missing {
		return nil
	}
	file, err := from.Text(rel, name)
	if err != nil {
		findings.AddReadError(rule, name, err)
	}
	return file
}

func (t *Task) loadSettings(d *Dataset) {
	if _, err := t.Folder.Content("task.toml"); errors.Is(err, taskfs.ErrBadLink) {
		return
	} else if err != nil {
		t.Findings.AddReadError(finding.TaskUnreadable, t.Name("task.toml"), err)
		return
	}
	root := ReadTOML(t.Folder, "task.toml", t.Name("task.toml"), finding.TaskTOML, &t.Findings)
	if root == nil {
		return
	}
	var own finding.List
	t.document = root
	t.Settings = decodeSettings(root, nil, &own)
	if override := d.overrides[t.ID]; override != nil {
		// Gym types task.toml before the override, but judges what it asks for only after.
		own = slices.DeleteFunc(own, func(f *finding.Finding) bool { return f.Rule != finding.TaskTOML })
		t.document = overridden(root, override, &own)
		t.Settings = decodeSettings(t.document, override.Pos.File, &own)
	}
	t.Findings = append(t.Findings, own...)
	t.Settings.Verifier.RewardKey = cmp.Or(t.Settings.Verifier.RewardKey, d.rewardKey)
	d.multipliers.apply(t.Settings)
}

// has reports whether rel is of the kind, or is behind a bad link, which Hash reports.
func (t *Task) has(rel string, kind taskfs.Kind) bool {
	target := t.Folder.Resolve(rel)
	return target.Kind == kind || target.Kind == taskfs.Missing && len(target.Links) > 0
}

func (t *Task) checkImage() {
	environment := t.Settings.Environment
	if environment.Image == nil && !environment.ImageRefused && t.Folder.Kind(DockerfilePath) == taskfs.Missing && t.Folder.Kind("environment") != taskfs.Link {
		t.Findings.Add(finding.TaskNoImage, t.At("task.toml"), "the task has neither a docker_image nor an environment/Dockerfile").
			Fix("set docker_image under [environment], or add environment/Dockerfile under exactly that name")
	}
}

// ImageIsKnown reports whether task.toml was read well enough to say which image the task runs.
func (t *Task) ImageIsKnown() bool { return t.Settings != nil && !t.Settings.Environment.ImageRefused }

// DeclaresGPUs reports whether [environment] asks for any.
func (t *Task) DeclaresGPUs() bool {
	return t.Settings != nil && t.Settings.Environment.Size.GPUs.Value != 0
}

// Context returns the context digest of one of the task's folders.
func (t *Task) Context(dir string) (string, error) {
	if digest, known := t.contexts[dir]; known {
		return digest, nil
	}
	digest, err := digest.Context(t.Folder, dir)
	if err != nil {
		return "", err
	}
	if t.contexts == nil {
		t.contexts = map[string]string{}
	}
	t.contexts[dir] = digest
	return digest, nil
}

// Hash returns the task's content hash, or "" if it has none, and the bad links, unreadable files, LFS
// pointers and CRLF scripts that it met. The explained paths are those that another rule has reported.
func (t *Task) Hash(explained []string) (string, finding.List) {
	var findings finding.List
	content := digest.HashTask(t.Folder)
	if content.Hash != "" && t.document != nil {
		t.Substance = sha256.Sum256(append(content.Rest[:], t.document.Without("task", "metadata").JSON(true)...))
	}
	reported := map[string]bool{}
	for _, f := range t.Findings {
		reported[f.Pos.String()] = reported[f.Pos.String()] || f.Severity == finding.Error
	}
	for _, rel := range explained {
		reported[t.Name(rel)] = true
	}
	for _, problem := range content.Problems {
		pos := t.At(problem.Path)
		switch {
		case reported[pos.String()]:
		case problem.Link:
			findings.Add(finding.TaskLink, pos, "%s %v, so Gym cannot hash the task", problem.Path, problem.Err).
				Fix("replace the link with a copy of what it should lead to")
		default:
			findings.Add(finding.TaskUnreadable, pos, "%s %v, so Gym cannot hash the task", problem.Path, problem.Err).
				Fix("let this user read it under a UTF-8 name, or remove it")
		}
	}
	if len(content.LFSPointers) > 0 && t.isAboutLFS() {
		content.LFSPointers = nil
	}
	for _, rel := range content.LFSPointers {
		if !reported[t.Name(rel)] {
			findings.Add(finding.FileLFSPointer, t.At(rel), "%s is a Git LFS pointer, not the data", rel).Fix("run git lfs pull")
		}
	}
	for _, rel := range content.CRLFScripts {
		if _, built := taskfs.Rel("environment", rel); !built {
			findings.Add(finding.FileCRLFScript, t.At(rel), "%s has CRLF line ends, which a shell cannot run", rel).
				Fix(`save it with LF line ends, and put "*.sh text eol=lf" in .gitattributes`)
		}
	}
	return content.Hash, findings
}
