package changed

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"strings"

	"github.com/gym-prepare/gym/internal/environ"
)

// git runs git in a repository that may have come with the dataset. A repository's
// own config can name programs for git to start, so each such setting is overridden.
type git struct {
	program string
	// dir is where git runs.
	dir string
	env []string
	// settings holds the overrides, as key=value.
	settings []string
}

func newGit(env environ.Env, dir string) (*git, error) {
	program := env.LookPath("git")
	if program == "" {
		return nil, errors.New("git is not on PATH; install it")
	}
	own := environ.Env{}
	maps.Copy(own, env)
	// A git hook that runs us sets these for its own repository, which need not be the dataset's.
	for _, name := range []string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_CONFIG"} {
		delete(own, name)
	}
	// A partial clone fetches what it lacks, through a program that its config may name.
	own["GIT_ALLOW_PROTOCOL"] = "none"
	own["GIT_NO_LAZY_FETCH"] = "1"
	return &git{
		program: program,
		dir:     dir,
		env:     own.List(),
		settings: []string{
			"core.fsmonitor=",
			"core.hooksPath=/dev/null",
			"safe.bareRepository=explicit",
			// Without this, a file that was only touched would count as changed.
			"diff.autoRefreshIndex=true",
		},
	}, nil
}

// disableFilters keeps git from passing the work tree's files through the programs of any filter.
// A file that needs one, as those of Git LFS do, then counts as changed once it has been touched.
func (g *git) disableFilters(ctx context.Context) error {
	keys, err := g.list(ctx, "config", "--list", "--name-only", "-z")
	if err != nil {
		return err
	}
	for _, key := range keys {
		if !strings.HasPrefix(key, "filter.") {
			continue
		}
		if strings.Contains(key, "=") {
			return fmt.Errorf("git's config has the setting %q, which cannot be switched off; remove it", key)
		}
		g.settings = append(g.settings, key+"=")
	}
	return nil
}

// refusal is a git command that ran, and ended with a status other than 0.
type refusal struct {
	status int
	// said is the first line of its standard error.
	said string
}

func (r *refusal) Error() string { return "git says: " + r.said }

// answeredNo reports whether git ended with status 1, by which its queries say that there is no such thing.
func answeredNo(err error) bool {
	refused, ok := errors.AsType[*refusal](err)
	return ok && refused.status == 1
}

// command prepares a git command with the overrides in force.
func (g *git) command(ctx context.Context, args ...string) *exec.Cmd {
	argv := []string{"--no-pager", "--no-optional-locks"}
	for _, setting := range g.settings {
		argv = append(argv, "-c", setting)
	}
	command := exec.CommandContext(ctx, g.program, append(argv, args...)...)
	command.Dir = g.dir
	command.Env = g.env
	return command
}

// output runs a git command, and returns what it prints.
func (g *git) output(ctx context.Context, args ...string) ([]byte, error) {
	out, err := g.command(ctx, args...).Output()
	exit, ran := errors.AsType[*exec.ExitError](err)
	if !ran {
		return out, err
	}
	said, _, _ := bytes.Cut(exit.Stderr, []byte("\n"))
	return nil, &refusal{status: exit.ExitCode(), said: string(said)}
}

// line runs a git command that prints one line.
func (g *git) line(ctx context.Context, args ...string) (string, error) {
	out, err := g.output(ctx, args...)
	return strings.TrimSuffix(string(out), "\n"), err
}

// list runs a git command that ends each item with a NUL.
func (g *git) list(ctx context.Context, args ...string) ([]string, error) {
	out, err := g.output(ctx, args...)
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == 0 }), err
}
