package opensandbox

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	sdk "github.com/alibaba/OpenSandbox/sdks/sandbox/go"

	"github.com/gym-prepare/gym/internal/sandbox"
)

const (
	// helperImage is the image in which Gym makes volumes, so a cluster that can run Gym's groups can pull it.
	helperImage = "alpine:3.22"
	// helperMount is where the helper has the root of the shared storage.
	helperMount   = "/shared"
	helperTimeout = 5 * time.Minute
)

// storage is a group's folder on one server's shared storage, with a folder
// inside for each volume. Only a sandbox can reach the storage, so a helper
// sandbox makes the folder, and stays to remove it.
type storage struct {
	// folder is relative to the storage's root.
	folder string

	// mu is held while the folder is made or removed.
	mu      sync.Mutex
	helper  *box
	tried   bool
	failure error
	removed bool
}

// volumes returns the mounts of a sandbox, and makes the group's volumes if it is the first to need one.
func (g *group) volumes(ctx context.Context, s *server, spec sandbox.Spec) ([]sdk.Volume, error) {
	settings := s.settings
	if len(spec.Mounts) > 0 && settings.StorageRoot == "" {
		return nil, s.fail(sandbox.ErrUnsupported, "a volume needs %s.opensandbox.shared_storage.host_path", settings.Block)
	}
	var volumes []sdk.Volume
	for i, mount := range spec.Mounts {
		source, err := g.source(ctx, s, spec, mount)
		if err != nil {
			return nil, err
		}
		volumes = append(volumes, sdk.Volume{
			Name:      "shared-" + strconv.Itoa(i),
			Host:      &sdk.Host{Path: settings.StorageRoot},
			SubPath:   source,
			MountPath: mount.Target,
			ReadOnly:  mount.ReadOnly,
		})
	}
	return volumes, nil
}

// source returns the path of a mount's folder below the storage's root.
func (g *group) source(ctx context.Context, s *server, spec sandbox.Spec, mount sandbox.Mount) (string, error) {
	if mount.External {
		source := path.Clean(s.settings.VolumeSources[mount.Volume])
		if source == "." || !fs.ValidPath(source) {
			return "", s.fail(sandbox.ErrUnsupported, "%s.volume_sources gives no path below the storage's root for the volume at %s",
				s.settings.Block, mount.Target)
		}
		return source, nil
	}
	index := slices.Index(g.spec.Volumes, mount.Volume)
	if index < 0 {
		return "", fmt.Errorf("the volume at %s is not one of the group's", mount.Target)
	}

	g.mu.Lock()
	if g.storage[s] == nil {
		g.storage[s] = &storage{folder: "compose-" + newID(), removed: g.closed}
	}
	shared := g.storage[s]
	g.mu.Unlock()
	return shared.volume(index), shared.ensure(ctx, s, g.spec, spec.Lifetime)
}

// volume returns the folder of the group's volume at that index. A volume's
// name comes from the task, so it has no part in a path on shared storage.
func (st *storage) volume(index int) string {
	return st.folder + "/volume-" + strconv.Itoa(index)
}

// ensure makes the volumes at its first call. Later calls return the same result, so that a slow failure is not repeated.
func (st *storage) ensure(ctx context.Context, s *server, group sandbox.GroupSpec, lifetime time.Duration) error {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.removed {
		return errClosed
	}
	if !st.tried {
		st.tried = true
		st.failure = st.make(ctx, s, group, lifetime)
	}
	return st.failure
}

func (st *storage) make(ctx context.Context, s *server, group sandbox.GroupSpec, lifetime time.Duration) error {
	helper, err := s.createHelper(ctx, group.Task, lifetime)
	if err != nil {
		return err
	}
	st.helper = helper
	folders := make([]string, len(group.Volumes))
	for i := range folders {
		folders[i] = st.volume(i)
	}
	return st.run(ctx, "make", "mkdir -p "+strings.Join(folders, " "))
}

func (s *server) createHelper(ctx context.Context, task string, lifetime time.Duration) (*box, error) {
	spec := sandbox.Spec{
		Role:       "volumes",
		Image:      helperImage,
		Entrypoint: []string{"/bin/sh", "-c", "while :; do sleep 3600; done"},
		Mounts:     []sandbox.Mount{{Target: helperMount}},
		Lifetime:   lifetime,
	}
	request, err := s.request(task, spec)
	if err != nil {
		return nil, err
	}
	root := sdk.Volume{Name: "shared", Host: &sdk.Host{Path: s.settings.StorageRoot}, MountPath: helperMount}
	request.Volumes = append(request.Volumes, root)
	helper, err := s.create(ctx, request, s.lifetime(spec))
	if err != nil && ctx.Err() == nil {
		// The helper's image is not the task's, so its faults say nothing about the task.
		return nil, s.fail(nil, "the sandbox that makes volumes, from %s, did not start: %v", helperImage, err)
	}
	return helper, err
}

func (st *storage) remove(ctx context.Context) error {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.removed = true
	if st.helper == nil {
		return nil
	}
	err := st.run(ctx, "remove", "rm -rf "+st.folder)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	helper := st.helper
	st.helper = nil
	if err != nil {
		helper.server.log(fmt.Sprintf("the folder %s is left on the cluster's shared storage: %v", st.folder, err))
	}
	return cmp.Or(helper.Delete(ctx), err)
}

// run runs a script in the storage's root. Verb says what it does to the volumes.
func (st *storage) run(ctx context.Context, verb, script string) error {
	result, err := st.helper.runAsRoot(ctx, "cd "+helperMount+" && "+script, helperTimeout)
	if err == nil && result.Status != 0 {
		return st.helper.server.fail(nil, "could not %s the volumes on shared storage: %s", verb, st.helper.describeFailure(result))
	}
	return err
}
