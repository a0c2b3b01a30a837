package sandboxtest

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/gym-prepare/gym/internal/sandbox"
)

func testBadImages(f *fixture) {
	group := f.group(sandbox.GroupSpec{})
	if _, err := group.Create(f.Context(), f.spec(ImageNoShell)); !errors.Is(err, sandbox.ErrCannotStart) {
		f.Errorf("an image with no shell gave %v", err)
	}
	_, err := group.Create(f.Context(), f.spec("acme/absent:1"))
	f.expectOutage("an image that cannot be pulled", err)
}

func testPeers(f *fixture) {
	group := f.group(sandbox.GroupSpec{Peers: true})
	serving := f.spec(ImageRoot)
	serving.Role = "api"
	api := f.create(group, serving)
	main := f.create(group, f.spec(ImageRoot))
	address, err := api.Address(f.Context())
	must(f, err)
	if parsed, err := netip.ParseAddr(address); err != nil || parsed.IsLoopback() {
		f.Fatalf("the address is %q", address)
	}

	// The image's own command has not run, or the port would be taken.
	_, err = api.Start(f.Context(), script("echo mine >/tmp/index.html; httpd -f -p 8080 -h /tmp"))
	must(f, err)
	f.await(main, `[ "$(wget -qO- http://`+address+`:8080/)" = mine ]`)

	// A peer has no name until /etc/hosts gives it one.
	const lookUp = "RES_OPTIONS='timeout:1 attempts:1' getent hosts api"
	f.expect(main, script("! "+lookUp), "")
	f.expect(main, sandbox.Command{Script: "echo '" + address + " api' >>/etc/hosts", UID: new(0)}, "")
	f.expect(main, script("wget -qO- http://api:8080/"), "mine")
	must(f, group.Close(f.Context()))
}

func testDelete(f *fixture) {
	group := f.group(sandbox.GroupSpec{})
	box := f.create(group, f.spec(ImageRoot))
	process, err := box.Start(f.Context(), script("sleep 600"))
	must(f, err)
	must(f, box.Delete(f.Context()))
	must(f, box.Delete(f.Context()))

	_, err = process.Wait(f.Context())
	f.expectOutage("waiting for a command of a deleted sandbox", err)
	_, err = Run(f.Context(), box, script("true"))
	f.expectOutage("a command in a deleted sandbox", err)
	must(f, group.Close(f.Context()))
	must(f, group.Close(f.Context()))
}

// testCloseRemovesAll closes no group, and leaves the rest to the check that follows every test.
func testCloseRemovesAll(f *fixture) {
	spec := f.spec(ImageVolume)
	spec.Mounts = []sandbox.Mount{{Volume: "shared", Target: "/shared"}}
	box := f.create(f.group(sandbox.GroupSpec{Volumes: []string{"shared"}, Peers: true}), spec)
	f.expect(box, script("touch /data/file /shared/file"), "")
	_, err := box.Start(f.Context(), script("sleep 600"))
	must(f, err)
}

// testCancelledCreate interrupts at ever later points, until a sandbox gets to start.
// The check that follows every test finds what an interrupted call has left.
func testCancelledCreate(f *fixture) {
	f.lone(ImageRoot)
	for timeout := time.Millisecond; ; timeout *= 2 {
		ctx, cancel := context.WithTimeout(f.Context(), timeout)
		group, err := f.provider.NewGroup(ctx, sandbox.GroupSpec{Task: "conformance", Peers: true})
		if err == nil {
			_, err = group.Create(ctx, f.spec(ImageRoot))
		}
		interrupted := ctx.Err() != nil
		cancel()
		if err == nil {
			return
		}
		f.expectOutage("an interrupted create", err)
		if !interrupted {
			f.Fatal(err)
		}
	}
}
