package rootfs

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
)

const (
	// headSize covers the program headers of an ELF file.
	headSize = 8192
	// maxShebang is how much of a script Linux reads to find its interpreter.
	maxShebang = 256
	// maxAccounts and maxPathFile bound the files that are kept as Text.
	maxAccounts = 1 << 20
	maxPathFile = 4096
	// gitBudget bounds the refs and logs of git repositories that are kept of one layer.
	gitBudget = 2 << 20
	// maxScript bounds a script that is kept whole, and scriptBudget all those of one layer.
	maxScript    = 32 << 10
	scriptBudget = 512 << 10
)

// examiner picks the small part of each file's content that an index keeps.
type examiner struct {
	buffer      [headSize]byte
	hash        xxhash.Digest
	scriptBytes int
	gitBytes    int
}

// Executable returns the entry of a file of mode 755. Unless it is an ELF file, all its content is kept.
func Executable(content []byte) Entry {
	entry := Entry{Kind: File, Mode: 0o755, Format: Text, Data: string(content)}
	switch {
	case bytes.HasPrefix(content, []byte("#!")):
		entry.Format = Script
		entry.Data = entry.Data[len("#!"):]
	case bytes.HasPrefix(content, []byte(elf.ELFMAG)):
		entry = Entry{Kind: File, Mode: 0o755}
		// Content that is in memory is never cut short.
		_ = examineELF(&entry, content, int64(len(content)), bytes.NewReader(nil))
	}
	return entry
}

// examine sets the Sum and the Format of a file's entry, and what goes with them.
func (e *examiner) examine(entry *Entry, name string, size int64, content io.Reader) error {
	if !hasSum(size) {
		return e.examineFormat(entry, name, size, content)
	}
	e.hash.Reset()
	if err := e.examineFormat(entry, name, size, io.TeeReader(content, &e.hash)); err != nil {
		return err
	}
	_, err := io.CopyBuffer(&e.hash, content, e.buffer[:])
	entry.Sum = Sum(e.hash.Sum64())
	return err
}

func (e *examiner) examineFormat(entry *Entry, name string, size int64, content io.Reader) error {
	isKeptRef := namesCommits(name) && size <= int64(gitBudget-e.gitBytes)
	if isKeptRef {
		e.gitBytes += int(size)
	}
	if isKeptRef || keptAsText(name, size) {
		text, err := io.ReadAll(content)
		entry.Format = Text
		entry.Data = string(text)
		return err
	}
	isExecutable := entry.Mode&0o111 != 0
	isShell := strings.HasSuffix(name, ".sh")
	if !isExecutable && !isShell {
		return nil
	}
	head := e.buffer[:min(size, headSize)]
	if _, err := io.ReadFull(content, head); err != nil {
		return err
	}
	if bytes.HasPrefix(head, []byte(elf.ELFMAG)) {
		return examineELF(entry, head, size, content)
	}
	text, hasShebang := bytes.CutPrefix(head, []byte("#!"))
	switch {
	case (hasShebang || isShell) && size <= maxScript && e.scriptBytes < scriptBudget && mayBeEntrypoint(name):
		rest, err := io.ReadAll(content)
		if err != nil {
			return err
		}
		text = slices.Concat(text, rest)
		e.scriptBytes += len(text)
	case hasShebang:
		text, _, _ = bytes.Cut(text[:min(len(text), maxShebang)], []byte("\n"))
	default:
		return nil
	}
	entry.Format = Text
	if hasShebang {
		entry.Format = Script
	}
	entry.Data = string(text)
	return nil
}

// mayBeEntrypoint reports whether a script has an entrypoint's name, or lies where authors put their own.
func mayBeEntrypoint(name string) bool {
	isNearRoot := strings.Count(strings.TrimPrefix(name, "/"), "/") <= 3
	return strings.Contains(path.Base(name), "entrypoint") || isNearRoot && !InPackageFolder(name)
}

// InPackageFolder reports whether a path lies where a distribution's packages put their files.
func InPackageFolder(name string) bool {
	folders := []string{"bin/", "sbin/", "lib/", "etc/", "var/", "usr/bin/", "usr/sbin/", "usr/lib", "usr/share/"}
	return slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(strings.TrimPrefix(name, "/"), folder) })
}

// keptAsText picks the files that say who the users are, and those that add to Python's path.
func keptAsText(name string, size int64) bool {
	folder, base := path.Split(name)
	switch base {
	case "passwd", "group", "nsswitch.conf":
		return path.Base(folder) == "etc" && size <= maxAccounts
	}
	return strings.HasSuffix(base, ".pth") && strings.HasSuffix(folder, "-packages/") && size <= maxPathFile
}

// namesCommits picks the files of a git repository that say where its branches are, and where HEAD has been.
func namesCommits(name string) bool {
	_, inside, _ := strings.Cut(name, ".git/")
	switch inside {
	case "HEAD", "packed-refs", "logs/HEAD":
		return true
	}
	return strings.HasPrefix(inside, "refs/heads/") || strings.HasPrefix(inside, "refs/remotes/")
}

// examineELF finds the machine and the loader. The standard library's parser needs to seek, which a stream cannot.
func examineELF(entry *Entry, head []byte, size int64, rest io.Reader) error {
	header, ok := parseELF(head)
	if !ok {
		return nil
	}
	entry.Format = ELF
	entry.Machine = header.machine

	start, length := header.loaderOffset, header.loaderLength
	if length == 0 || length > maxPath || start > uint64(size) || start+length > uint64(size) {
		return nil
	}
	// A tool such as patchelf moves the loader's name far into the file.
	file := io.MultiReader(bytes.NewReader(head), rest)
	if _, err := io.CopyN(io.Discard, file, int64(start)); err != nil {
		return err
	}
	loader := make([]byte, length)
	_, err := io.ReadFull(file, loader)
	entry.Data, _, _ = strings.Cut(string(loader), "\x00")
	return err
}

type elfHeader struct {
	machine elf.Machine
	// loaderLength is 0 if no program header within the file's head names a loader.
	loaderOffset, loaderLength uint64
}

func parseELF(head []byte) (elfHeader, bool) {
	if len(head) < binary.Size(elf.Header64{}) {
		return elfHeader{}, false
	}
	var order binary.ByteOrder = binary.LittleEndian
	if elf.Data(head[elf.EI_DATA]) == elf.ELFDATA2MSB {
		order = binary.BigEndian
	}
	// The two classes have the same fields, but addresses and offsets of another width.
	width := 8
	word := order.Uint64
	if elf.Class(head[elf.EI_CLASS]) == elf.ELFCLASS32 {
		width = 4
		word = func(field []byte) uint64 { return uint64(order.Uint32(field)) }
	}
	header := elfHeader{machine: elf.Machine(order.Uint16(head[18:]))}
	tableOffset := word(head[24+width:])
	entrySize := int(order.Uint16(head[30+3*width:]))
	count := int(order.Uint16(head[32+3*width:]))

	table := head[min(tableOffset, uint64(len(head))):]
	for ; count > 0 && entrySize >= 5*width && len(table) >= entrySize; count-- {
		if elf.ProgType(order.Uint32(table)) == elf.PT_INTERP {
			header.loaderOffset = word(table[width:])
			header.loaderLength = word(table[4*width:])
			break
		}
		table = table[entrySize:]
	}
	return header, true
}
