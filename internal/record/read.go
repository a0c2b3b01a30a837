package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"
	"unicode/utf8"

	"github.com/gym-prepare/gym/internal/syntax/source"
)

const (
	// MaxSize is the largest record that is read.
	MaxSize = 512 << 20
	// maxDepth keeps the indentation of a rewrite from making a small file huge.
	maxDepth = 100
	// rereadDelay is the pause before a malformed record is read once more, as Gym does. Another program may be writing it in place.
	rereadDelay = 50 * time.Millisecond
)

// Read returns the record at path. A missing file is an empty record.
func Read(path string) (Object, error) {
	entries, err := read(path)
	if _, malformed := errors.AsType[*json.SyntaxError](err); malformed {
		time.Sleep(rereadDelay)
		entries, err = read(path)
	}
	if err != nil {
		return nil, fmt.Errorf("%s %w; it was left as it is: repair it, or delete it to record the images afresh", path, err)
	}
	return entries, nil
}

func read(path string) (Object, error) {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Object{}, nil
	}
	if err != nil {
		return nil, source.Cause(err)
	}
	if err := checkRegular(info); err != nil {
		return nil, err
	}
	if info.Size() > MaxSize {
		return nil, errors.New("is larger than the limit of 512 MiB")
	}
	raw, err := os.ReadFile(path)
	if err != nil {
		return nil, source.Cause(err)
	}
	return decode(raw)
}

// checkRegular refuses a link or a pipe that a dataset ships in the place of one of our files.
func checkRegular(info fs.FileInfo) error {
	switch {
	case info.Mode()&fs.ModeSymlink != 0:
		return errors.New("is a symlink")
	case !info.Mode().IsRegular():
		return source.ErrNotRegular
	}
	return nil
}

func decode(raw []byte) (Object, error) {
	if bytes.HasPrefix(raw, []byte(source.BOM)) {
		return nil, errors.New("starts with a BOM (byte-order mark), which Gym's JSON parser refuses")
	}
	if !utf8.Valid(raw) {
		return nil, source.ErrNotText
	}
	var entries Object
	err := json.Unmarshal(raw, &entries)
	if malformed, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(raw[:malformed.Offset], []byte("\n"))
		return nil, fmt.Errorf("is not valid JSON (line %d: %w)", line, malformed)
	}
	if entries == nil {
		return nil, errors.New("is not a JSON object")
	}
	if depthOf(raw) > maxDepth {
		return nil, fmt.Errorf("nests more than %d deep", maxDepth)
	}
	return entries, nil
}

// depthOf returns how deeply valid JSON nests.
func depthOf(raw []byte) int {
	depth, deepest := 0, 0
	inString := false
	for i := 0; i < len(raw); i++ {
		switch c := raw[i]; {
		case c == '\\':
			i++
		case c == '"':
			inString = !inString
		case inString:
		case c == '[' || c == '{':
			depth++
			deepest = max(deepest, depth)
		case c == ']' || c == '}':
			depth--
		}
	}
	return deepest
}
