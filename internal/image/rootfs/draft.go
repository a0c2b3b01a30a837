package rootfs

import (
	"bytes"
	"cmp"
	"hash/maphash"
	"math"
	"slices"
	"sort"
)

// draft is an index that is still being written. A layer may have millions of
// entries, so they lie in a few flat slices with no pointers.
type draft struct {
	// entries starts with the root. An entry's id is its place here, and in sums.
	entries []draftEntry
	sums    []Sum
	names   []byte

	// descriptions holds each distinct description once, and offsets says where it will lie in the index.
	descriptions     []string
	offsets          []uint32
	descriptionIDs   map[string]uint32
	descriptionBytes int
	scratch          []byte

	// slots is a hash table, with linear probing, from a folder and a name to an id. A free slot holds 0.
	slots []uint32
	seed  maphash.Seed
}

type draftEntry struct {
	// parent is detached for the root, and for an entry that another has replaced.
	parent uint32
	// The entry's name starts where that of the entry before it ends.
	nameEnd     uint32
	description uint32
}

const (
	rootID   = 0
	detached = math.MaxUint32
	// descriptionOverhead is roughly what a draft spends on finding a description again.
	descriptionOverhead = 64
)

// impliedDir is what an engine makes for a folder that has no entry of its own.
func impliedDir() Entry { return Entry{Kind: Dir, Mode: 0o755, implied: true} }

func newDraft() *draft {
	d := &draft{descriptionIDs: map[string]uint32{}, slots: make([]uint32, 256), seed: maphash.MakeSeed()}
	d.entries = []draftEntry{{parent: detached, description: d.intern(impliedDir())}}
	d.sums = []Sum{0}
	return d
}

// size is about how large the index will be.
func (d *draft) size() int { return len(d.entries)*recordSize + len(d.names) + d.descriptionBytes }

// descriptionsSize is about how much memory the descriptions take.
func (d *draft) descriptionsSize() int {
	return d.descriptionBytes + len(d.descriptions)*descriptionOverhead
}

func (d *draft) name(id uint32) []byte { return d.names[d.entries[id-1].nameEnd:d.entries[id].nameEnd] }

func (d *draft) entry(id uint32) Entry {
	entry := parseDescription(d.descriptions[d.entries[id].description])
	entry.Sum = d.sums[id]
	return entry
}

// update changes a folder's entry, and keeps what lies below it.
func (d *draft) update(id uint32, entry Entry) { d.entries[id].description = d.intern(entry) }

// intern returns the id of an entry's description, and adds the description if it is new.
func (d *draft) intern(entry Entry) uint32 {
	d.scratch = appendDescription(d.scratch[:0], entry)
	id, known := d.descriptionIDs[string(d.scratch)]
	if !known {
		id = uint32(len(d.descriptions))
		description := string(d.scratch)
		d.descriptionIDs[description] = id
		d.descriptions = append(d.descriptions, description)
		d.offsets = append(d.offsets, uint32(d.descriptionBytes))
		d.descriptionBytes += len(description)
	}
	return id
}

// slot returns the slot that holds a folder's child, or else the free one where it belongs.
func (d *draft) slot(parent uint32, name []byte) *uint32 {
	place := maphash.Bytes(d.seed, name) + maphash.Comparable(d.seed, parent)
	for ; ; place++ {
		slot := &d.slots[place%uint64(len(d.slots))]
		if *slot == 0 || d.entries[*slot].parent == parent && bytes.Equal(d.name(*slot), name) {
			return slot
		}
	}
}

func (d *draft) child(parent uint32, name string) (id uint32, found bool) {
	id = *d.slot(parent, []byte(name))
	return id, id != 0
}

// put adds an entry to a folder. Any entry of that name is dropped, with all that lies below it.
func (d *draft) put(parent uint32, name string, entry Entry) uint32 {
	if len(d.entries) > len(d.slots)/4*3 {
		d.grow()
	}
	slot := d.slot(parent, []byte(name))
	if *slot != 0 {
		d.entries[*slot].parent = detached
	}
	*slot = uint32(len(d.entries))
	d.names = append(d.names, name...)
	d.entries = append(d.entries, draftEntry{parent, uint32(len(d.names)), d.intern(entry)})
	d.sums = append(d.sums, entry.Sum)
	return *slot
}

func (d *draft) grow() {
	d.slots = make([]uint32, 2*len(d.slots))
	for id, entry := range d.entries {
		if entry.parent != detached {
			*d.slot(entry.parent, d.name(uint32(id))) = uint32(id)
		}
	}
}

// encode returns the index in the form that Index describes. The draft cannot be used afterwards.
func (d *draft) encode(used usage) []byte {
	d.slots = nil
	order, childrenEnds := d.breadthFirst()
	namesSize := 0
	for _, id := range order[1:] {
		namesSize += len(d.name(id))
	}

	encoded := make([]byte, 0, headerSize+len(order)*recordSize+namesSize+d.descriptionBytes)
	encoded = byteOrder.AppendUint64(encoded, uint64(used.unpacked))
	encoded = byteOrder.AppendUint32(encoded, uint32(used.entries))
	encoded = byteOrder.AppendUint32(encoded, uint32(len(order)*recordSize))
	encoded = byteOrder.AppendUint32(encoded, uint32(namesSize))
	nameEnd := 0
	for place, id := range order {
		if id != rootID {
			nameEnd += len(d.name(id))
		}
		encoded = byteOrder.AppendUint32(encoded, uint32(nameEnd))
		encoded = byteOrder.AppendUint32(encoded, childrenEnds[place])
		encoded = byteOrder.AppendUint32(encoded, d.offsets[d.entries[id].description])
		encoded = byteOrder.AppendUint64(encoded, uint64(d.sums[id]))
	}
	for _, id := range order[1:] {
		encoded = append(encoded, d.name(id)...)
	}
	for _, description := range d.descriptions {
		encoded = append(encoded, description...)
	}
	return encoded
}

// breadthFirst returns the ids that can be reached from the root, and for each the place where its children end.
func (d *draft) breadthFirst() (order, childrenEnds []uint32) {
	sorted := make([]uint32, 0, len(d.entries))
	for id, entry := range d.entries {
		if entry.parent != detached {
			sorted = append(sorted, uint32(id))
		}
	}
	slices.SortFunc(sorted, func(a, b uint32) int {
		if d.entries[a].parent != d.entries[b].parent {
			return cmp.Compare(d.entries[a].parent, d.entries[b].parent)
		}
		return bytes.Compare(d.name(a), d.name(b))
	})

	order = append(make([]uint32, 0, len(d.entries)), rootID)
	childrenEnds = make([]uint32, 0, len(d.entries))
	for place := 0; place < len(order); place++ {
		parent := order[place]
		if d.entry(parent).Kind == Dir {
			next := sort.Search(len(sorted), func(i int) bool { return d.entries[sorted[i]].parent >= parent })
			for ; next < len(sorted) && d.entries[sorted[next]].parent == parent; next++ {
				order = append(order, sorted[next])
			}
		}
		childrenEnds = append(childrenEnds, uint32(len(order)))
	}
	return order, childrenEnds
}
