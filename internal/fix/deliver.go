package fix

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/record"
)

// Diff returns the repair as a unified diff of the named file. For a terminal,
// what it would act on is escaped, and the diff is then only for reading.
func (r Result) Diff(name string, terminal bool) string {
	diff := udiff.Unified(gitName("a/"+name), gitName("b/"+name), string(r.Before), string(r.After))
	if !terminal {
		return diff
	}
	var shown strings.Builder
	for line := range strings.Lines(diff) {
		shown.WriteString(finding.Printable(strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", " ")) + "\n")
	}
	return shown.String()
}

// gitName spells a path as git does in a diff's header.
func gitName(name string) string {
	var quoted strings.Builder
	for _, c := range []byte(name) {
		if c < ' ' || c > '~' || c == '"' || c == '\\' {
			fmt.Fprintf(&quoted, `\%03o`, c)
		} else {
			quoted.WriteByte(c)
		}
	}
	switch {
	case quoted.Len() > len(name):
		return `"` + quoted.String() + `"`
	case strings.Contains(name, " "):
		return name + "\t"
	}
	return name
}

// Write replaces the file at path atomically, and keeps its mode.
func (r Result) Write(path string) error {
	if now, err := os.ReadFile(path); err != nil || !bytes.Equal(now, r.Before) {
		return fmt.Errorf("%s changed while it was being repaired, and was left as it is", path)
	}
	return record.WriteFile(path, func(file *os.File) error {
		_, err := file.Write(r.After)
		return err
	})
}

// maxListed is how many of a rule's remaining findings a summary shows.
const maxListed = 3

// Summary says what was repaired, and what needs a person.
func Summary(results []Result, written, verbose bool) string {
	repaired, remaining := map[string]finding.List{}, map[string]finding.List{}
	changed, rebuilt, stuck := 0, 0, 0
	for _, result := range results {
		for _, f := range result.Repaired {
			repaired[f.Rule.ID] = append(repaired[f.Rule.ID], f)
		}
		left := slices.DeleteFunc(slices.Clone(result.Remaining), func(f *finding.Finding) bool { return f.Severity != finding.Error || f.Owner() != finding.Task })
		for _, f := range left {
			remaining[f.Rule.ID] = append(remaining[f.Rule.ID], f)
		}
		if stuck += min(len(left), 1); result.After != nil {
			if changed++; result.Rebuilt {
				rebuilt++
			}
		}
	}
	var out strings.Builder
	switch {
	case changed == 0:
		out.WriteString("Nothing to repair.\n")
	case written:
		fmt.Fprintf(&out, "Repaired %s:\n", finding.Count(changed, "task"))
	default:
		fmt.Fprintf(&out, "--write would repair %s:\n", finding.Count(changed, "task"))
	}
	for _, id := range commonestFirst(repaired) {
		fmt.Fprintf(&out, "  %4d %s: %s\n", len(repaired[id]), id, repaired[id][0].Rule.Repair)
	}
	if changed > 0 {
		fmt.Fprintf(&out, "A repaired task gets a new digest, and a built one is rebuilt (%d here).\n", rebuilt)
	}
	if stuck > 0 {
		fmt.Fprintf(&out, "\nLeft alone in %s, as it needs a person:\n", finding.Count(stuck, "task"))
	}
	for _, id := range commonestFirst(remaining) {
		listRemaining(&out, remaining[id], verbose)
	}
	return strings.TrimSuffix(out.String(), "\n")
}

func commonestFirst(byRule map[string]finding.List) []string {
	return slices.SortedFunc(maps.Keys(byRule), func(a, b string) int { return cmp.Or(len(byRule[b])-len(byRule[a]), cmp.Compare(a, b)) })
}

func listRemaining(out *strings.Builder, findings finding.List, verbose bool) {
	for i, f := range findings {
		if i == maxListed && !verbose {
			fmt.Fprintf(out, "  ... and %d more [%s] (-v lists all)\n", len(findings)-i, f.Rule.ID)
			return
		}
		fmt.Fprintf(out, "  - %s\n", f.Line())
	}
}
