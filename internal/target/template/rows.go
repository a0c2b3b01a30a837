package template

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

const (
	// RowsFile is the file that makes a task a template.
	RowsFile = "tasks.jsonl"
	// maxRow bounds one line of it.
	maxRow = 16 << 20
	// otherBreaks are the characters at which Gym also cuts the file into lines.
	otherBreaks = "\v\f\x1c\x1d\x1e\u0085\u2028\u2029"
)

// Row is a line of tasks.jsonl. Its fields stay in the file until they are needed.
type Row struct {
	ID   string
	Line int

	offset   int64
	length   int32
	checksum uint32
}

// readRows fills t.Rows, and notes every row from which Gym could not render a task.
func (t *Template) readRows(ctx context.Context, faults *faults) error {
	file, err := os.Open(t.rowsPath)
	if err != nil {
		return source.Cause(err)
	}
	defer file.Close()
	content := bufio.NewReader(file)
	start, _ := content.Peek(1024) // a shorter file gives what it has
	switch {
	case taskfs.IsLFSPointer(start):
		return fmt.Errorf("%w; run git lfs pull", source.ErrLFSPointer)
	case bytes.HasPrefix(start, []byte("\xff\xfe")) || bytes.HasPrefix(start, []byte("\xfe\xff")):
		return errors.New("is UTF-16, which Gym cannot read; save it as UTF-8")
	}
	lines := lineReader{Scanner: bufio.NewScanner(content)}
	lines.Buffer(nil, maxRow)
	lines.Split(lines.split)
	taken := map[string]bool{}
	for ctx.Err() == nil && lines.Scan() {
		line := lines.Text()
		if syntax.TrimSpace(line) == "" {
			continue
		}
		id, fields, err := parseRow(line)
		if err != nil && lines.endedAtOtherBreak {
			err = errors.New("is cut in two by a Unicode line separator, such as U+2028; escape it, as json.dumps does by default")
			lines.skipToLineEnd()
		}
		if err != nil {
			faults.addRow(lines.number, err)
			continue
		}
		if taken[id] {
			faults.addRow(lines.number, errors.New("repeats the task_id of an earlier row; give each row its own"))
		}
		taken[id] = true
		row := Row{id, lines.number, lines.start, int32(len(line)), crc32.ChecksumIEEE(lines.Bytes())}
		t.checkRow(row, fields, faults)
		t.Rows = append(t.Rows, row)
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		faults.addRow(lines.number+1, errors.New("is longer than the limit of 16 MiB; move bulk data to a file of the template"))
	case err != nil:
		return source.Cause(err)
	case len(t.Rows) == 0 && len(faults.all) == 0 && ctx.Err() == nil:
		return errors.New(`has no rows; add a line such as {"task_id": "first"}`)
	}
	return ctx.Err()
}

// lineReader cuts a file as Python's splitlines does.
type lineReader struct {
	*bufio.Scanner
	// number, start and endedAtOtherBreak describe the current line.
	number            int
	start             int64
	endedAtOtherBreak bool
	consumed          int64
}

func (l *lineReader) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := bytes.IndexFunc(data, func(r rune) bool {
		return (r < ' ' || r > '~') && strings.ContainsRune("\n\r"+otherBreaks, r)
	})
	switch {
	case len(data) == 0 || !atEOF && (end < 0 || string(data[end:]) == "\r"):
		return 0, nil, nil
	case end < 0:
		end, advance = len(data), len(data)
	case bytes.HasPrefix(data[end:], []byte("\r\n")):
		advance = end + 2
	default:
		_, size := utf8.DecodeRune(data[end:])
		advance = end + size
	}
	l.number++
	l.start, l.consumed = l.consumed, l.consumed+int64(advance)
	l.endedAtOtherBreak = bytes.ContainsAny(data[end:advance], otherBreaks)
	return advance, data[:end], nil
}

// skipToLineEnd passes over the rest of what an editor shows as the current line.
func (l *lineReader) skipToLineEnd() {
	number := l.number
	for l.endedAtOtherBreak && l.Scan() {
		l.number = number
	}
}

var errNotObject = errors.New("is not a JSON object; write one object on each line, with no list around them")

// parseRow returns a row's id and fields. Errors are worded to follow "the row", and name no value, so that equal faults read alike.
func parseRow(line string) (id string, fields value, err error) {
	switch {
	case strings.HasPrefix(line, source.BOM):
		return "", fields, errors.New("starts with a BOM (byte-order mark), which Gym's JSON parser refuses; save the file as UTF-8 without one")
	case !utf8.ValidString(line) || strings.ContainsRune(line, 0):
		return "", fields, fmt.Errorf("%w; save the file as UTF-8", source.ErrNotText)
	case strings.HasPrefix(strings.TrimSpace(line), "["):
		return "", fields, errNotObject
	}
	row, err := parseJSON(line)
	if err != nil {
		return "", fields, err
	}
	if row.kind != object {
		return "", fields, errNotObject
	}
	written, _ := row.get("task_id")
	if written.kind != text {
		return "", fields, errors.New(`has no task_id that is a string; add one in quotes, as in {"task_id": "1"}`)
	}
	if err := dataset.CheckID(written.text); err != nil {
		return "", fields, fmt.Errorf("has a task_id that %w; choose another", err)
	}
	if strings.Contains(written.text, "..") || strings.Contains(written.text, `\`) || written.text == RowsFile {
		return "", fields, errors.New(`has a task_id that Gym refuses; use no ".." or backslash, and not tasks.jsonl`)
	}
	fields, err = fieldsOf(row)
	return written.text, fields, err
}

func fieldsOf(row value) (value, error) {
	fields, nested := row.get("task_data")
	switch {
	case !nested:
		fields = value{kind: object, members: slices.DeleteFunc(row.members, func(m member) bool { return m.key == "task_id" })}
	case fields.kind != object:
		return fields, errors.New("has a task_data that is not an object; put the fields in one")
	case len(row.members) > 2:
		return fields, errors.New("has keys beside task_id and task_data; move them into task_data")
	}
	for _, field := range fields.members {
		if strings.HasPrefix(field.key, "_ng_") || field.key == "agent_context" {
			return fields, errors.New(display.Sprintf("has the field %q, which Gym reserves; rename it", field.key))
		}
	}
	return fields, nil
}

// fields reads a row's fields again.
func (t *Template) fields(row Row) (value, error) {
	line := make([]byte, row.length)
	file, err := os.Open(t.rowsPath)
	if err == nil {
		defer file.Close()
		_, err = file.ReadAt(line, row.offset)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return value{}, fmt.Errorf("%s %w", RowsFile, source.Cause(err))
	}
	if crc32.ChecksumIEEE(line) != row.checksum {
		return value{}, errors.New(RowsFile + " changed during the run")
	}
	_, fields, err := parseRow(string(line))
	return fields, err
}
