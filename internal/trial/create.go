package trial

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/sandbox"
)

// What keeps a sandbox alive, in a group and alone.
var (
	serviceKeepAlive = []string{"/bin/sh", "-c", "while :; do sleep 3600; done"}
	loneKeepAlive    = []string{"tail", "-f", "/dev/null"}
)

// cpuHints are the variables through which Gym tells programs how many CPUs they have.
var cpuHints = []string{
	"OMP_THREAD_LIMIT", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMEXPR_NUM_THREADS",
	"BLIS_NUM_THREADS", "NUMBA_NUM_THREADS", "RAYON_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "PYTHON_CPU_COUNT",
	"LOKY_MAX_CPU_COUNT", "POLARS_MAX_THREADS", "PYTEST_XDIST_AUTO_NUM_WORKERS", "DJANGO_TEST_PROCESSES",
	"GOMAXPROCS", "CARGO_BUILD_JOBS", "RUST_TEST_THREADS", "UV_THREADPOOL_SIZE", "CMAKE_BUILD_PARALLEL_LEVEL",
}

// createAll makes the group, its volumes and its sandboxes. No service runs yet.
func (p *play) createAll(ctx context.Context) error {
	group, err := p.provider.NewGroup(ctx, sandbox.GroupSpec{Task: p.ep.TaskID, Volumes: volumeNames(p.ep), Peers: p.ep.Grouped})
	if err != nil {
		return err
	}
	p.group = group
	p.boxes = map[string]*box{}
	if !p.ep.Grouped {
		return p.createLone(ctx)
	}
	if err := p.fillVolumes(ctx); err != nil {
		return err
	}
	// Gym creates them in turn. Nothing of the task runs in them yet, so the order cannot matter.
	created := make([]*box, len(p.order))
	err = forEach(p.order, func(i int, def *episode.Sandbox) error {
		var err error
		created[i], err = p.create(ctx, p.group, def, p.spec(def, serviceKeepAlive))
		return err
	})
	if err != nil {
		return err
	}
	for _, b := range created {
		p.boxes[b.def.Name] = b
	}
	return nil
}

// createTimeout ends the wait for an engine or a pull that has stalled. It is well above
// Gym's limit for a start, since a laptop may have to fetch a large image over a slow line.
const createTimeout = time.Hour

// longDigest matches a digest, of which a few digits tell enough.
var longDigest = regexp.MustCompile(`(sha256:[0-9a-f]{12})[0-9a-f]+`)

func (p *play) create(ctx context.Context, group sandbox.Group, def *episode.Sandbox, spec sandbox.Spec) (*box, error) {
	p.announce("creating %s from %s", label(def), longDigest.ReplaceAllString(def.Image.Reference.String(), "$1"))
	ctx, cancel := context.WithTimeout(ctx, createTimeout)
	defer cancel()
	created, err := group.Create(ctx, spec)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return nil, fmt.Errorf("creating %s: it was not there after %s", label(def), seconds(createTimeout))
	}
	if errors.Is(err, sandbox.ErrCannotStart) {
		pos := def.Image.Reference.Pos
		if pos.File == nil {
			pos = def.Pos
		}
		f := newFault(pos, "the image of %s cannot run %s, with which Gym keeps a sandbox alive", label(def), spec.Entrypoint[0]).
			quoting(lastLines(p.clean.text(err.Error(), false))).
			withFix("start from an image that has /bin/sh, sleep and tail")
		f.service = def.Name
		return nil, f
	}
	if err != nil {
		return nil, fmt.Errorf("creating %s: %w", label(def), err)
	}
	return newBox(created, def, p.clean), nil
}

func (p *play) spec(def *episode.Sandbox, keepAlive []string) sandbox.Spec {
	spec := sandbox.Spec{
		Role:       def.Name,
		Block:      def.Block,
		Image:      def.Image.Reference.Value,
		PullPolicy: def.PullPolicy,
		Entrypoint: keepAlive,
		Labels:     def.Labels,
		CPUs:       def.Size.CPUs.Value,
		MemoryMB:   memoryMB(def),
		StorageMB:  int64(def.Size.StorageMB.Value),
		GPUs:       int(def.Size.GPUs.Value),
		GPUTypes:   def.Size.GPUTypes,
		ShmBytes:   def.ShmBytes,
		Lifetime:   p.lifetime(),
	}
	if spec.CPUs <= 0 {
		spec.CPUs = episode.DefaultCPUs
	}
	if def.Image.Local {
		spec.PullPolicy = "never"
	}
	isSidecar := def.Name != episode.Main && p.ep.Sandbox(def.Name) == def
	if isSidecar {
		spec.Env = assignments(def.Env)
	} else {
		spec.Env = assignments(hintsFor(def), def.Env)
	}
	for _, capability := range def.Capabilities {
		spec.Capabilities = append(spec.Capabilities, capability.Value)
	}
	for _, mount := range def.Mounts {
		spec.Mounts = append(spec.Mounts, sandbox.Mount{
			Volume: mount.Volume.Value, External: mount.External, Target: mount.Target.Value, ReadOnly: mount.ReadOnly,
		})
	}
	return spec
}

func memoryMB(def *episode.Sandbox) int64 {
	if def.Size.MemoryMB.Value <= 0 {
		return episode.DefaultMemoryMB
	}
	return int64(math.Ceil(def.Size.MemoryMB.Value))
}

