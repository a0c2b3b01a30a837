package script

import (
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/lazyregexp"
)

// operands returns the arguments that are not flags. Each flag of withValue takes the next argument with it.
func operands(args []Word, withValue ...string) []Word {
	if !slices.ContainsFunc(args, isFlag) {
		return args
	}
	var found []Word
	for rest := skipFlags(args, withValue...); len(rest) > 0; rest = skipFlags(rest[1:], withValue...) {
		found = append(found, rest[0])
	}
	return found
}

func isFlag(arg Word) bool { return len(arg.Text) > 1 && arg.Text[0] == '-' }

// skipFlags returns the arguments from the first that is not a flag.
func skipFlags(args []Word, withValue ...string) []Word {
	for len(args) > 0 && isFlag(args[0]) {
		if len(args) > 1 && slices.Contains(withValue, args[0].Text) {
			args = args[1:]
		}
		args = args[1:]
	}
	return args
}

// flagValues returns the argument after each of the flags.
func flagValues(args []Word, flags ...string) []Word {
	var values []Word
	for i := 1; i < len(args); i++ {
		if slices.Contains(flags, args[i-1].Text) {
			values = append(values, args[i])
		}
	}
	return values
}

func dropFirst(args []Word) []Word { return args[min(1, len(args)):] }

func firstText(args []Word) string {
	if len(args) == 0 {
		return ""
	}
	return args[0].Text
}

// isPython matches python, python3 and python3.12.
func isPython(program string) bool {
	version, ok := strings.CutPrefix(program, "python")
	return ok && strings.Trim(version, "0123456789.") == ""
}

// IsPython reports whether the call starts the Python interpreter.
func (c *Call) IsPython() bool { return isPython(c.Program()) }

// Module returns the module that a call runs with python -m, or "".
func (c *Call) Module() string {
	name, _ := c.module()
	return name
}

func (c *Call) module() (name string, args []Word) {
	if !c.IsPython() {
		return "", nil
	}
	rest := skipFlags(c.Args, "-W", "-X")
	if len(rest) == 0 || !hasArg(c.Args[:len(c.Args)-len(rest)], "-m") {
		return "", nil
	}
	return rest[0].Text, rest[1:]
}

// InlinePython returns the code that a call gives to Python with -c or as its input, or "".
func (c *Call) InlinePython() string {
	if !c.IsPython() {
		return ""
	}
	rest := skipFlags(c.Args, "-W", "-X")
	switch {
	case slices.ContainsFunc(c.Args[:len(c.Args)-len(rest)], IsCommandFlag):
		return firstText(rest)
	case len(rest) == 0 || rest[0].Text == "-":
		return c.Input
	}
	return ""
}

// tool returns the program and its arguments, taking python -m pip for pip.
func (c *Call) tool() (name string, args []Word) {
	if name, args := c.module(); name != "" {
		return name, args
	}
	return c.Program(), c.Args
}

var uvFlagsWithValue = []string{
	"-w", "--with", "--with-requirements", "--with-editable", "-p", "--python", "--from", "--index", "--index-url",
	"--extra-index-url", "--default-index", "--index-strategy", "--project", "--directory", "--extra", "--group",
	"--package", "--env-file", "--cache-dir", "-f", "--find-links", "--exclude-newer", "--prerelease",
	"--torch-backend", "-c", "--constraints", "--python-preference",
}

