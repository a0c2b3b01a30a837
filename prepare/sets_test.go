package prepare_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/testing/testkit"
	"github.com/gym-prepare/gym/internal/testing/testregistry"
	"github.com/gym-prepare/gym/prepare"
)

const (
	withBash    = "acme/with-bash:1"
	withoutBash = "acme/without-bash:1"
)

// generated returns the task that a template makes of an image and a number.
func generated(image string, n int) testkit.Files {
	return testkit.Files{
		"task.toml":      fmt.Sprintf("[environment]\ndocker_image = %q\n", image),
		"instruction.md": fmt.Sprintf("Write %d to /app/total.\n", n),
		"tests/test.sh":  fmt.Sprintf("if [ \"$(cat /app/total)\" = '%d' ]; then echo 1; else echo 0; fi >/logs/verifier/reward.txt\n", n),
	}
}

// having returns the ids of the tasks that have a finding of a rule.
func having(report testkit.Report, rule *finding.Rule) (ids []string) {
	for _, task := range report.Tasks {
		if slices.ContainsFunc(task.Findings, func(f prepare.Finding) bool { return f.Rule == rule.ID }) {
			ids = append(ids, task.ID)
		}
	}
	return ids
}

func TestDuplicatesDifferOnlyInNameAndMetadata(t *testing.T) {
	s := testkit.New(t)
	image := testkit.PlainTask()["task.toml"]
	s.Task("a", testkit.Files{"task.toml": "[metadata]\nrow = 1\n" + image})
	s.Task("b", testkit.Files{"task.toml": "# a comment\n" + image + "[task]\nname = \"acme/b\"\n"})
	s.Task("c", nil)
	s.Task("larger", testkit.Files{"task.toml": image + "cpus = 2\n"})
	s.Task("reworded", testkit.Files{"instruction.md": "Do another thing.\n"})

	report := s.Validate("--deny", "dataset-duplicate:c")
	if diff := cmp.Diff([]string{"b", "c"}, having(report, finding.DatasetDuplicate)); diff != "" {
		t.Error(diff)
	}
	if want := (prepare.Summary{Found: 5, Ready: 4, Skipped: 1}); report.Summary != want || !strings.Contains(s.Read("out/skipped.json"), `equals \"a\"`) {
		t.Errorf("%+v\n%s", report.Summary, s.Read("out/skipped.json"))
	}
	s.Task("0-faulty", testkit.Files{"task.toml": "metadata = 3\n" + image})
	if status := s.Validate("--deny", "dataset-duplicate").Task("a").Status; status != prepare.Ready {
		t.Errorf("the first sound copy is %s", status)
	}
	if got := having(s.Validate("--exclude-tasks", "a,0-*"), finding.DatasetDuplicate); !slices.Equal(got, []string{"c"}) {
		t.Errorf("without the first, the duplicates are %v", got)
	}
}

func TestASampleSpeaksForItsFamily(t *testing.T) {
	s := testkit.New(t)
	for n := range 6 {
		s.Task(fmt.Sprint("sound-", n), generated(withBash, n))
		s.Task(fmt.Sprint("broken-", n), generated(withoutBash, n))
	}
	report := s.Validate("--inspect", "--sample", "2")
	digests := map[string][]string{}
	for _, task := range report.Tasks {
		digests[task.Family] = append(digests[task.Family], task.Digest)
	}
	if len(digests) != 2 {
		t.Fatalf("families: %v", digests)
	}
	for _, task := range report.Tasks {
		lowest := slices.Sorted(slices.Values(digests[task.Family]))[:2]
		want := ""
		if strings.HasPrefix(task.ID, "broken") {
			want = map[bool]string{true: "image-tool-missing", false: "family-suspect"}[task.Sampled]
		}
		if task.Sampled != slices.Contains(lowest, task.Digest) || report.Rules(task.ID) != want {
			t.Errorf("%s: sampled %t, with %q", task.ID, task.Sampled, report.Rules(task.ID))
		}
	}
	if suspects := having(s.Validate("--inspect", "--sample", "1"), finding.FamilySuspect); suspects != nil {
		t.Errorf("one task made suspects of %v", suspects)
	}
}

func TestASampleBuildsOnlyItsOwnTasks(t *testing.T) {
	s := testkit.New(t)
	s.FakeBuilder()
	for n := range 4 {
		s.Task(fmt.Sprint("t", n), testkit.Built(fmt.Sprintf("RUN echo '%d'", n)))
	}
	faulty := testkit.Built("RUN echo 'faulty'")
	faulty["task.toml"] = "[environment]\nos = \"windows\"\n"
	s.Task("faulty", faulty)
	report := s.Validate("--sample", "2", "--exclude-tasks", "faulty")
	if builds := s.Builds(); len(builds) != 2 || report.Status != 0 || s.Read("out/skipped.json") != "{}\n" {
		t.Errorf("exit %d after %d builds, and skipped.json has %s", report.Status, len(builds), s.Read("out/skipped.json"))
	}
	if s.Validate("--sample", "9").Task("faulty").Sampled {
		t.Error("a task with an error took a place in the sample")
	}
}

