package trial

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/parallel"
	"github.com/gym-prepare/gym/internal/sandbox"
)

const (
	// teardownTimeout is what Gym allows for deleting a group.
	teardownTimeout = 3 * time.Minute
	// createTimeout ends the wait for an engine or a pull that has stalled. It is well above
	// Gym's limit for a start, since a laptop may have to fetch a large image over a slow line.
	createTimeout = time.Hour
	// sandboxesAtOnce bounds the calls that one episode makes at a time.
	sandboxesAtOnce = 8
)

// group is sandboxes that start and end together: the agent's and its sidecars, or a separate verifier's alone.
type group struct {
	*session
	provided sandbox.Group
	// services holds the services created so far, each after its dependencies.
	services []*service
	// fromSnapshot is set if main did not run its RUN lines itself.
	fromSnapshot bool
}

func newGroup(ctx context.Context, s *session, spec sandbox.GroupSpec) (*group, error) {
	spec.Task = s.ep.TaskID
	provided, err := s.options.Provider.NewGroup(ctx, spec)
	if err != nil {
		return nil, err
	}
	return &group{session: s, provided: provided}, nil
}

// service returns the one of that name, or nil.
func (g *group) service(name string) *service {
	for _, s := range g.services {
		if s.def.Name == name {
			return s
		}
	}
	return nil
}

func (g *group) spec(def *episode.Sandbox) sandbox.Spec { return specOf(g.ep, def, g.options.CPUs) }

// longDigest matches a digest, of which a few digits tell enough.
var longDigest = lazyregexp.New(`(sha256:[0-9a-f]{12})[0-9a-f]+`)

// create makes a sandbox in which nothing of the task runs yet.
func (g *group) create(ctx context.Context, def *episode.Sandbox, spec sandbox.Spec) (*service, error) {
	g.log.announce("creating %s from %s", label(def), longDigest.ReplaceAllString(def.Image.Reference.String(), "$1"))
	ctx, cancel := context.WithTimeoutCause(ctx, createTimeout, fmt.Errorf("it was not there after %s", seconds(createTimeout)))
	defer cancel()
	spec.Lifetime = g.lifetime
	created, err := g.provided.Create(ctx, spec)
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, fmt.Errorf("creating %s: %w", label(def), context.Cause(ctx))
	case errors.Is(err, sandbox.ErrOutOfMemory):
		return nil, outOfMemory(def)
	case errors.Is(err, sandbox.ErrBadSpec):
		return nil, faultIn(def, def.Image.Reference.Pos, "%s cannot be created", label(def)).
			quoting(lastLines(g.log.clean.text(err.Error(), false))).
			withFix("correct what the provider names")
	case errors.Is(err, sandbox.ErrCannotStart):
		const message = "the image of %s cannot run %s, with which Gym keeps a sandbox alive"
		return nil, faultIn(def, def.Image.Reference.Pos, message, label(def), spec.Entrypoint[0]).
			quoting(lastLines(g.log.clean.text(err.Error(), false))).
			withFix("start from an image that has /bin/sh, sleep and tail")
	case err != nil:
		return nil, fmt.Errorf("creating %s: %w", label(def), err)
	}
	b := &box{conn: newConn(created, def, g.log), userNames: map[string]string{}}
	b.restricted = spec.Egress != nil
	inGroup := g.ep.Grouped && slices.Contains(g.ep.Sandboxes, def)
	return &service{box: b, inGroup: inGroup, readyTimeout: g.options.ReadyTimeout}, nil
}

// require queues a check for the programs that Gym runs in a sandbox: if early, those that it needs
// before it launches the sandbox's process, and otherwise the rest.
func (g *group) require(b *box, early bool) {
	var imageUser string
	if config := b.def.Image.Config; config != nil {
		imageUser = config.User
	}
	var names []string
	for _, program := range g.ep.Programs(b.def, imageUser, g.options.Python) {
		if program.Early == early && !program.Optional {
			names = append(names, program.Name)
		}
	}
	if len(names) > 0 {
		b.require(names...)
	}
}

// createLone creates main for a task without a Compose file, and brings it to the end of its RUN lines.
// If known is not nil, it starts from a snapshot there, or takes one for the episodes that follow.
func (g *group) createLone(ctx context.Context, known *snapshots) error {
	def := g.ep.Main()
	spec := g.spec(def)
	var shared *snapshot
	var first bool
	if known != nil && len(g.ep.RunLines) > 0 {
		shared, first = known.claim(keyOfReplay(g.ep, spec), g.ep.TaskID)
	}
	if first {
		defer shared.publish("")
	} else if shared != nil {
		select {
		case <-shared.ready:
		case <-ctx.Done():
			return ctx.Err()
		}
		g.fromSnapshot = shared.image != ""
	}
	if g.fromSnapshot {
		spec.Image = shared.image
		spec.PullPolicy = "never"
	}
	main, err := g.create(ctx, def, spec)
	if err != nil {
		return err
	}
	g.services = []*service{main}
	snapshotter, canSnapshot := main.Sandbox.(sandbox.Snapshotter)
	switch {
	case g.fromSnapshot:
		g.log.announce("starting from what the same RUN lines made earlier in this run")
		return nil
	case first && canSnapshot:
		return shared.take(ctx, main.box, g.ep, snapshotter)
	case first:
		shared.publish("")
	}
	return replay(ctx, main.box, g.ep)
}

