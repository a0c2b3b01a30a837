package taskfs

import (
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestHashingKeepsAccessTimes(t *testing.T) {
	f, old := open(t, map[string]string{"tests/test.sh": "true\n"}), time.Unix(1e9, 0)
	paths := []string{"tests", "tests/test.sh"}
	for _, path := range paths {
		must(t, os.Chtimes(f.Abs(path), old, time.Time{}))
	}
	scanAll(t, f)
	for _, path := range paths {
		var stat unix.Stat_t
		must(t, unix.Stat(f.Abs(path), &stat))
		if got := time.Unix(stat.Atim.Unix()); !got.Equal(old) {
			t.Errorf("%s was accessed at %s, want %s", path, got, old)
		}
	}
}