// hintsFor returns the CPU hints of a sandbox that has a limit, less those that its image is known to set.
func hintsFor(def *episode.Sandbox) []episode.Variable {
	if def.Size.CPUs.Value <= 0 {
		return nil
	}
	count := strconv.Itoa(max(int(def.Size.CPUs.Value), 1))
	var hints []episode.Variable
	for _, name := range cpuHints {
		if _, set := imageVariable(def, name); !set {
			hints = append(hints, variable(name, count))
		}
	}
	return hints
}

func imageVariable(def *episode.Sandbox, name string) (string, bool) {
	if def.Image.Config == nil {
		return "", false
	}
	for _, entry := range slices.Backward(def.Image.Config.Env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value, true
		}
	}
	return "", false
}

// lifetime is the longest that the episode can take.
func (p *play) lifetime() time.Duration {
	const slack = 5 * time.Minute
	total := p.options.ReadyTimeout + p.ep.RunTimeout + p.extraLifetime + slack
	for _, step := range p.ep.Steps {
		total += step.AgentTimeout + step.Verifier.Timeout
		if step.Setup != "" {
			total += step.AgentTimeout
		}
		for _, hook := range step.Verifier.Collect {
			total += hook.Timeout
		}
	}
	return total
}

// prepare sets up a service's sandbox, up to the point where names are written.
func (p *play) prepare(ctx context.Context, b *box) error {
	if dir := b.def.Workdir; dir.Value != "" {
		b.queue(chore{
			script: "mkdir -p -- " + quote(dir.Value),
			what:   "make the working directory " + dir.String(),
			pos:    dir.Pos,
			fix:    "name a directory that can be made",
		})
	}
	if b.def.ShmBytes > 0 {
		checkShm(b)
	}
	if b.def.Name == episode.Main {
		if err := p.replay(ctx, b); err != nil {
			return err
		}
	}
	linkLogs(b)
	for _, upload := range b.def.Uploads {
		if err := p.uploadBind(ctx, b, upload); err != nil {
			return err
		}
	}
	// What is done to a volume must be done before the next service touches it.
	if len(b.def.Mounts) > 0 {
		return b.flush(ctx)
	}
	return nil
}

// checkShm makes sure that the provider has honoured shm_size, which on a cluster takes a policy for our label.
func checkShm(b *box) {
	b.require("stat")
	b.queue(chore{
		script: fmt.Sprintf(inTurn(
			`set -- $(stat -f -c '%%S %%b' /dev/shm)`,
			`[ "$2" = $(((%d + $1 - 1) / $1)) ] || { echo "/dev/shm has $(($1 * $2)) bytes"; exit 1; }`,
		), b.def.ShmBytes),
		what:       "get the shm_size that is asked for",
		ofProvider: true,
	})
}

func linkLogs(b *box) {
	if len(b.def.LogLinks) > 0 {
		b.require(logLinkNeeds...)
	}
	for _, link := range b.def.LogLinks {
		source := quote(link.Source.Value)
		script := allOf("mkdir -p "+source, "{ chmod 777 "+source+" || [ -w "+source+" ]; }")
		if clean := path.Clean(link.Target.Value); clean != link.Source.Value {
			target := quote(clean)
			script = allOf(script,
				"mkdir -p "+quote(path.Dir(clean)),
				fmt.Sprintf("if [ -d %[1]s ] && [ ! -L %[1]s ]; then rmdir %[1]s; else rm -f %[1]s; fi", target),
				"ln -s "+source+" "+target)
		}
		b.queue(chore{
			script: script,
			what:   fmt.Sprintf("put %s at %s", link.Source, link.Target),
			pos:    link.Target.Pos,
			fix:    "mount it where the image has nothing, or an empty folder",
		})
	}
}

// uploadBind copies a bind of the task's own files, one file at a time, over what the image has there.
func (p *play) uploadBind(ctx context.Context, b *box, upload episode.Upload) error {
	p.announce("uploading %s to %s", upload.Source, b.label())
	target := path.Clean(upload.Target.Value)
	entries := []taskfs.Transferable{{Path: upload.Source.Value, Kind: p.folder.Kind(upload.Source.Value)}}
	if entries[0].Kind == taskfs.Dir {
		below, err := p.folder.Transferables(upload.Source.Value)
		if err != nil {
			return err
		}
		entries = append(entries, below...)
	}
	commands := []string{"mkdir -p " + quote(path.Dir(target))}
	for _, entry := range entries {
		at := quote(path.Join(target, entry.Name))
		if entry.Kind == taskfs.Dir {
			commands = append(commands, fmt.Sprintf("mkdir -p %[1]s && { chmod a+rX %[1]s || [ -w %[1]s ]; } || exit", at))
		} else {
			commands = append(commands, fmt.Sprintf(`[ ! -d %[1]s ] || { echo %[1]s is a folder; exit 1; }`, at))
		}
	}
	b.queue(chore{
		script: inTurn(commands...),
		what:   fmt.Sprintf("copy %s to %s", upload.Source, upload.Target),
		pos:    upload.Target.Pos,
		fix:    "bind a file onto a file, and a folder onto a folder",
	})
	if err := b.flush(ctx); err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Kind != taskfs.File {
			continue
		}
		err := p.folder.Transfer(entry.Path, func(content io.Reader, size int64) error {
			return b.upload(ctx, path.Join(target, entry.Name), 0o755, content, size)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
