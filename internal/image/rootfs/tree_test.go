package rootfs

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	tr "github.com/gym-prepare/gym/internal/testing/testregistry"
)

type layer = []tr.Entry

// script is a file that a listing tells from others by its #! line.
func script(name, mark string) tr.Entry { return tr.File(name, "#!"+mark) }

func treeOf(t rapid.TB, layers ...layer) *Tree {
	t.Helper()
	var indexes []*Index
	for _, entries := range layers {
		encoded, err := unpack(bytes.NewReader(tr.Tar(entries...)))
		if err != nil {
			t.Fatal(err)
		}
		index, ok := decodeIndex(encoded)
		if !ok {
			t.Fatal("the index does not decode")
		}
		indexes = append(indexes, index)
	}
	tree, err := merge(indexes)
	if err != nil {
		t.Fatal(err)
	}
	return tree
}

func show(name string, entry Entry) string {
	switch entry.Kind {
	case Dir:
		if entry.Mode != 0o755 {
			return fmt.Sprintf("%s/(%o)", name, entry.Mode)
		}
		return name + "/"
	case Symlink:
		return name + "->" + entry.Data
	case Unknown:
		return name + "?"
	}
	return name + "=" + entry.Data
}

// listing returns all that lies below a folder, sorted, and checks that Child agrees with Children.
func listing(t rapid.TB, dir Node, prefix string) []string {
	var lines []string
	for name, child := range dir.Children {
		if byName, ok := dir.Child(name); !ok || byName.Entry != child.Entry {
			t.Errorf("%s%s is listed as %+v, but found as %+v", prefix, name, child.Entry, byName.Entry)
		}
		lines = append(lines, show(prefix+name, child.Entry))
		lines = append(lines, listing(t, child, prefix+name+"/")...)
	}
	slices.Sort(lines)
	return lines
}

