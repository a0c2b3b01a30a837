package hub

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/download"
	"github.com/gym-prepare/gym/internal/git"
	"github.com/gym-prepare/gym/internal/syntax/masked"
)

const (
	// cloneFactor is how many times larger than the limits of one task a whole clone may be.
	cloneFactor = 8
	// measureInterval is how often a clone's size is taken while git writes it.
	measureInterval = 2 * time.Second

	gitRetries = 2
	gitPause   = time.Second
)

// String names a revision without the login that its address may hold.
func (r revision) String() string {
	address := r.url
	if login := masked.Login(address); login != "" {
		address = strings.Replace(address, login+"@", "", 1)
	}
	if fullCommit.MatchString(r.name) {
		return address + " at " + r.name[:12]
	}
	return address + " at " + r.name
}

// newGit returns a git with the user's own logins and filters, so that files have the bytes that Gym's git would give them.
// It runs in / because the working directory may be a stranger's repository, whose config it would obey.
func newGit(o Options) (git.Runner, error) {
	runner, err := git.New(o.Env, "/")
	// A transfer that has stalled for two minutes is given up.
	return runner.With("submodule.recurse=false", "gc.auto=0", "maintenance.auto=false", "http.lowSpeedLimit=1", "http.lowSpeedTime=120"), err
}

// retryGit repeats git commands that have failed for want of a network.
func retryGit(ctx context.Context, o Options, try func() error) error {
	for retried := 0; ; retried++ {
		err := try()
		failed, ran := errors.AsType[*git.Error](err)
		pause := gitPause << retried
		if !ran || retried == gitRetries || pause > cmp.Or(o.Wait, pause) || !isNetworkFailure(failed.Stderr) {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func isNetworkFailure(stderr string) bool {
	return download.Failure(stderr) != "" || strings.Contains(stderr, "early EOF") || strings.Contains(stderr, "RPC failed")
}

// findCommit asks a repository for the commit of HEAD or a branch.
func findCommit(ctx context.Context, o Options, of revision) (string, error) {
	runner, err := newGit(o)
	if err != nil {
		return "", err
	}
	var listing []byte
	err = retryGit(ctx, o, func() (err error) {
		listing, err = runner.Output(ctx, "ls-remote", "--", of.url, of.name)
		return err
	})
	if err != nil {
		return "", fmt.Errorf("%s cannot be fetched: %w", of, err)
	}
	for line := range strings.Lines(string(listing)) {
		commit, name, _ := strings.Cut(strings.TrimSpace(line), "\t")
		if fullCommit.MatchString(commit) && (name == of.name || name == "refs/heads/"+of.name) {
			return commit, nil
		}
	}
	return "", fmt.Errorf("the registry names %s, which is neither a branch there nor a whole commit id", of)
}

// checkOut writes the given folders of a commit to dir, and leaves no .git there.
func checkOut(ctx context.Context, o Options, commit revision, paths []string, dir string) error {
	runner, err := newGit(o)
	if err != nil {
		return err
	}
	limits := taskfs.Limits{Bytes: cloneFactor * o.limits.Bytes, Entries: cloneFactor * o.limits.Entries}
	tooLarge := fmt.Errorf("it has more than %d MiB or %d files", limits.Bytes>>20, limits.Entries)
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(measureInterval):
			}
			if exceeds(dir, limits) {
				stop(tooLarge)
			}
		}
	}()

	clone := []string{"clone", "--quiet", "--no-checkout", "--template="}
	// Hugging Face's server cannot send the files of a partial clone later.
	if !strings.Contains(commit.url, "huggingface.co") {
		clone = append(clone, "--filter=blob:none")
	}
	inside := runner.With("core.sparseCheckout=true", "core.sparseCheckoutCone=false")
	inside.Dir = dir
	err = retryGit(ctx, o, func() error {
		_ = os.RemoveAll(dir) // git refuses a folder that is not empty
		if _, err := runner.Output(ctx, append(clone, "--", commit.url, dir)...); err != nil {
			return err
		}
		if hasMoreFiles(ctx, inside, commit.name, limits.Entries) {
			return tooLarge
		}
		if err := writeSparsePatterns(dir, paths); err != nil {
			return err
		}
		_, err := inside.Output(ctx, "checkout", "--quiet", "--detach", commit.name, "--")
		return err
	})
	if err := cmp.Or(context.Cause(ctx), err); err != nil {
		return err
	}
	return os.RemoveAll(filepath.Join(dir, ".git"))
}

// hasMoreFiles reports whether a commit has more than limit files, and stops counting there. A few nested git trees can
// expand to billions of files, which a checkout would hold in memory. If git fails, the checkout will report that.
func hasMoreFiles(ctx context.Context, runner git.Runner, commit string, limit int) bool {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	command := runner.Command(ctx, "ls-tree", "-r", "-t", "--name-only", commit)
	out, err := command.StdoutPipe()
	if err != nil || command.Start() != nil {
		return false
	}
	count := 0
	for lines := bufio.NewScanner(out); count <= limit && lines.Scan(); {
		count++
	}
	stop()
	_ = command.Wait()
	return count > limit
}

// writeSparsePatterns limits the checkout to some folders, whose names may hold the characters of a glob.
func writeSparsePatterns(clone string, paths []string) error {
	escape := strings.NewReplacer("*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `)
	var patterns bytes.Buffer
	for _, folder := range paths {
		pattern := escape.Replace(path.Clean(folder))
		if pattern == "." {
			pattern = "*"
		}
		patterns.WriteString("/" + pattern + "\n")
	}
	info := filepath.Join(clone, ".git", "info")
	if err := os.MkdirAll(info, 0o777); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(info, "sparse-checkout"), patterns.Bytes(), 0o666)
}

// exceeds reports whether a folder holds more than the limits allow. It follows no link.
func exceeds(dir string, limits taskfs.Limits) bool {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil //nolint:nilerr // git may have renamed it since it was listed
		}
		limits.Entries--
		if info, err := entry.Info(); err == nil && !entry.IsDir() {
			limits.Bytes -= info.Size()
		}
		return nil
	})
	return limits.Bytes < 0 || limits.Entries < 0
}
