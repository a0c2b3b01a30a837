package prepare

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/published"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
)

// applyTrustedFolders sets Trust if the target lies in one of the TrustedFolders. Tasks fetched from the hub
// are never trusted this way, since they are downloaded below the working directory, which may well be a trusted folder.
func (o *Options) applyTrustedFolders(tasks *selection) error {
	inTrusted := false
	for _, written := range o.TrustedFolders {
		folder, _ := o.Config.Env.ExpandHome(written)
		if !filepath.IsAbs(folder) {
			return fmt.Errorf("trusted-folders has %q, which would depend on the working directory; write it from / or ~", written)
		}
		// A folder that this machine lacks holds no dataset.
		if resolved, err := taskfs.Real(folder); err == nil {
			_, inside := taskfs.Rel(resolved, tasks.target.Location)
			inTrusted = inTrusted || inside
		}
	}
	if o.Trust || !inTrusted {
		return nil
	}
	var fetches published.Fetches
	o.Trust = !slices.ContainsFunc(tasks.entries, func(task dataset.Entry) bool { return fetches.Cover(tasks.target.Source(task)) })
	if !o.Trust {
		o.Log("The target holds tasks that were fetched, so trusted-folders does not apply to it.")
	}
	return nil
}

// UntrustedHostCode names the files at the dataset's root that Gym runs outside any sandbox, unless the dataset is trusted.
func (j *Job) UntrustedHostCode() []string {
	return slices.DeleteFunc([]string{"task_data.py", "missing_reward.py"}, func(name string) bool {
		return j.options.Trust || j.shared.Dataset.Folder.Kind(name) == taskfs.Missing
	})
}