// unwrap returns the command that a wrapper runs, which is the tail of its arguments.
func unwrap(call *Call) (inner []Word, ok bool) {
	args := call.Args
	switch call.Program() {
	case "exec", "command", "builtin", "nohup", "setsid", "time", "stdbuf", "tini", "dumb-init":
		inner = skipFlags(args, "-a", "-o", "-e", "-f")
	case "nice", "ionice", "xvfb-run":
		inner = skipFlags(args, "-n", "-c", "-s")
	case "sudo", "doas", "env":
		inner = skipFlags(args, "-u", "-g", "-C")
		for len(inner) > 0 && strings.Contains(inner[0].Text, "=") {
			inner = inner[1:]
		}
	case "runuser":
		if firstText(args) == "-u" {
			inner = skipFlags(args, "-u")
		}
	case "timeout", "gosu", "su-exec":
		inner = dropFirst(skipFlags(args, "-s", "-k", "--signal", "--kill-after"))
	case "uvx", "npx":
		inner = skipFlags(args, uvFlagsWithValue...)
	case "uv", "poetry", "pipenv", "pdm":
		if firstText(args) == "run" && !hasArg(args[:min(2, len(args))], "-m") {
			inner = skipFlags(args[1:], uvFlagsWithValue...)
		}
	case "conda", "micromamba":
		if firstText(args) == "run" {
			inner = skipFlags(args[1:], "-n", "--name", "-p", "--prefix")
		}
	}
	return inner, len(inner) > 0
}

// addFiles adds the files that a well-known program reads, runs or writes.
func (w *walker) addFiles(call *Call) {
	add := func(use Use, names ...Word) {
		for _, name := range names {
			if name.Text != "-" && name.Text != "" {
				call.Files = append(call.Files, w.file(name, use))
			}
		}
	}
	tool, args := call.tool()
	if tool == "ls" || tool == "stat" || tool == "find" || tool == "compgen" {
		w.tests |= AfterFileTest
	}
	addRun(call, tool, args, add)
	addRead(tool, args, add)
	addWritten(tool, args, add)
}

type addFunc func(use Use, names ...Word)

func first(words []Word) []Word { return words[:min(1, len(words))] }

func addRun(call *Call, tool string, args []Word, add addFunc) {
	switch {
	case tool == "source" || tool == ".":
		add(Include, first(args)...)
	case IsShell(tool):
		rest := skipFlags(args, "-o", "-O", "-eo", "-euo", "-euxo", "-exo")
		flags := args[:len(args)-len(rest)]
		switch {
		case slices.ContainsFunc(flags, IsCommandFlag) || hasArg(flags, "-s"):
		case hasArg(flags, "-n"):
			add(Read, first(rest)...)
		case tool == "bash":
			add(RunBash, first(rest)...)
		default:
			add(RunSh, first(rest)...)
		}
	case isPython(tool):
		rest := skipFlags(args, "-W", "-X")
		if !slices.ContainsFunc(args[:len(args)-len(rest)], IsCommandFlag) {
			add(RunPython, first(rest)...)
		}
	case call.OwnPath && strings.HasSuffix(tool, ".py"):
		// As in uv run check.py, which needs no #! line.
		call.Files = slices.DeleteFunc(call.Files, func(f File) bool { return f.Use == Execute })
		add(RunPython, call.Name)
	case tool == "pytest" || tool == "py.test":
		addCollected(call, args, add)
	default:
		addInterpreted(tool, args, add)
	}
}

// addInterpreted adds the file that an interpreter of a language which we do not read is given.
func addInterpreted(tool string, args []Word, add addFunc) {
	switch tool {
	case "bun", "deno":
		// Without a slash, the name may be that of a script in package.json.
		if firstText(args) == "run" && strings.Contains(firstText(args[1:]), "/") && !isFlag(args[1]) {
			add(Read, args[1])
		}
	case "node", "ruby", "perl", "Rscript", "php", "tsx":
		if firstText(args) == "--test" {
			args = args[1:]
		}
		if len(args) > 0 && !isFlag(args[0]) {
			add(Read, args[0])
		}
	}
}

// addCollected adds what pytest collects. A plugin's flag may take a value, so
// only a Python file is taken for a test when it follows an unknown long flag.
func addCollected(call *Call, args []Word, add addFunc) {
	mayCollectDir := true
	for i, arg := range args {
		name, _, _ := strings.Cut(arg.Text, "::")
		previous := ""
		if i > 0 {
			previous = args[i-1].Text
		}
		switch previous {
		case "-k", "-m", "-p", "-c", "-o", "-n", "-W", "-r", "--ignore", "--deselect", "--ignore-glob", "--cov":
			continue
		}
		if isFlag(arg) || mayTakeValue(previous) && !strings.HasSuffix(name, ".py") {
			continue
		}
		mayCollectDir = false
		arg.Text = name
		add(Collect, arg)
	}
	if mayCollectDir {
		add(Collect, Word{Text: ".", Pos: call.Name.Pos, Unsure: true})
	}
}

