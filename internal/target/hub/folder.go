package hub

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gym-prepare/gym/digest"
	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/parallel"
	"github.com/gym-prepare/gym/internal/record"
)

const (
	// stagingPrefix starts with a dot, so that neither Gym nor we look for tasks there.
	stagingPrefix = ".gym-fetch-"
	// saveInterval keeps the manifest of a large dataset from being written once for each task.
	saveInterval = 2 * time.Second
)

// service is one version of a dataset in the store or the registry.
type service interface {
	// pins returns the pin of every task, with those digests of old, which may be nil, that are still valid.
	// It fails if the folder holds another dataset, or another version of it.
	pins(ctx context.Context, into *folder, old *manifest) (map[string]pin, error)
	// download fetches the tasks, and moves them into the folder.
	download(ctx context.Context, missing map[string]pin, into *folder) error
}

// folder is the folder of a dataset while it is fetched.
type folder struct {
	dir     string
	ref     reference
	options Options

	// mu guards the fields below while tasks are downloaded.
	mu       sync.Mutex
	manifest *manifest
	saved    time.Time
	// downloaded counts the tasks that have arrived, and missing those that the folder lacked at the start.
	downloaded, missing int
}

// fetch makes the folder whole. A nil service means that nothing can be fetched.
func (f *folder) fetch(ctx context.Context, from service) error {
	if err := refuseLink(f.dir); err != nil {
		return err
	}
	// A folder that is whole needs no lock, and so may be read-only.
	whole, err := f.isWhole(ctx, from)
	switch {
	case err != nil:
		return err
	case whole:
		if err := f.checkTasks(ctx); err != nil {
			return err
		}
		if from != nil {
			_ = f.manifest.save(f.dir) // only the digests of the root files can have changed, and Gym's prepare mends those too
		}
		return nil
	case from == nil:
		return fmt.Errorf("%s does not hold all of %s, and --offline fetches nothing; run `gym dataset pull %[2]s`", f.dir, f.ref)
	}

	if err := os.MkdirAll(f.dir, 0o777); err != nil {
		return record.CannotWrite(f.dir, err)
	}
	// The lock lies beside the folder, which then holds only what Gym's fetch would leave.
	lockPath := filepath.Join(filepath.Dir(f.dir), "."+filepath.Base(f.dir)+".lock")
	lock, err := record.Lock(ctx, lockPath, f.options.Log)
	if err != nil {
		return record.CannotWrite(lockPath, err)
	}
	defer lock.Close()
	f.removeLeftovers()
	return f.fetchMissing(ctx, from)
}

// isWhole reports whether the folder holds the tasks that the service lists now. If so, it keeps their manifest.
func (f *folder) isWhole(ctx context.Context, from service) (bool, error) {
	old, err := readManifest(f.dir)
	if err != nil && from == nil {
		return false, err
	}
	if !f.ref.wasFetchedAs(old) || !old.isComplete(f.dir) {
		return false, nil
	}
	f.manifest = old
	if from == nil {
		return true, nil
	}
	pins, err := from.pins(ctx, f, old)
	return maps.Equal(pins, old.Tasks), err
}

// removeLeftovers removes what a fetch that was killed had not yet put in place. The caller holds the lock.
func (f *folder) removeLeftovers() {
	entries, _ := os.ReadDir(f.dir)
	for _, entry := range entries {
		digits, partial := strings.CutPrefix(entry.Name(), "."+manifestFile)
		if strings.HasPrefix(entry.Name(), stagingPrefix) || partial && digits != "" && strings.Trim(digits, "0123456789") == "" {
			_ = os.RemoveAll(filepath.Join(f.dir, entry.Name())) // a leftover that cannot be removed does no harm
		}
	}
}

// fetchMissing downloads the missing tasks. The caller holds the lock.
func (f *folder) fetchMissing(ctx context.Context, from service) error {
	old, err := readManifest(f.dir)
	if errors.Is(err, errMalformed) && !f.ref.inStore() {
		f.options.Log(display.Sprintf("%s is not a valid manifest, and counts as absent", filepath.Join(f.dir, manifestFile)))
	} else if err != nil {
		return err
	}
	f.manifest = &manifest{Source: f.ref.source(), Ref: f.ref.String()}
	if f.manifest.Tasks, err = from.pins(ctx, f, old); err != nil {
		return err
	}
	if err := f.checkTasks(ctx); err != nil {
		return err
	}
	missing := map[string]pin{}
	for name, task := range f.manifest.Tasks {
		if task.Digest == "" {
			missing[name] = task
		}
	}
	// Saving now marks the folder as this dataset's. Until each pin has its digest, Gym and we both treat it as incomplete.
	if err := f.save(); err != nil || len(missing) == 0 {
		return err
	}
	f.missing = len(missing)
	f.options.Log(display.Sprintf("fetching %s of %s into %s", display.Count(f.missing, "task"), f.ref, f.dir))
	f.options.Progress(0, f.missing)
	err = from.download(ctx, missing, f)
	if err != nil && f.downloaded > 0 {
		err = fmt.Errorf("%w; the next run resumes after the %s that arrived", err, display.Count(f.downloaded, "task"))
	}
	return cmp.Or(ctx.Err(), err, f.save())
}

