package fence

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

// This file speaks netlink to nftables. The numbers are those of Linux's nf_tables.h, and are written
// out because the kernel may be that of an engine's virtual machine while this program runs on macOS.

// Apply sets the fence through a NETLINK_NETFILTER socket that was opened in the namespace.
// The kernel takes all of it or none.
func (p Policy) Apply(socket io.ReadWriter) error {
	if _, err := socket.Write(p.batch()); err != nil {
		return fmt.Errorf("sending the packet filter: %w", err)
	}
	// Errors come before the one acknowledgement that the batch asks for, so the first answer decides.
	answer := make([]byte, 1024)
	size, err := socket.Read(answer)
	if err != nil {
		return fmt.Errorf("setting the packet filter: %w", err)
	}
	if size < headerSize+4 || binary.LittleEndian.Uint16(answer[4:]) != messageAnswer {
		return errors.New("the kernel did not confirm the packet filter")
	}
	if status := int32(binary.LittleEndian.Uint32(answer[headerSize:])); status != 0 {
		return fmt.Errorf("the kernel refuses an nftables filter (error %d)", -status)
	}
	return nil
}

const (
	headerSize = 16

	messageAnswer     = 0x002
	messageBatchBegin = 0x010
	messageBatchEnd   = 0x011
	messageNewTable   = 0xa00
	messageNewChain   = 0xa03
	messageNewRule    = 0xa06

	flagRequest     = 0x001
	flagAcknowledge = 0x004
	flagCreate      = 0x400
	flagAppend      = 0x800
)

// batch returns the messages that make this table:
//
//	table inet gym {
//		chain output {
//			type filter hook output priority 0; policy drop
//			oif lo accept
//			meta nfproto != ipv4 reject
//			ip daddr FIRST-LAST [th dport PORT] accept|reject  # for each rule
//			accept
//		}
//	}
func (p Policy) batch() []byte {
	const (
		hookOutput, policyDrop       = 3, 0
		metaOutputDevice, metaFamily = 5, 15
		equal, notEqual              = 0, 1
		loopbackIndex, familyIPv4    = 1, 2
		networkHeader, addressOffset = 1, 16
		transportHeader, portOffset  = 2, 2
	)
	table, chain := text(1, "gym"), "output"
	newRule := func(flags uint16, expressions ...[]byte) []byte {
		return message(messageNewRule, flagCreate|flagAppend|flags, table, text(2, chain), nested(4, expressions...))
	}

	messages := [][]byte{
		message(messageBatchBegin, 0),
		message(messageNewTable, flagCreate, table),
		message(messageNewChain, flagCreate, table, text(3, chain),
			nested(4, number(1, hookOutput), number(2, 0)), number(5, policyDrop), text(7, "filter")),
		newRule(0, loadMeta(metaOutputDevice), compare(equal, binary.LittleEndian.AppendUint32(nil, loopbackIndex)), accept()),
		newRule(0, loadMeta(metaFamily), compare(notEqual, []byte{familyIPv4}), reject()),
	}
	for _, r := range p.rules() {
		steps := [][]byte{loadPacket(networkHeader, addressOffset, 4), between(r.first.AsSlice(), r.last.AsSlice())}
		if r.port != 0 {
			steps = append(steps, loadPacket(transportHeader, portOffset, 2), compare(equal, binary.BigEndian.AppendUint16(nil, r.port)))
		}
		verdict := reject()
		if r.accept {
			verdict = accept()
		}
		messages = append(messages, newRule(0, append(steps, verdict)...))
	}
	messages = append(messages, newRule(flagAcknowledge, accept()), message(messageBatchEnd, 0))
	return slices.Concat(messages...)
}

// An expression loads a value into this register, and the next one tests it.
const register = 1

func loadMeta(key uint32) []byte {
	return expression("meta", number(1, register), number(2, key))
}

func loadPacket(header, offset, length uint32) []byte {
	return expression("payload", number(1, register), number(2, header), number(3, offset), number(4, length))
}

func compare(operator uint32, value []byte) []byte {
	return expression("cmp", number(1, register), number(2, operator), nested(3, attribute(1, value)))
}

func between(first, last []byte) []byte {
	const inside = 0
	return expression("range", number(1, register), number(2, inside), nested(3, attribute(1, first)), nested(4, attribute(1, last)))
}

func accept() []byte {
	const verdictRegister, verdictAccept = 0, 1
	return expression("immediate", number(1, verdictRegister), nested(2, nested(2, number(1, verdictAccept))))
}

// reject answers the sender, so that a download fails at once and does not wait for its time limit.
func reject() []byte {
	const withICMP, prohibited = 2, 3
	return expression("reject", number(1, withICMP), attribute(2, []byte{prohibited}))
}

func expression(name string, attributes ...[]byte) []byte {
	return nested(1, text(1, name), nested(2, attributes...))
}

// message encodes a netlink message to the inet family of nftables. It is little-endian, as amd64 and arm64 both are.
func message(kind, flags uint16, attributes ...[]byte) []byte {
	const familyInet, subsystem = 1, 10
	body := append([]byte{familyInet, 0, 0, subsystem}, slices.Concat(attributes...)...)
	header := make([]byte, headerSize)
	binary.LittleEndian.PutUint32(header, uint32(headerSize+len(body)))
	binary.LittleEndian.PutUint16(header[4:], kind)
	binary.LittleEndian.PutUint16(header[6:], flagRequest|flags)
	return append(header, body...)
}

func attribute(kind uint16, value []byte) []byte {
	encoded := binary.LittleEndian.AppendUint16(nil, uint16(4+len(value)))
	encoded = binary.LittleEndian.AppendUint16(encoded, kind)
	padding := make([]byte, -len(value)&3)
	return slices.Concat(encoded, value, padding)
}

func nested(kind uint16, attributes ...[]byte) []byte {
	const flagNested = 0x8000
	return attribute(kind|flagNested, slices.Concat(attributes...))
}

func number(kind uint16, value uint32) []byte {
	return attribute(kind, binary.BigEndian.AppendUint32(nil, value))
}

func text(kind uint16, value string) []byte { return attribute(kind, []byte(value+"\x00")) }
