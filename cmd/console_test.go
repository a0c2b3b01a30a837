package cmd

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/progress"
)

// screen is a terminal that knows the codes which the console sends.
type screen struct{ lines []string }

func (s *screen) Write(data []byte) (int, error) {
	for text := string(data); text != ""; {
		last := len(s.lines) - 1
		size := 1
		switch {
		case strings.HasPrefix(text, "\r\x1b[K"):
			s.lines[last] = ""
			size = len("\r\x1b[K")
		case strings.HasPrefix(text, "\x1b[A") && s.lines[last] == "":
			s.lines = s.lines[:last]
			size = len("\x1b[A")
		case text[0] == '\n':
			s.lines = append(s.lines, "")
		default:
			s.lines[last] += text[:1]
		}
		text = text[size:]
	}
	return len(data), nil
}

func TestStagesOverlapBeneathMessages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		terminal := &screen{lines: []string{""}}
		c := &console{out: terminal, terminal: true}
		expect := func(want ...string) {
			t.Helper()
			time.Sleep(2 * redrawDelay)
			c.mutex.Lock()
			defer c.mutex.Unlock()
			if diff := cmp.Diff(want, terminal.lines); diff != "" {
				t.Error(diff)
			}
		}

		c.progress(progress.At(progress.Tasks, 1, 2))
		c.endProgress()
		expect("")

		c.progress(progress.At(progress.Tasks, 2, 4))
		c.progress(progress.At(progress.Layers, 0, 1_000_000))
		c.progress(progress.At(progress.Tasks, 1, 4))
		expect(
			"tasks   50% |██████████          | 2/4",
			"layers   0% |                    | 0 B/1.0 MB",
		)

		c.say("waiting for a lock")
		c.progress(progress.At(progress.Tasks, 4, 4))
		c.progress(progress.At(progress.Layers, 500_000, 2_000_000))
		c.progress(progress.Update{Stage: progress.Trials, Done: 3, Total: 12, Running: 2, Failed: 1})
		expect(
			"waiting for a lock",
			"tasks  100% |████████████████████| 4/4",
			"layers  25% |█████               | 500 kB/2.0 MB",
			"trials  25% |█████               | 3/12  2 running, 2 passed, 1 failed",
		)

		c.endProgress()
		expect("waiting for a lock", "")
	})
}

func TestAPipeGetsNoBarsAndWholeLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		c := newConsole(&out, nil)
		c.progress(progress.At(progress.Tasks, 1, 2))
		time.Sleep(2 * redrawDelay)
		long := strings.Repeat("word ", 100) + "end"
		c.say(long)
		if out.String() != long+"\n" {
			t.Errorf("got %q", out.String())
		}
	})
}

func TestMessagesWrapButCommandsDoNot(t *testing.T) {
	var out strings.Builder
	c := newConsole(&out, environ.Env{"COLUMNS": "8"})
	c.say("one two three")
	c.sayVerbatim("one two three")
	if want := "one two\nthree\none two three\n"; out.String() != want {
		t.Errorf("got %q", out.String())
	}
}
