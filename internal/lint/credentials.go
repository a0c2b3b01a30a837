package lint

import (
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/lint/code"
	"github.com/gym-prepare/gym/internal/lint/python"
	"github.com/gym-prepare/gym/internal/lint/script"
	"github.com/gym-prepare/gym/internal/syntax/masked"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// credentialRules find the variables that a verifier needs and is not given.
type credentialRules struct{ *checker }

// checkCredentials reports the credentials that a verifier requires and is not given.
func (c credentialRules) checkCredentials(s step) {
	verifier := &s.code.Verifier
	judged := 0
	check := func(name string, at func() source.Pos) {
		if !isCredential(name) || judged >= maxJudged {
			return
		}
		judged++
		if !c.maySet(s, name) {
			c.Add(finding.VerifierEnvUndeclared, at(), "the verifier requires %s, which nothing passes to it", name).
				Fix(`add %s = "${%s}" under [verifier.env]`, name, name)
		}
	}
	for _, file := range verifier.Scripts {
		for _, variable := range file.Requires {
			check(variable.Name, func() source.Pos { return file.At(variable.Pos) })
		}
	}
	for _, file := range verifier.Python {
		for _, variable := range file.Requires {
			check(variable.Name, func() source.Pos { return file.At(variable.Pos) })
		}
	}
}

// isCredential goes by the last word of a name, so KEY_FILE is none. It excludes some names that masking treats as secret to be safe.
func isCredential(name string) bool {
	last := name[strings.LastIndexByte(name, '_')+1:]
	return last == strings.ToUpper(last) && masked.LooksSecret(last) &&
		!isListed("KEYS KEYSPACE KEYWORD KEYWORDS TOKENIZER TOKENS", last) &&
		!isListed("CACHE_KEY PARTITION_KEY PRIMARY_KEY PUBLIC_KEY SORT_KEY", name)
}

// maySet reports whether anything may give the verifier a variable, or the verifier may do without it.
func (c credentialRules) maySet(s step, name string) bool {
	verifier := &s.code.Verifier
	if c.mayGetVariable(s, name) || verifier.Partial || verifier.Mentions("dotenv") || isSetInPython(verifier, name) {
		return true
	}
	for _, file := range verifier.Scripts {
		isRequired := slices.ContainsFunc(file.Requires, func(v script.Variable) bool { return v.Name == name })
		if slices.Contains(file.Sets, name) || !isRequired && strings.Contains(file.Text.Value, name) {
			return true
		}
	}
	return slices.ContainsFunc(verifier.Calls, func(call code.Call) bool { return setsUnknownVariables(verifier, call) })
}

// isSetInPython reports whether a Python file names a variable without requiring it, as a conftest.py that sets it would.
func isSetInPython(verifier *code.Program, name string) bool {
	return slices.ContainsFunc(verifier.Python, func(file *code.Python) bool {
		isRequired := slices.ContainsFunc(file.Requires, func(v python.Variable) bool { return v.Name == name })
		return !isRequired && strings.Contains(file.Text, name) && setsEnvironment.MatchString(file.Text)
	})
}

var setsEnvironment = lazyregexp.New(`environ\[.*\] *=[^=]|environ\.(setdefault|update)|setenv|putenv`)

// setsUnknownVariables reports whether a call may set variables that we cannot see.
func setsUnknownVariables(program *code.Program, call code.Call) bool {
	for file := range call.AbsFiles() {
		if file.Use == script.Include && !isToolSetup(file) && program.Locate(file.Text).Path == "" {
			return true
		}
	}
	switch call.Name.Text {
	case "eval", "export", "env", "declare":
		hasUnknownName := func(arg script.Word) bool { return strings.HasPrefix(arg.Text, script.Hole) }
		return call.Kind == script.Dynamic || slices.ContainsFunc(call.Args, hasUnknownName)
	}
	return slices.ContainsFunc(call.Args, func(arg script.Word) bool { return arg.Text == "--env-file" })
}