func mayTakeValue(flag string) bool {
	switch flag {
	case "--verbose", "--quiet", "--no-header", "--exitfirst", "--disable-warnings", "--":
		return false
	}
	return strings.HasPrefix(flag, "--") && !strings.Contains(flag, "=")
}

// fileName matches a relative path with an extension.
var fileName = lazyregexp.New(`^(\./)?\w[\w./-]*\.[A-Za-z]\w*$`)

// textOperands is operands for a program that has more flags with a value than we list. After
// a flag, a word may be that value or a pattern, so only one that looks like a file is sure to be one.
func textOperands(args []Word, withValue ...string) []Word {
	found := operands(args, withValue...)
	if len(found) == len(args) {
		return found
	}
	for i, word := range found {
		found[i].Unsure = word.Unsure || !strings.HasPrefix(word.Text, "/") && !fileName.MatchString(word.Text)
	}
	return found
}

func addRead(tool string, args []Word, add addFunc) {
	switch tool {
	case "cat", "cmp", "diff", "wc", "md5sum", "sha1sum", "sha256sum", "comm", "base64", "zcat":
		add(Read, textOperands(args, "-U", "-I", "-x", "--label", "-w")...)
	case "head", "tail", "sort":
		add(Read, textOperands(args, "-n", "-c", "-o", "-k", "-t")...)
	case "grep", "egrep", "sed", "awk", "jq":
		// The first operand is the pattern or program, unless a flag gave that.
		switch {
		case hasArg(args, "-f", "--arg", "--argjson", "--slurpfile", "--rawfile", "--args"):
		case hasArg(args, "-e") && tool != "jq":
			add(Read, textOperands(args, "-e", "-A", "-B", "-C", "-m")...)
		default:
			add(Read, dropFirst(textOperands(args, "-A", "-B", "-C", "-m"))...)
		}
		add(Read, flagValues(args, "-f")...)
	case "chmod":
		add(Read, dropFirst(operands(args))...)
	case "pip", "pip3", "uv", "uvx":
		add(Read, flagValues(args, "-r", "--requirement", "--with-requirements")...)
	case "psql":
		add(Read, flagValues(args, "-f")...)
	case "patch":
		add(Read, flagValues(args, "-i", "--input")...)
	case "git":
		if args = skipFlags(args, "-C", "-c"); firstText(args) == "apply" {
			add(Read, operands(args[1:], "--directory", "--exclude", "--include")...)
		}
	}
}

func addWritten(tool string, args []Word, add addFunc) {
	switch tool {
	case "cp", "mv", "install", "rsync", "ln":
		names := operands(args, "-m", "-o", "-g", "-t", "--exclude", "--include")
		target := flagValues(args, "-t")
		if len(target) == 0 && len(names) > 0 {
			target = names[len(names)-1:]
			names = names[:len(names)-1]
		}
		if tool != "ln" && !hasArg(args, "-d") {
			add(Read, names...)
		}
		add(Write, target...)
	case "tee":
		if hasArg(args, "-a", "--append") {
			add(Append, operands(args)...)
		} else {
			add(Write, operands(args)...)
		}
	case "touch":
		add(Append, operands(args)...)
	case "curl", "sort", "gcc", "g++", "cc", "clang", "rustc", "go":
		add(Write, flagValues(args, "-o", "--output")...)
	case "wget":
		add(Write, flagValues(args, "-O", "-qO", "-P")...)
	case "unzip":
		add(Read, first(operands(args, "-d", "-P"))...)
		add(Write, flagValues(args, "-d")...)
	case "tar":
		add(Read, flagValues(args, "-xf", "-xzf", "-xvf", "-xzvf", "-xvzf", "-zxf", "-zxvf", "xf", "xzf", "xvf")...)
	}
}
