//go:build real

package real_test

import (
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/gym-prepare/gym/internal/image/rootfs"
	"github.com/gym-prepare/gym/internal/testing/testkit"
	tr "github.com/gym-prepare/gym/internal/testing/testregistry"
	"github.com/gym-prepare/gym/registry"
)

// openImage returns our view of an image of the registry at url.
func (s *site) openImage(url, name string) *rootfs.Image {
	s.Helper()
	client, err := registry.NewClient(registry.Options{Mirrors: map[string]string{"*": url}})
	s.Must(err)
	ref, err := registry.ParseReference(name)
	s.Must(err)
	store := rootfs.NewStore(rootfs.Options{Client: client, Platform: registry.Platform{OS: "linux", Arch: "amd64"}})
	image, err := store.Open(s.Context(), ref)
	s.Must(err)
	return image
}

// mountImage pulls an image of a registry on loopback, and returns the folder in which buildah has unpacked it.
func (s *site) mountImage(name string) string {
	s.Helper()
	container := strings.TrimSpace(s.output("buildah", "from", "--quiet", "--pull-always", "--tls-verify=false", name))
	return strings.TrimSpace(s.output("buildah", "mount", container))
}

// fileFacts is what both sides can say of an entry. Data is a link's target, or an executable's interpreter or loader.
type fileFacts struct {
	Kind     rootfs.Kind
	Mode     fs.FileMode
	UID, GID uint32
	Data     string
}

func indexedFacts(dir rootfs.Node, prefix string, all map[string]fileFacts) map[string]fileFacts {
	for name, child := range dir.Children {
		facts := fileFacts{child.Kind, child.Mode, child.UID, child.GID, child.Data}
		switch {
		case child.Format == rootfs.Text || child.Kind == rootfs.File && child.Mode&0o111 == 0:
			facts.Data = ""
		case child.Format == rootfs.Script:
			facts.Data, _, _ = strings.Cut(child.Data, "\n")
		}
		all[prefix+"/"+name] = facts
		indexedFacts(child, prefix+"/"+name, all)
	}
	return all
}

func (s *site) unpackedFacts(root string) map[string]fileFacts {
	all := map[string]fileFacts{}
	s.Must(filepath.Walk(root, func(name string, info fs.FileInfo, err error) error {
		if err != nil || name == root {
			return err
		}
		owner := info.Sys().(*syscall.Stat_t)
		facts := fileFacts{Kind: rootfs.Special, Mode: info.Mode().Perm(), UID: owner.Uid, GID: owner.Gid}
		switch info.Mode().Type() {
		case fs.ModeDir:
			facts.Kind = rootfs.Dir
		case fs.ModeSymlink:
			facts.Kind = rootfs.Symlink
			facts.Data, err = os.Readlink(name)
		case 0:
			facts.Kind = rootfs.File
			if facts.Mode&0o111 != 0 {
				facts.Data, err = interpreterOf(name)
			}
		}
		all[strings.TrimPrefix(name, root)] = facts
		return err
	}))
	return all
}

func interpreterOf(name string) (string, error) {
	content, err := os.ReadFile(name)
	if text, isScript := strings.CutPrefix(string(content), "#!"); isScript {
		line, _, _ := strings.Cut(text, "\n")
		return line, err
	}
	if program, notELF := elf.NewFile(strings.NewReader(string(content))); notELF == nil {
		for _, segment := range program.Progs {
			if segment.Type == elf.PT_INTERP {
				loader, err := io.ReadAll(segment.Open())
				return strings.TrimRight(string(loader), "\x00"), err
			}
		}
	}
	return "", err
}

// kernelLookup asks the kernel where a path leads if root is the root.
func (s *site) kernelLookup(root *os.File, name string) string {
	fd, err := unix.Openat2(int(root.Fd()), name, &unix.OpenHow{Flags: unix.O_PATH, Resolve: unix.RESOLVE_IN_ROOT})
	switch {
	case errors.Is(err, unix.EAGAIN):
		// A rename or a mount anywhere on the machine disturbs the kernel's check of "..".
		return s.kernelLookup(root, name)
	case errors.Is(err, unix.ENOENT), errors.Is(err, unix.ENOTDIR):
		return fs.ErrNotExist.Error()
	case errors.Is(err, unix.ELOOP):
		return rootfs.ErrLoop.Error()
	}
	s.Must(err)
	defer unix.Close(fd)
	target, err := os.Readlink(fmt.Sprint("/proc/self/fd/", fd))
	s.Must(err)
	return path.Join("/", strings.TrimPrefix(target, root.Name()))
}

