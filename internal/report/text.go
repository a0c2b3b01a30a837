package report

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rivo/uniseg"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/prepare"
)

// Terminal styles.
const (
	bold   = "1"
	faint  = "2"
	red    = "1;31"
	green  = "32"
	yellow = "1;33"
	cyan   = "1;36"
)

// printer writes text for people. Errors stay with the buffer until it is flushed.
type printer struct {
	View
	out io.Writer
}

func (p printer) line(format string, args ...any) { _, _ = fmt.Fprintf(p.out, format+"\n", args...) }

func (p printer) paint(style, text string) string {
	if !p.Colour {
		return text
	}
	return "\x1b[" + style + "m" + text + "\x1b[0m"
}

func (p printer) severity(severity prepare.Severity, text string) string {
	return p.paint([]string{red, cyan, yellow, faint}[gravity(severity)], text)
}

func renderText(out *bufio.Writer, v View) error {
	p, causes := printer{v, out}, v.causes()
	limit := entriesPerCause(causes, maxEntries)
	if v.Verbose || len(v.Tasks) == 1 {
		limit = math.MaxInt
	}
	for _, c := range causes {
		p.cause(c, limit)
	}
	p.summary(causes)
	return nil
}

func (p printer) cause(c *cause, limit int) {
	shown := min(limit, len(c.entries))
	for _, e := range c.entries[:shown] {
		p.entry(e)
	}
	var others []string
	for _, e := range c.entries[shown:] {
		others = append(others, e.tasks...)
	}
	slices.Sort(others)
	if others = slices.Compact(others); shown < len(c.entries) {
		p.line("%s\n", p.paint(faint, fmt.Sprintf("... and %d more like it [%s] in %s: %s (-v lists all)", len(c.entries)-shown, c.rule, finding.Count(len(others), "task"), names(others, maxNames))))
	}
}

// Place returns file:line:column as a terminal can open it.
func (v View) Place(f prepare.Finding) string {
	if f.File == "" {
		return v.Program
	}
	path := v.path(f.File)
	if strings.HasPrefix(path, "../../") {
		path = filepath.Join(v.WorkDir, path)
	}
	// A CI runner takes a line that starts with "::" for a command.
	if strings.HasPrefix(strings.TrimSpace(path), "::") {
		path = "./" + path
	}
	if path = finding.Printable(path); f.Line == 0 {
		return path
	}
	return fmt.Sprintf("%s:%d:%d", path, f.Line, max(f.Column, 1))
}

// Line returns a finding as one line.
func (v View) Line(f prepare.Finding) string {
	return fmt.Sprintf("%s: %s: %s; %s [%s]", v.Place(f), f.Severity, f.Message, f.Fix, f.Rule)
}

func (p printer) entry(e *entry) {
	first := e.places[0]
	p.line("%s: %s: %s %s", p.paint(bold, p.Place(first.Finding)), p.severity(first.Severity, string(first.Severity)), first.Message, p.paint(faint, "["+first.Rule+"]"))
	if first.Source != "" {
		p.quote(first.Finding)
	}
	p.line("  %s %s", p.paint(green, "fix:"), first.Fix)
	listed := map[string]bool{p.Place(first.Finding): true}
	for _, other := range e.places[1:] {
		// One task's repeats are all named, so that its author needs no second run.
		if place := p.Place(other.Finding); !listed[place] && (p.Verbose || other.task == first.task && len(listed) < maxEntries) {
			listed[place] = true
			p.line("  also at %s", place)
		}
	}
	switch {
	case len(e.tasks) > 1 && !p.Verbose:
		p.line("  in %s: %s", finding.Count(len(e.tasks), "task"), names(e.tasks, maxNames))
	case len(e.tasks) > len(listed), len(e.tasks) == 1 && len(p.Tasks) > 1 && !strings.Contains("/"+first.File+"/", "/"+first.task+"/"):
		p.line("  in %s: %s", finding.Count(len(e.tasks), "task"), names(e.tasks, len(e.tasks)))
	}
	p.line("")
}

// quote shows the offending line, with a caret under its column.
func (p printer) quote(f prepare.Finding) {
	shown := func(text string) string { return finding.Printable(strings.ReplaceAll(text, "\t", " ")) }
	runes, number := []rune(f.Source), fmt.Sprint(f.Line)
	indent := uniseg.StringWidth(shown(string(runes[:min(max(f.Column-1, 0), len(runes))])))
	p.line("  %s %s", p.paint(faint, number+" |"), shown(f.Source))
	p.line("  %s %s%s", p.paint(faint, strings.Repeat(" ", len(number))+" |"), strings.Repeat(" ", indent), p.severity(f.Severity, "^"))
}
