package prepare_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"

	"github.com/gym-prepare/gym/internal/testing/testkit"
	"github.com/gym-prepare/gym/prepare"
)

// writeShardedTasks writes 24 tasks with 9 builds. Those that share one have ids that end alike.
func writeShardedTasks(s *testkit.Space) {
	for i := range 12 {
		s.Task(fmt.Sprintf("built-%02d-%d", i, i%6), testkit.Built(fmt.Sprint("# ", i%6)))
	}
	for i, image := range []string{"api", "web", "multi", "healthy", "api", "web", "absent", "arm"} {
		s.Task(fmt.Sprint("plain-", string(rune('a'+i))), testkit.Sidecar("acme/"+image+":1"))
	}
	// The first and the last share nothing, but the verifier of the second ties the two environments together.
	for i, environment := range []string{"one", "one", "two", "two"} {
		files := testkit.Built("# " + environment)
		if i == 1 || i == 2 {
			files["task.toml"], files["tests/Dockerfile"] = "[verifier]\nenvironment_mode = \"separate\"\n", "FROM scratch\n"
		}
		s.Task(fmt.Sprintf("chained-%d-z", i), files)
	}
}

func TestShardsPartitionTheTasks(t *testing.T) {
	s := spaceWithBuilder(t)
	writeShardedTasks(s)
	for _, shards := range []int{1, 2, 3, 7, 30} {
		var ids []string
		homes := map[byte]int{}
		for shard := 1; shard <= shards; shard++ {
			options := s.Options()
			options.Shard, options.Shards, options.Offline = shard, shards, true
			tasks, err := testkit.Prepare(t.Context(), options)
			s.Must(err)
			building := 0
			for _, task := range tasks {
				ids = append(ids, task.ID)
				group := task.ID[len(task.ID)-1]
				if home, known := homes[group]; known && home != shard {
					t.Errorf("%s is in shard %d of %d, and its build in shard %d", task.ID, shard, shards, home)
				}
				homes[group] = shard
				if task.Mode == "build" {
					building++
				}
			}
			if shards <= 7 && building == 0 {
				t.Errorf("shard %d of %d has no build", shard, shards)
			}
		}
		slices.Sort(ids)
		if len(ids) != 24 || len(slices.Compact(ids)) != 24 {
			t.Errorf("%d shards took %q", shards, ids)
		}
	}
}

func TestShardsAtOnceLeaveTheRecordsOfOneRun(t *testing.T) {
	s := spaceWithBuilder(t)
	writeShardedTasks(s)
	run := func(shards int) (tasks []prepare.Task, records []string) {
		var group errgroup.Group
		reports := make([][]prepare.Task, shards)
		for i := range reports {
			group.Go(func() (err error) {
				options := s.Options()
				options.Shard, options.Shards = i+1, shards
				options.Ignore = []string{"dataset-duplicate"} // a shard sees only its own tasks
				reports[i], err = testkit.Prepare(t.Context(), options)
				return err
			})
		}
		s.Must(group.Wait())
		if builds := s.Builds(); len(builds) != 9 {
			t.Errorf("%d shards ran %d builds, want 9", shards, len(builds))
		}
		for _, report := range reports {
			tasks = append(tasks, report...)
		}
		slices.SortFunc(tasks, func(a, b prepare.Task) int { return strings.Compare(a.ID, b.ID) })
		for _, name := range []string{"built-images.json", "compose-images.json"} {
			records = append(records, s.Read("my-dataset/"+name))
			s.Must(os.Remove(filepath.Join(s.Dataset, name)))
		}
		return tasks, records
	}
	wantTasks, wantRecords := run(1)
	tasks, records := run(3)
	if diff := cmp.Diff(wantTasks, tasks) + cmp.Diff(wantRecords, records); diff != "" {
		t.Errorf("(-one run +three shards):\n%s", diff)
	}
}

func TestEmptyShardSucceeds(t *testing.T) {
	s := spaceWithBuilder(t)
	s.Task("t", testkit.Built())
	if report := validateBuilding(s, 0, 0, "--shard", "2/2"); report.Summary.Found != 0 || report.Tasks == nil {
		t.Error(report.Stdout)
	}
}
