package trial

import (
	"bufio"
	"errors"
	"io"
	"math"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/syntax/masked"
)

// A finding quotes this many of a command's last lines, each cut to this many bytes.
const (
	quotedLines = 5
	quotedWidth = 240
)

// cleaner makes what comes back from a sandbox fit to keep and to show. It puts
// ${NAME} in the place of each value that came from our environment, and lets no control character through.
type cleaner struct{ *masked.Redactor }

// text cleans a string. If its start was cut off, it may begin with the end of a secret, which is dropped.
func (c cleaner) text(raw string, cut bool) string {
	if cut {
		raw = c.end(raw, len(raw)-c.Longest())
	}
	lines := strings.Split(strings.ReplaceAll(c.Redact(raw), "\r\n", "\n"), "\n")
	for i, line := range lines {
		lines[i] = display.Printable(strings.ReplaceAll(line, "\t", "    "))
	}
	return strings.Join(lines, "\n")
}

// line cleans a string, and leaves no line break in it.
func (c cleaner) line(raw string) string { return display.Printable(c.Redact(raw)) }

// end returns the last size bytes of raw text. If the cut would split a secret, all of it is dropped, as a part cannot be masked.
func (c cleaner) end(raw string, size int) string {
	cut := min(max(len(raw)-size, 0), len(raw))
	for start := max(cut-c.Longest(), 0); start < cut; start++ {
		_, length := c.Match(raw[start:])
		cut = max(cut, start+length)
	}
	return strings.ToValidUTF8(raw[cut:], "")
}

// gap is a range of a stream's bytes that is left out. The zero gap leaves out nothing.
type gap struct {
	from, to int64
	// note is written in its place.
	note string
}

// toNextEdge returns the distance from an offset to where the gap begins or ends.
func (g gap) toNextEdge(offset int64) int64 {
	switch {
	case offset < g.from:
		return g.from - offset
	case offset < g.to:
		return g.to - offset
	}
	return math.MaxInt64
}

// copy cleans a stream. No part of a secret shows at either edge of the gap. In text, a run of
// unprintable bytes becomes one question mark, so that a file never grows. Anything else is only masked.
func (c cleaner) copy(to io.Writer, from io.Reader, omit gap, isText bool) error {
	lookahead := max(c.Longest(), utf8.UTFMax)
	in := bufio.NewReaderSize(from, 4096+2*lookahead)
	out := bufio.NewWriter(to)
	noted := false
	inUnprintable := false
	for offset := int64(0); ; {
		inGap := omit.from <= offset && offset < omit.to
		if inGap && !noted {
			noted = true
			_, _ = out.WriteString(omit.note) // Flush reports it
			skipped, _ := in.Discard(int(max(omit.to-offset-int64(lookahead), 0)))
			offset += int64(skipped)
		}
		window, err := in.Peek(lookahead)
		if err != nil && !errors.Is(err, io.EOF) {
			return errors.Join(err, out.Flush())
		}
		if len(window) == 0 {
			return out.Flush()
		}
		shown := c.plainRun(in, omit.toNextEdge(offset))
		size := len(shown)
		if size == 0 {
			shown, size = c.next(window, isText)
		}
		wasUnprintable := inUnprintable
		inUnprintable = shown == nil
		if inUnprintable && !wasUnprintable {
			shown = []byte("?")
		}
		if !inGap {
			if _, err := out.Write(shown); err != nil {
				return err
			}
		}
		_, _ = in.Discard(size) // these bytes are in the buffer
		offset += int64(size)
	}
}

// plainRun returns the next buffered bytes, up to limit, that can be copied unchanged. Most of a log takes this fast path.
func (c cleaner) plainRun(in *bufio.Reader, limit int64) []byte {
	buffered, _ := in.Peek(int(min(int64(in.Buffered()), limit))) // no more is asked for than it has
	for i, b := range buffered {
		if c.MayStart(b) || b == '#' || b > '~' || (b < ' ' && b != '\n' && b != '\t') {
			return buffered[:i]
		}
	}
	return buffered
}

// next returns what to show for the start of window, or nil if that is unprintable, and how many bytes it stands for.
func (c cleaner) next(window []byte, isText bool) (shown []byte, size int) {
	if c.MayStart(window[0]) {
		if mask, size := c.Match(string(window)); size > 0 {
			return []byte(mask), size
		}
	}
	r, size := utf8.DecodeRune(window)
	switch start := string(window[:min(len(window), 3)]); {
	case !isText || r == '\n' || r == '\t':
		return window[:1], 1
	case strings.HasPrefix(start, "\r\n"):
		return window[:0], 1
	case start == "##[": // GitHub's runner takes this for a command anywhere in a line
		return []byte("#?"), 2
	case r == utf8.RuneError || !unicode.IsGraphic(r):
		return nil, size
	}
	return window[:size], size
}

func clip(text string, width int) string {
	if len(text) <= width {
		return text
	}
	return strings.ToValidUTF8(text[:width], "") + "..."
}

// lastLines returns the end of clean text, for a finding to quote.
func lastLines(clean string) string {
	var lines []string
	for line := range strings.Lines(clean) {
		line = clip(strings.Join(strings.Fields(line), " "), quotedWidth)
		if line != "" {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines[max(len(lines)-quotedLines, 0):], "\n")
}
