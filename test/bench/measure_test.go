package bench

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/gym-prepare/gym/internal/testing/testkit"
)

// onAllCores starts the command line of a program that we compare ourselves with.
var onAllCores = fmt.Sprint("xargs -P ", runtime.NumCPU())

func command(s *testkit.Space, argv ...string) *exec.Cmd {
	command := exec.Command(argv[0], argv[1:]...)
	command.Dir = s.Dir
	command.Env = append(s.Environ(), "PATH="+os.Getenv("PATH"))
	command.Stderr = os.Stderr
	return command
}

// gym returns a run of the built binary on the dataset.
func gym(s *testkit.Space, name string, flags ...string) *exec.Cmd {
	binary := os.Getenv("GYM_BINARY")
	if binary == "" {
		s.Fatal("GYM_BINARY is not set; run make bench")
	}
	return command(s, append([]string{binary}, s.Args(name, s.Dataset, flags...)...)...)
}

func validate(s *testkit.Space, flags ...string) *exec.Cmd {
	return gym(s, "dataset validate", flags...)
}

// watch runs a command that must succeed. It calls look every millisecond meanwhile, and once after.
func watch(b *testing.B, command *exec.Cmd, look func()) {
	if err := command.Start(); err != nil {
		b.Fatal(err)
	}
	done := make(chan error)
	go func() { done <- command.Wait() }()
	for ; ; look() {
		select {
		case err := <-done:
			if err != nil {
				b.Fatal(err)
			}
			look()
			return
		case <-time.After(time.Millisecond):
		}
	}
}

// The fields of /proc/PID/status that say how much memory a process holds, and the most that it has held.
const (
	resident     = "VmRSS:"
	peakResident = "VmHWM:"
)

// mebibytes returns one of those fields for a running command, or 0 where the system does not say.
// The rusage of a child would not do, since it starts from the memory of this process.
func mebibytes(run *exec.Cmd, field string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", run.Process.Pid))
	_, text, _ := strings.Cut(string(status), field)
	var kibibytes float64
	_, _ = fmt.Sscan(text, &kibibytes)
	return kibibytes / 1024
}

// reportPeak runs a command once more, and on Linux reports its peak memory.
func reportPeak(b *testing.B, run *exec.Cmd) {
	peak := 0.0
	watch(b, run, func() { peak = max(peak, mebibytes(run, peakResident)) })
	if peak > 0 {
		b.ReportMetric(peak, "MiB")
	}
}

// warm measures the runs that follow a first one, which writes the records and fills the caches.
func warm(b *testing.B, newRun func() *exec.Cmd) {
	run := func() {
		if err := newRun().Run(); err != nil {
			b.Fatal(err)
		}
	}
	run()
	for b.Loop() {
		run()
	}
	reportPeak(b, newRun())
}

// meanSeconds returns the time of one run of a benchmark whose loop has ended.
func meanSeconds(b *testing.B) float64 { return b.Elapsed().Seconds() / float64(b.N) }

// timeOf returns the mean seconds of some runs of a shell command.
func timeOf(s *testkit.Space, runs int, line string) float64 {
	start := time.Now()
	for range runs {
		s.Must(command(s, "sh", "-c", line).Run())
	}
	return time.Since(start).Seconds() / float64(runs)
}
