package syntax

import (
	"fmt"

	"github.com/gym-prepare/gym/internal/syntax/source"
)

// Error says why a document cannot be read. It never quotes the document.
type Error struct {
	Pos     source.Pos
	Message string
	Fix     string
	// Limit is set when the document may be valid, but is past one of our limits.
	Limit bool
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s: %s; %s%s", e.Pos, e.Message, e.Fix, e.Pos.InvisibleCause())
}

func tooDeep(pos source.Pos) *Error {
	return &Error{pos, fmt.Sprintf("values nest deeper than the limit of %d levels", MaxDepth), "flatten the file", true}
}

func tooMany(pos source.Pos) *Error {
	return &Error{pos, "the file holds more than the limit of 100,000 values, aliases expanded", "move bulk data to a file of its own", true}
}

// TooLarge is the error for a document past MaxBytes.
func TooLarge(pos source.Pos) *Error {
	return &Error{pos, "the values grow past the limit of 16 MiB when expanded", "remove the aliases or variables that multiply each other", true}
}
