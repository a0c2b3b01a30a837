package skipped_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/skipped"
)

func TestWrite(t *testing.T) {
	short := skipped.Reason{Message: "m", Fix: "f", Rule: "r"}
	full := skipped.Reason{File: "t/a\nb", Line: 4, Message: "<é>", Detail: "one\ntwo", Fix: "f", Rule: "r"}
	for name, c := range map[string]struct {
		tasks map[string][]skipped.Reason
		want  string
	}{
		"none": {nil, `{}`},
		"a line for each reason": {
			map[string][]skipped.Reason{"café": {full, short}, `a"`: {short}},
			`{
  "a\"": "m; f [r]",
  "caf\u00e9": "t/a\\nb:4: <\u00e9>: one | two; f [r]\nm; f [r]"
}`,
		},
		"ids that are not UTF-8 stay apart, as in Python": {
			map[string][]skipped.Reason{"caf\xe8": {short}, "caf\xe9": {short}},
			`{
  "caf\udce8": "m; f [r]",
  "caf\udce9": "m; f [r]"
}`,
		},
	} {
		var got strings.Builder
		err := skipped.Write(&got, func(yield func(string, []skipped.Reason) bool) {
			for _, id := range slices.Sorted(maps.Keys(c.tasks)) {
				yield(id, c.tasks[id])
			}
		})
		if err != nil || got.String() != c.want+"\n" {
			t.Errorf("%s: got %s, %v", name, &got, err)
		}
	}
}
