package dataset

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

const dataFile = "task_data.json"

func (t *Task) checkData() {
	if t.Folder.Resolve(dataFile).Kind != taskfs.File {
		return
	}
	verdict, err := t.Folder.Stream(dataFile, checkDataJSON)
	if err != nil {
		t.Findings.AddReadError(finding.TaskUnreadable, t.Name(dataFile), err)
	} else if verdict != nil {
		t.Findings.Add(finding.TaskData, t.At(dataFile), "%s %v", dataFile, verdict).
			Fix(`write one JSON object, as UTF-8 without a BOM, with no key that starts with "_ng_"`)
	}
}

// checkDataJSON says why Gym would refuse a task_data.json. It streams the file, which has no size limit.
func checkDataJSON(content io.Reader) error {
	buffered := bufio.NewReader(content)
	if start, _ := buffered.Peek(len(source.BOM)); string(start) == source.BOM {
		return errors.New("starts with a BOM (byte-order mark), which Gym's JSON parser refuses")
	}
	decoder := json.NewDecoder(&pythonJSON{from: buffered})
	decoder.UseNumber()
	for depth, isKey, started := 0, true, false; ; started = true {
		token, err := decoder.Token()
		switch {
		case errors.Is(err, source.ErrNotText):
			return err
		case errors.Is(err, io.EOF) && started && depth == 0:
			return nil
		case err != nil, started && depth == 0:
			return errors.New("is not valid JSON, which has no comments, no trailing commas and one top-level value")
		case !started && token != json.Delim('{'):
			return errors.New("is not a JSON object")
		}
		if key, isText := token.(string); depth == 1 && isKey && isText && strings.HasPrefix(key, "_ng_") {
			return fmt.Errorf("has the key %q, which is reserved for Gym", key)
		}
		switch token {
		case json.Delim('{'), json.Delim('['):
			depth++
		case json.Delim('}'), json.Delim(']'):
			depth, isKey = depth-1, true
		default:
			isKey = !isKey
		}
	}
}

// pythonJSON passes on JSON as Python reads it: NaN and Infinity become numbers,
// and bytes that are not UTF-8 are an error. It cuts long strings short, which
// the decoder would otherwise hold whole.
type pythonJSON struct {
	from              *bufio.Reader
	inString, escaped bool
	stringLength      int
	sinceEscape       int
	// err is kept, since the decoder drops an error that comes with data.
	err error
}

func (p *pythonJSON) Read(buffer []byte) (n int, err error) {
	const keptLength, escapeLength = 256, len(`u0000`)
	for p.err == nil && n+utf8.UTFMax <= len(buffer) {
		r, size, err := p.from.ReadRune()
		switch {
		case err != nil:
			return n, err
		case r == 0 || r == utf8.RuneError && size == 1:
			p.err = source.ErrNotText
			continue
		case p.escaped:
			p.escaped = false
		case r == '"':
			p.inString, p.stringLength = !p.inString, 0
		case p.inString && r == '\\':
			p.escaped, p.sinceEscape = true, 0
		case p.inString && r >= ' ' && p.stringLength > keptLength && p.sinceEscape > escapeLength:
			continue
		case !p.inString && (r == 'N' && p.skip("aN") || r == 'I' && p.skip("nfinity") || r == '-' && p.skip("Infinity")):
			n += copy(buffer[n:], " 0 ") // set apart, or "-NaN" would become a number too
			continue
		}
		p.stringLength, p.sinceEscape = p.stringLength+1, p.sinceEscape+1
		n += utf8.EncodeRune(buffer[n:], r)
	}
	return n, p.err
}

func (p *pythonJSON) skip(word string) bool {
	if next, _ := p.from.Peek(len(word)); string(next) != word {
		return false
	}
	_, _ = p.from.Discard(len(word)) // they were just peeked
	return true
}