// checkTasks fails if a task in the folder was added or changed after the fetch.
// It sets the digest of each task that is there, and clears that of each missing one.
func (f *folder) checkTasks(ctx context.Context) error {
	found, err := dataset.Discover(f.dir)
	if err != nil && !errors.Is(err, dataset.ErrNoTask) {
		return err
	}
	if found != nil {
		for _, task := range found.Entries {
			if _, listed := f.manifest.Tasks[task.Path]; !listed || found.Single {
				return fmt.Errorf("%s is not a task of %s; move it out of the dataset", filepath.Join(found.Root, task.Path), f.ref)
			}
		}
	}
	names := slices.Sorted(maps.Keys(f.manifest.Tasks))
	digests := make([]string, len(names))
	err = parallel.Each(names, runtime.GOMAXPROCS(0), func(i int, name string) (err error) {
		// Offline, the names are the manifest's own.
		if err := checkTaskName(name); err != nil {
			return err
		}
		digests[i], err = checkTask(ctx, filepath.Join(f.dir, name), f.manifest.Tasks[name])
		return err
	})
	if err := cmp.Or(ctx.Err(), err); err != nil {
		return err
	}
	for i, name := range names {
		f.setDigest(name, digests[i])
	}
	return nil
}

// checkTask returns the digest of a task's folder if that is what the pin says, and "" if there is no folder.
func checkTask(ctx context.Context, dir string, task pin) (string, error) {
	if !exists(dir) {
		return "", nil
	}
	if isTask, _ := dataset.IsTask(dir); !isTask || isLink(dir) {
		return "", fmt.Errorf("%s is in the place of a task, and is not a folder with a task.toml; move it aside", dir)
	}
	files := taskfs.Open(ctx, dir)
	content := digest.HashTask(files)
	if err := content.Err(); err != nil {
		return "", fmt.Errorf("%s cannot be hashed: %w", dir, err)
	}
	packageHash := strings.TrimPrefix(task.ContentHash, "sha256:")
	// Gym's earliest manifests have a commit and no digest, and it takes their folders as they are.
	expected := cmp.Or(task.Digest, packageHash, content.Hash)
	if content.Hash != expected && (task.Digest != "" || digest.HashPackage(files).Hash != packageHash) {
		return "", fmt.Errorf("%s has been changed since it was fetched, so Gym refuses the dataset; "+
			"move it out of the dataset to have it fetched again, and make the change with an override in dataset.toml", dir)
	}
	return content.Hash, nil
}

// checkTaskName refuses the names that Gym refuses, and one that starts with a dot: Gym would never find that task, and it could be .git.
func checkTaskName(name string) error {
	if name == "" || name[0] == '.' || name == manifestFile || strings.Contains(name, "..") || strings.ContainsAny(name, "/\\\x00") {
		return fmt.Errorf("the dataset has a task called %q, which cannot be a folder's name", name)
	}
	return nil
}

func refuseLink(dir string) error {
	if isLink(dir) {
		return fmt.Errorf("%s is a symlink, and Gym fetches only into a folder; remove it, or set %s", dir, datasetsVariable)
	}
	return nil
}

// newStagingDir makes an empty folder on the dataset's file system. The caller moves it into place or removes it.
func (f *folder) newStagingDir() (string, error) {
	dir := filepath.Join(f.dir, stagingPrefix+rand.Text())
	if err := os.Mkdir(dir, 0o777); err != nil {
		return "", record.CannotWrite(f.dir, err)
	}
	return dir, nil
}

// stagedTask is a task that has been downloaded and checked, but not yet moved into place.
type stagedTask struct{ name, dir, digest string }

// hashStaged returns the task in a staged folder. Its error is worded to follow the task's name.
func hashStaged(ctx context.Context, name, dir string) (stagedTask, error) {
	if isTask, _ := dataset.IsTask(dir); !isTask {
		return stagedTask{}, errors.New("has no task.toml")
	}
	content := digest.HashTask(taskfs.Open(ctx, dir))
	if err := content.Err(); err != nil {
		return stagedTask{}, fmt.Errorf("cannot be hashed: %w", err)
	}
	return stagedTask{name: name, dir: dir, digest: content.Hash}, nil
}

// moveIn moves staged tasks into place. A later fetch can check a task from git only by its digest in the manifest,
// so for those the manifest is saved first. A package from the store can always be checked by its published hash.
func (f *folder) moveIn(ctx context.Context, tasks ...stagedTask) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, task := range tasks {
		f.setDigest(task.name, task.digest)
	}
	if !f.ref.inStore() {
		if err := f.save(); err != nil {
			return err
		}
	}
	for _, task := range tasks {
		place := filepath.Join(f.dir, task.name)
		if err := os.Rename(task.dir, place); err != nil {
			// Gym takes no lock, and may have fetched the same task meanwhile.
			if found, differs := checkTask(ctx, place, f.manifest.Tasks[task.name]); found == "" {
				f.setDigest(task.name, "")
				return cmp.Or(differs, record.CannotWrite(place, err))
			}
		}
		f.downloaded++
		f.options.Progress(f.downloaded, f.missing)
	}
	if time.Since(f.saved) < saveInterval {
		return nil
	}
	return f.save()
}

func (f *folder) setDigest(name, digest string) {
	task := f.manifest.Tasks[name]
	task.Digest = digest
	f.manifest.Tasks[name] = task
}

func (f *folder) save() error {
	err := f.manifest.save(f.dir)
	f.saved = time.Now()
	return err
}

// untilFailure is parallel.Each, but starts no further item once one has failed or ctx has ended.
func untilFailure[T any](ctx context.Context, items []T, limit int, work func(T) error) error {
	var failed atomic.Bool
	return parallel.Each(items, limit, func(_ int, item T) error {
		if failed.Load() || ctx.Err() != nil {
			return ctx.Err()
		}
		err := work(item)
		if err != nil {
			failed.Store(true)
		}
		return err
	})
}
