package kernel

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
)

// The program is this loop, in which the message lies at a fixed address:
//
//	for {
//		read standard input until a whole message has come; exit at its end
//		message.Call = syscall(message.Call, message.Arguments...)
//		write the first message.ReplySize bytes to standard output
//	}
//
// It is given as machine code because it must run where the engine does, which may be another
// system and processor than ours, and no registry or compiler can be counted on.
const (
	codeAddress    = 0x400000
	messageAddress = 0x500000
	messageSpace   = 0x100000
)

// Processor is what differs between the processors that an engine may have.
type Processor struct {
	machine elf.Machine
	code    []byte
	// The numbers of the system calls.
	read, write, openat, close, socket, statfs uint64
}

// ProcessorFor takes an architecture as an image spells it.
func ProcessorFor(architecture string) (_ Processor, known bool) {
	switch architecture {
	case "amd64":
		return Processor{machine: elf.EM_X86_64, code: amd64Code(), read: 0, write: 1, openat: 257, close: 3, socket: 41, statfs: 137}, true
	case "arm64":
		return Processor{machine: elf.EM_AARCH64, code: arm64Code(), read: 63, write: 64, openat: 56, close: 57, socket: 198, statfs: 43}, true
	}
	return Processor{}, false
}

func amd64Code() []byte {
	return []byte{
		0xbb, 0x00, 0x00, 0x50, 0x00, // mov ebx, messageAddress
		// next:
		0x31, 0xed, // xor ebp, ebp (the bytes read so far)
		// more:
		0x31, 0xc0, // xor eax, eax (read)
		0x31, 0xff, // xor edi, edi
		0x48, 0x8d, 0x34, 0x2b, // lea rsi, [rbx+rbp]
		0xba, 0x00, 0x00, 0x01, 0x00, // mov edx, 0x10000
		0x0f, 0x05, // syscall
		0x85, 0xc0, // test eax, eax
		0x7e, 0x31, // jle done
		0x01, 0xc5, // add ebp, eax
		0x83, 0xfd, 0x30, // cmp ebp, headerSize
		0x72, 0xe6, // jb more
		0x3b, 0x2b, // cmp ebp, [rbx] (Size)
		0x72, 0xe2, // jb more
		0x48, 0x8b, 0x43, 0x10, // mov rax, [rbx+16] (Call)
		0x48, 0x8b, 0x7b, 0x18, // mov rdi, [rbx+24]
		0x48, 0x8b, 0x73, 0x20, // mov rsi, [rbx+32]
		0x48, 0x8b, 0x53, 0x28, // mov rdx, [rbx+40]
		0x0f, 0x05, // syscall
		0x48, 0x89, 0x43, 0x10, // mov [rbx+16], rax
		0xb8, 0x01, 0x00, 0x00, 0x00, // mov eax, 1 (write)
		0x89, 0xc7, // mov edi, eax
		0x89, 0xde, // mov esi, ebx
		0x8b, 0x53, 0x08, // mov edx, [rbx+8] (ReplySize)
		0x0f, 0x05, // syscall
		0xeb, 0xba, // jmp next
		// done:
		0xb8, 0x3c, 0x00, 0x00, 0x00, // mov eax, 60 (exit)
		0x31, 0xff, // xor edi, edi
		0x0f, 0x05, // syscall
	}
}

func arm64Code() []byte {
	return encode([]uint32{
		0xd2a00a13, // mov x19, messageAddress
		// next:
		0xd2800014, // mov x20, 0 (the bytes read so far)
		// more:
		0xd28007e8, // mov x8, 63 (read)
		0xd2800000, // mov x0, 0
		0x8b140261, // add x1, x19, x20
		0xd2a00022, // mov x2, 0x10000
		0xd4000001, // svc 0
		0xf100001f, // cmp x0, 0
		0x5400022d, // b.le done
		0x8b000294, // add x20, x20, x0
		0xf100c29f, // cmp x20, headerSize
		0x54fffee3, // b.lo more
		0xf9400261, // ldr x1, [x19] (Size)
		0xeb01029f, // cmp x20, x1
		0x54fffe83, // b.lo more
		0xa9410268, // ldp x8, x0, [x19, 16] (Call)
		0xa9420a61, // ldp x1, x2, [x19, 32]
		0xd4000001, // svc 0
		0xf9000a60, // str x0, [x19, 16]
		0xd2800808, // mov x8, 64 (write)
		0xd2800020, // mov x0, 1
		0xaa1303e1, // mov x1, x19
		0xf9400662, // ldr x2, [x19, 8] (ReplySize)
		0xd4000001, // svc 0
		0x17ffffe9, // b next
		// done:
		0xd2800ba8, // mov x8, 93 (exit)
		0xd2800000, // mov x0, 0
		0xd4000001, // svc 0
	})
}

// Program returns the program as a Linux executable.
func (p Processor) Program() []byte {
	const (
		fileHeaderSize, segmentHeaderSize = 64, 56
		codeOffset                        = fileHeaderSize + 3*segmentHeaderSize
		largestPage                       = 0x10000
	)
	header := elf.Header64{
		Ident:     [elf.EI_NIDENT]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)},
		Type:      uint16(elf.ET_EXEC),
		Machine:   uint16(p.machine),
		Version:   uint32(elf.EV_CURRENT),
		Entry:     codeAddress + codeOffset,
		Phoff:     fileHeaderSize,
		Ehsize:    fileHeaderSize,
		Phentsize: segmentHeaderSize,
		Phnum:     3,
	}
	size := uint64(codeOffset + len(p.code))
	segments := []elf.Prog64{
		{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_X), Vaddr: codeAddress, Filesz: size, Memsz: size, Align: largestPage},
		{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_W), Vaddr: messageAddress, Memsz: messageSpace, Align: largestPage},
		// Without this, older kernels make all memory executable, which SELinux refuses.
		{Type: uint32(elf.PT_GNU_STACK), Flags: uint32(elf.PF_R | elf.PF_W)},
	}
	return encode(header, segments, p.code)
}

// encode lays out values of fixed size as both processors do.
func encode(values ...any) []byte {
	var encoded bytes.Buffer
	for _, value := range values {
		_ = binary.Write(&encoded, binary.LittleEndian, value) // it fails only for a type of no fixed size
	}
	return encoded.Bytes()
}
