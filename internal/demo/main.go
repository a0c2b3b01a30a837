// Command demo runs the built binary on a scratch copy of the example dataset, against a registry in this process.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/gym-prepare/gym/internal/testregistry"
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

	const line = "dataset validate demo --sandbox opensandbox --config deployment.yaml"
	fmt.Printf("\n$ gym %s\n", line)
	command := exec.Command(binary, strings.Fields(line)...)
	command.Dir, command.Stdout, command.Stderr = scratch, os.Stdout, os.Stderr
	command.Env = []string{"HOME=" + scratch, "GYM_REGISTRY_MIRROR=*=" + registry.URL(), "TERM=" + os.Getenv("TERM"), "NO_COLOR=" + os.Getenv("NO_COLOR")}
	if err := command.Run(); command.ProcessState.ExitCode() != 1 {
		return fmt.Errorf("want exit status 1, for the tasks that are broken on purpose, but got %w", err)
	}
	fmt.Println("(exit status 1: two tasks are broken on purpose)")
	if err := show(scratch, "results/harbor/validation/demo/skipped.json"); err != nil {
		return err
	}
	return show(scratch, "demo/compose-images.json")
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
