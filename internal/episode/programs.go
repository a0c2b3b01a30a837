package episode

import (
	"cmp"
	"slices"
	"strings"
)

// Program is a program that Gym runs in a sandbox.
type Program struct {
	Name string
	// Purpose is the feature that needs the program, such as "a named user". It is empty if every task needs it.
	Purpose string
	// Early is set if Gym runs it before the sandbox's own process, which therefore cannot install it.
	Early bool
	// Optional is set if Gym goes on without the program, and skips the work that needed it.
	Optional bool
}

// Programs lists what Gym runs in one of the episode's sandboxes, each once, besides /bin/sh and the
// Python of a verifier.py. imageUser is the USER of the sandbox's image, to which Gym need not switch.
// relayPython is the deployment's networking.python_executable, or empty for the default.
//
// Two more depend on what happens: head, if a verifier leaves no file, and basename, if a separate
// verifier lacks the folder of an artifact.
func (e *Episode) Programs(sandbox *Sandbox, imageUser, relayPython string) []Program {
	list := programList{episode: e, sandbox: sandbox, imageUser: imageUser}
	list.addForStart(cmp.Or(relayPython, "python3"))
	for i := range list.programs {
		list.programs[i].Early = true
	}
	if sandbox == e.Main() || !slices.Contains(e.Sandboxes, sandbox) {
		list.add("", "bash", "timeout", "tar", "gzip", "rm")
	}
	for _, hook := range sandbox.Hooks {
		list.addForUser(hook.User)
	}
	for i := range e.Steps {
		list.addForStep(&e.Steps[i])
	}
	needed := len(list.programs)
	if slices.ContainsFunc(e.Steps, list.givesArtifacts) {
		list.add("artifacts", "tar", "gzip")
	}
	for i := needed; i < len(list.programs); i++ {
		list.programs[i].Optional = true
	}
	return list.programs
}

// programList gathers the programs of one sandbox.
type programList struct {
	episode   *Episode
	sandbox   *Sandbox
	imageUser string
	programs  []Program
}

func (l *programList) add(purpose string, names ...string) {
	for _, name := range names {
		if !slices.ContainsFunc(l.programs, func(p Program) bool { return p.Name == name }) {
			l.programs = append(l.programs, Program{Name: name, Purpose: purpose})
		}
	}
}

// switchesTo reports whether a user is known, and is another than the one that the image runs as anyway.
func (l *programList) switchesTo(user Text) bool {
	name, _, _ := strings.Cut(user.Value, ":")
	imageName, _, _ := strings.Cut(l.imageUser, ":")
	return !user.Unknown && !IsRoot(name) && name != imageName
}

func (l *programList) addForUser(user Text) {
	if l.switchesTo(user) && IsNamed(user.Value) {
		l.add("a named user", "su")
	}
}

func (l *programList) addForStart(relayPython string) {
	s := l.sandbox
	l.add("", "sleep", "mkdir", "chmod", "touch", "cat", "tail", "dirname")
	l.addForUser(s.User)
	if s.RelayTo.Value != "" {
		l.add("network_mode", relayPython)
	}
	if s.ShmBytes > 0 {
		l.add("shm_size", "stat")
	}
	if slices.ContainsFunc(s.Mounts, Mount.IsFilled) {
		l.add("a named volume", "ls", "cp")
	}
	if len(s.LogLinks) > 0 {
		l.add("a bind of /logs", "ln", "rmdir", "rm")
	}
}

func (l *programList) addForStep(step *Step) {
	isMain := l.sandbox == l.episode.Main()
	if isMain {
		l.addForAgent(step)
	}
	switch {
	case isMain && step.Verifier.Sandbox == nil:
		l.add("", "find")
		l.addForUser(step.Verifier.User)
	case step.Verifier.Sandbox == l.sandbox:
		l.addForUser(step.Verifier.User)
	}
}

func (l *programList) addForAgent(step *Step) {
	user := step.AgentUser
	isUID := l.switchesTo(user) && IsNumeric(user.Value)
	switch {
	case isUID:
		l.add("a numeric user", "getent", "cut", "chown")
	case l.switchesTo(user):
		l.add("a named user", "su", "chown")
	}
	if step.Name.Value != "" && !user.Unknown && user.Value != l.episode.AgentUser.Value {
		l.add("a step's own user", "stat")
	}
	if step.Solution == nil {
		return
	}
	l.add("the solution", "env")
	if isUID {
		l.add("the solution", "id", "su")
	}
	if step.Solution.Script == "" {
		l.add("answer.md", "base64")
	}
}

// givesArtifacts reports whether Gym downloads an artifact from the sandbox in a step.
func (l *programList) givesArtifacts(step Step) bool {
	return step.CollectsArtifacts() && slices.ContainsFunc(step.Verifier.Artifacts, func(artifact Artifact) bool {
		return l.episode.Sandbox(cmp.Or(artifact.Service, Main)) == l.sandbox
	})
}
