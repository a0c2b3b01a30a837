package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/testing/testkit"
)

// These tests interrupt the writing of tasks: that of an export, and that of a template's rows.

const renderedRows = 40

// newRowsSpace returns a space whose dataset is a template. Each task has a file that a limit on size can stop.
func newRowsSpace(t *testing.T) *testkit.Space {
	s := testkit.New(t)
	var rows, bulk strings.Builder
	for n := range renderedRows {
		fmt.Fprintf(&rows, `{"task_id": "t%02d", "n": %d}`+"\n", n, n)
	}
	for n := range 30_000 {
		fmt.Fprintln(&bulk, n*n*n)
	}
	s.Dataset = s.Task("qa", testkit.Files{"tasks.jsonl": rows.String(), "tests/n.template.txt": "{{ n }}", "tests/bulk.txt": bulk.String()})
	return s
}

// startExport runs dataset export in the place of the two words of dataset validate.
func startExport(s *testkit.Space, prelude string, flags ...string) process {
	return start(s, prelude+"\ngym=$1; shift 3; set -- \"$gym\" dataset export \"$@\"", flags...)
}

func matches(s *testkit.Space, pattern string) []string {
	found, err := filepath.Glob(filepath.Join(s.Dir, pattern))
	s.Must(err)
	return found
}

func expectAllRows(s *testkit.Space, target string) {
	s.Helper()
	result := s.Run(s.Args("dataset audit", filepath.Join(s.Dir, target), "--offline")...)
	if !strings.Contains(result.Stdout, fmt.Sprint(renderedRows, " ready")) {
		s.Errorf("%s is not whole: %+v", target, result)
	}
}

func TestAnExportAppearsWholeOrNotAtAll(t *testing.T) {
	for _, to := range []string{"clean", "clean.parquet"} {
		t.Run(to, func(t *testing.T) {
			t.Parallel()
			s := newRowsSpace(t)
			startExport(s, "ulimit -f 200", "--to", to).expect(t, 2, "nothing was exported: cannot write "+to)
			if left := append(matches(s, to), matches(s, ".gym-export-*")...); len(left) > 0 {
				t.Errorf("a full disk left %v", left)
			}

			killed := startExport(s, "", "--to", to)
			await(func() bool { return len(matches(s, ".gym-export-*/export"))+len(matches(s, to)) > 0 })
			_ = killed.Process.Kill() // it may be over
			_ = killed.Wait()
			if len(matches(s, to)) > 0 {
				expectAllRows(s, to)
				s.Must(os.RemoveAll(filepath.Join(s.Dir, to)))
			}

			rivals := []process{startExport(s, "", "--to", to), startExport(s, "", "--to", to)}
			statuses := 0
			for _, p := range rivals {
				_ = p.Wait() // the status tells
				statuses += p.ProcessState.ExitCode()
			}
			if said := rivals[0].said() + rivals[1].said(); statuses != 2 || !strings.Contains(said, "is not empty") {
				t.Errorf("one export must win, and the other say so:\n%s", said)
			}
			expectAllRows(s, to)
			if left := matches(s, ".gym-export-*"); len(left) > 0 {
				t.Errorf("%v is left", left)
			}
		})
	}
}

func TestRenderingLeavesNoHalfTask(t *testing.T) {
	t.Parallel()
	const rendered = "results/harbor/qa/rendered"
	s := newRowsSpace(t)
	start(s, "ulimit -f 200").expect(t, 2, "cannot write")
	if left := matches(s, rendered+"/*"); len(left) > 0 {
		t.Errorf("a full disk left %v", left)
	}

	killed := start(s, "")
	await(func() bool { return len(matches(s, rendered+"/t*")) > 0 })
	_ = killed.Process.Kill() // it may be over
	_ = killed.Wait()
	if tasks, whole := matches(s, rendered+"/t*"), matches(s, rendered+"/t*/tests/test.sh"); len(tasks) != len(whole) {
		t.Errorf("%d of %d tasks are whole", len(whole), len(tasks))
	}

	for _, p := range []process{start(s, ""), start(s, "")} {
		p.expect(t, 0, fmt.Sprint(renderedRows, " ready"))
	}
	expectAllRows(s, rendered)
}
