package script

import (
	"cmp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// simpleCommand walks assignments, a command with its arguments, and their redirections.
func (w *walker) simpleCommand(command *syntax.CallExpr, redirects []*syntax.Redirect, s scope) {
	stops := w.stopsOnFailure(s)
	calls := len(w.calls)
	mark := w.variables.mark()
	w.lost = nil
	w.substituted = LostStatus{}
	if len(command.Args) > 0 && (literal(command.Args[0]) == "[" || literal(command.Args[0]) == "test") {
		for _, arg := range command.Args {
			if parameter, _ := loneParameter(arg); parameter != nil {
				w.variables.allowUnset(parameter.Param.Value)
			}
		}
	}
	words := w.expandAll(command.Args, s)
	lost := w.lost
	for _, assignment := range command.Assigns {
		w.assign(assignment, s)
	}
	if len(words) == 0 {
		// The status of x=$(command) is the command's.
		w.status = w.substituted
		w.noteStatus(command.Pos(), stops && len(w.calls) > calls)
		return
	}

	call := Call{Name: words[0], Args: words[1:]}
	s = w.redirect(&call, redirects, s)
	s.lost = cmp.Or(lost, w.lost, s.lost)
	w.status = LostStatus{}
	kind := w.run(call, s)
	if len(command.Assigns) > 0 {
		w.variables.forgetSince(mark)
	}
	w.lost = s.lost
	w.noteStatus(command.Pos(), stops && (kind != Builtin || givesVerdict(call.Name.Text)))
}

// givesVerdict matches the builtins that fail in the ordinary course of a script.
func givesVerdict(builtin string) bool {
	return builtin == "[" || builtin == "test" || builtin == "wait"
}

// redirect adds the files of a statement's redirections to its call, and returns the scope with its output.
func (w *walker) redirect(call *Call, redirects []*syntax.Redirect, s scope) scope {
	discardsOutput := false
	for _, redirect := range redirects {
		if redirect.Op == syntax.Hdoc || redirect.Op == syntax.DashHdoc {
			input := w.hereDocument(redirect, s)
			call.Input, call.InputIsUnsure = input.Text, input.Unsure
			continue
		}
		target := w.expand(redirect.Word, s)
		isOutput := redirect.N == nil || redirect.N.Value == "1"
		use := Write
		switch redirect.Op {
		case syntax.WordHdoc:
			call.Input, call.InputIsUnsure = target.Text+"\n", target.Unsure
			continue
		case syntax.RdrIn:
			call.Files = append(call.Files, w.file(target, Read))
			continue
		case syntax.DplIn, syntax.DplOut:
			if isOutput && redirect.Op == syntax.DplOut {
				s.output = nil
			} else if discardsOutput {
				s.guards |= Silenced
			}
			continue
		case syntax.AppOut, syntax.AppAll, syntax.RdrInOut:
			use = Append
		}

		file := w.file(target, use)
		switch {
		case target.Text != "/dev/null" && isOutput:
			s.output = new(file)
			s.sharedOutput = false
		case target.Text != "/dev/null":
			call.Files = append(call.Files, file)
		case !isOutput || redirect.Op == syntax.RdrAll:
			s.guards |= Silenced
		default:
			s.output = nil
			discardsOutput = true
		}
	}
	return s
}

func (w *walker) hereDocument(redirect *syntax.Redirect, s scope) Word {
	delimiter := literal(redirect.Word)
	if delimiter == "" || strings.Contains(delimiter, `\`) {
		text := literal(redirect.Hdoc)
		w.work += len(text)
		return Word{Text: text}
	}
	return w.expandAs(redirect.Hdoc, hereDocument, s)
}

// file returns a use of a path, as seen from the working directory.
func (w *walker) file(name Word, use Use) File {
	w.work += len(w.dir)
	name.Text = Join(w.dir, name.Text)
	name.Unsure = name.Unsure || strings.Contains(name.Text, Hole)
	return File{Word: name, Use: use}
}

// record adds a call with what its scope says of it, and returns its index.
func (w *walker) record(call Call, s scope) int {
	_, changedPath := w.variables.values["PATH"]
	call.OwnPath = call.OwnPath || changedPath
	call.Dir = w.dir
	call.Guards = s.guards | w.afterExit | w.afterJump
	call.OtherUser = s.otherUser
	call.LostStatus = s.lost
	call.Vital = !w.mayHaveSucceeded && (s.decisive || s.isSureToRun() && w.stopsOnFailure(s))
	w.noteFirstTest(&call)
	w.calls = append(w.calls, call)
	return len(w.calls) - 1
}

// run records a call and whatever it runs in turn, and returns the kind of the innermost command.
func (w *walker) run(call Call, s scope) Kind {
	if !w.enter() {
		return Dynamic
	}
	defer w.leave()
	w.work += len(call.Args)
	if defined := w.functions[call.Name.Text]; defined != nil {
		call.Kind = Function
		w.addOutput(&call, s)
		w.record(call, s)
		w.callFunction(defined, call.Args, s)
		return Function
	}
	switch {
	case strings.Contains(call.Program(), Hole):
		call.Kind = Dynamic
	case isBuiltin(call.Name.Text):
		call.Kind = Builtin
	case strings.Contains(call.Name.Text, "/"):
		call.Files = append(call.Files, w.file(call.Name, Execute))
	}
	if isProbe(&call) {
		w.tests |= AfterProbe
	} else if inner, ok := unwrap(&call); ok {
		return w.runWrapped(call, inner, s)
	}

	w.addFiles(&call)
	call.Checks = checks(&call)
	w.addOutput(&call, s)
	call.Effects = effects(&call)
	index := w.record(call, s)
	if call.Kind == Builtin {
		w.builtin(index, s)
	} else {
		w.runShell(index, s)
	}
	return w.calls[index].Kind
}

// runWrapped records a wrapper such as sudo, and runs the command that it was given.
func (w *walker) runWrapped(wrapper Call, inner []Word, s scope) Kind {
	call := Call{Name: inner[0], Args: inner[1:], Input: wrapper.Input, InputIsUnsure: wrapper.InputIsUnsure, OwnPath: wrapper.OwnPath}
	wrapper.Args = wrapper.Args[:len(wrapper.Args)-len(inner)]
	wrapper.Effects = effects(&wrapper)
	w.addFiles(&wrapper)
	w.record(wrapper, s)
	switch wrapper.Program() {
	case "sudo", "doas", "gosu", "su-exec", "runuser":
		s.otherUser = true
	case "uv", "uvx", "poetry", "pipenv", "npx", "conda", "micromamba", "pdm":
		call.OwnPath = true
	case "env":
		for _, arg := range wrapper.Args {
			if name, _, ok := strings.Cut(arg.Text, "="); ok {
				w.variables.set(name, unknown)
			}
		}
	case "exec":
		s.decisive = s.decisive || s.isSureToRun()
		defer w.exit(true, s)
	}
	return w.run(call, s)
}

// runShell walks the text that a call gives to another shell, if it does.
func (w *walker) runShell(index int, s scope) {
	call := w.calls[index]
	program := call.Program()
	if !IsShell(program) && program != "su" {
		return
	}
	code := Word{Text: call.Input, Pos: call.Name.Pos, Unsure: true}
	flag := slices.IndexFunc(call.Args, IsCommandFlag)
	switch {
	case slices.ContainsFunc(call.Files, func(f File) bool { return f.Use == RunBash || f.Use == RunSh }):
		return
	case flag >= 0 && flag+1 < len(call.Args):
		code = call.Args[flag+1]
	}

	s.otherUser = s.otherUser || program == "su"
	s.decisive = call.Vital
	s.args = nil
	known := false
	w.subshell(s, func(s scope) {
		w.options = options{pipefail: hasArg(call.Args, "pipefail")}
		known = code.Text != "" && w.runText(code, s)
	})
	if !known {
		// As with curl | sh, it may do anything.
		w.calls[index].Kind = Dynamic
		w.calls[index].Effects |= Installs
	}
}

// IsShell reports whether a program, named without its folder, is a shell whose text can be analysed.
func IsShell(program string) bool {
	return program == "bash" || program == "sh" || program == "dash" || program == "ash"
}

// IsCommandFlag matches -c, alone or at the end of other flags.
func IsCommandFlag(arg Word) bool {
	return strings.HasPrefix(arg.Text, "-") && !strings.HasPrefix(arg.Text, "--") && strings.HasSuffix(arg.Text, "c")
}

// isProbe reports whether a call only asks whether a program or a module is there, or who the user is.
func isProbe(call *Call) bool {
	switch call.Program() {
	case "which", "type", "hash", "dpkg-query", "id", "whoami":
		return true
	case "command":
		return hasArg(call.Args, "-v", "-V")
	case "dpkg", "rpm":
		return hasArg(call.Args, "-s", "-l", "-q")
	}
	if call.IsPython() && len(call.Args) == 2 && call.Args[0].Text == "-c" {
		code := call.Args[1].Text
		return strings.HasPrefix(code, "import ") && !strings.ContainsAny(code, ";\n")
	}
	return len(call.Args) <= 3 && hasArg(call.Args, "--version", "show")
}

func hasArg(args []Word, texts ...string) bool {
	return slices.ContainsFunc(args, func(arg Word) bool { return slices.Contains(texts, arg.Text) })
}

// addOutput adds the file that takes a call's standard output, with its content if that is known.
func (w *walker) addOutput(call *Call, s scope) {
	if call.Program() == "tee" {
		content, varies := call.Input, call.InputIsUnsure
		if s.piped > 0 {
			content, varies = printed(&w.calls[s.piped-1]), isUnsure(&w.calls[s.piped-1])
		}
		for i := range call.Files {
			if call.Files[i].Use == Write {
				call.Files[i].Content, call.Files[i].Varies = content, varies
			}
		}
	}
	if s.output == nil {
		return
	}
	output := *s.output
	if !s.sharedOutput && output.Use == Write {
		output.Content, output.Varies = printed(call), isUnsure(call)
	}
	call.Files = append(call.Files, output)
}

// isUnsure reports whether a call may get other arguments or input than it is seen to.
func isUnsure(call *Call) bool {
	return call.InputIsUnsure || slices.ContainsFunc(call.Args, func(arg Word) bool { return arg.Unsure })
}