func TestVerdictsHoldWhileATaskAndItsImagesAreUnchanged(t *testing.T) {
	s := testkit.New(t)
	s.Task("sound", generated(withBash, 1))
	s.Task("broken", generated(withoutBash, 2))
	s.Task("edited", generated(withoutBash, 3))
	s.Registry.Push("acme/moving:1", testregistry.Image{})
	s.Task("moved", testkit.Files{"task.toml": "", "environment/Dockerfile": "FROM acme/moving:1\n"})
	night := s.Write("night.json", s.Validate("--inspect").Stdout)
	s.Task("edited", generated(withoutBash, 4))
	s.Task("new", generated(withoutBash, 5))
	s.Registry.Push("acme/moving:1", testregistry.Image{Revision: "2"})

	summarize := func(report testkit.Report) (lines []string) {
		for _, task := range report.Tasks {
			lines = append(lines, fmt.Sprint(task.ID, " ", task.Status, " ", task.Verdicts))
		}
		return lines
	}
	today := s.Validate("--refresh", "--verdicts", night)
	want := []string{"broken skipped covered", "edited ready not-covered", "moved ready not-covered", "new ready not-covered", "sound ready covered"}
	if diff := cmp.Diff(want, summarize(today)); diff != "" {
		t.Error(diff)
	}
	if task := s.Validate("--verdicts", night, "--ignore", "image-tool-missing").Task("broken"); task.Status != prepare.Ready || len(task.Findings) == 0 {
		t.Errorf("with --ignore: %+v", task)
	}
	if rules := s.Validate("--verdicts", night, "--inspect").Rules("broken"); rules != "image-tool-missing" {
		t.Errorf("inspected again, the task has %q", rules)
	}
	if task := s.Validate("--verdicts", night, "--verdicts", s.Write("files.json", s.Validate().Stdout)).Task("broken"); task.Status != prepare.Skipped {
		t.Errorf("a later report that did not look has undone a verdict: %+v", task)
	}
}

func TestOnlyAVerdictIsTakenOver(t *testing.T) {
	const (
		passed = `"trial": {"reward": 1, "untouched": 0}, "findings": []`
		// As version 0.2 wrote it, without a depth.
		failed   = `"trial": {"reward": 0, "untouched": 0}, "findings": [{"rule": "trial-reward", "severity": "error"}]`
		outage   = `"trial": {}, "findings": [{"rule": "trial-unavailable", "severity": "unchecked", "cause": "outage", "depth": "trial"}]`
		notTried = `"findings": []`
		suspect  = `"family": "f", "findings": [{"rule": "family-suspect", "severity": "warning"}]`
	)
	s := testkit.New(t)
	s.Task("t", nil)
	digest := s.Validate().Task("t").Digest
	for _, c := range []struct {
		saved []string
		want  string
	}{
		{[]string{passed}, "ready covered tried []"},
		{[]string{failed}, "skipped covered tried [trial-reward]"},
		{[]string{failed, passed}, "ready covered tried []"},
		{[]string{failed, outage}, "skipped covered tried [trial-reward]"},
		{[]string{outage}, "ready not-covered untried []"},
		{[]string{notTried}, "ready not-covered untried []"},
		{[]string{suspect}, "ready not-covered untried [family-suspect]"},
		{[]string{suspect, passed}, "ready covered tried []"},
	} {
		var flags []string
		for i, fields := range c.saved {
			const report = `{"format": 1, "depths": ["files", "trial"], "tasks": [{"id": "t", "status": "ready", "digest": %q, "images": ["acme/task:1"], %s}]}`
			flags = append(flags, "--verdicts", s.Write(fmt.Sprint(i, ".json"), fmt.Sprintf(report, digest, fields)))
		}
		report := s.Validate(flags...)
		task := report.Task("t")
		tried := map[bool]string{true: "tried", false: "untried"}[task.Trial != nil]
		if got := fmt.Sprintf("%s %s %s [%s]", task.Status, task.Verdicts, tried, report.Rules("t")); got != c.want {
			t.Errorf("from %s\ngot  %s\nwant %s", c.saved, got, c.want)
		}
	}
}

func TestVerdictsOutliveLaterRuns(t *testing.T) {
	s := testkit.New(t)
	s.Task("sound", generated(withBash, 0))
	for n := range 3 {
		s.Task(fmt.Sprint("broken-", n), generated(withoutBash, n))
	}
	expect := func(when string, report testkit.Report) {
		t.Helper()
		if report.Summary.Skipped != 3 || report.Task("sound").Verdicts != prepare.Covered {
			t.Errorf("%s: %+v", when, report.Tasks)
		}
	}
	s.Validate("--inspect", "--ignore", "image-tool-missing")
	s.Validate("--inspect", "--only-tasks", "sound")
	expect("after --ignore, and a run of one task", s.Validate("--verdicts", s.Out))
	expect("from a report that only took them over", s.Validate("--verdicts", s.Out))
	s.Validate("--inspect", "--sample", "2")
	expect("from a sample", s.Validate("--verdicts", s.Out, "--sample", "2", "--deny", "family-suspect"))
}

func TestADeniedFindingIsNotFixed(t *testing.T) {
	s := testkit.New(t)
	s.Task("t", testkit.Files{"tests/test.sh": "if true; then\necho 1 >/logs/verifier/reward.txt\n"})
	baseline := s.Write("baseline.json", s.Validate().Stdout)
	if report := s.Validate("--baseline", baseline, "--deny", "script-syntax"); report.Status != 1 || len(report.Changes.Fixed) > 0 {
		t.Error(report.Stdout)
	}
}
