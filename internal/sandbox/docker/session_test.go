package docker

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

// FuzzEventReader checks that any output comes through whole, however it is cut into reads.
func FuzzEventReader(f *testing.F) {
	const mark = "themark"
	long := strings.Repeat("\x01x", 9) + strings.Repeat("y", 40<<10)
	for _, output := range []string{"", "text\n", "\x01", "\x01\x01them", "themarkended 0\n", long} {
		f.Add([]byte(output))
	}
	f.Fuzz(func(t *testing.T, output []byte) {
		if bytes.Contains(output, []byte("\x01"+mark)) {
			t.Skip()
		}
		stream := fmt.Sprintf("%s\x01%sended 42\n%[1]s", output, mark)
		for _, source := range []io.Reader{strings.NewReader(stream), iotest.OneByteReader(strings.NewReader(stream))} {
			events := newEventReader(source, mark)
			var before, after bytes.Buffer
			if got, err := events.next(&before); got != (event{eventEnded, 42}) || err != nil || !bytes.Equal(before.Bytes(), output) {
				t.Errorf("got %v, %v after %q", got, err, &before)
			}
			if _, err := events.next(&after); err == nil || !bytes.Equal(after.Bytes(), output) {
				t.Errorf("at the end, got %v after %q", err, &after)
			}
		}
	})
}
