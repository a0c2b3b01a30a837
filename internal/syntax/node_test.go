package syntax

import (
	"strconv"
	"testing"
)

func TestTruthyFollowsPython(t *testing.T) {
	for list, want := range map[string]bool{`[~, false, 0, 0.0, "", [], {}]`: false, `[true, -1, .nan, "false", [0], {a: 0}]`: true} {
		for i, item := range mustYAML(t, list).Root.Items {
			if item.Truthy() != want {
				t.Errorf("item %d of %s: Truthy = %v", i, list, !want)
			}
		}
	}
}

func TestParseNumberFollowsPython(t *testing.T) {
	for text, want := range map[string]float64{" 2 ": 2, "1_000": 1000, "-.5": -0.5, "2.": 2, "1E3": 1000} {
		if got, ok := ParseNumber(text); !ok || got != want {
			t.Errorf("ParseNumber(%q) = %v, %v", text, got, ok)
		}
	}
	for _, text := range []string{"", "nan", "inf", "1e999", "0x10", "1__0", "1,5", "2s"} {
		if got, ok := ParseNumber(text); ok {
			t.Errorf("ParseNumber(%q) = %v", text, got)
		}
	}
}

func TestWithAndWithoutLeaveTheOriginal(t *testing.T) {
	root := mustYAML(t, "{a: 1, b: 2}").Root
	changed := root.With(Entry("a", NewInt(3))).With(Entry("c", NewInt(4))).Without("b")
	if got := string(NewList(root, changed, root.Get("no", "such")).JSON(true)); got != `[{"a":1,"b":2},{"a":3,"c":4},null]` {
		t.Error(got)
	}
}

func TestKeepPrivateWithholdsValuesAtAnyDepth(t *testing.T) {
	parsed := mustYAML(t, "a:\n  environment:\n    - B=1\n  image: c\n")
	parsed.File.AllowQuotes()
	parsed.Root.KeepPrivate("environment")
	if private, public := parsed.File.Quote(3), parsed.File.Quote(4); private != "" || public != "  image: c" {
		t.Errorf("quoted %q and %q", private, public)
	}
}

func TestKeyedReplacesInPlaceBeforeAndAfterItIndexes(t *testing.T) {
	var keyed Keyed
	for i := range 3 * indexFrom {
		if keyed.Set(Entry(strconv.Itoa(i), NewInt(0))) || !keyed.Set(Entry(strconv.Itoa(i/2), NewInt(int64(i)))) {
			t.Fatalf("wrong answer at size %d", i)
		}
		if got, _ := keyed.Pairs[i/2].Value.Int(); got != int64(i) {
			t.Fatalf("entry %d holds %d", i/2, got)
		}
	}
	keyed.Set(Entry("0", nil))
	if len(keyed.Present()) != 3*indexFrom-1 {
		t.Error("setting nil did not delete")
	}
}
