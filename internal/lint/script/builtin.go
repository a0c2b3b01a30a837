package script

import (
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// isBuiltin reports whether bash runs a command itself. Other shells lack a few of these.
func isBuiltin(name string) bool {
	switch name {
	case ".", ":", "[", "[[", "alias", "bg", "bind", "break", "builtin", "caller", "cd", "command", "compgen",
		"complete", "continue", "declare", "dirs", "disown", "echo", "enable", "eval", "exec", "exit", "export",
		"false", "fg", "getopts", "hash", "help", "history", "jobs", "kill", "let", "local", "logout", "mapfile",
		"popd", "printf", "pushd", "pwd", "read", "readarray", "readonly", "return", "set", "shift", "shopt",
		"source", "test", "time", "times", "trap", "true", "type", "typeset", "ulimit", "umask", "unalias", "unset",
		"wait", "compopt", "suspend":
		return true
	}
	return false
}

// builtin applies a recorded call to the state of the shell.
func (w *walker) builtin(index int, s scope) {
	call := w.calls[index]
	switch call.Name.Text {
	case "set":
		w.setOptions(call.Args)
	case "cd", "pushd", "popd":
		w.changeDir(operands(call.Args))
	case "return", "continue", "break":
		w.afterJump |= s.guards & (AfterFileTest | AfterProbe)
		w.mayHaveSucceeded = true
	case "exit":
		failed := len(call.Args) == 1 && !call.Args[0].Unsure && call.Args[0].Text != "0"
		w.exit(!failed, s)
	case "[", "test":
		for _, arg := range call.Args {
			if isFileTest(arg.Text) {
				w.tests |= AfterFileTest
			}
		}
	case "trap":
		if args := operands(call.Args); len(args) > 1 {
			w.traps = append(w.traps, args[0])
		}
	case "eval":
		if len(call.Args) > 0 && !w.runText(joinWords(call.Args), s) {
			w.calls[index].Kind = Dynamic
		}
	case "shift":
		for i := range s.args {
			s.args[i] = Word{Text: Hole, Pos: s.args[i].Pos, Unsure: true}
		}
		w.work += len(s.args)
	case "printf":
		if len(call.Args) > 1 && call.Args[0].Text == "-v" {
			w.variables.set(call.Args[1].Text, unknown)
		}
	case "read", "mapfile", "readarray", "getopts", "unset", "export", "local", "readonly":
		w.setNamed(call.Args)
	}
}

// setNamed sets the variables that a builtin's arguments name. In the POSIX dialect, export is parsed as such a call.
func (w *walker) setNamed(args []Word) {
	for _, arg := range args {
		name, text, hasValue := strings.Cut(arg.Text, "=")
		switch {
		case !syntax.ValidName(name):
		case hasValue:
			w.variables.set(name, value{text: text, unsure: arg.Unsure})
		default:
			w.variables.set(name, unknown)
		}
	}
}

// exit notes that the code which follows runs only if the script did not leave here.
func (w *walker) exit(maySucceed bool, s scope) {
	if s.inSubshell {
		return
	}
	w.afterExit |= s.guards & (AfterFileTest | AfterProbe)
	if s.isSureToRun() && !w.mayHaveSucceeded {
		w.afterExit |= mayNeverRun
	}
	w.mayHaveSucceeded = w.mayHaveSucceeded || maySucceed
}

func (w *walker) setOptions(args []Word) {
	for i, arg := range args {
		if arg.HasHole() {
			w.options = options{}
		}
		if arg.Text == "--" {
			return
		}
		on := strings.HasPrefix(arg.Text, "-")
		if !on && !strings.HasPrefix(arg.Text, "+") {
			continue
		}
		name := ""
		if strings.HasSuffix(arg.Text, "o") && i+1 < len(args) {
			name = args[i+1].Text
		}
		if strings.Contains(arg.Text, "e") || name == "errexit" {
			w.options.errexit = on
		}
		if name == "pipefail" {
			w.options.pipefail = on
		}
	}
}

func (w *walker) changeDir(args []Word) {
	if len(args) != 1 || args[0].HasHole() || args[0].Text == "-" || args[0].Text == "" || len(w.dir) > maxValue {
		w.dir = Hole
		return
	}
	w.dir = Join(w.dir, args[0].Text)
}

func joinWords(words []Word) Word {
	joined := words[0]
	texts := make([]string, len(words))
	for i, word := range words {
		texts[i] = word.Text
		joined.Unsure = joined.Unsure || word.Unsure
	}
	joined.Text = strings.Join(texts, " ")
	return joined
}

// printed returns what echo, printf or cat with a here-document prints, or "" if that is not known.
func printed(call *Call) string {
	args := call.Args
	switch {
	case call.Kind == Function:
	case call.Name.Text == "cat" && len(args) == 0:
		return call.Input
	case call.Name.Text == "echo":
		return echoed(args)
	case call.Name.Text == "printf" && len(args) > 0:
		return format(args[0].Text, args[1:])
	}
	return ""
}

// echoed is echo, for text without escapes other than \n. It returns "" for any other.
func echoed(args []Word) string {
	readsEscapes := false
	for len(args) > 0 && isFlag(args[0]) && strings.Trim(args[0].Text[1:], "neE") == "" {
		readsEscapes = readsEscapes || strings.Contains(args[0].Text, "e")
		args = args[1:]
	}
	if len(args) == 0 {
		return ""
	}
	text := joinWords(args).Text
	if !readsEscapes {
		return text
	}
	text = strings.ReplaceAll(text, `\n`, "\n")
	if strings.Contains(text, `\`) {
		return ""
	}
	return text
}

// format is printf for the common verbs and escapes. It returns "" for any other.
func format(layout string, args []Word) string {
	var out strings.Builder
	for i := 0; i < len(layout); i++ {
		c := layout[i]
		if c != '%' && c != '\\' {
			out.WriteByte(c)
			continue
		}
		rest := strings.TrimLeft(layout[i+1:], "0123456789.")
		switch {
		case strings.HasPrefix(layout[i:], `\n`):
			out.WriteByte('\n')
		case c == '\\' || rest == "" || len(args) == 0:
			return ""
		case strings.HasPrefix(layout[i:], "%s"):
			out.WriteString(args[0].Text)
			args = args[1:]
		case strings.IndexByte("dif", rest[0]) >= 0:
			if _, err := strconv.ParseFloat(args[0].Text, 64); err == nil {
				out.WriteString(args[0].Text)
			} else {
				out.WriteString(Hole)
			}
			args = args[1:]
		default:
			return ""
		}
		i = len(layout) - len(rest)
	}
	if len(args) > 0 {
		return ""
	}
	return out.String()
}
