package report

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"runtime"
	"slices"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/gym-prepare/gym/internal/parallel"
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
	// Pins and Changes repeat fields of the embedded report, so that they are written after the tasks.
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

// document streams JSON that is too large for memory. Its frame is the value encoded with the long lists empty, which fillList then fills.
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

	list := listWriter[T]{out: d.out, margin: margin + "  ", parts: make([]bytes.Buffer, min(runtime.GOMAXPROCS(0), maxParts))}
	for item := range items {
		if list.waiting = append(list.waiting, item); len(list.waiting) == itemsPerPart*len(list.parts) {
			d.err = cmp.Or(d.err, list.flush())
		}
	}
	d.err = cmp.Or(d.err, list.flush())
	if list.begun {
		_, _ = d.out.WriteString("\n" + margin)
	}
}

const (
	// itemsPerPart is the number of items that one CPU encodes at a time.
	itemsPerPart = 128
	// maxParts bounds the items in memory on a machine with many CPUs.
	maxParts = 8
)

// listWriter encodes the items of a list on several CPUs, and writes them in their order.
type listWriter[T any] struct {
	out     *bufio.Writer
	margin  string
	waiting []T
	parts   []bytes.Buffer
	begun   bool
}

func (w *listWriter[T]) flush() error {
	parts := slices.Collect(slices.Chunk(w.waiting, itemsPerPart))
	err := parallel.Each(parts, len(parts), func(i int, items []T) error { return w.encode(&w.parts[i], items) })
	for i := range parts {
		encoded := printableJSON(w.parts[i].Bytes())
		if !w.begun {
			encoded, w.begun = encoded[len(","):], true
		}
		_, _ = w.out.Write(encoded)
	}
	w.waiting = w.waiting[:0]
	return err
}

// encode puts each item on a new line, after a comma.
func (w *listWriter[T]) encode(to *bytes.Buffer, items []T) error {
	to.Reset()
	encoder := newEncoder(to, w.margin)
	for i := range items {
		to.WriteString(",\n" + w.margin)
		if err := encoder.Encode(&items[i]); err != nil {
			return err
		}
		to.Truncate(to.Len() - len("\n"))
	}
	return nil
}

func (d *document) end() error {
	_, err := d.out.Write(d.rest)
	return cmp.Or(d.err, err)
}
