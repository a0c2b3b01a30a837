package main

import (
	"flag"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/gym-prepare/gym/internal/testing/testkit"
	"github.com/gym-prepare/gym/internal/testing/testregistry"
)

var update = flag.Bool("update", false, "rewrite the scripts' golden files")

// TestMain puts this test binary on PATH as gym, so that tests run the real main.
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"gym": main, "gym-prepare": main})
}

type registryKey struct{}

// TestScripts runs each script in a folder that has the example datasets, with every registry mirrored to one on loopback.
func TestScripts(t *testing.T) {
	examples, err := filepath.Abs("testdata/datasets")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script", UpdateScripts: *update, RequireExplicitExec: true, RequireUniqueNames: true,
		Setup: func(env *testscript.Env) error {
			registry := testkit.StartRegistry(t)
			registry.PushExamples()
			env.Values[registryKey{}] = registry
			env.Setenv("GYM_REGISTRY_MIRROR", "*="+registry.URL())
			env.Setenv("GYM_REGISTRY_WAIT", "0s")
			env.Setenv("REGISTRY", registry.Host())
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("XDG_CONFIG_HOME", filepath.Join(env.WorkDir, "config"))
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return os.CopyFS(env.WorkDir, os.DirFS(examples))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "registry": changeRegistry, "task": writeTask},
	})
}

// exits STATUS PROGRAM ARG... runs a program, which must end with exactly that status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	got, err := "0", ts.Exec(args[1], args[2:]...)
	if exit, ok := err.(interface{ ExitCode() int }); ok {
		got, err = strconv.Itoa(exit.ExitCode()), nil
	}
	ts.Check(err)
	if got != args[0] {
		ts.Fatalf("exit status %s, want %s", got, args[0])
	}
}

// registry push|delete REFERENCE changes the registry. registry count METHOD PATH N
// checks its requests since the last count or registry reset.
func changeRegistry(ts *testscript.TestScript, _ bool, args []string) {
	switch registry := ts.Value(registryKey{}).(*testregistry.Registry); args[0] {
	case "push":
		registry.Push(args[1], testregistry.Image{Config: v1.Config{Cmd: []string{"newer"}}})
	case "delete":
		registry.Delete(args[1])
	case "reset":
		registry.ResetCounts()
	case "count":
		if got := strconv.Itoa(registry.Count(args[1], args[2])); got != args[3] {
			ts.Fatalf("%s requests, want %s", got, args[3])
		}
		registry.ResetCounts()
	default:
		ts.Fatalf("unknown action %s", args[0])
	}
}

// task DIR... adds to each folder the files of a valid task that it lacks.
func writeTask(ts *testscript.TestScript, _ bool, dirs []string) {
	for _, dir := range dirs {
		for name, text := range testkit.PlainTask() {
			path := ts.MkAbs(filepath.Join(dir, name))
			if _, err := os.Stat(path); err != nil {
				ts.Check(os.MkdirAll(filepath.Dir(path), 0o755))
				ts.Check(os.WriteFile(path, []byte(text), 0o644))
			}
		}
	}
}
