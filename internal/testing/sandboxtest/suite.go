// Package sandboxtest holds the one suite that every sandbox.Provider must
// pass, and a private engine with small images to run it on.
package sandboxtest

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/gym-prepare/gym/internal/sandbox"
)

// Suite tests a provider that can pull the images of PushImages by their names.
type Suite struct {
	// New returns a fresh provider. The suite closes it.
	New func(t *testing.T) sandbox.Provider
	// Leftovers names what the providers have left in the place where they run.
	Leftovers func() []string
	// Block is the value for Spec.Block.
	Block string
}

// Run runs the tests, one after another.
func (s Suite) Run(t *testing.T) {
	for _, test := range []struct {
		name string
		run  func(*fixture)
	}{
		{"Commands", testCommands},
		{"Children", testChildren},
		{"Timeouts", testTimeouts},
		{"Files", testFiles},
		{"NonRootImage", testNonRootImage},
		{"ImageWithoutBash", testImageWithoutBash},
		{"BadImages", testBadImages},
		{"Volumes", testVolumes},
		{"Peers", testPeers},
		{"Delete", testDelete},
		{"CloseRemovesAll", testCloseRemovesAll},
		{"CancelledCreate", testCancelledCreate},
	} {
		t.Run(test.name, func(t *testing.T) {
			f := &fixture{T: t, provider: s.New(t), block: s.Block}
			t.Cleanup(func() {
				if err := f.provider.Close(context.Background()); err != nil {
					t.Errorf("closing the provider: %v", err)
				}
				if left := s.Leftovers(); len(left) > 0 {
					t.Errorf("left behind: %q", left)
				}
			})
			test.run(f)
		})
	}
}

// fixture is one test and its provider.
type fixture struct {
	*testing.T
	provider sandbox.Provider
	block    string
}

func (f *fixture) group(spec sandbox.GroupSpec) sandbox.Group {
	f.Helper()
	spec.Task = "conformance"
	group, err := f.provider.NewGroup(f.Context(), spec)
	must(f, err)
	return group
}

func (f *fixture) spec(image string) sandbox.Spec {
	return sandbox.Spec{
		Role:       "main",
		Block:      f.block,
		Image:      image,
		Entrypoint: []string{"/bin/sh", "-c", "while :; do sleep 3600; done"},
		CPUs:       1,
		MemoryMB:   256,
		Lifetime:   10 * time.Minute,
	}
}

func (f *fixture) create(group sandbox.Group, spec sandbox.Spec) sandbox.Sandbox {
	f.Helper()
	box, err := group.Create(f.Context(), spec)
	must(f, err)
	return box
}

// lone starts a sandbox in a group of its own.
func (f *fixture) lone(image string) sandbox.Sandbox {
	f.Helper()
	return f.create(f.group(sandbox.GroupSpec{}), f.spec(image))
}

// Run starts a command and waits for it. A provider may give an error at either point.
func Run(ctx context.Context, box sandbox.Sandbox, command sandbox.Command) (sandbox.Result, error) {
	process, err := box.Start(ctx, command)
	if err != nil {
		return sandbox.Result{}, err
	}
	return process.Wait(ctx)
}

func (f *fixture) run(box sandbox.Sandbox, command sandbox.Command) sandbox.Result {
	f.Helper()
	result, err := Run(f.Context(), box, command)
	if err != nil {
		f.Fatalf("%s: %v", command.Script, err)
	}
	return result
}

// expect runs a command, which must succeed with that output, apart from a last line end.
func (f *fixture) expect(box sandbox.Sandbox, command sandbox.Command, want string) {
	f.Helper()
	result := f.run(box, command)
	if result.Status != 0 || result.TimedOut || strings.TrimSuffix(string(result.Output), "\n") != want {
		f.Errorf("%s: status %d, timed out %t, output %q; want %q", command.Script, result.Status, result.TimedOut, result.Output, want)
	}
}

func (f *fixture) expectError(box sandbox.Sandbox, command sandbox.Command, want error) {
	f.Helper()
	if _, err := Run(f.Context(), box, command); !errors.Is(err, want) {
		f.Errorf("%s: got the error %v, want %v", command.Script, err, want)
	}
}

// await waits until a shell condition holds in the sandbox.
func (f *fixture) await(box sandbox.Sandbox, condition string) {
	f.Helper()
	command := sandbox.Command{Script: "until " + condition + "; do sleep 0.05; done", Timeout: time.Minute}
	if result := f.run(box, command); result.Status != 0 || result.TimedOut {
		f.Errorf("gave up waiting until %s: %s", condition, result.Output)
	}
}

// expectOutage checks that there is an error, and that it does not blame the task.
func (f *fixture) expectOutage(what string, err error) {
	f.Helper()
	if err == nil {
		f.Errorf("%s gave no error", what)
	}
	for _, verdict := range []error{sandbox.ErrCannotStart, sandbox.ErrUserRefused, sandbox.ErrNoDir} {
		if errors.Is(err, verdict) {
			f.Errorf("%s blames the task: %v", what, err)
		}
	}
}

func script(text string) sandbox.Command { return sandbox.Command{Script: text} }
