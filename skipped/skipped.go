// Package skipped reads and writes skipped.json, the list of tasks that a
// prepare left out.
package skipped

import (
	"encoding/json"
	"fmt"
	"os"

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
	return reasons, nil
}

// Write replaces the file at path atomically, in NeMo Gym's encoding with the ids sorted.
func Write(path string, reasons Reasons) error {
	if reasons == nil {
		reasons = Reasons{}
	}
	return record.WriteJSON(path, reasons)
}
