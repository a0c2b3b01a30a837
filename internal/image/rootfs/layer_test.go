package rootfs

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"

	tr "github.com/gym-prepare/gym/internal/testing/testregistry"
)

func readStored(tb testing.TB, stored []byte) ([]byte, error) {
	return readLayer(tb.Context(), bytes.NewReader(stored), digest.FromBytes(stored))
}

func zstdOf(tb testing.TB, plain []byte) []byte {
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
	if err != nil {
		tb.Fatal(err)
	}
	return encoder.EncodeAll(plain, nil)
}

func TestEveryCompressionGivesTheSameIndex(t *testing.T) {
	plain := tr.Tar(tr.Linux()...)
	want, err := readStored(t, plain)
	if err != nil {
		t.Fatal(err)
	}
	skippableFrame := []byte{0x50, 0x2a, 0x4d, 0x18, 1, 0, 0, 0, 'x'}
	for name, stored := range map[string][]byte{
		"gzip":                   tr.Gzip(plain),
		"gzip in several parts":  slices.Concat(tr.Gzip(plain[:700]), tr.Gzip(plain[700:])),
		"zstd":                   zstdOf(t, plain),
		"zstd with extra frames": slices.Concat(skippableFrame, zstdOf(t, plain), skippableFrame),
		"no end marker":          plain[:len(plain)-1024],
	} {
		if got, err := readStored(t, stored); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s: another index, or the error %v", name, err)
		}
	}
	for _, empty := range [][]byte{nil, tr.Tar(), tr.Gzip(nil)} {
		if _, err := readStored(t, empty); err != nil {
			t.Errorf("an empty layer of %d bytes: %v", len(empty), err)
		}
	}
}

func TestOnlyTheBytesThatRulesNeedAreKept(t *testing.T) {
	// patchelf puts a longer loader's name at the end of a file.
	moved := []byte(tr.ELF(elf.EM_X86_64, "/old") + strings.Repeat("\x00", 3*headSize))
	binary.LittleEndian.PutUint64(moved[64+8:], uint64(len(moved)))
	moved = append(moved, "/new\x00"...)

	var old bytes.Buffer
	header := elf.Header32{Machine: uint16(elf.EM_PPC), Phoff: 52, Phentsize: 32, Phnum: 2}
	copy(header.Ident[:], elf.ELFMAG+"\x01\x02\x01")
	segments := []elf.Prog32{{Type: uint32(elf.PT_PHDR)}, {Type: uint32(elf.PT_INTERP), Off: 116, Filesz: 4}}
	for _, part := range []any{header, segments, []byte("/ld\x00")} {
		if err := binary.Write(&old, binary.BigEndian, part); err != nil {
			t.Fatal(err)
		}
	}

	for _, test := range []struct {
		file tr.Entry
		want Entry
	}{
		{tr.File("usr/bin/a", "#!/bin/sh -e\r\nrest"), Entry{Format: Script, Data: "/bin/sh -e\r"}},
		{tr.File("start.sh", "#!/bin/sh\nrest"), Entry{Format: Script, Data: "/bin/sh\nrest"}},
		{tr.File("start.sh", "#!/bin/sh\n"+strings.Repeat("#", maxScript)), Entry{Format: Script, Data: "/bin/sh"}},
		{tr.File("a", "#!/bin/sh\n").WithMode(0o644), Entry{}},
		{tr.File("start.sh", "serve"), Entry{Format: Text, Data: "serve"}},
		{tr.File("a", "echo").WithMode(0o755), Entry{}},
		{tr.File("a", elf.ELFMAG), Entry{}},
		{tr.Program("a"), Entry{Format: ELF, Machine: elf.EM_X86_64}},
		{tr.File("a", tr.ELF(elf.EM_AARCH64, "/lib/ld")), Entry{Format: ELF, Machine: elf.EM_AARCH64, Data: "/lib/ld"}},
		{tr.File("a", string(moved)), Entry{Format: ELF, Machine: elf.EM_X86_64, Data: "/new"}},
		{tr.File("a", old.String()), Entry{Format: ELF, Machine: elf.EM_PPC, Data: "/ld"}},
		{tr.File("etc/passwd", "root:x:0:0"), Entry{Format: Text, Data: "root:x:0:0"}},
		{tr.File("etc/shadow", "root:secret"), Entry{}},
		{tr.File("lib/site-packages/a.pth", "/src"), Entry{Format: Text, Data: "/src"}},
		{tr.File("app/.git/refs/heads/a/b", "11"), Entry{Format: Text, Data: "11"}},
		{tr.File("app/.git/packed-refs", strings.Repeat("1", gitBudget+1)), Entry{}},
		{tr.File("app/.git/config", "url = https://me:secret@host"), Entry{}},
		{tr.File("models/a.pth", "weights"), Entry{}},
	} {
		found, err := treeOf(t, layer{test.file}).Lookup(test.file.Header.Name, User{})
		got := Entry{Format: found.Format, Machine: found.Machine, Data: found.Data}
		if err != nil || got != test.want {
			t.Errorf("%.20q: got %+v, %v; want %+v", test.file.Text, got, err, test.want)
		}
	}
}

