package source

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestReadDecodesAsPythonDoes(t *testing.T) {
	for _, tt := range []struct {
		name, raw, text string
		err             error
	}{
		{"line ends", "a\r\nb\rc\r\r\n", "a\nb\nc\n\n", nil},
		{"BOM", BOM + "café", BOM + "café", nil},
		{"UTF-16", "\xff\xfea\x00", "", ErrNotText},
		{"UTF-16 without a BOM", "a\x00b\x00", "", ErrNotText},
		{"Latin-1", "caf\xe9", "", ErrNotText},
		{"at the limit", strings.Repeat("a", MaxSize), strings.Repeat("a", MaxSize), nil},
		{"past the limit", strings.Repeat("a", MaxSize+1), "", ErrTooLarge},
	} {
		path := filepath.Join(t.TempDir(), "my café.txt")
		if err := os.WriteFile(path, []byte(tt.raw), 0o644); err != nil {
			t.Fatal(err)
		}
		if file, err := Read(path, "shown"); !errors.Is(err, tt.err) || err == nil && (file.Text != tt.text || file.Name != "shown") {
			t.Errorf("%s: wrong text, or the error %v", tt.name, err)
		}
	}
}

func TestReadRefusesWhatIsNotAFile(t *testing.T) {
	dir := t.TempDir()
	if err := syscall.Mkfifo(dir+"/pipe", 0o644); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]error{dir: ErrNotRegular, dir + "/pipe": ErrNotRegular, dir + "/absent": fs.ErrNotExist} {
		if _, err := Read(path, "f"); !errors.Is(err, want) || strings.Contains(err.Error(), dir) {
			t.Errorf("%s: got %v, want %v with no path", path, err, want)
		}
	}
}

func TestQuoteWithholdsWhatMayBeSecret(t *testing.T) {
	lines := []struct{ text, quoted string }{
		{BOM + "image: a", "image: a"},
		{"marked: private", ""},
		{"  DB_PASSWORD: hunter2", ""},
		{`"api_key" = "hunter2"`, ""},
		{"url: db://me:hunter2@host", ""},
		{"token: ${TOKEN}", "token: ${TOKEN}"},
		{strings.Repeat("a", maxQuote+1), ""},
	}
	file := &File{}
	for _, line := range lines {
		file.Text += line.text + "\n"
	}
	if got := file.Quote(1); got != "" {
		t.Errorf("quoted %q unasked", got)
	}
	file.AllowQuotes()
	file.KeepPrivate(2)
	for i, line := range lines {
		if got := file.Quote(i + 1); got != line.quoted {
			t.Errorf("line %d: got %q, want %q", i+1, got, line.quoted)
		}
	}
	if got := file.Quote(0) + file.Quote(99); got != "" {
		t.Errorf("quoted %q outside the file", got)
	}
}

func TestPosShowsAsMuchAsIsKnown(t *testing.T) {
	for want, pos := range map[string]Pos{"": {}, "f": In("f"), "f:2": {&File{Name: "f"}, 2, 5}} {
		if got := pos.String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
