package trial

import (
	"context"
	"crypto/sha256"
	"sync"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/sandbox"
)

// maxPrivateSnapshots is the number of snapshots beyond which one is taken only if a second task has
// the same RUN lines. Snapshots take up the engine's disk until the run ends.
const maxPrivateSnapshots = 32

// snapshots lets equal RUN lines on an equal base run once. The first episode
// runs them and saves the result as an image, and the others start from that.
type snapshots struct {
	mutex sync.Mutex
	byKey map[snapshotKey]*snapshot
	// firstTask holds the task that first came with each key.
	firstTask map[snapshotKey]string
}

type snapshotKey [sha256.Size]byte

type snapshot struct {
	// ready is closed once image has its value, which is empty if there will be no snapshot.
	ready chan struct{}
	once  sync.Once
	image string
}

func (s *snapshot) publish(image string) {
	s.once.Do(func() {
		s.image = image
		close(s.ready)
	})
}

// claim returns the snapshot for a key, or nil if none is worth taking. If first is set, the caller must publish it.
func (s *snapshots) claim(key snapshotKey, task string) (claimed *snapshot, first bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if known, ok := s.byKey[key]; ok {
		return known, false
	}
	if s.byKey == nil {
		s.byKey = map[snapshotKey]*snapshot{}
		s.firstTask = map[snapshotKey]string{}
	}
	if _, seen := s.firstTask[key]; !seen {
		s.firstTask[key] = task
	}
	if len(s.byKey) >= maxPrivateSnapshots && s.firstTask[key] == task {
		return nil, false
	}
	s.byKey[key] = &snapshot{ready: make(chan struct{})}
	return s.byKey[key], true
}

// keyOfReplay hashes the RUN lines, and all that could change their result.
func keyOfReplay(ep *episode.Episode, spec sandbox.Spec) snapshotKey {
	hash := sha256.New()
	fingerprint(hash, spec, ep.RunLines, ep.RunDirs, ep.RunHides, ep.RunTimeout)
	return snapshotKey(hash.Sum(nil))
}

// reportUnsaved reports what RUN lines can change and an image does not hold:
// the live processes, /dev/shm, and the files that the engine mounts.
var reportUnsaved = inTurn(
	`live=0`,
	`for stat in /proc/[0-9]*/stat; do`,
	`  { read -r line <"$stat"; } 2>/dev/null && case $line in *') Z '*) ;; *) live=$((live + 1)) ;; esac`,
	`done`,
	reportFact(factState, `$live $(echo /dev/shm/* $(cat /etc/hosts /etc/resolv.conf 2>/dev/null))`),
)

// take runs the RUN lines, and publishes their result if an image can hold all of it.
func (s *snapshot) take(ctx context.Context, b *box, ep *episode.Episode, snapshotter sandbox.Snapshotter) error {
	before, err := b.asRoot(ctx, reportUnsaved)
	if err != nil {
		return err
	}
	if err := replay(ctx, b, ep); err != nil {
		return err
	}
	after, err := b.asRoot(ctx, reportUnsaved)
	if err != nil || before.facts[factState] != after.facts[factState] {
		return err
	}
	// Without a snapshot, the others run the lines themselves.
	if image, err := snapshotter.Snapshot(ctx); err == nil {
		s.publish(image)
	}
	return nil
}
