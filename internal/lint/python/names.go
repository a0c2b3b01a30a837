package python

import (
	"cmp"
	"slices"
	"strings"
)

// names tells which names a file uses and binds nowhere. It knows no scopes,
// and takes a name for bound wherever that is possible.
type names struct {
	// firstUse maps each name to the offset of its first use, or to bound.
	firstUse map[string]int32
	// unknowable is set if the file can get names in ways that its text does not show.
	unknowable bool
	// lazyAnnotations is set if annotations are never evaluated.
	lazyAnnotations bool
}

const bound = -1

// maxUndefined bounds the names reported for one file.
const maxUndefined = 20

// predefined holds Python's keywords and builtins. Those of Python 2 and of Windows are used behind a test.
var predefined = func() map[string]bool {
	set := map[string]bool{}
	for name := range strings.FieldsSeq(`
		abs aiter all anext any ascii bin bool breakpoint bytearray bytes callable case chr classmethod compile complex
		copyright credits delattr dict dir divmod enumerate exit filter float format frozenset getattr hasattr hash
		help hex id input int isinstance issubclass iter len license list map match max memoryview min next object oct
		open ord pow print property quit range repr reversed round set setattr slice sorted staticmethod str sum super
		tuple type zip _ basestring long raw_input unichr unicode xrange
		ArithmeticError AssertionError AttributeError BaseException BaseExceptionGroup BlockingIOError BrokenPipeError
		BufferError BytesWarning ChildProcessError ConnectionAbortedError ConnectionError ConnectionRefusedError
		ConnectionResetError DeprecationWarning EOFError Ellipsis EncodingWarning EnvironmentError Exception
		ExceptionGroup FileExistsError FileNotFoundError FloatingPointError FutureWarning GeneratorExit IOError
		ImportError ImportWarning IndentationError IndexError InterruptedError IsADirectoryError KeyError
		KeyboardInterrupt LookupError MemoryError ModuleNotFoundError NotADirectoryError NotImplemented
		NotImplementedError OSError OverflowError PendingDeprecationWarning PermissionError ProcessLookupError
		PythonFinalizationError RecursionError ReferenceError ResourceWarning RuntimeError RuntimeWarning
		StopAsyncIteration StopIteration SyntaxError SyntaxWarning SystemError SystemExit TabError TimeoutError
		TypeError UnboundLocalError UnicodeDecodeError UnicodeEncodeError UnicodeError UnicodeTranslateError
		UnicodeWarning UserWarning ValueError Warning WindowsError ZeroDivisionError`) {
		set[name] = true
	}
	return set
}()

// noteNames notes the names that a statement uses or may bind.
func (r *reader) noteNames(s statement) {
	// Each name before targets may be assigned to, and each before boundUntil is bound.
	targets := lastAssignment(s)
	boundUntil := r.declared(s)
	parameters := r.parameterEnd(s)
	mayBeLazy := r.names.lazyAnnotations && (parameters > 0 || s.index(':') >= 0)
	for i, each := range s {
		if each.kind != identifier || s.kindAt(i-1) == '.' || s.kindAt(i-1) == '!' {
			continue
		}
		name := r.source(each)
		switch name {
		case "and", "assert", "async", "await", "break", "continue", "del", "elif", "else", "except", "finally", "from",
			"global", "if", "import", "in", "is", "nonlocal", "not", "or", "pass", "raise", "return", "try", "while", "with",
			"yield", "True", "False", "None":
			continue
		case "def", "class", "as", "for", "lambda":
			if i >= boundUntil {
				boundUntil = i + r.boundAfter(s[i:])
			}
			continue
		case "globals", "locals", "vars", "exec", "eval", "builtins", "__builtins__", "NameError":
			r.names.unknowable = true
		}
		next := s.kindAt(i + 1)
		isWhole := next != '.' && next != '[' && next != '('
		isParameter := i < parameters && each.depth == 1 && strings.IndexByte("([,*", s.kindAt(i-1)) >= 0
		switch {
		case i < boundUntil, isParameter, next == walrus, i < targets && isWhole, i == 0 && next == ':':
			r.names.firstUse[name] = bound
		case next == '=', mayBeLazy:
			// This is a keyword argument, or may be a type that is never looked up.
		default:
			if _, isSeen := r.names.firstUse[name]; !isSeen {
				r.names.firstUse[name] = each.start
			}
		}
	}
}

// lastAssignment returns the index of the last = outside brackets, or -1.
func lastAssignment(s statement) int {
	i := len(s) - 1
	for i >= 0 && (s[i].kind != '=' || s[i].depth > 0) {
		i--
	}
	return i
}

// declared returns the length of a statement that may bind any name in it, and 0 for any other.
func (r *reader) declared(s statement) int {
	switch r.wordAt(s, 0) {
	case "from":
		r.names.unknowable = r.names.unknowable || s[len(s)-1].kind == '*'
		r.names.lazyAnnotations = r.names.lazyAnnotations || r.wordAt(s, 1) == "__future__"
		return len(s)
	case "import", "global", "nonlocal", "case", "type":
		return len(s)
	}
	return 0
}

// parameterEnd returns the index at which the parameters of a def or the type parameters of a class end, or 0.
func (r *reader) parameterEnd(s statement) int {
	switch first := r.wordAt(s, 0); {
	case first == "def", first == "async" && r.wordAt(s, 1) == "def":
		return s.index(')')
	case first == "class" && s.kindAt(2) == '[':
		return s.index(']')
	}
	return 0
}

// boundAfter returns the number of tokens, from a keyword on, in which that keyword binds names.
func (r *reader) boundAfter(s statement) int {
	end := 2
	switch r.wordAt(s, 0) {
	case "for":
		end = slices.IndexFunc(s, func(t token) bool { return r.source(t) == "in" })
	case "lambda":
		end = s.index(':')
	case "as":
		if s.kindAt(1) == '(' || s.kindAt(1) == '[' {
			_, rest := s[1:].inside()
			end = len(s) - len(rest)
		}
	}
	if end < 0 {
		return len(s)
	}
	return end
}

// undefined returns the first use of each name that nothing binds, in the order of the file.
func (r *reader) undefined() []Variable {
	if r.names.unknowable {
		return nil
	}
	var missing []string
	for name, offset := range r.names.firstUse {
		// Python sets dunder names itself, and takes several spellings of other scripts' letters for one.
		isPlain := func() bool {
			return !strings.HasPrefix(name, "__") && !strings.ContainsFunc(name, func(c rune) bool { return c >= 0x80 })
		}
		if offset != bound && !predefined[name] && isPlain() {
			missing = append(missing, name)
		}
	}
	slices.SortFunc(missing, func(a, b string) int { return cmp.Compare(r.names.firstUse[a], r.names.firstUse[b]) })
	var uses []Variable
	for _, name := range missing[:min(len(missing), maxUndefined)] {
		uses = append(uses, Variable{Name: name, Pos: r.position(int(r.names.firstUse[name]))})
	}
	return uses
}
