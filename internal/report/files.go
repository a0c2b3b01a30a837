package report

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"github.com/gym-prepare/gym/internal/record"
	"github.com/gym-prepare/gym/internal/syntax/source"
	"github.com/gym-prepare/gym/internal/trial"
	"github.com/gym-prepare/gym/prepare"
	"github.com/gym-prepare/gym/skipped"
)

const (
	imagesFile = "images.json"
	// CommandFile holds the command that starts the evaluation, if that is too long for the screen.
	CommandFile = "next-command.sh"
)

// Output is an output folder.
type Output struct {
	Dir string
	// AllFormats adds the other formats to report.json.
	AllFormats bool
	// Baseline is a file that is never removed, though a new report may replace it.
	Baseline string
}

// Files returns the names of the files that Write makes.
func (o Output) Files() []string {
	files := []string{skipped.FileName, imagesFile}
	for _, format := range o.formats() {
		files = append(files, format.File)
	}
	return files
}

func (o Output) formats() []Format {
	var formats []Format
	for _, format := range Formats() {
		if format.File == JSONFile || o.AllFormats && format.File != "" {
			formats = append(formats, format)
		}
	}
	return formats
}

// Clear removes an earlier run's files, so that none can pass for those of a run that fails.
func (o Output) Clear() error {
	kept, _ := os.Stat(o.Baseline)
	for _, name := range append(o.Files(), CommandFile, trial.RecordFile) {
		path := filepath.Join(o.Dir, name)
		info, err := os.Stat(path)
		if err != nil || kept != nil && os.SameFile(info, kept) {
			continue
		}
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("cannot replace an earlier run's output: %w; choose another folder with --out", err)
		}
	}
	return nil
}

// Write writes each file atomically, and leaves none if one fails.
func (o Output) Write(v View) error {
	if err := os.MkdirAll(o.Dir, 0o777); err != nil {
		return fmt.Errorf("cannot make the output folder: %w; choose another with --out", err)
	}
	v.Colour = false
	v.Width = 0
	// Each file waits for the disk, so they are written side by side.
	var group errgroup.Group
	group.Go(func() error { return skipped.Write(filepath.Join(o.Dir, skipped.FileName), v.LeftOut()) })
	group.Go(func() error { return record.WriteJSON(filepath.Join(o.Dir, imagesFile), v.Images()) })
	for _, format := range o.formats() {
		group.Go(func() error {
			render := func(file *os.File) error { return format.Render(file, v) }
			return record.WriteFile(filepath.Join(o.Dir, format.File), render)
		})
	}
	err := group.Wait()
	if err != nil {
		_ = o.Clear() // the first error says more
	}
	return err
}

// WriteCommand writes a shell command to CommandFile, and returns the file's path.
func (o Output) WriteCommand(command string) (string, error) {
	path := filepath.Join(o.Dir, CommandFile)
	return path, record.WriteFile(path, func(file *os.File) error {
		_, err := file.WriteString(command + "\n")
		return err
	})
}

// ReadBaseline reads an earlier report.json.
func ReadBaseline(path string) (*prepare.Report, error) {
	raw, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("the baseline %s %w", path, source.Cause(err))
	}
	if !utf8.Valid(raw) {
		return nil, fmt.Errorf("the baseline %s %w; use the %s that --out writes", path, source.ErrNotText, JSONFile)
	}
	var baseline prepare.Report
	err = json.Unmarshal(bytes.TrimPrefix(raw, []byte(source.BOM)), &baseline)
	switch {
	case baseline.Format > prepare.Format:
		return nil, fmt.Errorf("the baseline %s has format %d, and this version reads up to %d; upgrade, or make a new baseline",
			path, baseline.Format, prepare.Format)
	case err != nil:
		return nil, fmt.Errorf("the baseline %s is not a %s: %w", path, JSONFile, err)
	case baseline.Format < 1 || baseline.Tasks == nil:
		return nil, fmt.Errorf("the baseline %s is not a %s: it has no format or no tasks", path, JSONFile)
	}
	return &baseline, nil
}