func TestLayersApplyAsAnEngineWouldApplyThem(t *testing.T) {
	base := layer{tr.Dir("d").WithMode(0o700), script("d/a", "1"), script("d/b", "1")}
	merged := layer{tr.Symlink("bin", "usr/bin"), script("usr/bin/a", "1")}
	for name, test := range map[string]struct {
		layers []layer
		want   string
	}{
		"a later entry replaces":       {[]layer{{script("a", "1"), script("./a", "2")}}, "a=2"},
		"folders merge":                {[]layer{base, {tr.Dir("d"), script("d/b", "2")}}, "d/ d/a=1 d/b=2"},
		"an implied folder keeps mode": {[]layer{base, {script("d/c", "2")}}, "d/(700) d/a=1 d/b=1 d/c=2"},
		"whiteout of a file":           {[]layer{base, {tr.Whiteout("d/a")}}, "d/(700) d/b=1"},
		"whiteout of a folder":         {[]layer{base, {script("d/c", "2")}, {tr.Whiteout("d")}}, ""},
		"made again later":             {[]layer{base, {tr.Whiteout("d")}, {script("d/c", "3")}}, "d/ d/c=3"},
		"made again in the same layer": {[]layer{base, {tr.Whiteout("d"), script("d/c", "2")}}, "d/ d/c=2"},
		"a whiteout spares its layer":  {[]layer{base, {script("d/c", "2"), tr.Whiteout("d")}}, "d/ d/c=2"},
		"opaque spares its layer":      {[]layer{base, {script("d/c", "2"), tr.Opaque("d"), tr.Dir("d")}}, "d/ d/c=2"},
		"an opaque root":               {[]layer{base, {tr.Opaque("."), script("a", "2")}}, "a=2"},
		"a file over a folder":         {[]layer{base, {script("d", "2")}, {tr.Dir("d")}}, "d/"},
		"the same within one layer":    {[]layer{base, {script("d/c", "2"), script("d", "2"), tr.Dir("d")}}, "d/"},
		"AUFS bookkeeping":             {[]layer{{tr.Dir(".wh..wh.plnk"), script(".wh..wh.plnk/1", "1")}}, ""},

		"a hard link outlives its target": {
			[]layer{{script("a", "1"), tr.HardLink("b", "a"), script("a", "2")}, {tr.Whiteout("a")}}, "b=1"},
		"a hard link into a lower layer": {
			[]layer{merged, {tr.HardLink("new/b", "bin/a")}, {tr.Whiteout("usr")}}, "bin->usr/bin new/ new/b=1"},
		"a hard link to nothing": {[]layer{{tr.HardLink("b", "a")}}, "b?"},

		"written through its own link": {
			[]layer{append(slices.Clone(merged), script("bin/b", "1"))}, "bin->usr/bin usr/ usr/bin/ usr/bin/a=1 usr/bin/b=1"},
		"written through a lower link": {
			[]layer{merged, {script("bin/b", "2"), tr.Whiteout("bin/a")}}, "bin->usr/bin usr/ usr/bin/ usr/bin/b=2"},
		"a stated folder replaces a link": {
			[]layer{merged, {tr.Dir("bin"), script("bin/b", "2")}}, "bin/ bin/b=2 usr/ usr/bin/ usr/bin/a=1"},
		"so does one over a dangling link": {[]layer{{tr.Symlink("l", "gone")}, {script("l/a", "2")}}, "l/ l/a=2"},
		"a link cannot lead out":           {[]layer{{tr.Symlink("l", "../../d"), script("l/a", "1")}}, "d/ d/a=1 l->../../d"},
	} {
		t.Run(name, func(t *testing.T) {
			got := strings.Join(listing(t, treeOf(t, test.layers...).Root(), ""), " ")
			if got != test.want {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
		})
	}
}

// A map of whole paths is too slow for an image, but plainly right for layers without links.
func TestTheTreeAgreesWithAPlainMapOfPaths(t *testing.T) {
	names := rapid.Custom(func(t *rapid.T) string {
		return path.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c"}), 1, 3).Draw(t, "parts")...)
	})
	rapid.Check(t, func(t *rapid.T) {
		want := map[string]string{}
		removeBelow := func(folder string) {
			maps.DeleteFunc(want, func(name, _ string) bool { return strings.HasPrefix(name, folder+"/") })
		}
		layers := make([]layer, rapid.IntRange(1, 8).Draw(t, "layers"))
		for i := range layers {
			for step := range rapid.IntRange(1, 4).Draw(t, "steps") {
				name := names.Draw(t, "name")
				var folders []string
				for folder := path.Dir(name); folder != "."; folder = path.Dir(folder) {
					folders = append(folders, folder)
				}
				for _, folder := range slices.Backward(folders) {
					layers[i] = append(layers[i], tr.Dir(folder))
					want[folder] = folder + "/"
				}
				// Deletions come first in a layer, as they concern only the layers below.
				switch action := rapid.IntRange(0, 2).Draw(t, "action"); {
				case step == 0 && action == 0:
					layers[i] = append(layers[i], tr.Whiteout(name))
					delete(want, name)
				case step == 0 && action == 1:
					layers[i] = append(layers[i], tr.Dir(name), tr.Opaque(name))
					want[name] = name + "/"
				default:
					mark := fmt.Sprint(i, ".", step)
					layers[i] = append(layers[i], script(name, mark))
					want[name] = name + "=" + mark
				}
				removeBelow(name)
			}
		}
		if diff := cmp.Diff(slices.Sorted(maps.Values(want)), listing(t, treeOf(t, layers...).Root(), "")); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestLookupFollowsPathsAsTheKernelDoes(t *testing.T) {
	entries := layer{
		script("usr/bin/dash", "1"), tr.Symlink("usr/bin/sh", "dash"), tr.Symlink("bin", "usr/bin"),
		tr.Symlink("usr/bin/absolute", "/bin/sh"), tr.Symlink("usr/bin/climbing", "../../../../usr/bin/dash"),
		tr.Symlink("usr/bin/dangling", "gone"), tr.Symlink("host", "/etc/passwd"), tr.Symlink("loop", "loop"),
		tr.Dir("root").WithMode(0o700), script("root/tool", "1"),
		tr.Dir("team").WithMode(0o750).OwnedBy(0, 50), script("team/tool", "1"),
		tr.Symlink("chain0", "usr"),
	}
	for n := 1; n <= maxLinks; n++ {
		entries = append(entries, tr.Symlink(fmt.Sprint("chain", n), fmt.Sprint("chain", n-1)))
	}
	added := map[string]Entry{
		"/bin": {Kind: Dir}, "/usr/bin/uploaded": {Kind: File}, "/usr/volume": {Kind: Unknown}, "/made": {Kind: Dir},
	}
	tree := treeOf(t, entries).With(func(name string) (Entry, bool) {
		entry, ok := added[name]
		return entry, ok
	})
	app := User{UID: 1000, GIDs: []uint32{1000, 50}}
	for _, test := range []struct {
		name string
		user User
		path string
		err  error
	}{
		{name: "/bin/sh", path: "/usr/bin/dash"},
		{name: "bin//./absolute", path: "/usr/bin/dash"},
		{name: "/bin/climbing", path: "/usr/bin/dash"},
		{name: "/bin/..", path: "/usr"},
		{name: "/../..", path: "/"},
		{name: "/bin/", path: "/usr/bin"},
		{name: "/bin/sh/", path: "/usr/bin/dash", err: fs.ErrNotExist},
		{name: "/gone/../usr", path: "/usr", err: fs.ErrNotExist},
		{name: "/bin/dangling", path: "/usr/bin/gone", err: fs.ErrNotExist},
		{name: "/host", path: "/etc/passwd", err: fs.ErrNotExist},
		{name: "/loop", path: "/loop", err: ErrLoop},
		{name: "/chain39", path: "/usr"},
		{name: "/chain40", path: "/usr", err: ErrLoop},
		{name: "/root/tool", path: "/root/tool"},
		{name: "/root/tool", user: app, path: "/root", err: fs.ErrPermission},
		{name: "/team/tool", user: app, path: "/team/tool"},
		{name: "/bin/uploaded", path: "/usr/bin/uploaded"},
		{name: "/made/../bin", path: "/usr/bin"},
		{name: "/bin/../volume/tool", path: "/usr/volume/tool", err: ErrUnknown},
	} {
		found, err := tree.Lookup(test.name, test.user)
		if found.Path != test.path || !errors.Is(err, test.err) {
			t.Errorf("%s: got %s, %v; want %s, %v", test.name, found.Path, err, test.path, test.err)
		}
	}
}

func TestCopiesAreThoseThatTheUserCanStillRead(t *testing.T) {
	const answer = "the answer is 41"
	program := "#!/bin/sh\n" + strings.Repeat("#", 3*headSize)
	large := strings.Repeat("x", MaxSummed+1)
	tree := treeOf(t,
		layer{
			tr.File("a/b/kept", answer), tr.HardLink("linked", "a/b/kept"), tr.File("private", answer).WithMode(0o600),
			tr.File("deleted", answer), tr.File("replaced", answer), tr.File("emptied/f", answer), tr.File("twice", answer),
			tr.Dir("real"), tr.Symlink("way", "real"), tr.File("run", program), tr.File("large", large),
		},
		layer{
			tr.Whiteout("deleted"), tr.File("replaced", "other"), tr.Opaque("emptied"),
			tr.File("twice", answer), tr.File("way/f", answer),
		},
	)
	for content, want := range map[string][]string{
		answer: {"/a/b/kept", "/linked", "/real/f", "/twice"}, program: {"/run"}, large: nil, "": nil,
	} {
		sum, err := SumOf(strings.NewReader(content))
		got := tree.Copies([]Sum{sum}, User{UID: 1000})[sum]
		slices.Sort(got)
		if !slices.Equal(got, want) || err != nil {
			t.Errorf("%.20q: found at %q, want %q", content, got, want)
		}
	}
}
