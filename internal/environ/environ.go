// Package environ holds a process environment as a value, so that nothing
// below main reads the real one.
package environ

import (
	"os/user"
	"strings"
)

// Env maps variable names to values.
type Env map[string]string

// Parse reads the NAME=value form of os.Environ. The last of two equal names wins.
func Parse(entries []string) Env {
	env := make(Env, len(entries))
	for _, entry := range entries {
		if name, value, ok := strings.Cut(entry, "="); ok {
			env[name] = value
		}
	}
	return env
}

// ExpandHome replaces a leading ~ or ~user, and reports false for a user who does not exist.
func (e Env) ExpandHome(path string) (string, bool) {
	if !strings.HasPrefix(path, "~") {
		return path, true
	}
	name, _, _ := strings.Cut(path[1:], "/")
	rest := path[1+len(name):]
	if name == "" && e["HOME"] != "" {
		return e["HOME"] + rest, true
	}
	account, err := user.Current()
	if name != "" {
		account, err = user.Lookup(name)
	}
	if err != nil {
		return path, false
	}
	return account.HomeDir + rest, true
}
