// Package skipped reads and writes skipped.json, the list of tasks that a
// prepare left out.
package skipped

import (
	"bufio"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"

	"github.com/gym-prepare/gym/internal/record"
)

// FileName is the file's name in an output folder.
const FileName = "skipped.json"

// Reasons maps a task's id to why it was left out, one line for each reason.
type Reasons map[string]string

// Read returns the reasons in the file at path.
func Read(path string) (Reasons, error) {
	raw, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var reasons Reasons
	if err := json.Unmarshal(raw, &reasons); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	// The file is sound, but json.Unmarshal merges the ids that are not UTF-8, so each member is read again.
	clear(reasons)
	for _, match := range member.FindAllSubmatch(raw, -1) {
		var reason string
		if err := json.Unmarshal(match[2], &reason); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		reasons[unquoteID(string(match[1]))] = reason
	}
	return reasons, nil
}

// member matches a key and its value in a JSON object of strings.
var member = regexp.MustCompile(`("(?:[^"\\]|\\.)*")\s*:\s*("(?:[^"\\]|\\.)*"|null)`)

// Write replaces the file at path atomically, in NeMo Gym's encoding with the ids sorted.
func Write(path string, reasons Reasons) error {
	if len(reasons) == 0 {
		return record.WriteJSON(path, Reasons{})
	}
	return record.WriteFile(path, func(file *os.File) error {
		out := bufio.NewWriter(file)
		separator := "{"
		for _, id := range slices.Sorted(maps.Keys(reasons)) {
			// A string always encodes, and a write's error stays with the buffer until it is flushed.
			key, _ := record.Compact(json.RawMessage(quoteID(id)))
			reason, _ := record.Compact(reasons[id])
			_, _ = fmt.Fprintf(out, "%s\n  %s: %s", separator, key, reason)
			separator = ","
		}
		_, _ = out.WriteString("\n}\n")
		return out.Flush()
	})
}