// createServices makes a Compose group's volumes and sandboxes.
func (g *group) createServices(ctx context.Context) error {
	order := dependencyOrder(g.ep)
	for _, def := range order {
		if err := g.fillVolumes(ctx, def); err != nil {
			return err
		}
	}
	// Gym creates them in turn. Nothing of the task runs in them yet, so the order cannot matter.
	created := make([]*service, len(order))
	err := parallel.Each(order, sandboxesAtOnce, func(i int, def *episode.Sandbox) (err error) {
		created[i], err = g.create(ctx, def, g.spec(def))
		return err
	})
	if err == nil {
		g.services = created
	}
	return err
}

// fillVolumes copies into each of a service's volumes that is still empty what its image has at the mount's
// target. It uses a throwaway sandbox, since in the service's own the volumes hide what is to be copied.
func (g *group) fillVolumes(ctx context.Context, def *episode.Sandbox) error {
	mounts := slices.DeleteFunc(slices.Clone(def.Mounts), func(m episode.Mount) bool { return !m.IsFilled() })
	if len(mounts) == 0 {
		return nil
	}
	g.log.announce("filling the volumes of %s from its image", label(def))
	place := func(mount episode.Mount) string { return "/.gym-volumes/" + mount.Volume.Value }
	spec := g.spec(def)
	spec.Mounts = nil
	for _, mount := range mounts {
		aside := sandbox.Mount{Volume: mount.Volume.Value, Target: place(mount)}
		if !slices.Contains(spec.Mounts, aside) {
			spec.Mounts = append(spec.Mounts, aside)
		}
	}
	filler, err := g.create(ctx, def, spec)
	if err != nil {
		return err
	}
	filler.require("ls", "cp")
	if dir := def.Workdir; dir.Pos.File != nil {
		filler.queue(setup{
			script: "cd -- " + quote(dir.Value),
			what:   fmt.Sprintf("fill a volume from the working_dir %s, which the image lacks,", dir),
			pos:    dir.Pos,
			fix:    "make that folder in the image, or mount each named volume with nocopy",
		})
	}
	for _, mount := range mounts {
		filler.queue(setup{
			script: fmt.Sprintf(inTurn(
				`[ -z "$(ls -A %[2]s)" ] && [ -e %[1]s ] || exit 0`,
				`[ -d %[1]s ] || { echo the image has a file there; exit 1; }`,
				`cp -a %[1]s/. %[2]s/`,
			), quote(mount.Target.Value), quote(place(mount))),
			what:      fmt.Sprintf("fill the volume %q from %s", mount.Volume, mount.Target),
			pos:       mount.Target.Pos,
			fix:       "mount the volume on a folder",
			needsRoot: true,
		})
	}
	err = filler.flush(ctx)
	if f, ok := errors.AsType[*fault](err); ok && filler.rootRefused {
		f.fix = "mount the volume with nocopy, or use an image whose USER is root"
	}
	if err != nil {
		return err
	}
	return filler.Delete(ctx)
}

// startServices takes the created sandboxes of a Compose group to where all are launched and healthy.
func (g *group) startServices(ctx context.Context) error {
	for _, s := range g.services {
		if err := g.prepare(ctx, s.box); err != nil {
			return err
		}
	}
	if err := g.writeNames(ctx); err != nil {
		return err
	}
	return withinReadyTimeout(ctx, g.options.ReadyTimeout, func(ctx context.Context) error {
		for _, s := range g.services {
			if err := g.launch(ctx, s); err != nil {
				return err
			}
		}
		for _, s := range g.services {
			if err := s.awaitHealthy(ctx); err != nil {
				return err
			}
		}
		return nil
	})
}

// prepare sets up a service's sandbox, up to the point where names are written.
func (g *group) prepare(ctx context.Context, b *box) error {
	replays := b.def == g.ep.Main() && len(g.ep.RunLines) > 0
	if !replays {
		g.require(b, true)
	}
	if dir := b.def.Workdir; dir.Value != "" {
		b.queue(makeDir(dir, "working directory"))
	}
	if replays {
		if err := replay(ctx, b, g.ep); err != nil {
			return err
		}
		g.require(b, true)
	}
	b.makeTempDir()
	if b.def.ShmBytes > 0 {
		b.queue(checkShm(b.def.ShmBytes))
	}
	for _, link := range b.def.LogLinks {
		b.queue(linkLogs(link))
	}
	for _, upload := range b.def.Uploads {
		if err := uploadBind(ctx, b, g.folder, upload); err != nil {
			return err
		}
	}
	// What is done to a volume must be done before the next service touches it.
	if len(b.def.Mounts) > 0 {
		return b.flush(ctx)
	}
	return nil
}

