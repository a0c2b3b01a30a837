package build

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
)

// This file keeps a build by buildah or podman from this machine and its private networks.
//
// The whole builder runs in a network namespace behind the fence, and not only its RUN lines.
// So the fence also holds for what ADD downloads, for RUN --network=host, and for a base image's triggers.

// confinement is what a machine can do for a build that is not trusted.
type confinement struct {
	// enter is the command that runs a program in a new network namespace, or nil if none can be made here.
	enter []string
	// slirp is the slirp4netns program, or empty if a build gets no route out.
	slirp string
	// noContainer is set if a RUN line cannot be isolated at all.
	noContainer bool
}

func (c confinement) inNamespace() bool { return c.enter != nil }

// notice says, before the first build, what builds may do.
func (c confinement) notice(tool string) string {
	switch {
	case c.noContainer:
		return tool + " cannot isolate a build on this machine, so nothing with a RUN line is built; " + fixTrust
	case c.slirp != "":
		return "builds reach public addresses only, and use no proxy; " + fixTrust
	case c.inNamespace():
		return "builds have no route out, since slirp4netns is absent or does not work; install it, or " + fixTrust
	}
	return noRouteNotice(tool)
}

func noRouteNotice(tool string) string {
	return "builds have no route out, since " + tool + " cannot be kept from this machine's networks; " + fixTrust
}

// hostsMark is a name that only the new namespace's /etc/hosts has, by which a RUN line can tell that it runs there.
const hostsMark = "gym-build"

// signaturePolicy accepts images from registries, and the cached layers in the builder's own store.
// So it refuses a base image from a file, an engine or another store on this machine.
func signaturePolicy(graphRoot string) string {
	const accept = `[{"type": "insecureAcceptAnything"}]`
	ownStore, _ := json.Marshal("[" + graphRoot + "]") // encoding a string cannot fail
	return fmt.Sprintf(`{"default": [{"type": "reject"}], "transports": {"docker": {"": %s}, "containers-storage": {%s: %[1]s}}}`, accept, ownStore)
}

// wrap returns a command that runs the builder's command behind the fence. program is the start of command.
func (c *containers) wrap(w *work, program, command []string) ([]string, error) {
	policy, err := w.writeFile("policy.json", signaturePolicy(c.graphRoot()))
	if err != nil {
		return nil, err
	}
	var userNamespace []string
	if os.Geteuid() != 0 {
		userNamespace = append(slices.Clip(program), "unshare", "--")
	}
	flags := []string{
		"--network=host", // which is the new namespace's
		"--cap-drop=NET_ADMIN,NET_RAW", "--pull=missing", "--signature-policy=" + policy,
	}
	return slices.Concat(userNamespace, c.confinement.enter, []string{w.scratch, c.confinement.slirp}, program[:1],
		[]string{"--default-mounts-file=" + os.DevNull}, command[1:], flags), nil
}

// confine sets the best confinement that works on this machine. It tries each by building a Dockerfile of our own.
func (c *containers) confine(ctx context.Context, r *Runner) {
	if r.Self != "" && runtime.GOOS == "linux" {
		for _, slirp := range slices.Compact([]string{r.Env.LookPath("slirp4netns"), ""}) {
			c.confinement = confinement{enter: []string{r.Self, FencedCommand}, slirp: slirp}
			if c.runsFenced(ctx, r) {
				return
			}
		}
	}
	// podman may be the client of a virtual machine, which isolates a build and cannot share our namespace.
	c.confinement = confinement{noContainer: c.tool == buildah}
}

// runsFenced reports whether a RUN line runs in a container inside the new namespace. It needs
// no image, as it borrows this machine's own programs.
func (c *containers) runsFenced(ctx context.Context, r *Runner) bool {
	w := &work{Build: &Build{}, env: maps.Clone(r.Env)}
	defer w.close()
	delete(w.env, "BUILDAH_ISOLATION")
	if w.makeScratch() != nil {
		return false
	}
	dockerfile, err := w.writeFile("Dockerfile", "FROM scratch\nRUN /bin/grep -q "+hostsMark+" /etc/hosts\n")
	if err != nil {
		return false
	}
	program, err := c.configure(w)
	if err != nil {
		return false
	}
	command := slices.Concat(program, c.buildCommand(), []string{"--layers=false", "--iidfile=" + w.scratch + "/id"})
	for _, path := range []string{"/bin", "/lib", "/lib64", "/usr", "/etc/hosts"} {
		if _, err := os.Stat(path); err == nil {
			command = append(command, "--volume="+path+":"+path+":ro")
		}
	}
	if command, err = c.wrap(w, program, command); err != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	works := w.succeeds(ctx, append(command, "--file="+dockerfile, w.scratch))
	if id, err := os.ReadFile(w.scratch + "/id"); err == nil {
		w.succeeds(ctx, append(program, "rmi", string(id)))
	}
	return works
}
