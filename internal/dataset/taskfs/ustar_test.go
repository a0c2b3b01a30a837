package taskfs

import (
	"archive/tar"
	"bytes"
	"io"
	"strings"
	"testing"
)

// FuzzHeaders holds that we read every entry as archive/tar does.
func FuzzHeaders(f *testing.F) {
	for _, format := range []tar.Format{tar.FormatUSTAR, tar.FormatPAX, tar.FormatGNU} {
		var packed bytes.Buffer
		archive := tar.NewWriter(&packed)
		for _, header := range []tar.Header{
			{Name: "./tests/", Typeflag: tar.TypeDir, Mode: 0o755},
			{Name: "tests/a", Size: 3, Mode: 0o4755},
			{Name: "whole-block", Size: blockSize},
			{Name: strings.Repeat("long/", 30) + "name", Size: 1},
			{Name: "link", Typeflag: tar.TypeSymlink, Linkname: "tests/a"},
		} {
			header.Format = format
			if err := archive.WriteHeader(&header); err != nil {
				f.Fatal(err)
			}
			_, _ = archive.Write(bytes.Repeat([]byte("x"), int(header.Size))) // Close reports a failure
		}
		if err := archive.Close(); err != nil {
			f.Fatal(err)
		}
		f.Add(packed.Bytes())
		f.Add(packed.Bytes()[:2*blockSize+2])
	}
	f.Fuzz(func(t *testing.T, packed []byte) {
		ours, theirs := headerReader{stream: bytes.NewReader(packed)}, tar.NewReader(bytes.NewReader(packed))
		for {
			want, err := theirs.Next()
			if err != nil || want.Size > 1<<20 { // it also refuses fields that we do not read
				return
			}
			got, content, err := ours.next()
			if err != nil || got.Typeflag != want.Typeflag || got.Name != want.Name || got.Mode != want.Mode || got.Size != want.Size {
				t.Fatalf("got %+v, %v, want %+v", got, err, want)
			}
			gotContent, gotErr := io.ReadAll(content)
			wantContent, wantErr := io.ReadAll(theirs)
			if !bytes.Equal(gotContent, wantContent) || (gotErr == nil) != (wantErr == nil) {
				t.Fatalf("%s holds %q, %v, want %q, %v", got.Name, gotContent, gotErr, wantContent, wantErr)
			}
		}
	})
}
