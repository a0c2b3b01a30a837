package inspect

import (
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/image/rootfs"
	"github.com/gym-prepare/gym/internal/lint/script"
)

const (
	// maxInterpreters is how deep Linux lets one script be another's interpreter.
	maxInterpreters = 4
	// maxHintDepth is how far down a missing program is looked for, to say where it is.
	maxHintDepth = 5
	// maxPathLength is more than a real PATH has. A longer one is taken as unknown.
	maxPathLength = 2048
)

// system is what a process finds in a sandbox. Its methods say whether a program can start there, and report nothing.
type system struct {
	image *rootfs.Image
	files *files
	// env holds the variables that every process has.
	env      map[string]episode.Text
	accounts *accounts
}

// newSystem returns a sandbox as it is created: with its mounts, but with no uploads and no accounts read yet.
func newSystem(image *rootfs.Image, sandbox *episode.Sandbox, task *taskfs.Folder) *system {
	s := &system{image: image, files: newFiles(image, task), env: map[string]episode.Text{}, accounts: new(accounts)}
	for _, pair := range image.Config.Env {
		name, value, _ := strings.Cut(pair, "=")
		s.env[name] = episode.Plain(value)
	}
	for _, variable := range sandbox.Env {
		s.env[variable.Name] = variable.Value
	}
	for _, mount := range sandbox.Mounts {
		s.files.forgetText(mount.Target)
	}
	return s
}

// launch is how a process is started.
type launch struct {
	user rootfs.User
	// dir is the working directory, or script.Hole if that is not known.
	dir string
	// path holds the folders of PATH. It is nil if a bare name could be found in another way.
	path []string
	// pythonPath is PYTHONPATH.
	pythonPath episode.Text
}

// launch returns how a process starts in this sandbox, with further variables. An empty user or dir is the image's.
func (s *system) launch(user, dir episode.Text, env ...episode.Variable) launch {
	value := func(name string) episode.Text {
		if variable, ok := episode.Lookup(env, name); ok {
			return variable.Value
		}
		return s.env[name]
	}
	how := launch{
		user:       s.accounts.identity(or(user, episode.Plain(s.image.Config.User))),
		dir:        script.Hole,
		pythonPath: value("PYTHONPATH"),
	}
	dir = or(dir, episode.Plain(cmp.Or(s.image.Config.WorkingDir, "/")))
	if isSure(dir) && path.IsAbs(dir.Value) {
		how.dir = dir.Value
	}
	// Bash first runs the file in BASH_ENV, which images use to activate an environment.
	if value("BASH_ENV").Value == "" && !s.shellHoldsApplets() {
		how.path = pathFolders(or(value("PATH"), episode.Plain(episode.DefaultPath)))
	}
	if how.path != nil && isNamed(user) {
		// Gym changes to a named user with su, which may set the system's PATH.
		how.path = append(how.path, strings.Split(episode.DefaultPath, ":")...)
	}
	return how
}

// asRoot returns how Gym starts its own programs.
func (s *system) asRoot(env ...episode.Variable) launch {
	return s.launch(episode.Plain("root"), episode.Text{}, env...)
}

// pathFolders splits a PATH. It returns nil if the sandbox may see another, or a shell may yet expand it.
func pathFolders(value episode.Text) []string {
	if !isSure(value) || len(value.Value) > maxPathLength || strings.ContainsAny(value.Value, "$~") {
		return nil
	}
	return slices.Compact(strings.Split(value.Value, ":"))
}

// shellHoldsApplets reports whether the image is a bare busybox, with no links
// to it but the shell. Some builds of that shell run the other programs without them.
func (s *system) shellHoldsApplets() bool {
	found, _ := s.files.Lookup(systemShell, rootfs.User{})
	exists := func(name string) bool {
		_, err := s.files.Lookup(name, rootfs.User{})
		return err == nil
	}
	return path.Base(found.Path) == "busybox" && exists(systemShell) && !exists("/bin/cat") && !exists("/bin/ls")
}

// fault is the reason why a program cannot start.
type fault struct {
	// reason follows the program's name in a sentence.
	reason string
	// absent is set if there is no trace of the program, and denied if only a mode is in the way.
	absent, denied bool
	// fix is empty if the program has to be installed.
	fix string
}

// start looks a program up as a shell would. It returns the file that would
// run, if that is known, or a fault if the program surely cannot start.
func (s *system) start(name string, how launch) (rootfs.Found, *fault) {
	return s.startNested(name, how, 0)
}

func (s *system) startNested(name string, how launch, depth int) (rootfs.Found, *fault) {
	if strings.Contains(name, "/") {
		return s.startFile(name, how, depth)
	}
	// NVIDIA's runtime adds its own programs to a sandbox with a GPU.
	if how.path == nil || strings.HasPrefix(name, "nvidia-") {
		return rootfs.Found{}, nil
	}
	worst := &fault{reason: "is not on the PATH", absent: true}
	for _, dir := range how.path {
		candidate := cmp.Or(dir, ".") + "/" + name
		found, failure := s.startFile(candidate, how, depth)
		if failure == nil {
			return found, nil
		}
		if worst.absent && !failure.absent {
			worst = failure
		}
		// An interpreter that is there but broken counts as unknown. Trying the later folders too, at every depth, takes exponential time.
		if depth > 0 && !failure.absent {
			return rootfs.Found{}, nil
		}
	}
	return rootfs.Found{}, worst
}