// writeNames lets the services find each other, through /etc/hosts or through addresses in their URLs.
func (g *group) writeNames(ctx context.Context) error {
	err := parallel.Each(g.services, sandboxesAtOnce, func(_ int, s *service) (err error) {
		s.address, err = s.Address(ctx)
		return err
	})
	if err != nil {
		return err
	}
	addresses := map[string]string{}
	for _, s := range g.services {
		addresses[s.def.Name] = s.address
	}
	return parallel.Each(g.services, sandboxesAtOnce, func(_ int, s *service) error {
		def := s.def
		for _, url := range def.ResolvedURLs {
			if written, isSet := episode.Lookup(def.Env, url.Variable); isSet && addresses[url.Service] != "" {
				s.urls = append(s.urls, variable(url.Variable, withHost(written.Value.Value, addresses[url.Service])))
			}
		}
		if !def.NonRoot {
			s.queue(writeHosts(def, addresses))
		}
		// If nothing runs in main before it is seeded, its set-up can wait for that of the seed.
		if def == g.ep.Main() && onlySleeps(def.Process) && len(def.Hooks) == 0 && def.HealthCheck == nil && def.RelayTo.Value == "" {
			return nil
		}
		return s.flush(ctx)
	})
}

// withHost replaces the host of a URL, and leaves every other byte as it was written.
func withHost(url, address string) string {
	scheme, rest, _ := strings.Cut(url, "://")
	authority := rest
	if end := strings.IndexAny(rest, "/?#"); end >= 0 {
		authority = rest[:end]
	}
	start := strings.LastIndexByte(authority, '@') + 1
	host, _, _ := strings.Cut(authority[start:], ":")
	if strings.Contains(address, ":") {
		address = "[" + address + "]"
	}
	return scheme + "://" + rest[:start] + address + rest[start+len(host):]
}

// launch starts a service once those that it depends on are ready.
func (g *group) launch(ctx context.Context, s *service) error {
	for _, dependency := range s.def.DependsOn {
		var err error
		switch other := g.service(dependency.Service); {
		case other == nil:
		case dependency.Condition == episode.Healthy:
			err = other.awaitHealthy(ctx)
		case dependency.Condition == episode.Completed:
			err = other.awaitCompletion(ctx, dependency)
		default:
			err = other.awaitHeadStart(ctx)
		}
		if err != nil {
			return err
		}
	}
	if peer := g.service(s.def.RelayTo.Value); peer != nil {
		if err := s.relayTo(ctx, peer, g.options.Python); err != nil {
			return err
		}
	}
	if err := s.launch(ctx); err != nil {
		return err
	}
	return s.runHooks(ctx)
}

// sidecars returns the services other than main whose process was launched.
func (g *group) sidecars() []*service {
	return slices.DeleteFunc(slices.Clone(g.services), func(s *service) bool {
		return !s.inGroup || s.def.Name == episode.Main || s.process == nil
	})
}

// exits returns the sidecars that have failed while nothing waited for them.
func (g *group) exits() []Exit {
	var exits []Exit
	for _, s := range g.sidecars() {
		if p := s.process; p.hasEnded() && p.err == nil && p.result.failed() {
			exits = append(exits, Exit{Service: s.def.Name, Status: p.result.status, Output: p.result.quoted})
		}
	}
	return exits
}

// findLostSidecar returns an error if a launched sidecar's sandbox takes no more commands. It sends each a
// command, since on a cluster a long-running process is polled too seldom for the loss to have shown yet.
func (g *group) findLostSidecar(ctx context.Context) error {
	return parallel.Each(g.sidecars(), sandboxesAtOnce, func(_ int, s *service) error {
		if _, err := s.exec(ctx, sandbox.Command{Script: ":", Timeout: time.Minute}); err != nil {
			return fmt.Errorf("the sandbox of %s was lost: %w", s.label(), err)
		}
		return nil
	})
}

// collectEvidence keeps the logs of services that are about to be deleted. With diagnose, it also asks
// the provider what may have caused a failure in each.
func (g *group) collectEvidence(ctx context.Context, services []*service, diagnose bool) {
	ctx, cancel := context.WithTimeout(ctx, teardownTimeout)
	defer cancel()
	for _, s := range services {
		if diagnoser, ok := s.Sandbox.(sandbox.Diagnoser); ok && diagnose && ctx.Err() == nil {
			g.log.symptoms.diagnosed(s.def, diagnoser.Diagnose(ctx))
		}
		if ctx.Err() == nil {
			s.keepLog(ctx)
		}
	}
}

// stopMain deletes main, so that nothing that the agent left running can touch what the sidecars hand over.
func (g *group) stopMain(ctx context.Context) error {
	main := g.service(episode.Main)
	g.collectEvidence(ctx, []*service{main}, true)
	main.stopWatching()
	g.services = slices.DeleteFunc(g.services, func(s *service) bool { return s == main })
	return main.Delete(ctx)
}

// stop deletes the group, even if ctx has ended.
func (g *group) stop(ctx context.Context, diagnose bool) {
	g.collectEvidence(ctx, g.services, diagnose)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), teardownTimeout)
	defer cancel()
	// The provider tries again when it is closed, and says then what is left.
	_ = g.provided.Close(ctx)
	for _, s := range g.services {
		s.stopWatching()
	}
}