func TestABadLayerIsRefusedForItsOwnReason(t *testing.T) {
	good := tr.Gzip(tr.Tar(tr.Linux()...))
	deep := strings.Repeat("d/", maxDepth-1)
	for name, test := range map[string]struct {
		stored []byte
		want   error
	}{
		"a bomb":              {tr.Gzip(tr.Claim(maxUnpacked + 1)), ErrTooLarge},
		"the largest bomb":    {tr.Claim(1<<63 - 1), ErrTooLarge},
		"a short file":        {tr.Claim(1000), ErrMalformed},
		"half of a gzip":      {good[:len(good)/2], ErrMalformed},
		"no gzip checksum":    {good[:len(good)-4], ErrMalformed},
		"not a tar":           {bytes.Repeat([]byte("<html>"), 200), ErrMalformed},
		"a climbing name":     {tr.Tar(tr.File("a/../../b", "")), ErrMalformed},
		"a long name":         {tr.Tar(tr.File(strings.Repeat("n", 300), "")), ErrMalformed},
		"a long folder":       {tr.Tar(tr.File(strings.Repeat("n", 300)+"/a", "")), ErrMalformed},
		"a long path":         {tr.Tar(tr.File(deep+deep+"a", "")), ErrMalformed},
		"depth through links": {tr.Tar(tr.Symlink("l", deep), tr.File("l/d/d/a", "")), ErrMalformed},
		"a looping parent":    {tr.Tar(tr.Symlink("l", "l"), tr.File("l/a", "")), ErrMalformed},
		"a file as parent":    {tr.Tar(tr.File("f", ""), tr.File("f/a", "")), ErrMalformed},
		"odd but legal names": {tr.Tar(tr.File("\xff\n\x1b[2J", ""), tr.File(".wh.", ""), tr.File(deep+"a", "")), nil},
	} {
		if _, err := readStored(t, test.stored); !errors.Is(err, test.want) {
			t.Errorf("%s: got %v, want %v", name, err, test.want)
		}
	}
}

func TestContentThatIsNotTheLayerGetsNoVerdict(t *testing.T) {
	good := tr.Gzip(tr.Tar(tr.Linux()...))
	for _, sent := range [][]byte{tr.Tar(), good[:len(good)/2], tr.Claim(maxUnpacked + 1), append(bytes.Clone(good), 0)} {
		if _, err := readLayer(t.Context(), bytes.NewReader(sent), digest.FromBytes(good)); !errors.Is(err, errDigest) {
			t.Errorf("%d bytes: got %v", len(sent), err)
		}
	}
	broken := io.MultiReader(bytes.NewReader(good[:100]), iotest.ErrReader(io.ErrClosedPipe))
	if _, err := readLayer(t.Context(), broken, digest.FromBytes(good)); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("a broken download: got %v", err)
	}
}

