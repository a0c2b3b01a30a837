// Package skipped words why a task is left out, and writes those reasons to skipped.json.
package skipped

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/record"
)

// FileName is the file's name in an output folder.
const FileName = "skipped.json"

// Reason is a fault that leaves a task out. Its Message and Fix are each one printable line.
type Reason struct {
	File    string
	Line    int
	Message string
	// Detail is the end of a program's output, with line breaks between its lines.
	Detail string
	Fix    string
	Rule   string
}

// String returns the reason as one line: file:line: message; fix [rule].
func (r Reason) String() string {
	place := display.Printable(r.File)
	if r.Line > 0 {
		place += fmt.Sprint(":", r.Line)
	}
	message := r.Message
	if r.Detail != "" {
		message += ": " + strings.ReplaceAll(r.Detail, "\n", " | ")
	}
	return strings.TrimPrefix(fmt.Sprintf("%s: %s; %s [%s]", place, message, r.Fix, r.Rule), ": ")
}

// Write writes the file's content in NeMo Gym's encoding: for each task's id, one string with a line
// for each reason. The tasks must come in the order of their ids.
func Write(to io.Writer, tasks iter.Seq2[string, []Reason]) error {
	out := bufio.NewWriter(to)
	separator, end := "{", "{}\n"
	for id, reasons := range tasks {
		lines := make([]string, len(reasons))
		for i, reason := range reasons {
			lines[i] = reason.String()
		}
		// A string always encodes, and a write's error stays with the buffer until it is flushed.
		key, _ := record.Compact(json.RawMessage(quoteID(id)))
		text, _ := record.Compact(strings.Join(lines, "\n"))
		_, _ = fmt.Fprintf(out, "%s\n  %s: %s", separator, key, text)
		separator, end = ",", "\n}\n"
	}
	_, _ = out.WriteString(end)
	return out.Flush()
}
