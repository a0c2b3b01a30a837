//go:build real

package real_test

import (
	"fmt"
	"testing"
	"time"
)

// BenchmarkBuildJobs times 8 independent builds that each sleep 2 s, one at a time and four at a time.
func BenchmarkBuildJobs(b *testing.B) {
	s := newSite(b, "buildah", nil)
	for i := range 8 {
		s.shellTask(fmt.Sprint("t", i), fmt.Sprint("RUN sleep 2 && echo >/", i))
	}
	seconds := map[string]float64{}
	for b.Loop() {
		for _, jobs := range []string{"1", "4"} {
			s.removeRecords()
			began := time.Now()
			s.gym(0, "dataset validate", "--build-jobs", jobs)
			seconds[jobs] += time.Since(began).Seconds()
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(seconds["1"]/float64(b.N), "s/1-job")
	b.ReportMetric(seconds["4"]/float64(b.N), "s/4-jobs")
	b.ReportMetric(seconds["1"]/seconds["4"], "times-sooner")
}
