package sandboxtest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"time"

	"github.com/gym-prepare/gym/internal/sandbox"
)

func testCommands(f *fixture) {
	spec := f.spec(ImageRoot)
	spec.Env = []string{"FROM_SPEC=spec", "BOTH=spec", "ODD=it's \"$here\"\n* =", "EMPTY="}
	box := f.create(f.group(sandbox.GroupSpec{}), spec)

	f.expect(box, script(`echo out; echo err >&2; printf 'no line end'`), "out\nerr\nno line end")
	f.expect(box, script(`[[ -n $BASH_VERSION ]] && id -u && pwd`), "0\n/app")
	f.expect(box, script(`cat`), "")
	f.expect(box, script("# a comment\ncat <<'END'\n'$x' \\\nEND\n# and another"), `'$x' \`)
	f.expect(box, script(`echo "$FROM_IMAGE $FROM_SPEC $ODD ${EMPTY-unset}."`), "image spec it's \"$here\"\n* = .")
	f.expect(box, sandbox.Command{Script: `echo "$BOTH $FROM_IMAGE"`, Env: []string{"BOTH=a b", "FROM_IMAGE=c"}}, "a b c")
	f.expect(box, sandbox.Command{Script: "id -u", UID: new(1000)}, "1000")
	f.expect(box, sandbox.Command{Script: "id -u", UID: new(4321)}, "4321")
	f.expect(box, script(`mkdir "/tmp/it's here"`), "")
	f.expect(box, sandbox.Command{Script: "pwd", Dir: "/tmp/it's here"}, "/tmp/it's here")
	f.expectError(box, sandbox.Command{Script: "touch /tmp/ran", Dir: "/absent"}, sandbox.ErrNoDir)
	f.expect(box, script(`test ! -e /tmp/ran && test ! -e /absent`), "")

	for text, want := range map[string]int{"exit 3": 3, "absent-program": 127, "if then": 2} {
		if result := f.run(box, script(text)); result.Status != want || result.TimedOut {
			f.Errorf("%s: status %d, timed out %t; want %d", text, result.Status, result.TimedOut, want)
		}
	}

	long := f.run(box, script(`awk 'BEGIN { for (i = 1; i <= 50000; i++) print i }'`))
	output := strings.TrimSuffix(string(long.Output), "\n")
	if len(output) > sandbox.MaxOutput || len(output) < sandbox.MaxOutput/2 || !strings.HasSuffix(output, "\n49999\n50000") {
		f.Errorf("a long output came back as %d bytes that end in %q", len(output), output[max(len(output)-20, 0):])
	}

	// Each command waits for all the others, so they end only if they run at once.
	var commands sync.WaitGroup
	for n := range 4 {
		commands.Go(func() {
			text := fmt.Sprintf(`touch /tmp/n%d; until [ "$(ls /tmp/n? | wc -l)" = 4 ]; do sleep 0.05; done; echo %[1]d`, n)
			result, err := Run(f.Context(), box, sandbox.Command{Script: text, Timeout: time.Minute})
			if err != nil || strings.TrimSpace(string(result.Output)) != fmt.Sprint(n) {
				f.Errorf("command %d of several: %q, %v", n, result.Output, err)
			}
		})
	}
	commands.Wait()
}

// gone is the shell condition that the process whose id is in a file has ended.
func gone(pidFile string) string {
	return fmt.Sprintf(`[ -s %[1]s ] && ! grep -qs '^State:.[RSD]' /proc/$(cat %[1]s)/status`, pidFile)
}

func testChildren(f *fixture) {
	box := f.lone(ImageRoot)
	f.expect(box, script(`sleep 600 & echo $! >/tmp/child`), "")
	f.await(box, gone("/tmp/child"))

	// Each survivor answers only once the command that started it has ended.
	const survivor = `touch /tmp/%[1]s-up; until [ -e /tmp/go ]; do sleep 0.05; done; echo more; sleep 0.2; echo more; touch /tmp/%[1]s`
	kept := "(" + fmt.Sprintf(survivor, "kept") + ") & echo started"
	f.expect(box, sandbox.Command{Script: kept, KeepChildren: true}, "started")
	daemon := "setsid sh -c '" + fmt.Sprintf(survivor, "daemon") + "' >/dev/null 2>&1 &\n" +
		"until [ -e /tmp/daemon-up ]; do sleep 0.05; done"
	f.expect(box, script(daemon), "")
	f.expect(box, script("touch /tmp/go"), "")
	f.await(box, "[ -e /tmp/kept ] && [ -e /tmp/daemon ]")

	result := f.run(box, sandbox.Command{Script: `echo "$PWD $WORD"; exit 5`, Dir: "/tmp", Env: []string{"WORD=a b"}, KeepChildren: true})
	if result.Status != 5 || strings.TrimSpace(string(result.Output)) != "/tmp a b" {
		f.Errorf("a command that keeps its children: status %d, output %q", result.Status, result.Output)
	}
	f.expect(box, sandbox.Command{Script: "id -u", UID: new(0), KeepChildren: true}, "0")
}

func testTimeouts(f *fixture) {
	box := f.lone(ImageRoot)
	for _, keep := range []bool{false, true} {
		text := `trap '' TERM; echo $$ >/tmp/parent; sleep 600 & echo $! >/tmp/child; echo begun; wait`
		result := f.run(box, sandbox.Command{Script: text, Timeout: 2 * time.Second, KeepChildren: keep})
		if !result.TimedOut || result.Status == 0 || !strings.Contains(string(result.Output), "begun") {
			f.Errorf("keeping children %t: status %d, timed out %t, output %q", keep, result.Status, result.TimedOut, result.Output)
		}
		f.await(box, gone("/tmp/parent")+" && "+gone("/tmp/child"))
	}

	// A command outlives the contexts of its Start and of a Wait.
	ctx, cancel := context.WithCancel(f.Context())
	process, err := box.Start(ctx, script("until [ -e /tmp/go ]; do sleep 0.05; done; exit 7"))
	cancel()
	must(f, err)
	if _, err := process.Wait(ctx); !errors.Is(err, context.Canceled) {
		f.Errorf("a cancelled wait gave %v", err)
	}
	f.expect(box, script("touch /tmp/go"), "")
	if result, err := process.Wait(f.Context()); err != nil || result.Status != 7 {
		f.Errorf("the second wait gave status %d, %v", result.Status, err)
	}
}

func testNonRootImage(f *fixture) {
	box := f.lone(ImageNonRoot)
	f.expect(box, script("id -u"), "1000")
	f.expect(box, sandbox.Command{Script: "id -u", UID: new(1000)}, "1000")
	f.expectError(box, sandbox.Command{Script: "true", UID: new(0)}, sandbox.ErrUserRefused)
	f.expectError(box, sandbox.Command{Script: "true", UID: new(4321)}, sandbox.ErrUserRefused)

	// Transfers have the rights of the image's user, and no more.
	f.upload(box, "/tmp/new/file", 0o600, []byte("mine"))
	f.expect(box, script("stat -c %u /tmp/new/file && cat /tmp/new/file && rm -r /tmp/new"), "1000\nmine")
	if err := box.Upload(f.Context(), "/etc/planted", 0o644, strings.NewReader("x"), 1); !errors.Is(err, fs.ErrPermission) {
		f.Errorf("an upload to where the image's user cannot write gave %v", err)
	}
}

func testImageWithoutBash(f *fixture) {
	box := f.lone(ImageNoBash)
	f.expect(box, script(`echo "${BASH_VERSION-none}"`), "none")
	f.expect(box, script(`sleep 600 & echo $! >/tmp/child`), "")
	f.await(box, gone("/tmp/child"))
	result := f.run(box, sandbox.Command{Script: "echo $$ >/tmp/parent; sleep 600", Timeout: 2 * time.Second})
	if !result.TimedOut {
		f.Errorf("status %d, and no timeout", result.Status)
	}
	f.await(box, gone("/tmp/parent"))
	f.upload(box, "/tmp/file", 0o644, []byte("text"))
	f.expectFile(box, "/tmp/file", []byte("text"))
}
