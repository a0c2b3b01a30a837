//go:build real

package real_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gym-prepare/gym/internal/testing/testkit"
)

func newShardedSite(t *testing.T) *site {
	s := newSite(t, "buildah", nil)
	s.push(s.host+"/acme/task:1", "task")
	for i := range 12 {
		s.Task(fmt.Sprint("built-", i), testkit.Built("COPY Dockerfile /", fmt.Sprint("ENV N=", i%6)))
	}
	for i := range 6 {
		image := fmt.Sprintf("%s/acme/api:%d", s.host, i%4)
		s.push(image, fmt.Sprint("api", i%4))
		s.Task(fmt.Sprint("Pulled-é<", i), s.sidecar(image))
	}
	s.Task("unknown-key", s.sidecar(s.host+"/acme/api:0", "privileged: true"))
	s.shellTask("failing", "RUN echo no; exit 1")
	return s
}

// inShards runs three shards at once, and returns their reports' paths in their default output folders.
func (s *site) inShards(flags ...string) (reports []string, stderr string) {
	s.Helper()
	var waits []func() testkit.Report
	for i := 1; i <= 3; i++ {
		_, wait := s.start("dataset validate", append(flags, fmt.Sprintf("--shard=%d/3", i))...)
		waits, reports = append(waits, wait), append(reports, fmt.Sprintf("results/harbor/validation/my-dataset/shard-%d-of-3/report.json", i))
	}
	for _, wait := range waits {
		report := wait()
		stderr += report.Stderr
		if report.Summary.Found == 0 {
			s.Fatalf("exit %d: %s%s", report.Status, report.Stderr, report.Stdout)
		}
	}
	return reports, stderr
}

func (s *site) expectMerged(reports []string, want string) (merged string) {
	s.Helper()
	merged = s.output(binary, append([]string{"report", "--format", "json"}, reports...)...)
	// A failed build's log stays in its shard's folder.
	if diff := cmp.Diff(want, regexp.MustCompile(`shard-\d-of-3/`).ReplaceAllString(merged, "")); diff != "" {
		s.Errorf("(-one run +merged shards):\n%s", diff)
	}
	return merged
}

func TestShardsLeaveTheRecordsOfOneRun(t *testing.T) {
	s := newShardedSite(t)
	// A built image holds the time of its build, so its digests never repeat.
	builtDigest := regexp.MustCompile(`(hb__\w+@)sha256:\w+|("config_digest": )"sha256:\w+"`)
	records := func() string {
		s.expectRecordsAsServed(11)
		return builtDigest.ReplaceAllString(s.Read("my-dataset/built-images.json")+s.Read("my-dataset/compose-images.json"), "$1$2")
	}
	s.gym(1, "dataset validate")
	want := records()

	// On separate checkouts, each shard starts with no record.
	copies := map[string][]string{"built-images.json": nil, "compose-images.json": nil}
	for i := 1; i <= 3; i++ {
		s.removeRecords()
		_, wait := s.start("dataset validate", fmt.Sprintf("--shard=%d/3", i))
		wait()
		for name := range copies {
			copies[name] = append(copies[name], s.Write(fmt.Sprint(i, name), s.Read("my-dataset/"+name)))
		}
	}
	for name, paths := range copies {
		s.Write("my-dataset/"+name, s.output("jq", append([]string{"-S", "-s", "add"}, paths...)...))
	}
	if diff := cmp.Diff(want, records()); diff != "" {
		t.Errorf("(-one run +joined records):\n%s", diff)
	}

	s.removeRecords()
	reports, stderr := s.inShards()
	if diff := cmp.Diff(want, records()); diff != "" || strings.Count(stderr, "building ") != 7 {
		t.Errorf("want 7 builds and equal records (-one run +three shards):\n%s%s", diff, stderr)
	}

	merged := s.Write("merged.json", s.expectMerged(reports, s.gym(1, "dataset validate").Stdout))
	s.Must(os.RemoveAll(filepath.Join(s.Dataset, "failing"))) // an audit never builds, so it would find something else there
	changes := s.gym(0, "dataset audit", "--baseline", merged).Changes
	if got := fmt.Sprint(changes.Added, changes.Removed, changes.Changed, changes.Fixed); got != "[] [failing] [] []" {
		t.Errorf("against the merged report, the changes are %s", got)
	}
}

func TestMergeReports(t *testing.T) {
	s := newShardedSite(t)
	// Without a provider, only the shard with this task warns about the whole run.
	s.Task("networked", s.sidecar(s.host+"/acme/api:0", "cap_add: [NET_ADMIN]"))
	s.Sandbox, s.Configs, s.flags = "", s.Configs[1:], []string{"--no-build"}
	s.Env["GYM_IGNORE"] = "dataset-duplicate" // a shard looks for duplicates only among its own tasks
	before := s.gym(1, "dataset validate")
	baseline := s.Write("baseline.json", before.Stdout)
	if len(before.Findings) == 0 {
		t.Fatal("want a finding about the whole run")
	}

	old := s.Read("my-dataset/compose-images.json")
	s.push(s.host+"/acme/api:0", "newer")
	s.push(s.host+"/acme/api:3", "newer")
	want := s.gym(1, "dataset validate", "--refresh").Stdout
	s.Write("my-dataset/compose-images.json", old)
	reports, _ := s.inShards("--refresh")
	s.expectMerged(reports, want)

	for name, wrong := range map[string][]string{"a missing shard": reports[:2], "a shard twice": {reports[0], reports[0], reports[1]}} {
		if s.command(binary, append([]string{"report"}, wrong...)...).Run() == nil {
			t.Errorf("gym report takes %s", name)
		}
	}

	s.Task("unknown-key", s.sidecar(s.host+"/acme/api:0"))
	s.Task("added", s.sidecar(s.host+"/acme/api:0"))
	s.Must(os.RemoveAll(filepath.Join(s.Dataset, "failing")))
	for i := range reports {
		reports[i] = s.Write(fmt.Sprint("audit-", i), s.gym(0, "dataset audit", "--baseline", baseline, fmt.Sprintf("--shard=%d/3", i+1)).Stdout)
	}
	s.expectMerged(reports, s.gym(0, "dataset audit", "--baseline", baseline).Stdout)
}
