// Package family tells which tasks were made from one template.
package family

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/lint/code"
	"github.com/gym-prepare/gym/internal/lint/script"
	"github.com/gym-prepare/gym/internal/plan"
	"github.com/gym-prepare/gym/internal/syntax"
)

// nameBytes makes a clash unlikely even among a million families.
const nameBytes = 6

// unreadable is the family of the tasks that are too broken to have an episode.
const unreadable = "unreadable"

// Of returns the name of a task's family: the tasks that have the same images, and the same
// Dockerfile, Compose file and verifier code once their literals are blanked. A task without an episode has no scripts.
func Of(task *plan.Checked, scripts *code.Task) string {
	if scripts == nil {
		return unreadable
	}
	sum := sha256.New()
	fmt.Fprintf(sum, "%q\n", imagesOf(task))
	if text, err := task.Folder.Text(dataset.DockerfilePath, ""); err == nil {
		outlineDockerfile(sum, text.Text)
	}
	if task.File != nil && task.File.YAML != nil {
		outlineYAML(sum, task.File.Root)
	}
	fmt.Fprintf(sum, "\n%x", scripts.VerifierOutline())
	return hex.EncodeToString(sum.Sum(nil)[:nameBytes])
}

// imagesOf returns the images that a task pulls or builds on, sorted.
func imagesOf(task *plan.Checked) []string {
	var names []string
	for _, want := range task.Wants {
		names = append(names, want.Key)
	}
	for _, build := range task.Builds {
		for _, base := range build.Bases {
			names = append(names, base.Reference)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// outlineDockerfile writes each instruction's name, and the outline of each RUN line. The arguments of the others are literals.
func outlineDockerfile(out io.Writer, text string) {
	parsed, err := parser.Parse(strings.NewReader(text))
	if err != nil {
		fmt.Fprint(out, text)
		return
	}
	for _, instruction := range parsed.AST.Children {
		name := strings.ToUpper(instruction.Value)
		fmt.Fprintln(out, name)
		if name != "RUN" || instruction.Next == nil {
			continue
		}
		command := instruction.Next.Value
		for _, heredoc := range instruction.Heredocs {
			command += "\n" + heredoc.Content + heredoc.Name
		}
		fmt.Fprintln(out, script.Outline(command))
	}
}

// outlineYAML writes a document's keys and the shape of its values.
func outlineYAML(out io.Writer, node *syntax.Node) {
	fmt.Fprint(out, "(")
	for _, pair := range node.Entries() {
		fmt.Fprintf(out, "%q", pair.Key)
		outlineYAML(out, pair.Value)
	}
	for _, item := range node.Elements() {
		outlineYAML(out, item)
	}
	fmt.Fprint(out, ")")
}