// expectSameFiles holds an image against its unpacked form: every entry, and where paths through each lead.
func (s *site) expectSameFiles(image *rootfs.Image, unpacked string) {
	s.Helper()
	want := s.unpackedFacts(unpacked)
	if len(want) == 0 {
		s.Fatal("nothing was unpacked")
	}
	if diff := cmp.Diff(want, indexedFacts(image.Root(), "", map[string]fileFacts{})); diff != "" {
		s.Errorf("the index differs (-unpacked +indexed):\n%s", diff)
	}
	root, err := os.Open(unpacked)
	s.Must(err)
	defer root.Close()
	for _, entry := range slices.Sorted(maps.Keys(want)) {
		for _, suffix := range []string{"", "/", "/..", "/../../f", "/f"} {
			found, err := image.Lookup(entry+suffix, rootfs.User{})
			got := found.Path
			if err != nil {
				got = err.Error()
			}
			if kernel := s.kernelLookup(root, entry+suffix); got != kernel {
				s.Errorf("%s: we say %s, and the kernel says %s", entry+suffix, got, kernel)
			}
		}
	}
}

const layeredDockerfile = `FROM scratch
COPY busybox /usr/bin/busybox
RUN ["/usr/bin/busybox", "sh", "-c", "/usr/bin/busybox --install -s /usr/bin && /usr/bin/ln -s usr/bin /bin"]
RUN mkdir -p /a/deep/er /b /c /d /e && for dir in /a /a/deep /b /c /d /e; do printf '#!/bin/sh -e\n' >$dir/f; done && \
    chmod 755 /*/f && ln /a/f /hard && ln -s a/deep /relative && ln -s /b /absolute && ln -s ../../../c /a/climbing && \
    ln -s there /here && ln -s here /there && mkfifo /pipe && chown 7:8 /d/f && touch '/odd name é'
RUN rm /a/f /bin/wget && rm -r /b && mkdir /b && touch /b/new && rm -r /c && ln -s d /c && chmod 700 /d && \
    rm -r /e && printf '#!/bin/other\n' >/e && chmod 750 /e
RUN rm /relative /e && mkdir /relative /e && mv /a/deep /moved && ln -sfn /moved/er /absolute && \
    echo through >/c/g && ln /hard /harder && chown 9 /hard && rm /pipe
RUN rm -r /moved/er /hard && mv /bin/tar /bin/renamed && chmod 644 /d/f
`

func TestTheIndexAgreesWithWhatBuildahUnpacks(t *testing.T) {
	s := newSite(t, "buildah", nil)
	s.Write("context/Dockerfile", layeredDockerfile)
	s.output("cp", tool(t, "busybox"), "context/busybox")
	s.output("buildah", "bud", "--layers", "--isolation", "chroot", "--tag", "layered", "context")
	for _, compression := range []string{"gzip", "zstd"} {
		name := s.host + "/layered/" + compression
		s.output("buildah", "push", "--compression-format", compression, "layered", "docker://"+name)
		s.expectSameFiles(s.openImage(s.mirror, name), s.mountImage(name))
	}
}

// Other tools write layers that buildah never would, but must unpack.
func TestTheIndexAgreesWithBuildahOnUnusualLayers(t *testing.T) {
	s := newSite(t, "buildah", nil)
	script := func(name, mark string) tr.Entry { return tr.File(name, "#!"+mark+"\n") }
	s.Registry.Push("odd/layers:1", tr.Image{Layers: [][]byte{
		tr.Tar(tr.Dir("usr"), tr.Dir("usr/bin").WithMode(0o751), tr.Symlink("bin", "usr/bin"), tr.Symlink("sbin", "/usr/bin"),
			tr.Symlink("lib", "usr"), script("bin/a", "1"), script("usr/bin/b", "1"),
			tr.Dir("o"), script("o/old", "1"), tr.Dir("swap"), script("swap/f", "1")),
		tr.Gzip(tr.Tar(script("bin/c", "2"), script("sbin/f", "2"), tr.Whiteout("bin/a"), tr.HardLink("linked", "usr/bin/b").WithMode(0o755),
			tr.Dir("o"), script("o/before", "2"), tr.Opaque("o"), script("o/after", "2"), tr.Dir("lib"), script("lib/f", "2"))),
		tr.Tar(script("usr/bin/b", "3"), tr.Whiteout("absent"), script("swap", "3")),
	}})
	s.expectSameFiles(s.openImage(s.Registry.URL(), "odd/layers:1"), s.mountImage(s.Registry.Host()+"/odd/layers:1"))
}