func (s *system) startFile(name string, how launch, depth int) (rootfs.Found, *fault) {
	if !path.IsAbs(name) {
		name = how.dir + "/" + name
	}
	if strings.Contains(name, script.Hole) || depth > maxInterpreters {
		return rootfs.Found{}, nil
	}
	found, err := s.files.Lookup(name, how.user)
	switch {
	case errors.Is(err, rootfs.ErrUnknown):
		return rootfs.Found{}, nil
	case errors.Is(err, fs.ErrPermission):
		return found, s.closedFolderFault(name, found.Path)
	case err != nil:
		return found, s.absenceFault(name, found.Path, err)
	case found.Kind != rootfs.File:
		return found, &fault{reason: "is not a regular file", fix: "name the program's own file"}
	case !found.Allows(how.user, rootfs.Execute):
		reason := fmt.Sprintf("is not executable: %s has mode %03o", found.Path, found.Mode)
		return found, &fault{reason: reason, denied: true, fix: "run `chmod a+rx` on it in the image"}
	case found.Format == rootfs.Script:
		return found, s.interpreterFault(found.Data, how, depth)
	case found.Format == rootfs.ELF:
		return found, s.binaryFault(found.Entry)
	}
	return found, nil
}

func (s *system) closedFolderFault(name, closed string) *fault {
	_, err := s.files.Lookup(name, rootfs.User{})
	return &fault{
		reason: fmt.Sprintf("lies below %s, which its user may not enter", closed),
		absent: errors.Is(err, fs.ErrNotExist), denied: true,
		fix: "install it in a folder that all users can read, such as /usr/local/bin",
	}
}

// absenceFault tells a broken link from plain absence. end is the path at which the lookup of name failed.
func (s *system) absenceFault(name, end string, err error) *fault {
	dir, _ := s.files.Lookup(path.Dir(name), rootfs.User{})
	own, exists := dir.Child(path.Base(name))
	switch {
	case !exists || own.Kind != rootfs.Symlink:
		return &fault{reason: "does not exist", absent: true}
	case errors.Is(err, rootfs.ErrLoop):
		return &fault{reason: "is a link that leads in a circle"}
	}
	return &fault{reason: fmt.Sprintf("is a link to %s, which does not exist", end)}
}

// interpreterFault judges a script by what follows its #!.
func (s *system) interpreterFault(text string, how launch, depth int) *fault {
	line, _, _ := strings.Cut(text, "\n")
	words := strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' })
	needed := words[:min(1, len(words))]
	if len(words) > 1 && path.Base(words[0]) == "env" {
		rest := words[1:]
		splits := rest[0] == "-S"
		if splits {
			rest = rest[1:]
		}
		if len(rest) > 0 && !strings.HasPrefix(rest[0], "-") && !strings.ContainsAny(rest[0], `=$"'\`) {
			needed = []string{words[0], rest[0]}
			// Linux passes all that follows the interpreter as one argument.
			if len(rest) > 1 && !splits {
				return &fault{
					reason: fmt.Sprintf("has a #! line on which env takes %q for one program's name", strings.Join(rest, " ")),
					fix:    fmt.Sprintf("name only %s there, and set its options in the script", rest[0]),
				}
			}
		}
	}
	for _, interpreter := range needed {
		if strings.HasSuffix(interpreter, "\r") {
			return &fault{reason: "has a #! line that ends in a carriage return", fix: "save it with LF line ends"}
		}
		if _, failure := s.startNested(interpreter, how, depth+1); failure != nil {
			return &fault{
				reason: fmt.Sprintf("needs the interpreter %s, which %s", interpreter, failure.reason),
				denied: failure.denied,
				fix:    "install the interpreter in the image, or correct the #! line",
			}
		}
	}
	return nil
}

// machines lists the processors whose programs each architecture runs.
var machines = map[string][]elf.Machine{
	"amd64": {elf.EM_X86_64, elf.EM_386},
	"arm64": {elf.EM_AARCH64, elf.EM_ARM},
}

func (s *system) binaryFault(binary rootfs.Entry) *fault {
	runs, known := machines[s.image.Architecture]
	if known && !slices.Contains(runs, binary.Machine) {
		processor := strings.ToLower(strings.TrimPrefix(binary.Machine.String(), "EM_"))
		return &fault{
			reason: fmt.Sprintf("is built for %s, and the image for %s", processor, s.image.Architecture),
			fix:    "put a build for " + s.image.Architecture + " in the image",
		}
	}
	if !path.IsAbs(binary.Data) {
		return nil
	}
	if _, err := s.files.Lookup(binary.Data, rootfs.User{}); err == nil || errors.Is(err, rootfs.ErrUnknown) {
		return nil
	}
	return &fault{
		reason: fmt.Sprintf("needs the loader %s, which does not exist", binary.Data),
		fix:    "build it for the image's C library, or link it statically",
	}
}

// findElsewhere returns the path of an executable file that has a missing program's name, or "".
func (s *system) findElsewhere(name string) (found string) {
	search(folder{s.image.Root(), "/"}, func(parent folder, other string, entry rootfs.Node) (descend, done bool) {
		if other == path.Base(name) && entry.Kind == rootfs.File && entry.Mode&0o111 != 0 {
			found = path.Join(parent.path, other)
		}
		return strings.Count(parent.path, "/") < maxHintDepth, found != ""
	})
	return found
}
