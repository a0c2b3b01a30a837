package report

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"iter"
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
	// The last two fields are the report's own, which follow its tasks.
	frame := struct {
		*prepare.Report
		Tasks   []prepare.Task   `json:"tasks"`
		Pins    []prepare.Pin    `json:"pins,omitempty"`
		Changes *prepare.Changes `json:"changes,omitempty"`
	}{Report: v.Report, Tasks: []prepare.Task{}, Pins: v.Pins}
	if v.Changes != nil {
		frame.Changes = new(*v.Changes)
		frame.Changes.Fixed = []prepare.Fixed{}
	}
	document, err := newDocument(out, frame)
	if err != nil {
		return err
	}
	fillList(document, "  ", "tasks", v.EachTask)
	if v.Changes != nil {
		fillList(document, "    ", "fixed", v.EachFixed)
	}
	return document.end()
}

// document writes a frame as WriteJSON does, while fillList streams items into its empty lists.
type document struct {
	out *bufio.Writer
	// rest is the part of the frame that is yet to be written.
	rest []byte
	err  error
}

func newDocument(out *bufio.Writer, frame any) (*document, error) {
	var encoded bytes.Buffer
	err := WriteJSON(&encoded, frame)
	return &document{out: out, rest: encoded.Bytes()}, err
}

// fillList writes the frame up to its next list of that key, which stands at that margin, and then the items.
func fillList[T any](d *document, margin, key string, items iter.Seq[T]) {
	listOpens := "\n" + margin + `"` + key + `": [`
	before, after, _ := bytes.Cut(d.rest, []byte(listOpens))
	d.rest = after
	// A write's error stays with the buffer until it is flushed.
	_, _ = d.out.Write(before)
	_, _ = d.out.WriteString(listOpens)

	var encoded bytes.Buffer
	encoder := newEncoder(&encoded, margin+"  ")
	separator, end := "", ""
	for item := range items {
		encoded.Reset()
		d.err = cmp.Or(d.err, encoder.Encode(item))
		_, _ = d.out.WriteString(separator + "\n" + margin + "  ")
		_, _ = d.out.Write(printableJSON(bytes.TrimSuffix(encoded.Bytes(), []byte("\n"))))
		separator, end = ",", "\n"+margin
	}
	_, _ = d.out.WriteString(end)
}

func (d *document) end() error {
	_, err := d.out.Write(d.rest)
	return cmp.Or(d.err, err)
}
