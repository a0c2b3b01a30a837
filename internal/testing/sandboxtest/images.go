package sandboxtest

import (
	"bytes"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/gym-prepare/gym/internal/testing/testregistry"
)

// The images that PushImages makes. Each has this machine's bash, dash and
// find, busybox for the rest, a user app with uid 1000, a folder /app that all
// may write to, and the variable FROM_IMAGE=image. Its command, serve, answers
// "hello" over HTTP on port 8080.
const (
	// ImageRoot runs as root, in /app.
	ImageRoot = "acme/task:1"
	// ImageNonRoot has USER app.
	ImageNonRoot = "acme/nonroot:1"
	// ImageNoBash has dash alone.
	ImageNoBash = "acme/nobash:1"
	// ImageNoShell has no /bin/sh.
	ImageNoShell = "acme/noshell:1"
	// ImageVolume has VOLUME /data.
	ImageVolume = "acme/volume:1"
)

const applets = `awk base64 cat chmod chown cmp cp cut date dd dirname env false grep gzip head hostname httpd id ip kill ln ls
mkdir mv nc printf rm rmdir sed setsid sha256sum sleep stat stty su tail tar test timeout touch true wc wget whoami`

// Variant says how an image differs from ImageRoot.
type Variant struct {
	User    string
	Volumes []string
	// Files maps further paths to their text. One that starts with #! is executable.
	Files map[string]string
	// Without names files to leave out, by their paths below /usr/bin.
	Without []string
	// Python adds this machine's /usr/bin/python3 and its standard library.
	Python bool
}

// PushImages fills a registry with the images named above.
func PushImages(tb testing.TB, registry *testregistry.Registry) {
	tb.Helper()
	base := baseLayer(tb)
	for reference, variant := range map[string]Variant{
		ImageRoot:    {},
		ImageNonRoot: {User: "app"},
		ImageNoBash:  {Without: []string{"bash"}},
		ImageNoShell: {Without: []string{"sh", "bash"}},
		ImageVolume:  {Volumes: []string{"/data"}},
	} {
		push(tb, registry, reference, newImage(tb, base, variant, runtime.GOARCH))
	}
}

// Push stores a further image under a reference such as acme/api:1, and returns its digest.
func Push(tb testing.TB, registry *testregistry.Registry, reference string, variant Variant) string {
	tb.Helper()
	return push(tb, registry, reference, newImage(tb, baseLayer(tb), variant, runtime.GOARCH))
}

// PushIndex stores an index, and returns its digest. Each image has its architecture's name
// in the file /architecture. Its programs are this machine's, so it needs no emulator.
func PushIndex(tb testing.TB, registry *testregistry.Registry, reference string, architectures ...string) string {
	tb.Helper()
	base := baseLayer(tb)
	var index v1.ImageIndex = empty.Index
	for _, architecture := range architectures {
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add:        newImage(tb, base, Variant{Files: map[string]string{"/architecture": architecture}}, architecture),
			Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: architecture}},
		})
	}
	return push(tb, registry, reference, index)
}

// manifest is an image or an index.
type manifest interface {
	remote.Taggable
	Digest() (v1.Hash, error)
}

func push(tb testing.TB, registry *testregistry.Registry, reference string, content manifest) string {
	tb.Helper()
	target, err := name.ParseReference(registry.Host() + "/" + reference)
	must(tb, err)
	must(tb, remote.Push(target, content))
	digest, err := content.Digest()
	must(tb, err)
	return digest.String()
}

func newImage(tb testing.TB, base v1.Layer, variant Variant, architecture string) v1.Image {
	tb.Helper()
	config := v1.Config{
		User:       variant.User,
		WorkingDir: "/app",
		Env:        []string{"PATH=/usr/local/bin:/usr/bin:/bin", "FROM_IMAGE=image"},
		Cmd:        []string{"serve"},
		Volumes:    map[string]struct{}{},
	}
	for _, volume := range variant.Volumes {
		config.Volumes[volume] = struct{}{}
	}
	changes := tree{}
	for file, text := range variant.Files {
		changes.add(testregistry.File(file, text))
	}
	for _, program := range variant.Without {
		changes.add(testregistry.Whiteout("/usr/bin/" + program))
	}
	if variant.Python {
		changes.addPython(tb)
	}
	layers := []v1.Layer{base}
	if len(changes) > 0 {
		layers = append(layers, changes.layer(tb))
	}

	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS:           "linux",
		Architecture: architecture,
		Config:       config,
		RootFS:       v1.RootFS{Type: "layers"},
	})
	must(tb, err)
	image, err = mutate.AppendLayers(image, layers...)
	must(tb, err)
	return image
}

