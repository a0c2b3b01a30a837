package record

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

// The outputs are those of Python's json.dumps.
var compacted = []struct{ in, want string }{
	{`{"b": [1, 2.0, true, null], "a": {"z": {}, "Z": []}}`, `{"a":{"Z":[],"z":{}},"b":[1,2.0,true,null]}`},
	{`"<&>\/ \u0041\u00E9"`, `"<&>/ A\u00e9"`},
	{`"\"\\\b\f\n\r\t\u0001` + "\x7f\u2028😀\"", `"\"\\\b\f\n\r\t\u0001\u007f\u2028\ud83d\ude00"`},
	{`{"😀": 1, "\uffff": 2, "é": 3, "z": 4, "\n": 5}`, `{"\n":5,"z":4,"\u00e9":3,"\uffff":2,"\ud83d\ude00":1}`},
	{`{"a": 1, "\u0061": 2}`, `{"a":2}`},
	{`{"\ud801": "\udc00", "\ud800": 1}`, `{"\ud800":1,"\ud801":"\udc00"}`},
	{`[12345678901234567890123, "],}"]`, `[12345678901234567890123,"],}"]`},
}

func TestCompactGivesPythonsBytes(t *testing.T) {
	for _, tt := range compacted {
		if got, err := Compact(json.RawMessage(tt.in)); err != nil || string(got) != tt.want {
			t.Errorf("%s: got %s, %v, want %s", tt.in, got, err, tt.want)
		}
	}
}

func TestEncodeIndentsAndSortsStructFields(t *testing.T) {
	got, err := Encode(struct{ Z, B, A any }{[]any{struct{}{}, []int{}}, map[string]int{"k": 1}, "é"})
	want := "{\n  \"A\": \"\\u00e9\",\n  \"B\": {\n    \"k\": 1\n  },\n  \"Z\": [\n    {},\n    []\n  ]\n}\n"
	if err != nil || string(got) != want {
		t.Errorf("got %q, %v", got, err)
	}
}

// FuzzEncode holds that the output is ASCII, means what the input did, and does not change when written again.
func FuzzEncode(f *testing.F) {
	for _, tt := range compacted {
		f.Add([]byte(tt.in))
	}
	f.Fuzz(func(t *testing.T, in []byte) {
		out, err := Encode(json.RawMessage(in))
		if valid := json.Valid(in); len(in) > 0 && valid != (err == nil) {
			t.Fatalf("valid is %v, but the error is %v", valid, err)
		} else if !valid {
			return
		}
		if again, _ := Encode(json.RawMessage(out)); !bytes.Equal(again, out) || bytes.ContainsFunc(out, func(r rune) bool { return r > '~' }) {
			t.Fatalf("wrote %q, then %q", out, again)
		}
		decode := func(raw []byte) (value any) {
			decoder := json.NewDecoder(bytes.NewReader(raw))
			decoder.UseNumber()
			if err := decoder.Decode(&value); err != nil {
				t.Fatal(err)
			}
			return value
		}
		// Go reads all unpaired surrogates as one character, so it cannot judge keys that hold them.
		before := decode(in)
		if plain, _ := json.Marshal(before); !strings.ContainsRune(string(plain), utf8.RuneError) && !reflect.DeepEqual(before, decode(out)) {
			t.Fatalf("%q became %q", in, out)
		}
	})
}
