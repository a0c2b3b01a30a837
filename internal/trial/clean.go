package trial

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/episode"
)

const (
	// minSecret spares values such as "1", which would garble a log and hide nothing.
	minSecret = 4
	// A finding quotes this many of a command's last lines, each cut to this many bytes.
	quotedLines = 5
	quotedWidth = 240
)

// cleaner makes what comes back from a sandbox fit to keep and to show. It
// puts ${NAME} in the place of each value that came from our environment, and
// escapes control characters.
type cleaner struct {
	secrets []secret // longest first, since one may begin with another
	starts  [256]bool
	longest int
}

type secret struct {
	name  string
	value string
}

func newCleaner(ep *episode.Episode) *cleaner {
	c := &cleaner{}
	for _, text := range hiddenTexts(ep) {
		for name, value := range text.HiddenParts {
			c.hide(name, value)
			// This is its form in the trajectory, if the solution has printed it.
			encoded := toJSON(value)
			c.hide(name, encoded[1:len(encoded)-1])
			// A program may print a value of several lines indented, or in part.
			for line := range strings.Lines(value) {
				c.hide(name, strings.TrimSpace(line))
			}
		}
	}
	slices.SortFunc(c.secrets, func(a, b secret) int {
		return cmp.Or(len(b.value)-len(a.value), cmp.Compare(a.value, b.value), cmp.Compare(a.name, b.name))
	})
	c.secrets = slices.Compact(c.secrets)
	return c
}

func (c *cleaner) hide(name, value string) {
	if len(value) < minSecret {
		return
	}
	c.secrets = append(c.secrets, secret{name, value})
	c.starts[value[0]] = true
	c.longest = max(c.longest, len(value))
}

func (c *cleaner) secretAt(window []byte) (secret, bool) {
	if c.starts[window[0]] {
		for _, s := range c.secrets {
			if len(window) >= len(s.value) && string(window[:len(s.value)]) == s.value {
				return s, true
			}
		}
	}
	return secret{}, false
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

// plainRun returns those of the next buffered bytes that need no second look, as most of a log does.
func (c *cleaner) plainRun(in *bufio.Reader, limit int64) []byte {
	buffered, _ := in.Peek(int(min(int64(in.Buffered()), limit))) // no more is asked for than it has
	for i, b := range buffered {
		if c.starts[b] || b == '#' || b > '~' || (b < ' ' && b != '\n') {
			return buffered[:i]
		}
	}
	return buffered
}

// copy cleans a stream. No part of a secret shows at either edge of the gap. Unless escape is set, it only masks.
func (c *cleaner) copy(to io.Writer, from io.Reader, omit gap, escape bool) error {
	lookahead := max(c.longest, utf8.UTFMax)
	in := bufio.NewReaderSize(from, 4096+2*lookahead)
	out := bufio.NewWriter(to)
	noted := false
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
		shown, size := c.next(window, escape)
		if plain := c.plainRun(in, omit.toNextEdge(offset)); len(plain) > 0 {
			shown, size = plain, len(plain)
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

// next returns what to show for the start of window, and how many bytes that stands for.
func (c *cleaner) next(window []byte, escape bool) (shown []byte, size int) {
	if s, ok := c.secretAt(window); ok {
		return []byte("${" + s.name + "}"), len(s.value)
	}
	if !escape || window[0] == '\n' || window[0] == '\t' {
		return window[:1], 1
	}
	if bytes.HasPrefix(window, []byte("\r\n")) {
		return nil, 1
	}
	// GitHub's runner takes "##[" for a command anywhere in a line.
	if bytes.HasPrefix(window, []byte("##[")) {
		return []byte(`##\`), 2
	}
	r, size := utf8.DecodeRune(window)
	if r != utf8.RuneError && unicode.IsGraphic(r) {
		return window[:size], size
	}
	quoted := strconv.Quote(string(window[:size]))
	return []byte(quoted[1 : len(quoted)-1]), size
}

// text cleans a string. If its start was cut off, it may begin with the end of a secret, which is dropped.
func (c *cleaner) text(raw string, cut bool) string {
	var omit gap
	if cut {
		omit.to = int64(c.longest)
	}
	var clean strings.Builder
	_ = c.copy(&clean, strings.NewReader(raw), omit, true) // neither end can fail
	return clean.String()
}

// end returns the last bytes of raw text. It leaves out a secret that the cut would split, since a part cannot be masked.
func (c *cleaner) end(raw string, size int) string {
	cut := max(len(raw)-size, 0)
	for start := max(cut-c.longest, 0); start < cut && cut < len(raw); start++ {
		if s, ok := c.secretAt([]byte(raw[start:min(start+c.longest, len(raw))])); ok {
			cut = max(cut, start+len(s.value))
		}
	}
	return strings.ToValidUTF8(raw[cut:], "")
}

// line cleans a string, and leaves no line break or tab in it.
func (c *cleaner) line(raw string) string { return display.Printable(c.text(raw, false)) }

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
