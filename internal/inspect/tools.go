package inspect

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/image/rootfs"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

const systemShell = "/bin/sh"

// tool is a program that Gym runs in a sandbox.
type tool struct {
	name string
	// purpose is empty for the programs that every task needs.
	purpose string
	// early is set if Gym runs it before the sandbox's own process, which therefore cannot install it.
	early bool
	// fault is set once it is known that the program cannot start.
	fault *fault
}

// needFunc notes programs that Gym runs for a purpose.
type needFunc func(purpose string, names ...string)

// neededTools lists what Gym runs in this sandbox, other than the shell.
func (c *checker) neededTools() []tool {
	var tools []tool
	collect := func(early bool) needFunc {
		return func(purpose string, names ...string) {
			for _, name := range names {
				if !slices.ContainsFunc(tools, func(t tool) bool { return t.name == name }) {
					tools = append(tools, tool{name: name, purpose: purpose, early: early})
				}
			}
		}
	}
	c.needForStart(collect(true))
	need := collect(false)
	if c.isMain || !c.isService {
		need("", "bash", "timeout", "tar", "gzip", "rm", "head")
	}
	for i := range c.Episode.Steps {
		c.needForStep(&c.Episode.Steps[i], need)
	}
	if slices.ContainsFunc(c.sandbox.Hooks, func(hook episode.Hook) bool { return c.needsSu(hook.User) }) {
		need("a named user", "su")
	}
	return tools
}

func (c *checker) needForStart(need needFunc) {
	s := c.sandbox
	need("", "sleep", "mkdir", "chmod", "touch", "cat", "tail", "dirname")
	if c.needsSu(s.User) {
		need("a named user", "su")
	}
	if s.RelayTo.Value != "" {
		need("network_mode", cmp.Or(c.RelayPython, "python3"))
	}
	if s.ShmBytes > 0 {
		need("shm_size", "stat")
	}
	if slices.ContainsFunc(s.Mounts, func(m episode.Mount) bool { return !m.External && !m.NoCopy }) {
		need("a named volume", "ls", "cp")
	}
	if len(s.LogLinks) > 0 {
		need("a bind of /logs", "ln", "rmdir", "rm")
	}
}

func (c *checker) needsSu(user episode.Text) bool { return isNamed(user) && c.switchesTo(user) }

func (c *checker) needForStep(step *episode.Step, need needFunc) {
	verifier := &step.Verifier
	if c.isMain {
		if verifier.Sandbox == nil {
			need("", "find")
		}
		if c.needsSu(step.AgentUser) {
			need("a named user", "su", "chown")
		}
		isUID := isNumeric(step.AgentUser) && c.switchesTo(step.AgentUser)
		if isUID {
			need("a numeric user", "getent", "cut")
		}
		if step.Solution != nil {
			need("the solution", "env")
			if isUID {
				need("the solution", "id", "su")
			}
			if step.Solution.Script == "" {
				need("answer.md", "base64")
			}
		}
	}
	if c.verifies(step) && c.needsSu(verifier.User) {
		need("a named user", "su")
	}
	// A task with one step and a shared verifier collects no artifacts.
	collects := verifier.Sandbox != nil || step.Name.Value != ""
	isSource := func(artifact episode.Artifact) bool { return c.is(artifact.Service) }
	if collects && slices.ContainsFunc(verifier.Artifacts, isSource) {
		need("artifacts", "tar", "gzip")
	}
}

// asRoot returns how Gym starts its own programs.
func (c *checker) asRoot(env ...episode.Variable) launch {
	return c.launch(episode.Plain("root"), episode.Text{}, env...)
}

// checkShell reports whether the sandbox has a shell from its creation on.
func (c *checker) checkShell() bool {
	_, c.shellFault = c.start(systemShell, c.asRoot())
	return c.shellFault == nil
}

// missingTools returns the needed programs that cannot start. The other rules then pass over them.
func (c *checker) missingTools() []tool {
	var missing []tool
	how := c.asRoot()
	for _, needed := range c.neededTools() {
		_, needed.fault = c.start(needed.name, how)
		if needed.fault != nil {
			missing = append(missing, needed)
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
	return slices.DeleteFunc(missing, func(t tool) bool { return !c.isNew("tool", path.Base(t.name)) })
}

// oldPython matches the file of a Python before 3.8.
var oldPython = regexp.MustCompile(`^python(2(\.\d+)?|3\.[0-7])m?$`)

// verifierPython reports whether a Python that can run verifier.py may be there. If not, it returns the tool to report.
func (c *checker) verifierPython(how launch) (tool, bool) {
	missing := tool{name: "python3", purpose: "verifier.py", fault: &fault{absent: true}}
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
func (c *checker) reportTools(missing []tool) {
	mayBeAdded := func(t tool) bool { return c.history.replayed || c.history.installed && !t.early }
	missing = slices.DeleteFunc(missing, func(t tool) bool { return mayBeAdded(t) && c.history.names(t) })
	isCertain := slices.ContainsFunc(missing, func(t tool) bool { return !mayBeAdded(t) })
	if c.shellFault != nil {
		missing = slices.Insert(missing, 0, tool{name: systemShell, fault: c.shellFault})
	}
	if len(missing) == 0 {
		return
	}

	var names []string
	for _, t := range missing {
		names = append(names, t.String())
	}
	const message = "the image of %s lacks %s, which Gym runs there"
	found := c.report(finding.ImageToolMissing, source.Pos{}, message, c.title(), list(names))
	if !isCertain && c.shellFault == nil {
		found.WithSeverity(finding.Warning)
	}
	switch {
	case c.shellFault != nil:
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
	found, failure := c.start(t.name, launch{dir: "/", path: strings.Split(defaultPath, ":")})
	return t.fault.absent && failure == nil && found.Path != ""
}

func (t tool) String() string {
	var notes []string
	if t.purpose != "" {
		notes = append(notes, "for "+t.purpose)
	}
	if !t.fault.absent {
		notes = append(notes, "it "+t.fault.reason)
	}
	if len(notes) == 0 {
		return t.name
	}
	return display.Sprintf("%s (%s)", t.name, strings.Join(notes, "; "))
}

// names reports whether a command has named a tool, or a package that holds it.
func (h *history) names(t tool) bool {
	name := path.Base(t.name)
	packages := []string{"coreutils", "busybox"}
	switch name {
	case "bash", "tar", "gzip":
		packages = nil
	case "find":
		packages = []string{"findutils", "busybox"}
	case "su":
		packages = []string{"util-linux", "shadow", "login", "busybox"}
	case "getent":
		packages = []string{"libc-bin", "musl-utils", "glibc-common"}
	}
	if strings.HasPrefix(name, "python") {
		// Python comes with any of its packages, such as python3-pip or py3-yaml.
		for word := range h.words {
			if strings.HasPrefix(word, "python") || strings.HasPrefix(word, "py3-") {
				return true
			}
		}
		return false
	}
	return h.words[name] || slices.ContainsFunc(packages, func(word string) bool { return h.words[word] })
}
