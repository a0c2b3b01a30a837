package prepare

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// ReportFile is the name of the report in an output folder.
const ReportFile = "report.json"

// EarlierFile is the name, in an output folder, of a report of the tasks that earlier runs took, and the last run did not.
const EarlierFile = "report-earlier.json"

// ReportPath returns the report that a path names: the file itself, or the one in an output folder.
func ReportPath(path string) string {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return filepath.Join(path, ReportFile)
	}
	return path
}

// ReadReport opens a report that this release or an earlier one saved. The path may also be its output folder.
func ReadReport(ctx context.Context, path string) (*Report, error) {
	r := NewReport("")
	reader := savedReader{onTask: r.add, onFixed: func(fixedList) {}}
	head, err := reader.readFile(ctx, path)
	if err != nil {
		return nil, err
	}
	r.Dataset, r.Shard, r.Depths, r.Findings = head.Dataset, head.Shard, head.Depths, head.Findings
	return r, r.Err()
}

// savedReader reads a saved report as a stream. The file is as little trusted as a dataset.
type savedReader struct {
	// onTask gets each task, and onFixed each task's fixed findings.
	onTask  func(StoredTask)
	onFixed func(fixedList)

	jsonStream
	path string
	// head gets the report's other fields.
	head     Report
	hasTasks bool
}

// readFile returns the report's fields, without its tasks.
func (s savedReader) readFile(ctx context.Context, path string) (*Report, error) {
	path = ReportPath(path)
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, source.Cause(err))
	}
	defer file.Close()
	s.path = path
	err = s.read(ctx, file)

	_, unreadable := errors.AsType[*fs.PathError](err)
	mistyped, isMistyped := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case s.head.Format > Format:
		return nil, fmt.Errorf("%s has format %d, and this version reads up to %d; upgrade, or make the report again",
			path, s.head.Format, Format)
	case err == nil:
		return &s.head, nil
	case unreadable:
		return nil, fmt.Errorf("%s %w", path, source.Cause(err))
	case errors.Is(err, encoding.ErrInvalidUTF8):
		return nil, fmt.Errorf("%s %w; use the %s that --out writes", path, source.ErrNotText, ReportFile)
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		err = errors.New("it is empty or cut short")
	case isMistyped:
		err = fmt.Errorf("%s cannot be a JSON %s", mistyped.Field, mistyped.Value)
	}
	return nil, fmt.Errorf("%s is not a %s: %w", path, ReportFile, err)
}

func (s *savedReader) read(ctx context.Context, from io.Reader) error {
	s.jsonStream = newJSONStream(from)
	head := &s.head
	err := s.object(map[string]func() error{
		"format":         s.into(&head.Format),
		"dataset":        s.into(&head.Dataset),
		"shard":          s.into(&head.Shard),
		"earlier_shards": s.into(&head.EarlierShards),
		"depths":         s.into(&head.Depths),
		"findings":       s.into(&head.Findings),
		"pins":           s.into(&head.Pins),
		"tasks":          func() error { return s.tasks(ctx) },
		"changes":        s.changes,
	})
	if err != nil {
		return err
	}
	if _, err := s.Token(); !errors.Is(err, io.EOF) {
		return errors.New("more follows its end; give each report a file of its own")
	}
	switch {
	case head.Format < 1 || !s.hasTasks:
		return errors.New("it has no format or no tasks")
	case head.Shard != nil && (head.Shard.Index < 1 || head.Shard.Index > head.Shard.Count):
		return fmt.Errorf("there is no shard %d of %d", head.Shard.Index, head.Shard.Count)
	}
	return cmp.Or(checkWords(head.Depths...), cleanFindings(head.Findings))
}

func (s *savedReader) tasks(ctx context.Context) error {
	s.hasTasks = true
	return s.list(func() error {
		task := StoredTask{Saved: s.path}
		if err := cmp.Or(s.Decode(&task.Task), ctx.Err()); err != nil {
			return err
		}
		if task.ID == "" {
			return errors.New("a task has no id")
		}
		if !slices.Contains(Statuses(), task.Status) {
			return fmt.Errorf("task %q has the status %q", display.Clip(task.ID), display.Clip(string(task.Status)))
		}
		if err := cleanFindings(task.Findings); err != nil {
			return fmt.Errorf("task %q: %w", display.Clip(task.ID), err)
		}
		s.head.Summary.count(task.Status, 1)
		s.onTask(task)
		return nil
	})
}

func (s *savedReader) changes() error {
	changes := newChanges()
	s.head.Changes = changes
	var ofTask fixedList
	flush := func() {
		if len(ofTask) > 0 {
			s.onFixed(ofTask)
		}
		ofTask = nil
	}
	defer flush()
	readFixed := func() error {
		var f Fixed
		if err := s.Decode(&f); err != nil {
			return err
		}
		err := f.clean()
		if len(ofTask) > 0 && ofTask[0].Task != f.Task {
			flush()
		}
		if f.Task == "" {
			changes.Fixed = append(changes.Fixed, f)
		} else {
			ofTask = append(ofTask, f)
		}
		return err
	}
	return s.object(map[string]func() error{
		"added":   s.into(&changes.Added),
		"removed": s.into(&changes.Removed),
		"changed": s.into(&changes.Changed),
		"fixed":   func() error { return s.list(readFixed) },
	})
}

// checkWords tests the values that we make up ourselves, such as a rule's id. The formats print those unescaped.
func checkWords(values ...string) error {
	const maxLength = 100
	for _, value := range values {
		if len(value) > maxLength || strings.Trim(value, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
			return fmt.Errorf("%q is no rule, owner, cause or depth", display.Clip(value))
		}
	}
	return nil
}

func cleanFindings(findings []Finding) error {
	for i := range findings {
		if err := findings[i].clean(); err != nil {
			return err
		}
	}
	return nil
}

// clean makes a saved finding as safe to print as a fresh one. One that a release wrote stays as it is.
func (f *Finding) clean() error {
	f.Message = display.Printable(f.Message)
	f.Fix = display.Printable(f.Fix)
	lines := strings.Split(f.Detail, "\n")
	for i, line := range lines {
		lines[i] = display.Printable(line)
	}
	f.Detail = strings.Join(lines, "\n")
	for _, severity := range []finding.Severity{f.Severity, cmp.Or(f.BaseSeverity, f.Severity)} {
		if !slices.Contains([]finding.Severity{finding.Error, finding.Unchecked, finding.Warning, finding.Note}, severity) {
			return fmt.Errorf("a finding has the severity %q", display.Clip(string(severity)))
		}
	}
	return checkWords(f.Rule, f.Owner, f.Cause, string(f.Depth))
}
