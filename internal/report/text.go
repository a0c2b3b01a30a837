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

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/wrap"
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

// line prints one line or several. Wrapping can bring any word to the start of a line, so each is guarded against being read as a CI command.
func (p printer) line(format string, args ...any) {
	for line := range strings.Lines(fmt.Sprintf(format+"\n", args...)) {
		_, _ = io.WriteString(p.out, prepare.Inert(line))
	}
}

// prose prints a line wrapped to the view's width. Its further parts start at the column indent.
func (p printer) prose(indent int, format string, args ...any) {
	p.line("%s", wrap.Line(fmt.Sprintf(format, args...), p.Width, strings.Repeat(" ", indent)))
}

func (p printer) paint(style, text string) string {
	if !p.Colour {
		return text
	}
	return "\x1b[" + style + "m" + text + "\x1b[0m"
}

// severity paints text in the colour of a severity.
func (p printer) severity(severity finding.Severity, text string) string {
	switch severity {
	case finding.Error:
		return p.paint(red, text)
	case finding.Unchecked:
		return p.paint(cyan, text)
	case finding.Warning:
		return p.paint(yellow, text)
	}
	return p.paint(faint, text)
}

func renderText(out *bufio.Writer, v View) error {
	p := printer{v, out}
	causes := v.tally().shown
	limit := entriesPerCause(causes, maxEntries)
	if v.Verbose || v.Summary.Found == 1 {
		limit = math.MaxInt
	}
	for _, c := range causes {
		p.cause(c, limit)
	}
	p.summary(causes)
	return nil
}

// cause prints up to limit of a cause's entries, and sums up the rest in a line.
func (p printer) cause(c *cause, limit int) {
	shown := 0
	var rest []ref
	for e := range c.eachEntry {
		if shown < limit {
			p.entry(e)
			shown++
		} else {
			rest = append(rest, e.places...)
		}
	}
	if len(rest) == 0 {
		return
	}
	more := fmt.Sprintf("... and %d more like it [%s] %s (-v lists all)", c.size()-shown, c.rule, p.inTasks(rest, maxNames))
	p.prose(4, "%s", p.paint(faint, more))
	p.line("")
}

// Place returns file:line:column as a terminal can open it.
func (v View) Place(f prepare.Finding) string {
	place := f.Place()
	if place.File == "" {
		return v.Program
	}
	path := v.path(f)
	if strings.HasPrefix(path, "../../") { // far from here, the absolute path is easier to read
		path = filepath.Join(v.WorkDir, path)
	}
	path = prepare.Inert(display.Printable(path))
	if place.Line == 0 {
		return path
	}
	return fmt.Sprintf("%s:%d:%d", path, place.Line, max(place.Column, 1))
}

// Line returns a finding as one line.
func (v View) Line(f prepare.Finding) string {
	return fmt.Sprintf("%s: %s: %s; %s [%s]", v.Place(f), f.Severity, f.Message, f.Fix, f.Rule)
}

// entry prints the first finding of an entry in full, and says where else it occurs.
func (p printer) entry(e *entry) {
	first := p.at(e.places[0])
	place := p.paint(bold, p.Place(first.Finding))
	severity := p.severity(first.Severity, string(first.Severity))
	p.prose(4, "%s: %s: %s %s", place, severity, first.Message, p.paint(faint, "["+first.Rule+"]"))
	if source := first.task.Quotes.Of(first.Finding); source != "" {
		p.quote(first.Finding, source)
	}
	if first.Detail != "" {
		p.line("%s", strings.TrimPrefix(quoted(first.Detail), "\n"))
	}
	p.prose(len("  fix: "), "  %s %s", p.paint(green, "fix:"), first.Fix)
	if first.Log != "" {
		p.logs(e)
	}

	places := p.otherPlaces(e)
	for _, other := range places {
		p.line("  also at %s", other)
	}
	// A file outside the task, such as an overlay, does not tell the reader which task is meant.
	fileNamesTask := strings.Contains("/"+first.Place().File+"/", "/"+first.task.ID+"/")
	switch {
	case e.tasks.count > 1 && !p.Verbose:
		p.prose(4, "  %s", p.inTasks(e.places, maxNames))
	case e.tasks.count > 1+len(places), e.tasks.count == 1 && p.Summary.Found > 1 && !fileNamesTask:
		p.prose(4, "  %s", p.inTasks(e.places, e.tasks.count))
	}
	p.line("")
}

