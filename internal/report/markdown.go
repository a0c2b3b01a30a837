package report

import (
	"bufio"
	"strings"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/prepare"
)

const (
	// maxSummary leaves room below GitHub's 1 MiB for a job's other steps.
	maxSummary      = 768 << 10
	markdownEntries = 10
	markdownChanges = 50
)

// fence returns a run of backticks that text does not hold, of at least that length.
func fence(text string, length int) string {
	run := 0
	for i := range len(text) {
		if run++; text[i] != '`' {
			run = 0
		}
		length = max(length, run+1)
	}
	return strings.Repeat("`", length)
}

// codeBlock is where all of a dataset's text goes: only there is it safe from links, mentions and HTML.
func codeBlock(language, text string) string {
	marks := fence(text, 3)
	return marks + language + "\n" + strings.TrimRight(text, "\n") + "\n" + marks + "\n"
}

func renderMarkdown(out *bufio.Writer, v View) error {
	causes := v.causes()
	v.Verbose, v.Colour = false, false
	p, name := printer{v, out}, finding.Printable(v.Dataset)
	p.line("## %s %s %[1]s: %[3]s\n", fence(name, 1), name, v.totals())
	if v.Changes != nil {
		p.line("%s.\n", v.news())
		if lines := v.changes(markdownChanges); len(lines) > 0 {
			p.line("%s", codeBlock("text", strings.Join(lines, "\n")))
		}
	}
	if len(v.Pins) > 0 {
		p.line("%s", codeBlock("text", v.pins(markdownChanges)))
	}
	if len(causes) > 0 {
		p.line("| Severity | Rule | In | Whose move |\n| --- | --- | --- | --- |")
	}
	for _, c := range causes {
		p.line("| %s | `%s` | %s | %s |", c.severity, c.rule, c.reach(), c.remedy())
	}
	size := 0
	for _, c := range causes {
		var text strings.Builder
		printer{v, &text}.cause(c, markdownEntries)
		if size += text.Len(); size > maxSummary {
			p.line("\nThe rest is in %s.", JSONFile)
			break
		}
		open := ""
		if c.severity == prepare.SeverityError {
			open = " open"
		}
		p.line("\n<details%s><summary><code>%s</code> in %s</summary>\n\n%s\n</details>", open, c.rule, c.reach(), codeBlock("text", text.String()))
	}
	return nil
}
