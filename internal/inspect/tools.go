package inspect

import (
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image/rootfs"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

const systemShell = "/bin/sh"

// tool is a program that Gym runs in a sandbox.
type tool struct {
	episode.Program
	// fault is set once it is known that the program cannot start.
	fault *fault
}

// missingTools returns the needed programs that cannot start. The other rules then pass over them.
func (c *checker) missingTools() []tool {
	var missing []tool
	how := c.asRoot()
	for _, program := range c.Episode.Programs(c.sandbox, c.image.Config.User, c.RelayPython) {
		if _, failure := c.start(program.Name, how); failure != nil {
			missing = append(missing, tool{program, failure})
		}
	}
	for i := range c.Episode.Steps {
		verifier := &c.Episode.Steps[i].Verifier
		if !c.verifies(&c.Episode.Steps[i]) || verifier.Script != "" || verifier.Python == "" {
			continue
		}
		if python, ok := c.verifierPython(c.asRoot(verifier.Env...)); !ok {
			missing = append(missing, python)
		}
	}
	return slices.DeleteFunc(missing, func(t tool) bool { return !c.isNew("tool", path.Base(t.Name)) })
}

// oldPython matches the file of a Python before 3.8.
var oldPython = lazyregexp.New(`^python(2(\.\d+)?|3\.[0-7])m?$`)

// verifierPython reports whether a Python that can run verifier.py may be there. If not, it returns the tool to report.
func (c *checker) verifierPython(how launch) (tool, bool) {
	missing := tool{episode.Program{Name: "python3", Purpose: "verifier.py"}, &fault{absent: true}}
	for _, name := range []string{"python", "python3"} {
		found, failure := c.start(name, how)
		switch {
		case failure != nil && !failure.absent:
			missing.fault = failure
		case failure != nil:
		case found.Format == rootfs.ELF && oldPython.MatchString(path.Base(found.Path)):
			missing.fault = &fault{reason: "must be 3.8 or newer, and the image has " + found.Path}
		default:
			return tool{}, true
		}
	}
	return missing, false
}

// reportTools names all missing programs in one finding, once it is known what the sandbox's start installs.
// shellFault says why /bin/sh cannot start, or is nil.
func (c *checker) reportTools(missing []tool, shellFault *fault) {
	mayBeAdded := func(t tool) bool { return c.history.replayed || c.history.installed && !t.Early }
	missing = slices.DeleteFunc(missing, func(t tool) bool { return mayBeAdded(t) && c.history.names(t) })
	isCertain := slices.ContainsFunc(missing, func(t tool) bool { return !mayBeAdded(t) })
	if shellFault != nil {
		missing = slices.Insert(missing, 0, tool{episode.Program{Name: systemShell}, shellFault})
	}
	if len(missing) == 0 {
		return
	}

	var names []string
	for _, t := range missing {
		names = append(names, t.String())
	}
	const message = "the image of %s lacks %s, which Gym runs there"
	found := c.report(finding.ImageToolMissing, source.Pos{}, message, c.title, list(names))
	// Without an optional program, Gym drops what it was for and goes on.
	isFatal := slices.ContainsFunc(missing, func(t tool) bool { return !mayBeAdded(t) && !t.Optional })
	if !isFatal && shellFault == nil {
		found.WithSeverity(finding.Warning)
	}
	switch {
	case shellFault != nil:
		found.Fix("use an image with a shell and the basic programs; Gym needs them before any line of the task runs")
	case c.pathHides(missing[0]):
		found.Fix("keep the system's folders, such as /usr/bin and /bin, in the PATH")
	case !isCertain:
		found.Fix("install what is missing by name, or use an image that has it")
	default:
		found.Fix("install what is missing in the image, or use an image that has it")
	}
}

// pathHides reports whether a tool is missing only because the sandbox's PATH leaves out its folder.
func (c *checker) pathHides(t tool) bool {
	found, failure := c.start(t.Name, launch{dir: "/", path: strings.Split(episode.DefaultPath, ":")})
	return t.fault.absent && failure == nil && found.Path != ""
}

func (t tool) String() string {
	var notes []string
	if t.Purpose != "" {
		notes = append(notes, "for "+t.Purpose)
	}
	if !t.fault.absent {
		notes = append(notes, "it "+t.fault.reason)
	}
	if len(notes) == 0 {
		return t.Name
	}
	return display.Sprintf("%s (%s)", t.Name, strings.Join(notes, "; "))
}
