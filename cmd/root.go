// Package cmd is the command line. It turns flags into options and a report into output, and holds no rules.
package cmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/target/template"
)

// Process is what the program takes from the operating system.
type Process struct {
	// Args starts with the program's name. Env holds NAME=value.
	Args, Env      []string
	Stdout, Stderr io.Writer
	// Stdin is read only by a shell that the user asks for. It may be nil.
	Stdin io.Reader
	// Exec replaces the process, as syscall.Exec does.
	Exec func(program string, args, env []string) error
	// Version is shown by --version. Default: the module's version.
	Version string
	// Self is the path of this program, or empty.
	Self string
}

// exitStatus is the error of a command that has already printed its messages, and only sets the exit status.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

const (
	exitSkipped     exitStatus = 1
	exitFatal       exitStatus = 2
	exitUnchecked   exitStatus = 3
	exitInterrupted exitStatus = 130
)

const exitCodes = `Exit status:
  0    every selected task is ready
  1    a task is skipped; with --strict, also a warning
  2    usage, config or another fatal error
  3    no task is skipped, but some could not be checked
  130  interrupted`

// app is what every command shares.
type app struct {
	Process
	// name is the command as the user typed it, so that hints are right when we are installed under another name.
	name    string
	env     environ.Env
	console *console
}

// Run runs the command line, and returns its exit status.
func Run(ctx context.Context, process Process) int {
	a := &app{Process: process, name: filepath.Base(process.Args[0]), env: environ.Parse(process.Env)}
	if info, ok := debug.ReadBuildInfo(); ok {
		a.Version = cmp.Or(a.Version, info.Main.Version)
	}
	a.Version = cmp.Or(a.Version, "(devel)")
	a.console = newConsole(a.Stderr, a.env)

	root := newRootCommand(a)
	root.SetArgs(process.Args[1:])
	err := root.ExecuteContext(ctx)
	a.console.endProgress()
	status, isStatus := errors.AsType[exitStatus](err)
	switch {
	case err == nil || isStatus:
		return int(status)
	case ctx.Err() != nil:
		a.console.say(a.name + ": interrupted")
		return int(exitInterrupted)
	case isClosedPipe(err):
		return int(exitFatal)
	}
	a.sayError(err)
	return int(exitFatal)
}

// isClosedPipe reports whether the program that reads our output has exited, as head does. No message is needed then.
func isClosedPipe(err error) bool {
	failure, ok := errors.AsType[*fs.PathError](err)
	return ok && errors.Is(failure, syscall.EPIPE)
}

// sayError prints an error on one line, or a template's faults on a line each.
// A path in an error may hold a line break, so each line is made printable.
func (a *app) sayError(err error) {
	lines := []string{err.Error()}
	if _, isList := errors.AsType[template.Error](err); isList {
		lines = strings.Split(err.Error(), "\n")
	}
	for _, line := range lines {
		a.console.say(a.name + ": " + strings.TrimSpace(display.Printable(a.named(line))))
	}
}

// named replaces "gym" in the commands that a text quotes with the name under which this program was run.
func (a *app) named(text string) string {
	if a.name == "gym" {
		return text
	}
	for _, before := range []string{"`", "  ", "$ "} {
		text = strings.ReplaceAll(text, before+"gym ", before+a.name+" ")
	}
	return text
}

func newRootCommand(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:   a.name,
		Short: "Prepare and validate Harbor task datasets for NVIDIA NeMo Gym",
		Long: `Prepare and validate Harbor task datasets for NVIDIA NeMo Gym.

The tasks' files are always checked. --inspect also looks inside their images.
--trial also runs each task: with its reference solution, and with nothing done.

A ready task passes every check that Gym makes before its sandboxes start, and
has no error at the depths that you asked for. A skipped task gets all its
reasons, with file, line and fix. An unchecked one could not be judged.

` + exitCodes,
		Example: a.named(`  gym dataset requirements my-dataset > deployment.yaml
  gym dataset validate my-dataset --sandbox opensandbox --config deployment.yaml
  gym dataset fix my-dataset --write
  gym task run my-dataset/my-task`),
		Version:       a.Version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	setUpGroup(root)
	root.SetOut(a.Stdout)
	root.SetErr(a.Stderr)
	root.Flags().Bool("version", false, "print the version") // without cobra's -v, which means verbose here
	root.SetFlagErrorFunc(explainFlagError)
	groupHelp(root, a.helpWidth())
	root.AddCommand(
		group("dataset", "Check, prepare and repair a dataset",
			newValidateCommand(a),
			newAuditCommand(a),
			newRequirementsCommand(a),
			newImagesCommand(a),
			newFixCommand(a),
			newExportCommand(a),
			newPullCommand(a),
		),
		group("eval", "Prepare a dataset for an evaluation",
			newEvalRunCommand(a),
		),
		group("task", "Run one task, or print its plan or its hash",
			newTaskRunCommand(a),
			newPlanCommand(a),
			newDigestCommand(a),
		),
		newReportCommand(a),
		newRulesCommand(a),
	)
	completeTaskFlags(a.env, root)
	return root
}

func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	parent := &cobra.Command{Use: name, Short: short}
	setUpGroup(parent)
	parent.AddCommand(commands...)
	return parent
}

func (a *app) print(text string) error {
	_, err := io.WriteString(a.Stdout, text)
	return err
}

func (a *app) helpWidth() int {
	return min(cmp.Or(widthOf(a.Stdout, a.env), maxHelpWidth), maxHelpWidth)
}
