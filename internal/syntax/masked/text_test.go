package masked

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

func join(parts ...Text) Text {
	var b Builder
	for _, part := range parts {
		b.Write(part)
	}
	return b.Text()
}

func TestFormattingMasksHiddenParts(t *testing.T) {
	url := join(Plain("db://"), Secret("TOKEN", "a:b"), Plain("@"), Tracked("HOST", "h"), Hidden("EMPTY", ""))
	for _, tt := range []struct {
		name         string
		text         Text
		value, shown string
	}{
		{"joined", url, "db://a:b@h", "db://${TOKEN}@h"},
		{"hidden again", url.HideAs("URL"), "db://a:b@h", "${URL}"},
		{"sliced through a hidden part", url.Slice(6, 10), ":b@h", "${TOKEN}@h"},
		{"sliced beside a hidden part", url.Slice(0, 5), "db://", "db://"},
		{"derived from hidden text", url.Derive("10"), "10", "${TOKEN}"},
		{"derived from plain text", Plain("x").Derive("1"), "1", "1"},
		{"trimmed", join(Plain(" "), Hidden("A", " x "), Plain(" ")).Trim(" "), "x", "${A}"},
		{"neighbours", join(Hidden("A", "1"), Hidden("B", "2")), "12", "${A}${B}"},
	} {
		want := fmt.Sprintf("%s %[1]q", tt.shown)
		if got := fmt.Sprintf("%v %[1]q", tt.text); got != want || tt.text.Value != tt.value || tt.text.HasHidden() != (tt.shown != tt.value) {
			t.Errorf("%s: got %s for %q, want %s for %q", tt.name, got, tt.text.Value, want, tt.value)
		}
	}
	if got := maps.Collect(url.HiddenParts); !maps.Equal(got, map[string]string{"TOKEN": "a:b"}) {
		t.Errorf("hidden parts are %v", got)
	}
}

func TestSplitNMatchesStringsAndKeepsTheMask(t *testing.T) {
	for _, value := range []string{"", "x", ":", "x:y", "x::y:z:"} {
		for n := 1; n < 6; n++ {
			var got []string
			for _, part := range Hidden("V", value).SplitN(":", n) {
				got = append(got, part.Value)
				if part.Value != "" && part.String() != "${V}" {
					t.Errorf("a part of %q shows as %s", value, part)
				}
			}
			if want := strings.SplitN(value, ":", n); !slices.Equal(got, want) {
				t.Errorf("SplitN(%q, %d) = %q, want %q", value, n, got, want)
			}
		}
	}
}

func TestOriginsSurviveHidingAndDoNotMultiply(t *testing.T) {
	text := join(Secret("KEY", ""), Tracked("IMAGE", ""))
	for range 10 {
		text = join(text, text).HideAs("OUTER")
	}
	if !slices.Equal(text.Secrets(), []string{"KEY"}) || !text.Uses("IMAGE") || text.Uses("OTHER") || len(text.spans) != 3 {
		t.Errorf("spans are %v", text.spans)
	}
}

func TestConsultNotesASecretWithoutWritingIt(t *testing.T) {
	var b Builder
	b.Consult(Secret("KEY", "hunter2"))
	b.WriteString("set")
	if text := b.Text(); text.Value != "set" || text.HasHidden() || !slices.Equal(text.Secrets(), []string{"KEY"}) {
		t.Errorf("got %#v", text)
	}
}

func TestLooksSecret(t *testing.T) {
	for name, want := range map[string]bool{"API_KEY": true, "hf_token": true, "Secret": true, "DB_PASSWORD": true, "CREDENTIALS": true, "TAG": false} {
		if LooksSecret(name) != want {
			t.Errorf("LooksSecret(%q) = %v", name, !want)
		}
	}
}
