package report

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/gym-prepare/gym/prepare"
)

// WriteJSON writes value as indented JSON that is safe to print on a terminal or in a CI log.
func WriteJSON(out io.Writer, value any) error {
	var encoded bytes.Buffer
	if err := newEncoder(&encoded, "").Encode(value); err != nil {
		return err
	}
	_, err := out.Write(printableJSON(encoded.Bytes()))
	return err
}

// newEncoder returns an encoder that starts each line after the first with margin.
func newEncoder(out io.Writer, margin string) *json.Encoder {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent(margin, "  ")
	return encoder
}

// printableJSON escapes what JSON allows in a string but a terminal or a CI runner would
// act on, such as U+009B and U+202E. The document's value stays the same.
func printableJSON(encoded []byte) []byte {
	const del = 0x7f // the first character that encoding/json may leave raw though it is not printable
	// GitHub's runner takes "##[" for a command anywhere in a line.
	if bytes.Contains(encoded, []byte("##[")) {
		encoded = bytes.ReplaceAll(encoded, []byte("##["), []byte(`##\u005b`))
	}
	var out []byte
	copied := 0
	for i := 0; i < len(encoded); {
		if encoded[i] < del {
			i++
			continue
		}
		r, size := utf8.DecodeRune(encoded[i:])
		if !unicode.IsGraphic(r) {
			out = append(out, encoded[copied:i]...)
			for _, unit := range utf16.AppendRune(nil, r) {
				out = fmt.Appendf(out, `\u%04x`, unit)
			}
			copied = i + size
		}
		i += size
	}
	if copied == 0 {
		return encoded
	}
	return append(out, encoded[copied:]...)
}

func renderJSON(out *bufio.Writer, v View) error {
	frame := *v.Report
	frame.Tasks = []prepare.Task{}
	return writeWithList(out, frame, "  ", "tasks", len(v.Tasks), func(i int) any { return &v.Tasks[i] })
}

// writeWithList writes frame as WriteJSON does, but fills its empty list of that key, which stands at that margin,
// with count items. It encodes one at a time, since a large report encoded at once takes more memory than the run.
func writeWithList(out *bufio.Writer, frame any, margin, key string, count int, item func(i int) any) error {
	var encodedFrame bytes.Buffer
	if err := WriteJSON(&encodedFrame, frame); err != nil {
		return err
	}
	listOpens := "\n" + margin + `"` + key + `": [`
	before, after, _ := bytes.Cut(encodedFrame.Bytes(), []byte(listOpens))
	// A write's error stays with the buffer until it is flushed.
	_, _ = out.Write(before)
	_, _ = out.WriteString(listOpens)

	var encoded bytes.Buffer
	encoder := newEncoder(&encoded, margin+"  ")
	itemOpens := "\n" + margin + "  "
	for i := range count {
		encoded.Reset()
		if err := encoder.Encode(item(i)); err != nil {
			return err
		}
		end := ","
		if i == count-1 {
			end = "\n" + margin
		}
		_, _ = out.WriteString(itemOpens)
		_, _ = out.Write(printableJSON(bytes.TrimSuffix(encoded.Bytes(), []byte("\n"))))
		_, _ = out.WriteString(end)
	}
	_, err := out.Write(after)
	return err
}
