package rootfs

import (
	"errors"
	"fmt"
)

// The limits on an image.
const (
	maxUnpacked = 200 << 30
	maxEntries  = 5_000_000
	// maxIndexBytes leaves room for maxEntries with names of the usual length.
	maxIndexBytes = 256 << 20
	// maxDescriptions bounds the memory of one layer's descriptions. It leaves room for several hundred thousand distinct links.
	maxDescriptions = 64 << 20
	// maxLayers is far more than any engine mounts.
	maxLayers = 1000
	// maxDetours bounds the folders that are written through a lower layer's
	// link, and the hard links into lower layers. Builders make next to none.
	maxDetours = 1000
)

// The limits of Linux on paths.
const (
	maxName  = 255
	maxPath  = 4096
	maxDepth = maxPath / 2
	maxLinks = 40
)

var (
	// ErrTooLarge means that an image is past a limit, and so can never be inspected.
	ErrTooLarge = errors.New("image too large")
	// ErrMalformed means that a layer matches its digest, but cannot be unpacked.
	ErrMalformed = errors.New("malformed layer")
)

// refusal says that an image or a layer is too large or malformed, which another attempt would not change.
// The cache keeps it as JSON.
type refusal struct {
	TooLarge bool
	Reason   string
}

func (r *refusal) Error() string { return r.Reason }

func (r *refusal) Unwrap() error {
	if r.TooLarge {
		return ErrTooLarge
	}
	return ErrMalformed
}

func tooLarge(format string, args ...any) error {
	return &refusal{TooLarge: true, Reason: fmt.Sprintf(format, args...)}
}

func malformed(format string, args ...any) error {
	return &refusal{Reason: fmt.Sprintf(format, args...)}
}

// usage is what counts towards the limits.
type usage struct {
	unpacked, entries, indexBytes int64
}

func (u *usage) add(more usage) {
	u.unpacked += more.unpacked
	u.entries += more.entries
	u.indexBytes += more.indexBytes
}

func (u usage) check() error {
	switch {
	case u.unpacked > maxUnpacked:
		return tooLarge("it unpacks to more than %d GiB", maxUnpacked>>30)
	case u.entries > maxEntries:
		return tooLarge("it has more than %d million entries", maxEntries/1_000_000)
	case u.indexBytes > maxIndexBytes:
		return tooLarge("its names and links take more than %d MiB", maxIndexBytes>>20)
	}
	return nil
}
