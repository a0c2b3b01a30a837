package rootfs

import "sync"

// meter adds up the bytes of all downloads.
type meter struct {
	// report may be nil.
	report func(done, total int64)

	mutex       sync.Mutex
	done, total int64
}

func (m *meter) add(done, total int64) {
	if m.report == nil {
		return
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.done += done
	m.total += total
	m.report(m.done, m.total)
}

// expect adds a download to the total.
func (m *meter) expect(size int64) *share {
	m.add(0, size)
	return &share{meter: m, left: size}
}

// share is one download's part of a meter. The bytes written to it count as done.
type share struct {
	meter *meter
	left  int64
}

func (s *share) Write(data []byte) (int, error) {
	s.left -= int64(len(data))
	s.meter.add(int64(len(data)), 0)
	return len(data), nil
}

// finish takes what a failed download will never deliver out of the total.
func (s *share) finish() {
	if s.left > 0 {
		s.meter.add(0, -s.left)
	}
}
