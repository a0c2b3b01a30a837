package report

import (
	"bufio"
	"fmt"

	"github.com/gym-prepare/gym/prepare"
)

// renderIDs writes the list that --only-tasks @FILE reads.
func renderIDs(out *bufio.Writer, v View) error {
	for i := range v.Summary.Found {
		fmt.Fprintln(out, prepare.ListedID(v.IDAt(i)))
	}
	return nil
}
