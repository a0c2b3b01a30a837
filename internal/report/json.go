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

// renderJSON writes the report a task at a time, since encoding a large one at once takes more memory than the run.
func renderJSON(out *bufio.Writer, v View) error {
	const tasksOpen = "\n  \"tasks\": ["
	var frame bytes.Buffer
	withoutTasks := *v.Report
	withoutTasks.Tasks = []prepare.Task{}
	if err := WriteJSON(&frame, withoutTasks); err != nil {
		return err
	}
	before, after, _ := bytes.Cut(frame.Bytes(), []byte(tasksOpen))

	// A write's error stays with the buffer until it is flushed.
	_, _ = out.Write(before)
	_, _ = out.WriteString(tasksOpen)
	if err := writeTasks(out, v.Tasks); err != nil {
		return err
	}
	_, err := out.Write(after)
	return err
}

// writeTasks writes what stands between the brackets of the report's list of tasks.
func writeTasks(out *bufio.Writer, tasks []prepare.Task) error {
	const margin = "    "
	var encoded bytes.Buffer
	encoder := newEncoder(&encoded, margin)
	for i := range tasks {
		encoded.Reset()
		if err := encoder.Encode(&tasks[i]); err != nil {
			return err
		}
		end := ","
		if i == len(tasks)-1 {
			end = "\n  "
		}
		_, _ = out.WriteString("\n" + margin)
		_, _ = out.Write(printableJSON(bytes.TrimSuffix(encoded.Bytes(), []byte("\n"))))
		_, _ = out.WriteString(end)
	}
	return nil
}
