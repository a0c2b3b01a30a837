package rootfs

import (
	"io"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// Sum is a checksum of a file's content. It is good for finding copies, but is not cryptographic.
type Sum uint64

const (
	// MaxSummed is the size of the largest file that gets a Sum. Larger ones are few, but hold most of an image's bytes.
	MaxSummed = 1 << 20
	// maxCandidates bounds the entries that one search looks up. An image may hold a million equal files.
	maxCandidates = 1000
)

func hasSum(size int64) bool { return size > 0 && size <= MaxSummed }

// SumOf returns the Sum that a file has in an image, unless it is empty or larger than MaxSummed.
func SumOf(content io.Reader) (Sum, error) {
	hash := xxhash.New()
	_, err := io.Copy(hash, content)
	return Sum(hash.Sum64()), err
}

// Copies returns the paths of the image's files that have one of the sums, and that user can read.
// A file that a later layer or an addition deletes, replaces or covers is not among them.
func (t *Tree) Copies(sums []Sum, user User) map[Sum][]string {
	sums = slices.Sorted(slices.Values(sums))
	copies := map[Sum][]string{}
	candidates := 0
	for _, layer := range slices.Backward(t.layers) {
		for id := range len(layer.records) / recordSize {
			candidate := record{layer, id}
			sum := candidate.sum()
			if _, isWanted := slices.BinarySearch(sums, sum); !isWanted || sum == 0 {
				continue
			}
			found, err := t.Lookup(candidate.path(), user)
			if err == nil && found.Sum == sum && found.Allows(user, Read) && !slices.Contains(copies[sum], found.Path) {
				copies[sum] = append(copies[sum], found.Path)
			}
			if candidates++; candidates == maxCandidates {
				return copies
			}
		}
	}
	return copies
}
