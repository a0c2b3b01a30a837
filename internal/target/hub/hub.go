// Package hub turns a harbor: reference, or the name of an entry, into a folder of tasks.
//
// It fetches from Harbor's package store and from its registry of git repositories. The folder and its
// manifest.toml are what Gym's own fetch would leave, so Gym downloads nothing again. Neither service
// is trusted: a task is checked in a folder of its own, and then put in place by one rename.
package hub

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/suggest"
	"github.com/gym-prepare/gym/registry"
)

// defaultJobs keeps a link busy with small archives, and stays below the burst that public services throttle.
const defaultJobs = 16

// Options say where datasets are, and how to fetch them. Only Env is needed.
type Options struct {
	Env environ.Env
	// SearchDirs are searched for entries, before NEMO_GYM_EXTRA_ROOTS and the working directory.
	SearchDirs []string
	// Offline takes a dataset that has been fetched, and asks no service.
	Offline bool
	// Jobs is the number of downloads at once.
	Jobs int
	// Wait bounds the time that one request spends on retries. Default: a minute; negative: none.
	Wait time.Duration
	// Transport carries the requests, but not those of git. Default: one that honours the proxy variables.
	Transport http.RoundTripper
	// Log gets a few lines for the user. Progress counts the tasks that are downloaded. Any goroutine may call them.
	Log      func(message string)
	Progress func(done, total int)

	// limits bound one task, and are lower in tests.
	limits taskfs.Limits
}

func (o Options) withDefaults() Options {
	o.Jobs = cmp.Or(max(o.Jobs, 0), defaultJobs)
	o.limits = cmp.Or(o.limits, taskfs.Limits{Bytes: 4 << 30, Entries: 500_000})
	if o.Log == nil {
		o.Log = func(string) {}
	}
	if o.Progress == nil {
		o.Progress = func(int, int) {}
	}
	return o
}

// client returns an HTTP client that retries. It calls say with a message when it has to wait.
func (o Options) client(say func(string)) *registry.Client {
	client, _ := registry.NewClient(registry.Options{Jobs: o.Jobs, Wait: o.Wait, Transport: o.Transport, Waiting: say}) // only a mirror can be malformed
	return client
}

// Resolve returns the folder of a reference, which it fetches, or of an entry's name. For any other target it returns "".
func Resolve(ctx context.Context, target string, o Options) (dir string, err error) {
	if isReference(target) {
		pulled, err := Pull(ctx, target, o)
		return pulled.Dir, err
	}
	places := findPlaces(o)
	if path, _ := o.Env.ExpandHome(target); exists(path) {
		e, err := places.entryCopiedTo(ctx, resolved(path))
		if e == nil {
			return "", err
		}
		return "", e.updateCopies()
	}
	e, err := places.entry(ctx, target)
	if e == nil {
		return "", err
	}
	if err := e.checkPulled(); err != nil {
		return "", err
	}
	return e.tasksDir, e.updateCopies()
}

// Hint returns the end of a message about a target that is no path, for a user who may have meant the hub. It may be empty.
func Hint(target string, o Options) string {
	_, malformed := parseReference(referencePrefix + target)
	switch {
	case exists(target):
		return ""
	case plainName.MatchString(target):
		return "; for one of Gym's entries, run this in Gym's checkout, or name that with --search-dir" +
			suggest.Hint(target, findPlaces(o).entryNames())
	case malformed == nil && strings.Contains(target, "@"):
		return "; for a dataset of the hub, write " + referencePrefix + target
	}
	return ""
}

// Pulled describes a dataset that is complete on disk.
type Pulled struct {
	Dir string
	// Entry is the name of the entry that has the dataset as its source, or "".
	Entry string
	// Reference, Source and Digest are as in the manifest.
	Reference, Source, Digest string
	// Tasks counts all the tasks, and Downloaded those that were not there before.
	Tasks, Downloaded int
}

// Pull fetches what the folder of a reference or an entry lacks. It changes no task that is there.
func Pull(ctx context.Context, target string, o Options) (Pulled, error) {
	o = o.withDefaults()
	places := findPlaces(o)
	ref, e, err := findSource(ctx, places, target)
	if err != nil {
		return Pulled{}, err
	}
	from, ref, err := openService(ctx, places, ref, o)
	if err != nil {
		return Pulled{}, err
	}
	f := &folder{dir: filepath.Join(places.datasets, ref.folderName()), ref: ref, options: o}
	pulled := Pulled{Source: ref.source()}
	if e != nil {
		f.dir, pulled.Entry = e.tasksDir, e.name
		if err := prepareEntry(e, o); err != nil {
			return Pulled{}, err
		}
	}
	if err := f.fetch(ctx, from); err != nil {
		return Pulled{}, err
	}
	pulled.Dir, pulled.Reference = f.dir, f.manifest.Ref
	pulled.Tasks, pulled.Downloaded = len(f.manifest.Tasks), f.downloaded
	_, pulled.Digest, err = f.manifest.encode(f.dir)
	return pulled, err
}

// findSource returns the reference to fetch for a target, and the entry that has it as its source, if there is one.
func findSource(ctx context.Context, places places, target string) (reference, *entry, error) {
	if isReference(target) {
		ref, err := parseReference(target)
		if err != nil {
			return ref, nil, err
		}
		e, err := places.entryOf(ctx, ref)
		return ref, e, err
	}
	e, err := places.entry(ctx, target)
	switch {
	case err != nil:
		return reference{}, nil, err
	case e == nil:
		return reference{}, nil, fmt.Errorf("%q is neither a reference such as harbor:ORG/NAME@TAG, nor an entry under %s/ "+
			"in --search-dir, NEMO_GYM_EXTRA_ROOTS or the working directory%s", target, entriesFolder, suggest.Hint(target, places.entryNames()))
	case e.source == nil:
		return reference{}, nil, fmt.Errorf("%s has no source under [gym] in a dataset.toml, so there is nothing to pull", e.dir)
	}
	return *e.source, e, nil
}

// openService asks for the dataset's tasks, and returns the reference with its version settled. Offline, there is no service.
func openService(ctx context.Context, places places, ref reference, o Options) (service, reference, error) {
	switch {
	case o.Offline && ref.version != "":
		return nil, ref, nil
	case ref.inStore():
		from, err := openStore(ctx, ref, o)
		return from, ref, err
	}
	listed, err := findInRegistry(ctx, places.datasets, ref, o)
	if err != nil {
		return nil, ref, err
	}
	ref.version = string(listed.Version)
	if o.Offline {
		return nil, ref, nil
	}
	from, err := newRepositories(listed.Tasks, o)
	return from, ref, err
}

// prepareEntry puts an entry's root files where its tasks will land.
func prepareEntry(e *entry, o Options) error {
	if !o.Offline {
		if err := os.MkdirAll(e.tasksDir, 0o777); err != nil {
			return err
		}
	}
	return e.updateCopies()
}
