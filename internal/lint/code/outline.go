package code

import (
	"crypto/sha256"
	"fmt"

	"github.com/gym-prepare/gym/internal/lint/python"
	"github.com/gym-prepare/gym/internal/lint/script"
)

// VerifierOutline hashes the code of every step's verifier without its strings, numbers, here-documents and comments.
// Tasks that were generated from one template share it. It parses the code again, so it is not for every run.
func (t *Task) VerifierOutline() [sha256.Size]byte {
	hash := sha256.New()
	add := func(outline string) { fmt.Fprintf(hash, "%d:%s", len(outline), outline) }
	for i := range t.Steps {
		add("step")
		for _, file := range t.Steps[i].Verifier.Scripts {
			add(script.Outline(file.Text.Value))
		}
		for _, file := range t.Steps[i].Verifier.Python {
			add(python.Outline(file.Text))
		}
	}
	return [sha256.Size]byte(hash.Sum(nil))
}
