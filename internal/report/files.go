package report

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/parallel"
	"github.com/gym-prepare/gym/internal/record"
	"github.com/gym-prepare/gym/internal/trial"
	"github.com/gym-prepare/gym/prepare"
	"github.com/gym-prepare/gym/skipped"
)

const (
	imagesFile = "images.json"
	// CommandFile holds the command that starts the evaluation, if that is too long for the screen.
	CommandFile = "next-command.sh"

	lockPoll = 20 * time.Millisecond
	// filesAtOnce lets one file wait for the disk while others are rendered, and bounds the memory that they take.
	filesAtOnce = 3
)

// Output is an output folder.
type Output struct {
	Dir string
	// AllFormats adds the other formats to report.json.
	AllFormats bool
	// Baseline and Inputs are files that the run reads. They are never removed, though a new report may replace one.
	Baseline string
	Inputs   []string
	// Stays, if set, keeps tasks out of skipped.json although they have a reason: those that an export takes.
	Stays func(prepare.Task) bool
	// Echo, if set, gets a copy of report.json once all files are written, which costs less than rendering it again.
	Echo io.Writer
}

// Files returns the names of the files that Write makes.
func (o Output) Files() []string {
	var files []string
	for _, format := range o.formats() {
		files = append(files, format.File)
	}
	return files
}

func (o Output) formats() []Format {
	formats := []Format{
		{File: skipped.FileName, render: o.renderSkipped},
		{File: imagesFile, render: renderImages},
	}
	for _, format := range Formats() {
		if format.File == prepare.ReportFile || o.AllFormats && format.File != "" {
			formats = append(formats, format)
		}
	}
	return formats
}

func (o Output) renderSkipped(out *bufio.Writer, v View) error {
	return skipped.Write(out, func(yield func(string, []skipped.Reason) bool) {
		if v.Summary.Ready == v.Summary.Found {
			return
		}
		for task := range v.EachTask {
			reasons := task.Reasons()
			if len(reasons) == 0 || o.Stays != nil && o.Stays(task) {
				continue
			}
			if !yield(task.ID, reasons) {
				return
			}
		}
	})
}

func renderImages(out *bufio.Writer, v View) error {
	encoded, err := record.Encode(v.Images())
	_, _ = out.Write(encoded) // an error stays with the buffer until it is flushed
	return err
}

// SetAside saves in the earlier report what the folder's reports say of the tasks that a run does not take, and counts those tasks.
func (o Output) SetAside(ctx context.Context, run *prepare.Found) (kept int, err error) {
	earlier := filepath.Join(o.Dir, prepare.EarlierFile)
	err = o.locked(ctx, func() error {
		saved := slices.DeleteFunc([]string{earlier, filepath.Join(o.Dir, prepare.ReportFile)}, func(path string) bool {
			info, err := os.Stat(path)
			return err != nil || info.Size() == 0
		})
		if !run.IsPartial() || len(saved) == 0 {
			return o.remove(prepare.EarlierFile)
		}
		others, err := run.OtherTasks(ctx, saved)
		if err != nil {
			return fmt.Errorf("cannot keep the earlier verdicts: %w; remove that file, or choose another folder with --out", err)
		}
		if kept = others.Summary.Found; kept == 0 {
			return o.remove(prepare.EarlierFile)
		}
		return o.writeFile(Format{File: prepare.EarlierFile, render: renderJSON}, View{Report: others})
	})
	return kept, err
}

// Clear removes the files of an earlier run, whatever its command, so that none can pass for those of this one.
// The logs stay, since a remembered pass or a saved report may lead to them.
func (o Output) Clear(ctx context.Context) error {
	return o.locked(ctx, func() error { return o.removeAllBut() })
}

