package sandboxtest

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"

	"github.com/gym-prepare/gym/internal/sandbox"
)

func (f *fixture) upload(box sandbox.Sandbox, path string, mode fs.FileMode, content []byte) {
	f.Helper()
	must(f, box.Upload(f.Context(), path, mode, bytes.NewReader(content), int64(len(content))))
}

func (f *fixture) download(box sandbox.Sandbox, path string) ([]byte, error) {
	file, err := box.Download(f.Context(), path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

func (f *fixture) expectFile(box sandbox.Sandbox, path string, want []byte) {
	f.Helper()
	got, err := f.download(box, path)
	if err != nil || !bytes.Equal(got, want) {
		f.Errorf("%s: got %d bytes and %v, want the %d that it holds", path, len(got), err, len(want))
	}
}

func testFiles(f *fixture) {
	box := f.lone(ImageRoot)

	const odd = "/new/folder/-it's a file"
	f.upload(box, odd, 0o750, []byte("a longer first text"))
	f.upload(box, odd, 0o640, []byte("second"))
	f.expect(box, script(`cd /new/folder && stat -c '%a %u' ./* && cat ./*`), "640 0\nsecond")
	f.expectFile(box, odd, []byte("second"))

	f.upload(box, "/tmp/empty", 0o644, nil)
	f.expectFile(box, "/tmp/empty", nil)

	// /bin is a link, and must stay one. The folders above a file keep their modes.
	f.upload(box, "/bin/greet", 0o755, []byte("#!/bin/sh\necho hello\n"))
	f.expect(box, script("test -L /bin && /usr/bin/greet && stat -c %a /tmp"), "hello\n1777")

	large := make([]byte, 5<<20+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large) // it cannot fail
	f.upload(box, "/tmp/large", 0o644, large)
	f.expect(box, script("sha256sum </tmp/large"), fmt.Sprintf("%x  -", sha256.Sum256(large)))
	f.expectFile(box, "/tmp/large", large)

	// A download that is given up halfway leaves the sandbox usable.
	file, err := box.Download(f.Context(), "/tmp/large")
	must(f, err)
	_, err = file.Read(make([]byte, 10))
	must(f, err)
	must(f, file.Close())

	f.expect(box, script("ln -s /srv/index.html /tmp/link && ln -s /absent /tmp/dangling"), "")
	f.expectFile(box, "/tmp/link", []byte("hello\n"))
	for _, path := range []string{"/tmp/absent", "/absent/file", "/tmp/dangling"} {
		if _, err := f.download(box, path); !errors.Is(err, fs.ErrNotExist) {
			f.Errorf("downloading %s gave %v", path, err)
		}
	}
	if _, err := f.download(box, "/srv"); err == nil {
		f.Error("a folder was downloaded as a file")
	}

	// A solution may remove the image's working directory.
	f.expect(box, sandbox.Command{Script: "rm -r /app", Dir: "/"}, "")
	f.expect(box, sandbox.Command{Script: "pwd", Dir: "/tmp", UID: new(1000)}, "/tmp")
	f.upload(box, "/tmp/after", 0o644, []byte("clean"))
	f.expectFile(box, "/tmp/after", []byte("clean"))
}

func testVolumes(f *fixture) {
	group := f.group(sandbox.GroupSpec{Volumes: []string{"data", "Other.v1"}, Peers: true})
	reading := f.spec(ImageRoot)
	reading.Role = "reader"
	reading.Mounts = []sandbox.Mount{{Volume: "data", Target: "/srv", ReadOnly: true}, {Volume: "Other.v1", Target: "/other"}}
	reader := f.create(group, reading)
	f.expect(reader, script("ls -A /srv; ls -A /other; ! touch /srv/file 2>/dev/null"), "")

	writing := f.spec(ImageNonRoot)
	writing.Mounts = []sandbox.Mount{{Volume: "data", Target: "/var/lib/data"}, {Volume: "Other.v1", Target: "/app"}}
	f.expect(reader, script("stat -c '%u %a' /other; chown 1000 /other"), "0 755")
	writer := f.create(group, writing)
	f.expect(writer, script("! touch /var/lib/data/n 2>/dev/null && echo 41 >/app/n"), "")
	must(f, writer.Delete(f.Context()))
	f.expect(reader, script("cat /other/n; ls -A /srv"), "41")

	// Another group's volume of the same name is another folder.
	stranger := f.create(f.group(sandbox.GroupSpec{Volumes: []string{"data", "Other.v1"}}), writing)
	f.expect(stranger, script("ls -A /app"), "")
	must(f, group.Close(f.Context()))
}
