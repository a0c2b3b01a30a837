package skipped_test

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/skipped"
)

func TestWriteReplacesTheFileInGymsBytes(t *testing.T) {
	path := filepath.Join(t.TempDir(), skipped.FileName)
	for _, tt := range []struct {
		reasons skipped.Reasons
		want    string
	}{
		{skipped.Reasons{"café": "a <b>\nc", "a": "x"}, "{\n  \"a\": \"x\",\n  \"caf\\u00e9\": \"a <b>\\nc\"\n}\n"},
		{nil, "{}\n"},
	} {
		if err := skipped.Write(path, tt.reasons); err != nil {
			t.Fatal(err)
		}
		if got, _ := os.ReadFile(path); string(got) != tt.want {
			t.Errorf("wrote %q, want %q", got, tt.want)
		}
		if got, err := skipped.Read(path); err != nil || !maps.Equal(got, tt.reasons) {
			t.Errorf("read %v, %v", got, err)
		}
	}
}

func TestReadNamesAMissingOrMalformedFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), skipped.FileName)
	if _, err := skipped.Read(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("missing: %v", err)
	}
	if err := os.WriteFile(path, []byte(`{"a": 1}`), 0o644); err != nil {
		t.Fatal(err)
	}
	if _, err := skipped.Read(path); err == nil || !strings.Contains(err.Error(), path) {
		t.Errorf("malformed: %v", err)
	}
}

func TestIDsThatAreNotUTF8StayApart(t *testing.T) {
	path := filepath.Join(t.TempDir(), skipped.FileName)
	want := skipped.Reasons{
		"caf\xe8": "one", "caf\xe9": "two", "caf\ufffd": "three", `caf\udce9`: "four",
		"\U0001f4e9\xe9": "five", `"a": "b`: `", "c": "d`,
	}
	if err := skipped.Write(path, want); err != nil {
		t.Fatal(err)
	}
	written, _ := os.ReadFile(path)
	if !strings.Contains(string(written), `"caf\udce9": "two"`) {
		t.Errorf("the id is not written as Python writes it:\n%s", written)
	}
	got, err := skipped.Read(path)
	if err != nil || !maps.Equal(got, want) {
		t.Errorf("read back %q, %v", got, err)
	}
}