// logs names the logs of an entry's first findings, or with -v of all.
func (p printer) logs(e *entry) {
	places := e.places
	if !p.Verbose {
		places = places[:min(len(places), maxNames)]
	}
	last := ""
	for _, at := range places {
		if line := p.logLine(p.at(at)); line != "" && line != last {
			p.line("  %s", strings.TrimPrefix(line, "\n"))
			last = line
		}
	}
}

// logLine returns a line to follow a finding that has a log, or "".
func (v View) logLine(f located) string {
	if log := v.logPath(f.task, f.Log); log != "" {
		return "\nlog: " + display.Printable(log)
	}
	return ""
}

// otherPlaces returns the places of an entry after its first. Without -v it keeps
// to the first task, whose author then needs no second run to find them all.
func (p printer) otherPlaces(e *entry) []string {
	var places []string
	first := e.places[0]
	listed := map[string]bool{p.Place(p.at(first).Finding): true}
	for _, other := range e.places[1:] {
		if !p.Verbose && (other.task != first.task || len(listed) == maxEntries) {
			break
		}
		place := p.Place(p.at(other).Finding)
		if !listed[place] {
			listed[place] = true
			places = append(places, place)
		}
	}
	return places
}

// quote shows the offending line, with a caret under its column.
func (p printer) quote(f prepare.Finding, source string) {
	shown := func(text []rune) string { return sourceText(string(text)) }
	runes := []rune(source)
	column := min(max(f.Column-1, 0), len(runes))
	before := shown(runes[:column])
	line := shown(runes)
	number := fmt.Sprint(f.Place().Line)
	room := p.Width - len("  "+number+" | ")
	if p.Width > 0 && uniseg.StringWidth(line) > room {
		// If the terminal wrapped the line, the caret would point at nothing.
		before = keepEnd(before, room/2)
		line = before + keepStart(shown(runes[column:]), room-uniseg.StringWidth(before))
	}
	indent := strings.Repeat(" ", uniseg.StringWidth(before))
	p.line("  %s %s", p.paint(faint, number+" |"), line)
	p.line("  %s %s%s", p.paint(faint, strings.Repeat(" ", len(number))+" |"), indent, p.severity(f.Severity, "^"))
}

// sourceText returns part of a file's line as it is shown.
func sourceText(text string) string { return display.Printable(strings.ReplaceAll(text, "\t", " ")) }

const ellipsis = "..."

// keepStart shortens text from its end to fit width columns.
func keepStart(text string, width int) string {
	if uniseg.StringWidth(text) <= width {
		return text
	}
	runes := []rune(text)
	runes = runes[:min(len(runes), max(width, 0))]
	for len(runes) > 0 && uniseg.StringWidth(string(runes)+ellipsis) > width {
		runes = runes[:len(runes)-1]
	}
	return string(runes) + ellipsis
}

// keepEnd shortens text from its start to fit width columns.
func keepEnd(text string, width int) string {
	return reversed(keepStart(reversed(text), width))
}

func reversed(text string) string {
	runes := []rune(text)
	slices.Reverse(runes)
	return string(runes)
}

// quoted returns a finding's detail as lines to follow its message. The mark
// keeps a program's output apart from our words, and from the start of a line.
func quoted(detail string) string {
	if detail == "" {
		return ""
	}
	return strings.ReplaceAll("\n"+detail, "\n", "\n  > ")
}