// baseLayer is laid out as real images are: /bin and /lib are links into /usr.
func baseLayer(tb testing.TB) v1.Layer {
	tb.Helper()
	files := tree{}
	for _, program := range []string{"busybox", "dash", "bash", "find", "getent"} {
		files.addProgram(tb, program)
	}
	for _, applet := range strings.Fields(applets) {
		files.add(testregistry.Symlink("/usr/bin/"+applet, "busybox"))
	}
	files.add(testregistry.Symlink("/usr/bin/sh", "dash"))
	for _, folder := range []string{"bin", "lib", "lib64"} {
		files.add(testregistry.Symlink("/"+folder, "usr/"+folder))
	}
	files.add(testregistry.File("/etc/passwd", "root:x:0:0::/root:/bin/sh\napp:x:1000:1000::/home/app:/bin/sh\n"))
	files.add(testregistry.File("/etc/group", "root:x:0:\napp:x:1000:\n"))
	files.add(testregistry.File("/srv/index.html", "hello\n"))
	files.add(testregistry.File("/usr/bin/serve", "#!/bin/sh\nexec httpd -f -p 8080 -h /srv\n"))
	for folder, mode := range map[string]int64{"/tmp": 0o1777, "/app": 0o777, "/root": 0o700, "/home/app": 0o777} {
		files.add(testregistry.Dir(folder).WithMode(mode))
	}
	return files.layer(tb)
}

// tree maps absolute paths to the entries of a layer.
type tree map[string]testregistry.Entry

// add also adds the folders above the entry that the tree lacks.
func (t tree) add(entry testregistry.Entry) {
	file := path.Clean("/" + entry.Header.Name)
	t[file] = entry
	parent := path.Dir(file)
	if _, known := t[parent]; !known && parent != "/" {
		t.add(testregistry.Dir(parent))
	}
}

var libraryPath = regexp.MustCompile(`/lib\S+`)

// addProgram copies a program of this machine, with its libraries.
func (t tree) addProgram(tb testing.TB, program string) {
	tb.Helper()
	source, err := exec.LookPath(program)
	must(tb, err)
	sources := map[string]string{"/usr/bin/" + path.Base(program): source}
	listing, _ := exec.Command("ldd", source).Output() // it fails on a static program, which needs no library
	for _, library := range libraryPath.FindAllString(string(listing), -1) {
		sources["/usr"+library] = library
	}
	for file, source := range sources {
		content, err := os.ReadFile(source)
		must(tb, err)
		t.add(testregistry.File(file, string(content)))
	}
}

func (t tree) addPython(tb testing.TB) {
	tb.Helper()
	const python = "/usr/bin/python3"
	t.addProgram(tb, python)
	library, err := exec.Command(python, "-c", "import os; print(end=os.path.dirname(os.__file__))").Output()
	must(tb, err)
	must(tb, filepath.WalkDir(string(library), func(file string, found fs.DirEntry, err error) error {
		if err != nil || !found.Type().IsRegular() || !slices.Contains([]string{".py", ".so"}, path.Ext(file)) {
			return err
		}
		content, err := os.ReadFile(file)
		t.add(testregistry.File(file, string(content)))
		return err
	}))
}

func (t tree) layer(tb testing.TB) v1.Layer {
	tb.Helper()
	var entries []testregistry.Entry
	for _, file := range slices.Sorted(maps.Keys(t)) {
		entries = append(entries, t[file])
	}
	archive := testregistry.Tar(entries...)
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive)), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithCompressedCaching)
	must(tb, err)
	return layer
}