func TestALayerOfLongLinksIsRefusedBeforeItsEnd(t *testing.T) {
	stream, sink := io.Pipe()
	defer stream.Close()
	go func() {
		archive := tar.NewWriter(sink)
		for n := 0; ; n++ {
			link := tr.Symlink(fmt.Sprint(n), fmt.Sprint(n, strings.Repeat("x", 4000)))
			if archive.WriteHeader(&link.Header) != nil {
				return
			}
		}
	}()
	if _, err := unpack(stream); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestTooManyLinksIntoLowerLayersAreRefused(t *testing.T) {
	var links layer
	for n := range maxDetours + 1 {
		links = append(links, tr.HardLink(fmt.Sprint(n), "lower"))
	}
	encoded, _ := readStored(t, tr.Tar(links...))
	index, _ := decodeIndex(encoded)
	if _, err := merge([]*Index{index}); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}

// explore uses all of an index: as a layer over itself, listed, and with each path looked up.
func explore(t *testing.T, index *Index) {
	tree, err := merge([]*Index{index, index})
	if err != nil {
		return
	}
	var visit func(dir Node, prefix string, depth int)
	visit = func(dir Node, prefix string, depth int) {
		for name, child := range dir.Children {
			found, err := tree.Lookup(prefix+name, User{})
			if err == nil && found.Kind == Symlink {
				t.Errorf("%q ends at a link", prefix+name)
			}
			tree.Copies([]Sum{child.Sum}, User{})
			if depth < 8 {
				visit(child, prefix+name+"/", depth+1)
			}
		}
	}
	visit(tree.Root(), "/", 0)
}

var fuzzSeeds = []layer{
	{tr.Symlink("bin", "usr/bin"), tr.File("bin/a", tr.ELF(elf.EM_X86_64, "/ld")), tr.HardLink("b", "bin/a")},
	{tr.File("etc/passwd", "root"), tr.Whiteout("etc/group"), tr.Opaque("etc"), script("etc/a", "/bin/sh")},
	{tr.Dir("."), tr.Symlink("l", "/l/.."), tr.HardLink("d/h", "lower")},
	{tr.File("app/.git/HEAD", "ref: refs/heads/main"), tr.File("app/a", "same"), tr.File("b", "same")},
}

// withChecksums repairs a mutated tar's headers, which the fuzzer would seldom get right.
func withChecksums(archive []byte) []byte {
	archive = bytes.Clone(archive)
	for block := range slices.Chunk(archive, 512) {
		if len(block) == 512 && string(block[257:262]) == "ustar" {
			copy(block[148:156], "        ")
			sum := 0
			for _, b := range block {
				sum += int(b)
			}
			copy(block[148:], fmt.Sprintf("%06o\x00", sum))
		}
	}
	return archive
}

func FuzzLayer(f *testing.F) {
	for _, seed := range fuzzSeeds {
		f.Add(tr.Tar(seed...))
	}
	f.Add(tr.Gzip(tr.Tar(fuzzSeeds[0]...)))
	f.Add(zstdOf(f, tr.Tar(fuzzSeeds[0]...)))
	f.Fuzz(func(t *testing.T, stored []byte) {
		encoded, err := readStored(t, withChecksums(stored))
		if errors.Is(err, ErrMalformed) || errors.Is(err, ErrTooLarge) {
			return
		}
		index, ok := decodeIndex(encoded)
		if !ok {
			t.Fatalf("neither an index nor a refusal: %v", err)
		}
		listing(t, nodeOf(index.root()), "")
		explore(t, index)
	})
}

func FuzzIndex(f *testing.F) {
	for _, seed := range fuzzSeeds {
		encoded, err := readStored(f, tr.Tar(seed...))
		if err != nil {
			f.Fatal(err)
		}
		f.Add(encoded)
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		if index, ok := decodeIndex(encoded); ok {
			explore(t, index)
		}
	})
}