// debianRoot returns a Debian system with python3, python3-pytest and curl, as debootstrap makes it.
func debianRoot(t *testing.T) string {
	root := os.Getenv("GYM_DEBIAN_ROOTFS")
	if root == "" {
		t.Fatal("this test needs GYM_DEBIAN_ROOTFS to name the DIR of: debootstrap --variant=minbase --include=python3,python3-pytest,curl stable DIR")
	}
	return root
}

func TestInspectingDebian(t *testing.T) {
	root := debianRoot(t)
	s := newSite(t, "buildah", nil)
	layer := s.output("tar", "--numeric-owner", "--create", "--directory", root, ".")
	s.Registry.Push("debian/python:1", tr.Image{Layers: [][]byte{[]byte(layer)}})
	s.expectSameFiles(s.openImage(s.Registry.URL(), "debian/python:1"), root)

	const settings = "[environment]\ndocker_image = \"debian/python:1\"\n"
	const reward = "if [ $? -eq 0 ]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt\n"
	const pytest = "#!/bin/bash\npython3 -m pytest /tests/test_state.py -rA\n" + reward
	tasks := map[string]testkit.Files{
		"pytest": {
			"tests/test.sh":       pytest,
			"tests/test_state.py": "import json, math, sqlite3, zlib\nfrom pathlib import Path\nimport pytest, packaging.version\n",
			"solution/solve.sh":   "#!/bin/bash\nset -euo pipefail\nawk '{print $1}' in | sort | uniq -c | sed 1d | xargs -n1 basename\nperl -e 1\n",
		},
		"shell": {
			"task.toml":     settings + "[agent]\nuser = \"nobody\"\n[verifier]\nuser = \"www-data\"\n",
			"tests/test.sh": "which cmp\ncd /app && pytest-3 -q && sha256sum -c sums && diff -r a b && date +%s\n" + reward,
		},
		"installs": {
			"task.toml":         "[agent]\nuser = 65534\n",
			"solution/solve.sh": "jq . x\n", "environment/Dockerfile": "FROM debian/python:1\nRUN apt-get update && apt-get install -y jq\n",
		},
		"group": {testkit.Compose: `services:
  web:
    image: debian/python:1
    command: python3 -m http.server 8000
    user: www-data
    shm_size: 64m
    volumes: ["data:/data", "/logs/artifacts:/out"]
    healthcheck: {test: [CMD-SHELL, "curl -fsS http://localhost:8000/ | grep -q html || exit 1"]}
    post_start: [{command: [/bin/sh, -c, "ldconfig && /sbin/runuser -u nobody -- id"], user: root}]
    expose: ["8000"]
  relay: {image: "debian/python:1", command: [tail, -f, /dev/null], network_mode: "service:web"}
volumes: {data: {}}
`},
		"lacks-wget":   testkit.Sidecar("debian/python:1", "command: sleep 99", "healthcheck: {test: [CMD, wget, localhost]}"),
		"lacks-python": {"tests/test.sh": "python /app/check.py\n" + reward},
		"lacks-numpy":  {"tests/test.sh": pytest, "tests/test_state.py": "import numpy\n"},
		"lacks-user":   {"task.toml": settings + "[agent]\nuser = \"agent\"\n"},
	}
	for id, own := range tasks {
		all := testkit.Files{"task.toml": settings, "tests/test.sh": "test -f /app/done\n" + reward}
		maps.Copy(all, own)
		s.Task(id, all)
	}
	s.mirror = s.Registry.URL()
	s.expectRules(s.gym(1, "dataset validate", "--inspect"), map[string]string{
		"lacks-wget": "image-command-missing", "lacks-python": "script-command-missing",
		"lacks-numpy": "script-module-missing", "lacks-user": "image-user-missing",
	})
}
