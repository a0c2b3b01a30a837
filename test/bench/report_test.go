package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/gym-prepare/gym/internal/report"
	"github.com/gym-prepare/gym/internal/testing/testkit"
)

// The most memory that this many tasks may take, when every one has findings.
const (
	faultyTasks     = 100_000
	faultyMebibytes = 200
)

// peakOfRun runs a command that must end with a status, and returns the most memory that it held.
func peakOfRun(b *testing.B, run *exec.Cmd, status int) (peak float64) {
	if err := run.Start(); err != nil {
		b.Fatal(err)
	}
	// A process that has ended has no memory.
	for now := 1.0; now > 0; time.Sleep(time.Millisecond) {
		now = mebibytes(run, peakResident)
		peak = max(peak, now)
	}
	if err := run.Wait(); run.ProcessState.ExitCode() != status {
		b.Fatalf("want exit status %d: %v", status, err)
	}
	return peak
}

// BenchmarkFaultyTasks takes minutes, so run it with -benchtime 1x. No two tasks share a message, which would let them fold.
func BenchmarkFaultyTasks(b *testing.B) {
	s := testkit.New(b)
	for i := range faultyTasks {
		s.Task(fmt.Sprint("t", i), testkit.Sidecar("acme/api:1", fmt.Sprintf("unknown_%d: 1", i), "ports: ['8080:80']"))
	}
	measure := func(name string, status int, newRun func() *exec.Cmd) {
		b.Run(name, func(b *testing.B) {
			peak := 0.0
			for b.Loop() {
				peak = max(peak, peakOfRun(b, newRun(), status))
			}
			b.ReportMetric(peak, "MiB")
			if peak > faultyMebibytes {
				b.Errorf("took %.0f MiB, and may take %d", peak, faultyMebibytes)
			}
		})
	}
	// An audit with --out writes every format that has a file.
	again := filepath.Join(s.Dir, "again")
	measure("audit", 1, func() *exec.Cmd { return gym(s, "dataset audit", "--offline", "--out", s.Out) })
	measure("baseline", 0, func() *exec.Cmd { return gym(s, "dataset audit", "--offline", "--out", again, "--baseline", s.Out) })
	for _, format := range report.FormatNames() {
		measure("report-"+format, 0, func() *exec.Cmd {
			return command(s, os.Getenv("GYM_BINARY"), "report", s.Out, again, "--format", format)
		})
	}
}
