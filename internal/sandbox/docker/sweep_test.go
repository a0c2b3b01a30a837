package docker

import (
	"math"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gym-prepare/gym/internal/environ"
)

func TestLeftByDeadRuns(t *testing.T) {
	now := time.Now()
	self := newRun().process
	self.machine = "laptop"
	self.space = "boot-2/pids-1"
	// No system gives out a pid as high as this.
	const unused = math.MaxInt32
	longAgo := -overdue - time.Minute

	for _, test := range []struct {
		name  string
		owner process
		// expiries has one entry for each of the run's containers.
		expiries []time.Duration
		want     bool
	}{
		{"a live process", self, []time.Duration{longAgo}, false},
		{"a process that has ended", process{"laptop", self.space, unused, "1"}, []time.Duration{time.Hour}, true},
		{"a pid that was used again", process{"laptop", self.space, self.pid, "1"}, nil, self.start != ""},
		{"a live pid with no known start", process{"laptop", self.space, self.pid, ""}, nil, false},
		{"before a restart", process{"laptop", "boot-1/pids-1", self.pid, self.start}, nil, true},
		{"another pid namespace", process{"laptop", "boot-2/pids-2", unused, "1"}, []time.Duration{time.Hour}, false},
		{"another machine", process{"desktop", "boot-9/pids-1", unused, "1"}, []time.Duration{-time.Hour}, false},
		{"another machine, long expired", process{"desktop", "boot-9/pids-1", unused, "1"}, []time.Duration{longAgo}, true},
		{"another machine, still at work", process{"desktop", "boot-9/pids-1", unused, "1"}, []time.Duration{longAgo, time.Hour}, false},
		{"another machine, between sandboxes", process{"desktop", "boot-9/pids-1", unused, "1"}, nil, false},
		{"a run that could not place itself", process{"laptop", "", unused, ""}, []time.Duration{time.Hour}, false},
		{"labels that name no pid", process{"laptop", self.space, 0, ""}, nil, false},
	} {
		owner := run{id: "other", process: test.owner}
		objects := []object{{kindNetwork, "gym-other-1", owner.labels()}}
		for _, expiry := range test.expiries {
			labels := owner.labels()
			labels[labelExpires] = strconv.FormatInt(now.Add(expiry).Unix(), 10)
			objects = append(objects, object{kindContainer, "gym-other-2", labels})
		}
		want := 0
		if test.want {
			want = len(objects)
		}
		live := object{kindVolume, "gym-live-1", run{id: "live", process: self}.labels()}
		if left := leftByDeadRuns(append(objects, live), self, now); len(left) != want {
			t.Errorf("%s: %d objects would be removed, want %d", test.name, len(left), want)
		}
	}
}

func TestOurs(t *testing.T) {
	for _, test := range []struct {
		name, run string
		want      bool
	}{
		{"gym-abc-1", "abc", true},
		{"localhost/gym-abc-2:latest", "abc", true},
		{"my-copy-of-a-sandbox", "abc", false},
		{"gym-abcd-1", "abc", false},
		{"gym--1", "", false},
	} {
		if got := (object{name: test.name, labels: map[string]string{labelRun: test.run}}).ours(); got != test.want {
			t.Errorf("%s with the label %q: got %t", test.name, test.run, got)
		}
	}
}

func TestRemoveAContainerThatHasJustEnded(t *testing.T) {
	var attempts atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Method != http.MethodDelete {
			emptyEngine(w, request)
		} else if attempts.Add(1) == 1 {
			http.Error(w, "can only kill running containers: container state improper", http.StatusInternalServerError)
		}
	}))
	defer server.Close()
	provider := New(Options{Env: environ.Env{"DOCKER_HOST": server.Listener.Addr().String()}})
	defer provider.Close(t.Context())
	e, err := provider.engine(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if err := e.remove(t.Context(), object{kind: kindContainer, name: "ended"}); err != nil || attempts.Load() != 2 {
		t.Errorf("got %v after %d attempts", err, attempts.Load())
	}
}
