package rootfs

import (
	"debug/elf"
	"encoding/binary"
	"io/fs"
	"sort"
	"strings"
)

// Index lists what one layer holds. It never changes, and is safe for concurrent use.
//
// It is searched in its encoded form, so that loading it takes no parsing. That
// form is a header, one record for each entry, the names, and the descriptions.
// The records are in breadth-first order from the root, so each folder's
// children are next to each other, sorted by name. Entries that differ only in their Sum share a description.
type Index struct {
	records, names, descriptions string

	usage usage
	// hasOuterLinks is set if any entry is an outerLink.
	hasOuterLinks bool
}

// indexVersion is part of the keys in the cache. Raise it when the
// encoding, the limits or the choice of what is kept changes.
const indexVersion = "3"

const (
	// The header is the unpacked size, the number of tar entries, and the sizes of the records and the names.
	headerSize = 8 + 4 + 4 + 4

	// A record has four fields. Its name and its children start where those of the record before it end.
	nameEndField     = 0
	childrenEndField = 4
	descriptionField = 8
	sumField         = 12
	recordSize       = 20

	// A description is the other fields of an Entry, followed by its Data.
	descriptionSize = 19
	impliedFlag     = 1
	opaqueFlag      = 2
)

var byteOrder = binary.LittleEndian

func uint16At(text string, offset int) uint16 {
	return byteOrder.Uint16([]byte(text[offset : offset+2]))
}
func uint32At(text string, offset int) uint32 {
	return byteOrder.Uint32([]byte(text[offset : offset+4]))
}

func appendDescription(buffer []byte, entry Entry) []byte {
	var flags byte
	if entry.implied {
		flags |= impliedFlag
	}
	if entry.opaque {
		flags |= opaqueFlag
	}
	buffer = append(buffer, byte(entry.Kind), byte(entry.Format), flags)
	buffer = byteOrder.AppendUint16(buffer, uint16(entry.Mode))
	buffer = byteOrder.AppendUint16(buffer, uint16(entry.Machine))
	buffer = byteOrder.AppendUint32(buffer, entry.UID)
	buffer = byteOrder.AppendUint32(buffer, entry.GID)
	buffer = byteOrder.AppendUint32(buffer, uint32(len(entry.Data)))
	return append(buffer, entry.Data...)
}

// parseDescription reads the description with which text starts.
func parseDescription(text string) Entry {
	return Entry{
		Kind:    Kind(text[0]),
		Format:  Format(text[1]),
		implied: text[2]&impliedFlag != 0,
		opaque:  text[2]&opaqueFlag != 0,
		Mode:    fs.FileMode(uint16At(text, 3)),
		Machine: elf.Machine(uint16At(text, 5)),
		UID:     uint32At(text, 7),
		GID:     uint32At(text, 11),
		Data:    text[descriptionSize:][:uint32At(text, 15)],
	}
}

func startsWithDescription(text string) bool {
	return len(text) >= descriptionSize && int(uint32At(text, 15)) <= len(text)-descriptionSize
}

// decodeIndex returns the index that encoded holds, unless an offset is out of place or the entries form no tree of folders.
func decodeIndex(encoded []byte) (*Index, bool) {
	if len(encoded) < headerSize {
		return nil, false
	}
	recordsSize := int(byteOrder.Uint32(encoded[12:]))
	namesSize := int(byteOrder.Uint32(encoded[16:]))
	body := string(encoded[headerSize:])
	if recordsSize == 0 || recordsSize%recordSize != 0 || recordsSize+namesSize > len(body) {
		return nil, false
	}
	index := &Index{
		records:      body[:recordsSize],
		names:        body[recordsSize:][:namesSize],
		descriptions: body[recordsSize+namesSize:],
		usage: usage{
			unpacked:   int64(byteOrder.Uint64(encoded)),
			entries:    int64(byteOrder.Uint32(encoded[8:])),
			indexBytes: int64(len(encoded)),
		},
	}
	return index, index.verify()
}

// verify checks every record, and sets hasOuterLinks on the way.
func (x *Index) verify() bool {
	count := len(x.records) / recordSize
	nameStart, childrenStart := 0, 1
	// The records before levelEnd lie at most depth folders below the root.
	depth, levelEnd := 0, 1
	for id := range count {
		if id == levelEnd {
			depth++
			levelEnd = childrenStart
		}
		r := record{x, id}
		nameEnd, childrenEnd := r.field(nameEndField), r.field(childrenEndField)
		description := x.descriptions[min(r.field(descriptionField), len(x.descriptions)):]
		if nameEnd < nameStart || nameEnd > len(x.names) || !startsWithDescription(description) {
			return false
		}
		if childrenStart <= id || childrenEnd < childrenStart || childrenEnd > count || depth > maxDepth+1 {
			return false
		}
		kind := Kind(description[0])
		if kind != Dir && (id == 0 || childrenEnd > childrenStart) {
			return false
		}
		if kind == outerLink {
			x.hasOuterLinks = true
		}
		nameStart, childrenStart = nameEnd, childrenEnd
	}
	return true
}

// record is an entry of an index.
type record struct {
	index *Index
	id    int
}

func (x *Index) root() record { return record{x, 0} }

func (r record) field(offset int) int { return int(uint32At(r.index.records, r.id*recordSize+offset)) }

func (r record) previous() record { return record{r.index, r.id - 1} }

// name must not be asked of the root.
func (r record) name() string {
	return r.index.names[r.previous().field(nameEndField):r.field(nameEndField)]
}

func (r record) entry() Entry {
	entry := parseDescription(r.index.descriptions[r.field(descriptionField):])
	entry.Sum = r.sum()
	return entry
}

func (r record) sum() Sum {
	start := r.id*recordSize + sumField
	return Sum(byteOrder.Uint64([]byte(r.index.records[start : start+8])))
}

// path returns where an entry lies in its layer.
func (r record) path() string {
	if r.id == 0 {
		return ""
	}
	// The parent is the first record whose children end after this one.
	parent := sort.Search(r.id, func(id int) bool { return record{r.index, id}.field(childrenEndField) > r.id })
	return record{r.index, parent}.path() + "/" + r.name()
}

// childRange returns the id of the first child, and the one after the last.
func (r record) childRange() (start, end int) {
	if r.id == 0 {
		return 1, r.field(childrenEndField)
	}
	return r.previous().field(childrenEndField), r.field(childrenEndField)
}

func (r record) children(yield func(record) bool) {
	start, end := r.childRange()
	for id := start; id < end; id++ {
		if !yield(record{r.index, id}) {
			return
		}
	}
}

func (r record) child(name string) (record, bool) {
	start, end := r.childRange()
	offset, found := sort.Find(end-start, func(offset int) int {
		return strings.Compare(name, record{r.index, start + offset}.name())
	})
	return record{r.index, start + offset}, found
}
