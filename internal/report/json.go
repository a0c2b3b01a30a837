package report

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"

	"github.com/gym-prepare/gym/prepare"
)

func newEncoder(out io.Writer, margin string) *json.Encoder {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent(margin, "  ")
	return encoder
}

// renderJSON writes a task at a time. Encoding a large report at once would take more memory than the whole run.
func renderJSON(out *bufio.Writer, v View) error {
	const opening, margin = "\n  \"tasks\": [", "    "
	var frame, task bytes.Buffer
	rest := *v.Report
	rest.Tasks = []prepare.Task{}
	if err := newEncoder(&frame, "").Encode(rest); err != nil {
		return err
	}
	before, after, _ := bytes.Cut(frame.Bytes(), []byte(opening))
	_, _ = out.WriteString(string(before) + opening) // errors stay with the buffer until it is flushed
	encoder := newEncoder(&task, margin)
	for i := range v.Tasks {
		task.Reset()
		task.WriteString("\n" + margin)
		if err := encoder.Encode(&v.Tasks[i]); err != nil {
			return err
		}
		if i < len(v.Tasks)-1 {
			task.Bytes()[task.Len()-1] = ','
		} else {
			task.WriteString("  ")
		}
		_, _ = task.WriteTo(out)
	}
	_, err := out.Write(after)
	return err
}