// Write writes each file atomically, and leaves none if one fails.
func (o Output) Write(ctx context.Context, v View) error {
	if err := os.MkdirAll(o.Dir, 0o777); err != nil {
		return fmt.Errorf("cannot make the output folder: %w; choose another with --out", err)
	}
	v.Colour = false
	v.Width = 0
	v.inOut = true
	v = v.withTally()
	// The report is opened under the lock, so no other run can replace it first, and copied afterwards, so a slow reader blocks no run.
	var written *os.File
	err := o.locked(ctx, func() (err error) {
		if err = o.writeAll(v); err == nil && o.Echo != nil {
			written, err = os.Open(filepath.Join(o.Dir, prepare.ReportFile))
		}
		return err
	})
	if written == nil {
		return err
	}
	defer written.Close()
	_, err = io.Copy(o.Echo, written)
	return err
}

func (o Output) writeAll(v View) error {
	// Another run may have written its files since this one cleared the folder, so they are removed again.
	kept := o.Files()
	if v.wentTo(finding.DepthTrial) {
		kept = append(kept, trial.RecordFile)
	}
	if err := o.removeAllBut(kept...); err != nil {
		return err
	}
	// HTML is the last format and the slowest, so it starts first, or it would finish long after the others.
	formats := o.formats()
	slices.Reverse(formats)
	err := parallel.Each(formats, filesAtOnce, func(_ int, format Format) error { return o.writeFile(format, v) })
	if err != nil {
		_ = o.removeAllBut() // the first error says more
	}
	return err
}

func (o Output) writeFile(format Format, v View) error {
	return record.WriteFile(filepath.Join(o.Dir, format.File), func(file *os.File) error { return format.Render(file, v) })
}

// WriteCommand writes a shell command to CommandFile, and returns the file's path.
func (o Output) WriteCommand(command string) (string, error) {
	path := filepath.Join(o.Dir, CommandFile)
	return path, record.WriteFile(path, func(file *os.File) error {
		_, err := file.WriteString(command + "\n")
		return err
	})
}

// locked calls change with the folder locked against other runs. It fails instead if a user's file has one of our names.
func (o Output) locked(ctx context.Context, change func() error) error {
	// Locking the folder itself leaves no lock file behind. If it is absent or on NFS, the change is made without the lock.
	lock := flock.New(o.Dir, flock.SetFlag(os.O_RDONLY|syscall.O_DIRECTORY))
	defer lock.Close()
	held, _ := lock.TryLockContext(ctx, lockPoll)
	if err := cmp.Or(ctx.Err(), o.checkOwnership()); err != nil {
		return err
	}
	if held {
		o.removeHalfWritten()
	}
	return change()
}

// removeHalfWritten removes the temporary files that a killed Write left. It needs the lock.
func (o Output) removeHalfWritten() {
	entries, _ := os.ReadDir(o.Dir) // they do no harm if they stay
	names := append(Output{AllFormats: true}.Files(), prepare.EarlierFile)
	for _, entry := range entries {
		if match := halfWritten.FindStringSubmatch(entry.Name()); match != nil && slices.Contains(names, match[1]) {
			_ = os.Remove(filepath.Join(o.Dir, entry.Name()))
		}
	}
}

// halfWritten matches the name under which record.WriteFile fills a file: a dot, the file's name and a long random number.
var halfWritten = lazyregexp.New(`^\.(\D+)\d{15,}$`)

func (o Output) removeAllBut(kept ...string) error {
	for _, name := range append(Output{AllFormats: true}.Files(), CommandFile, trial.RecordFile) {
		if slices.Contains(kept, name) {
			continue
		}
		if err := o.remove(name); err != nil {
			return err
		}
	}
	return nil
}

func (o Output) remove(name string) error {
	path := filepath.Join(o.Dir, name)
	// An empty file may be the one to which the shell sends our standard output.
	if info, _ := os.Lstat(path); info == nil || info.Size() == 0 || o.isInput(info) {
		return nil
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot replace an earlier run's output: %w; choose another folder with --out", err)
	}
	return nil
}

func (o Output) isInput(file fs.FileInfo) bool {
	return slices.ContainsFunc(append([]string{o.Baseline}, o.Inputs...), func(path string) bool {
		input, err := os.Stat(prepare.ReportPath(path))
		return err == nil && os.SameFile(file, input)
	})
}
