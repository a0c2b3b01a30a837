package report

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gym-prepare/gym/internal/trial"
	"github.com/gym-prepare/gym/prepare"
)

func TestGymsTable(t *testing.T) {
	ready := func(id string) prepare.Task { return prepare.Task{ID: id, Status: prepare.Ready} }
	scored := func(reward float64) trial.EpisodeRecord {
		return trial.EpisodeRecord{Name: "solution", Reward: &reward, VerifierSeconds: new(1.26)}
	}
	untouched := scored(0)
	untouched.Name = trial.Untouched
	crashed := scored(0)
	crashed.SolutionFailed = true
	crashed.Kind = trial.MissingReward

	v := viewOf(ready("solved"), skippedTask("bad", "x"), ready("unsolved"), skippedTask("no-start", "no bash"),
		skippedTask("refused", "a\tport"), ready("past-the-limit"))
	v.Depths = []string{"files", "trial"}
	v.Trials = []trial.Record{
		{Task: "bad", Network: "public", Episodes: []trial.EpisodeRecord{
			scored(0.5), crashed, {Kind: trial.ProviderUnavailable}, {Failure: strings.Repeat("é", 130)},
		}},
		{Task: "no-start", Episodes: []trial.EpisodeRecord{{Name: trial.Untouched, Failure: "no bash"}}},
		{Task: "solved", Network: "no-network", Episodes: []trial.EpisodeRecord{scored(1), untouched}},
		{Task: "unsolved", Episodes: []trial.EpisodeRecord{untouched}},
	}
	want := []string{
		"task_id\tstatus\treward\tverify_s\tnetwork",
		"bad [repeat 0]\toracle solved\t0.5\t1.3\tpublic",
		"bad [repeat 1]\toracle failed (harbor:missing_reward)\t0.0\t1.3\tpublic",
		"bad [repeat 2]\tmasked (provider_unavailable)\t-\t-\t-",
		"bad [repeat 3]\tfailed: " + strings.Repeat("é", 120) + "\t-\t-\t-",
		"no-start\tfailed: no bash\t-\t-\t-",
		"refused\tskipped: a\\tport\t-\t-\t-",
		"solved [repeat 0]\toracle solved\t1.0\t1.3\tno-network",
		"unsolved\tunvalidated (no solution/)\t-\t-\t-",
		"",
	}
	if diff := cmp.Diff(want, strings.Split(render(t, "tsv", v), "\n")); diff != "" {
		t.Error(diff)
	}
}

func TestNoCellIsAFormulaOrOpensAQuote(t *testing.T) {
	for cell, want := range map[string]string{
		"=1+1": "'=1+1", "+1": "'+1", "-2+3": "'-2+3", "@SUM(1)": "'@SUM(1)", " =1": "' =1", "＝1": "'＝1",
		"\t=1":    `\t=1`,
		`"open`:   `"""open"`,
		`=A("x")`: `"'=A(""x"")"`,
		"-0.5":    "-0.5", absent: absent, "a=b": "a=b",
	} {
		if got := asText(cell); got != want {
			t.Errorf("%q becomes %q, want %q", cell, got, want)
		}
	}
}
