// Package kernel makes system calls on an engine's machine, through a program of a few hundred bytes
// that runs in a container of our own. So nothing that guards the host depends on a task's image.
package kernel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
)

// header begins each message to the program, and each reply. The data of the call follows it.
type header struct {
	// Size and ReplySize count the header too.
	Size      uint64
	ReplySize uint64
	// Call is the system call's number. In a reply it is the result, or the negated errno.
	Call      uint64
	Arguments [3]uint64
}

const (
	headerSize = 48
	// dataAddress is the argument that points to a call's data.
	dataAddress = messageAddress + headerSize
	// maxData keeps a message well within messageSpace, since each of the program's reads asks for 64 KiB beyond what has come.
	maxData = messageSpace / 2
)

// Conn talks to a running program. It is safe for concurrent use.
type Conn struct {
	processor Processor
	mutex     sync.Mutex
	stream    io.ReadWriter
}

// NewConn takes the standard input and output of the processor's Program.
func NewConn(processor Processor, stream io.ReadWriter) *Conn {
	return &Conn{processor: processor, stream: stream}
}

// errGone has no cause, since that could name the engine's address.
var errGone = errors.New("our helper container does not answer")

// call has the program copy in to dataAddress and make the system call. It then fills out with what lies at dataAddress.
func (c *Conn) call(number uint64, arguments [3]uint64, in, out []byte) (int, error) {
	if len(in) > maxData || len(out) > maxData {
		return 0, errors.New("too much data for one system call")
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	request := header{Size: uint64(headerSize + len(in)), ReplySize: uint64(headerSize + len(out)), Call: number, Arguments: arguments}
	if _, err := c.stream.Write(encode(request, in)); err != nil {
		return 0, errGone
	}
	var reply header
	if binary.Read(c.stream, binary.LittleEndian, &reply) != nil || reply.Size != request.Size {
		return 0, errGone
	}
	if _, err := io.ReadFull(c.stream, out); err != nil {
		return 0, errGone
	}
	result := int(reply.Call)
	if result < 0 {
		return 0, fmt.Errorf("error %d of Linux", -result)
	}
	return result, nil
}

// descriptor is a file or socket that the program has open.
type descriptor struct {
	conn   *Conn
	number uint64
}

func (d descriptor) Read(buffer []byte) (int, error) {
	buffer = buffer[:min(len(buffer), maxData)]
	size, err := d.conn.call(d.conn.processor.read, [3]uint64{d.number, dataAddress, uint64(len(buffer))}, nil, buffer)
	if size == 0 && err == nil {
		return 0, io.EOF
	}
	return size, err
}

func (d descriptor) Write(data []byte) (int, error) {
	return d.conn.call(d.conn.processor.write, [3]uint64{d.number, dataAddress, uint64(len(data))}, data, nil)
}

// Netfilter opens a netlink socket to the packet filter of the program's network namespace.
func (c *Conn) Netfilter() (io.ReadWriter, error) {
	const familyNetlink, typeRaw, protocolNetfilter = 16, 3, 12
	number, err := c.call(c.processor.socket, [3]uint64{familyNetlink, typeRaw, protocolNetfilter}, nil, nil)
	if err != nil {
		return nil, fmt.Errorf("opening the packet filter: %w", err)
	}
	return descriptor{c, uint64(number)}, nil
}

// ReadFile returns the text of a file at an absolute path.
func (c *Conn) ReadFile(path string) (string, error) {
	number, err := c.call(c.processor.openat, [3]uint64{0, dataAddress, 0}, []byte(path+"\x00"), nil)
	if err != nil {
		return "", fmt.Errorf("opening %s: %w", path, err)
	}
	text, err := io.ReadAll(descriptor{c, uint64(number)})
	_, closing := c.call(c.processor.close, [3]uint64{uint64(number)}, nil, nil)
	return string(text), errors.Join(err, closing)
}

// FreeBytes returns the room that is left on the file system of a path.
func (c *Conn) FreeBytes(path string) (int64, error) {
	// This is the start of struct statfs. The kernel has read the path before it writes over it.
	var answer struct{ Type, BlockSize, Blocks, Free, Available int64 }
	raw := make([]byte, binary.Size(answer))
	if _, err := c.call(c.processor.statfs, [3]uint64{dataAddress, dataAddress}, []byte(path+"\x00"), raw); err != nil {
		return 0, err
	}
	_, err := binary.Decode(raw, binary.LittleEndian, &answer)
	return answer.Available * answer.BlockSize, err
}
