// Command demo runs the built binary on a scratch copy of the example datasets, against a registry in this process.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/gym-prepare/gym/internal/testing/testregistry"
)

// shownLines keeps the record's excerpt to about one entry.
const shownLines = 20

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: demo BINARY DATASETS")
		os.Exit(2)
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(binary, datasets string) error {
	binary, err := filepath.Abs(binary)
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "gym-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	if err := os.CopyFS(scratch, os.DirFS(datasets)); err != nil {
		return err
	}
	registry := testregistry.Start()
	defer registry.Close()
	registry.PushExamples()

	gym := runner{binary: binary, dir: scratch, registry: registry.URL()}
	err = gym.expectFailure("dataset validate demo --sandbox opensandbox --config deployment.yaml", "two tasks are broken on purpose")
	if err != nil {
		return err
	}
	for _, name := range []string{"results/harbor/validation/demo/skipped.json", "demo/compose-images.json"} {
		if err := show(scratch, name); err != nil {
			return err
		}
	}
	err = gym.expectFailure("dataset validate scoring --inspect --sandbox opensandbox --config deployment.yaml",
		"Gym would accept both tasks, but one cannot start, and the other cannot score a wrong answer")
	if err != nil {
		return err
	}
	return gym.expectFailure("dataset audit leaky --offline --strict", "the agent is given the answer, and any answer scores")
}

// runner runs the binary in a folder, with every registry mirrored to one.
type runner struct{ binary, dir, registry string }

// expectFailure shows a command that finds faults, and then what they are.
func (r runner) expectFailure(line, why string) error {
	fmt.Printf("\n$ gym %s\n", line)
	command := exec.Command(r.binary, strings.Fields(line)...)
	command.Dir = r.dir
	command.Stdout = os.Stdout
	command.Stderr = os.Stderr
	command.Env = []string{
		"HOME=" + r.dir,
		"GYM_REGISTRY_MIRROR=*=" + r.registry,
		"TERM=" + os.Getenv("TERM"),
		"NO_COLOR=" + os.Getenv("NO_COLOR"),
	}
	if err := command.Run(); command.ProcessState.ExitCode() != 1 {
		return errors.Join(errors.New("want exit status 1, for the tasks that are broken on purpose"), err)
	}
	fmt.Printf("(exit status 1: %s)\n", why)
	return nil
}

func show(dir, name string) error {
	text, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		return err
	}
	lines := strings.SplitAfter(strings.TrimSpace(string(text)), "\n")
	fmt.Printf("\n$ head -%d %s\n%s\n", shownLines, name, strings.TrimSuffix(strings.Join(lines[:min(len(lines), shownLines)], ""), "\n"))
	return nil
}
