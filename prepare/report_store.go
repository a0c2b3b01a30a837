package prepare

import (
	"bufio"
	"bytes"
	"encoding/gob"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
)

// maxHeld is about how many bytes of values a store keeps in memory. Most runs never need more, and touch no disk.
const maxHeld = 4 << 20

// sized is a value that knows about how many bytes of memory it takes.
type sized interface{ memorySize() int }

// store holds values in the order of their ids: the first few in memory, and the others in a temporary file.
// Its zero value is empty, and it is safe for concurrent use. After a failure it gives zero values, and err says why.
type store[T sized] struct {
	mutex    sync.Mutex
	slots    []slot[T]
	unsorted bool
	held     int
	file     *valueFile[T]
	failure  error
}

// slot holds a value, or says where in the file it is.
type slot[T any] struct {
	id    string
	value *T
	span
}

func (s *store[T]) add(id string, value T) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.slots) > 0 && id < s.slots[len(s.slots)-1].id {
		s.unsorted = true
	}
	s.slots = append(s.slots, s.keep(id, value))
}

func (s *store[T]) keep(id string, value T) slot[T] {
	if size := value.memorySize(); s.held+size <= maxHeld {
		s.held += size
		return slot[T]{id: id, value: &value}
	}
	if s.file == nil && s.failure == nil {
		s.file, s.failure = newValueFile[T]()
	}
	kept := slot[T]{id: id}
	if s.failure == nil {
		kept.span, s.failure = s.file.write(value)
	}
	return kept
}

// lock locks the store, and brings its slots into order.
func (s *store[T]) lock() {
	s.mutex.Lock()
	if s.unsorted {
		slices.SortStableFunc(s.slots, func(a, b slot[T]) int { return strings.Compare(a.id, b.id) })
		s.unsorted = false
	}
}

func (s *store[T]) len() int {
	s.lock()
	defer s.mutex.Unlock()
	return len(s.slots)
}

func (s *store[T]) id(index int) string {
	s.lock()
	defer s.mutex.Unlock()
	return s.slots[index].id
}

// find returns the index of the first value with an id.
func (s *store[T]) find(id string) (index int, found bool) {
	s.lock()
	defer s.mutex.Unlock()
	return slices.BinarySearchFunc(s.slots, id, func(each slot[T], id string) int { return strings.Compare(each.id, id) })
}

func (s *store[T]) get(index int) (value T) {
	s.lock()
	kept := s.slots[index]
	if kept.value == nil && s.failure == nil {
		s.failure = s.file.out.Flush()
	}
	file, failed := s.file, s.failure != nil
	s.mutex.Unlock()
	if kept.value != nil {
		return *kept.value
	}
	if failed {
		return value
	}
	value, err := file.read(kept.span)
	if err != nil {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		s.failure = err
	}
	return value
}

func (s *store[T]) set(index int, value T) {
	s.lock()
	defer s.mutex.Unlock()
	if old := s.slots[index].value; old != nil {
		s.held -= (*old).memorySize()
	}
	s.slots[index] = s.keep(s.slots[index].id, value)
}

func (s *store[T]) err() error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.failure == nil {
		return nil
	}
	return fmt.Errorf("cannot keep a large report in a temporary file: %w; make room, or set TMPDIR to another folder", s.failure)
}

// valueFile is a temporary file of values. It has no name, so nothing is left of it however the process ends.
//
// It holds gob, which unlike JSON keeps the bytes of a name that is not UTF-8.
// Once a decoder has seen the types, it reads the values in any order. Reads may run beside each other and one write.
type valueFile[T any] struct {
	file *os.File
	// out must be flushed before a read.
	out     *bufio.Writer
	size    int64
	buffer  bytes.Buffer
	encoder *gob.Encoder
	// header is a zero value at the start of the file. Gob sends the types with the first value, so each decoder reads it first.
	header  span
	readers sync.Pool
}

// valueReader is a decoder with its input.
type valueReader struct {
	// window is the part of the file that was read last. It begins at the offset start.
	window  []byte
	start   int64
	input   bytes.Reader
	decoder *gob.Decoder
}

// readAhead is how much is read beyond a value, since most are asked for in about the order in which they were written.
const readAhead = 8 << 10

// span is a part of a valueFile.
type span struct{ offset, length int64 }

func newValueFile[T any]() (*valueFile[T], error) {
	file, err := os.CreateTemp("", "gym-report-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, err
	}
	f := &valueFile[T]{file: file, out: bufio.NewWriterSize(file, 64<<10)}
	f.encoder = gob.NewEncoder(&f.buffer)
	var zero T
	f.header, err = f.write(zero)
	return f, err
}

func (f *valueFile[T]) write(value T) (span, error) {
	f.buffer.Reset()
	if err := f.encoder.Encode(value); err != nil {
		return span{}, err
	}
	written := span{offset: f.size, length: int64(f.buffer.Len())}
	f.size += written.length
	_, err := f.out.Write(f.buffer.Bytes())
	return written, err
}

func (f *valueFile[T]) read(at span) (value T, err error) {
	r, reused := f.readers.Get().(*valueReader)
	if !reused {
		r = &valueReader{}
		r.decoder = gob.NewDecoder(&r.input)
		if err := r.decode(f.file, f.header, new(T)); err != nil {
			return value, err
		}
	}
	defer f.readers.Put(r)
	err = r.decode(f.file, at, &value)
	return value, err
}

func (r *valueReader) decode(file *os.File, at span, value any) error {
	if at.offset < r.start || at.offset+at.length > r.start+int64(len(r.window)) {
		wanted := int(at.length) + readAhead
		r.window = slices.Grow(r.window[:0], wanted)[:wanted]
		size, err := file.ReadAt(r.window, at.offset)
		r.window, r.start = r.window[:size], at.offset
		if int64(size) < at.length {
			return err
		}
	}
	r.input.Reset(r.window[at.offset-r.start:][:at.length])
	return r.decoder.Decode(value)
}
