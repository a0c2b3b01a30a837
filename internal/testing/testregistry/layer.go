package testregistry

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"debug/elf"
	"encoding/binary"
	"path"
	"strings"
)

// Entry is a file, folder or link of a layer. The functions that make one take names with or without a leading slash.
type Entry struct {
	Header tar.Header
	Text   string
}

func entry(kind byte, name string, mode int64) Entry {
	return Entry{Header: tar.Header{Typeflag: kind, Name: strings.TrimPrefix(name, "/"), Mode: mode}}
}

// File returns a file, which is executable if it is a script or an ELF file.
func File(name, text string) Entry {
	file := entry(tar.TypeReg, name, 0o644)
	if strings.HasPrefix(text, "#!") || strings.HasPrefix(text, elf.ELFMAG) {
		file.Header.Mode = 0o755
	}
	file.Header.Size = int64(len(text))
	file.Text = text
	return file
}

// Program returns a static amd64 program. It is only a header, and cannot be run.
func Program(name string) Entry { return File(name, ELF(elf.EM_X86_64, "")) }

// Dir returns a folder.
func Dir(name string) Entry { return entry(tar.TypeDir, name+"/", 0o755) }

// Symlink returns a symbolic link.
func Symlink(name, target string) Entry {
	link := entry(tar.TypeSymlink, name, 0o777)
	link.Header.Linkname = target
	return link
}

// HardLink returns a second name for an earlier file.
func HardLink(name, target string) Entry {
	link := entry(tar.TypeLink, name, 0o644)
	link.Header.Linkname = strings.TrimPrefix(target, "/")
	return link
}

// Whiteout deletes a path from the lower layers.
func Whiteout(name string) Entry { return File(path.Join(path.Dir(name), ".wh."+path.Base(name)), "") }

// Opaque hides what the lower layers have in a folder.
func Opaque(folder string) Entry { return File(path.Join(folder, ".wh..wh..opq"), "") }

// WithMode returns the entry with other permissions.
func (e Entry) WithMode(mode int64) Entry {
	e.Header.Mode = mode
	return e
}

// OwnedBy returns the entry with another owner and group.
func (e Entry) OwnedBy(uid, gid int) Entry {
	e.Header.Uid = uid
	e.Header.Gid = gid
	return e
}

// ELF returns the headers of a 64-bit program, which is static if loader is empty.
func ELF(machine elf.Machine, loader string) string {
	header := elf.Header64{
		Type: uint16(elf.ET_EXEC), Machine: uint16(machine), Version: uint32(elf.EV_CURRENT),
		Phoff: uint64(binary.Size(elf.Header64{})), Phentsize: uint16(binary.Size(elf.Prog64{})), Phnum: 1,
	}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	segment := elf.Prog64{Type: uint32(elf.PT_LOAD)}
	if loader != "" {
		segment.Type = uint32(elf.PT_INTERP)
		segment.Off = header.Phoff + uint64(header.Phentsize)
		segment.Filesz = uint64(len(loader) + 1)
	}
	var file bytes.Buffer
	must(binary.Write(&file, binary.LittleEndian, header))
	must(binary.Write(&file, binary.LittleEndian, segment))
	return file.String() + loader + "\x00"
}

// Tar returns an uncompressed layer with just these entries, in this order.
func Tar(entries ...Entry) []byte {
	var buffer bytes.Buffer
	archive := tar.NewWriter(&buffer)
	for _, e := range entries {
		must(archive.WriteHeader(&e.Header))
		_, err := archive.Write([]byte(e.Text))
		must(err)
	}
	must(archive.Close())
	return buffer.Bytes()
}

// Claim returns the start of a layer whose one file is said to have size bytes.
func Claim(size int64) []byte {
	var buffer bytes.Buffer
	must(tar.NewWriter(&buffer).WriteHeader(&tar.Header{Name: "large", Size: size}))
	return buffer.Bytes()
}

// Gzip compresses a layer.
func Gzip(layer []byte) []byte {
	var buffer bytes.Buffer
	compressor := gzip.NewWriter(&buffer)
	_, err := compressor.Write(layer)
	must(err)
	must(compressor.Close())
	return buffer.Bytes()
}

// Linux returns the files of a small system with all that Gym needs, the user
// app, and the programs serve and wget. It has no curl and no Python. As in real
// images, /bin is a link into /usr, and most programs are links to busybox.
func Linux() []Entry {
	const loader = "/lib64/ld-linux-x86-64.so.2"
	entries := []Entry{
		Symlink("/bin", "usr/bin"), Symlink("/lib64", "usr/lib64"),
		Dir("/tmp").WithMode(0o1777), Dir("/root").WithMode(0o700), Dir("/home/app").OwnedBy(1000, 1000),
		File("/etc/passwd", "root:x:0:0::/root:/bin/sh\napp:x:1000:1000::/home/app:/bin/sh\n"),
		File("/etc/group", "root:x:0:\napp:x:1000:\n"),
		Program("/usr" + loader), Program("/usr/bin/busybox"),
		File("/usr/bin/bash", ELF(elf.EM_X86_64, loader)), File("/usr/bin/dash", ELF(elf.EM_X86_64, loader)),
		Symlink("/usr/bin/sh", "dash"), Program("/usr/bin/find"), Program("/usr/bin/getent"),
		File("/usr/bin/serve", "#!/bin/sh\nexec httpd -f\n"),
	}
	const applets = `awk base64 cat chmod chown cmp cp cut date diff dirname env false grep gzip head httpd id ln ls mkdir
		mv printf rm rmdir sed sleep sort stat su tail tar tee test timeout touch tr true wc wget`
	for applet := range strings.FieldsSeq(applets) {
		entries = append(entries, Symlink("/usr/bin/"+applet, "busybox"))
	}
	return entries
}

// must panics on an error, which is a mistake in the caller.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
