package report

import (
	"bufio"
	"strings"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/prepare"
)

const (
	// maxSummary leaves room below GitHub's 1 MiB for a job's other steps.
	maxSummary = 768 << 10
	// markdownEntries is how many entries of each cause are shown, and markdownChanges how many changes of each kind.
	markdownEntries = 10
	markdownChanges = 50
)

// fence returns a run of backticks that text does not hold, of at least that length.
func fence(text string, length int) string {
	run := 0
	for i := range len(text) {
		if text[i] == '`' {
			run++
		} else {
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

// inCodeBlock puts what write prints, if anything, into a code block.
func (p printer) inCodeBlock(write func(printer)) {
	var text strings.Builder
	write(printer{p.View, &text})
	if text.Len() > 0 {
		p.line("%s", codeBlock("text", text.String()))
	}
}

// renderMarkdown writes a job summary: the totals, a table of causes, and each cause's first entries.
func renderMarkdown(out *bufio.Writer, v View) error {
	t := v.tally()
	causes := t.shown
	// -v may add causes, but the entries stay folded, or the summary would outgrow its limit.
	v.Verbose = false
	v.Colour = false
	v.Width = 0
	p := printer{v, out}

	name := display.Printable(v.Dataset)
	marks := fence(name, 1)
	p.line("## %s %s %s: %s\n", marks, name, marks, v.totals())
	for _, line := range v.coverage(t) {
		p.line("%s\n", line)
	}
	p.inCodeBlock(func(p printer) { p.familyTable(t, markdownChanges) })
	if line := v.notOffered(t); line != "" {
		p.line("%s", codeBlock("text", line))
	}
	if v.Changes != nil {
		p.line("%s.\n", v.sinceBaseline(t))
		p.inCodeBlock(func(p printer) { p.changes(markdownChanges) })
	}
	if len(v.Pins) > 0 {
		p.line("%s", codeBlock("text", v.pins(markdownChanges)))
	}
	if len(causes) > 0 {
		p.line("| Severity | Rule | In | Whose move |\n| --- | --- | --- | --- |")
	}
	for _, c := range causes {
		p.line("| %s | `%s` | %s | %s |", c.severity, c.rule, c.extent(), c.remedy())
	}
	p.markdownDetails(causes)
	return nil
}

// markdownDetails gives each cause a section that unfolds. Those of errors start open.
func (p printer) markdownDetails(causes []*cause) {
	size := 0
	for _, c := range causes {
		var text strings.Builder
		printer{p.View, &text}.cause(c, markdownEntries)
		size += text.Len()
		if size > maxSummary {
			p.line("\nThe rest is in %s.", prepare.ReportFile)
			return
		}
		open := ""
		if c.severity == finding.Error {
			open = " open"
		}
		p.line("\n<details%s><summary><code>%s</code> in %s</summary>\n", open, c.rule, c.extent())
		p.line("%s\n</details>", codeBlock("text", text.String()))
	}
}
