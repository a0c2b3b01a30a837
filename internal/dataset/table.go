package dataset

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// table reads a TOML table with the lax typing of Gym's models. A value that
// it refuses reads as absent.
type table struct {
	*syntax.Node
	path     string
	rule     *finding.Rule
	findings *finding.List
}

func (t table) name(key string) string {
	if t.path == "" || strings.HasPrefix(key, "[") {
		return t.path + key
	}
	return t.path + "." + key
}

func (t table) refuse(pos source.Pos, key, format string, args ...any) *finding.Finding {
	return t.findings.Add(t.rule, pos, "%s %s", t.name(key), display.Whole(display.Sprintf(format, args...)))
}

func (t table) typed(key string, value *syntax.Node, want, example string, kinds ...syntax.Kind) *syntax.Node {
	if value != nil && !value.Is(kinds...) {
		t.refuse(value.Pos, key, "must be %s, not %s", want, value.Type()).Fix("write it as %s", example)
		return nil
	}
	return value
}

func (t table) text(key string) *syntax.Node {
	return t.typed(key, t.Get(key), "text", `"text", in quotes`, syntax.String)
}

func (t table) required(key string) *syntax.Node {
	if t.Node != nil && t.Get(key) == nil {
		t.refuse(t.Pos, key, "is missing").Fix(`add %s = "..."`, key)
	}
	return t.text(key)
}

func (t table) choice(key string, choices ...string) *syntax.Node {
	value := t.text(key)
	if value != nil && !slices.Contains(choices, value.Value()) {
		t.refuse(value.Pos, key, "cannot be %q", value).Fix("write one of %s", strings.Join(choices, ", "))
		return nil
	}
	return value
}

func (t table) list(key string) []*syntax.Node {
	return t.typed(key, t.Get(key), "a list", "[...], in brackets", syntax.List).Elements()
}

func (t table) texts(key string) []*syntax.Node {
	var texts []*syntax.Node
	for i, item := range t.list(key) {
		if t.typed(fmt.Sprintf("%s[%d]", key, i), item, "text", `"text", in quotes`, syntax.String) != nil {
			texts = append(texts, item)
		}
	}
	return texts
}

func (t table) child(key string, value *syntax.Node) table {
	if value == nil {
		return table{nil, "", t.rule, t.findings}
	}
	return table{t.typed(key, value, "a table", "["+t.name(key)+"] with keys below it", syntax.Map), t.name(key), t.rule, t.findings}
}

func (t table) table(key string) table { return t.child(key, t.Get(key)) }

func (t table) tables(key string) []table {
	var tables []table
	for i, item := range t.list(key) {
		if child := t.child(fmt.Sprintf("%s[%d]", key, i), item); child.Node != nil {
			tables = append(tables, child)
		}
	}
	return tables
}

// textMap reads a table of strings, such as env.
func (t table) textMap(key string) []syntax.Pair {
	values := t.table(key)
	return slices.DeleteFunc(slices.Clone(values.Entries()), func(pair syntax.Pair) bool {
		return values.typed(pair.Key, pair.Value, "text", `"text", in quotes`, syntax.String) == nil
	})
}

// laxNumber accepts a number, a boolean, or text that spells a number.
func laxNumber(value *syntax.Node) (float64, bool) {
	switch {
	case value.Is(syntax.Bool) && value.Truthy():
		return 1, true
	case value.Is(syntax.Bool):
		return 0, true
	case value.Is(syntax.Int, syntax.Float, syntax.String):
		return syntax.ParseNumber(value.Value())
	}
	return 0, false
}

func (t table) number(key string) (float64, bool) { return t.numberOf(key, t.Get(key)) }

func (t table) numberOf(key string, value *syntax.Node) (float64, bool) {
	number, ok := laxNumber(value)
	if value != nil && !ok {
		t.refuse(value.Pos, key, "must be a finite number, not %q", value).
			Fix("write a number such as 60, with no unit and a point for decimals")
	}
	return number, ok
}

// seconds reads a duration that may be zero or negative.
func (t table) seconds(key string, fallback float64) time.Duration {
	if number, ok := t.number(key); ok {
		return episode.Seconds(number)
	}
	return episode.Seconds(fallback)
}

func (t table) positive(key string, fallback float64) float64 {
	number, ok := t.number(key)
	if ok && number <= 0 {
		t.refuse(t.Get(key).Pos, key, "must be greater than 0").
			Fix("write a positive number, or remove the key for the default of %v", fallback)
	}
	if number <= 0 {
		return fallback
	}
	return number
}

// isWhole reports whether Gym takes a value for an integer. A float must fit in 64 bits.
func isWhole(value *syntax.Node, number float64) bool {
	return number == math.Trunc(number) && (!value.Is(syntax.Float) || math.Abs(number) < math.MaxInt64)
}

// amount reads a whole number.
func (t table) amount(key string) episode.Amount {
	value := t.Get(key)
	if value == nil {
		return episode.Amount{}
	}
	number, ok := laxNumber(value)
	hasExponent := value.Is(syntax.String) && strings.ContainsAny(value.Value(), "eE")
	if !ok || !isWhole(value, number) || hasExponent {
		t.refuse(value.Pos, key, "must be a whole number, not %q", value).
			Fix("write a whole number such as %.0f", min(max(math.Ceil(number), 1), 1e6))
		return episode.Amount{}
	}
	return episode.Amount{Value: number, Pos: value.Pos}
}

func (t table) nonEmpty(key string) *syntax.Node {
	value := t.text(key)
	if value != nil && strings.TrimSpace(value.Value()) == "" {
		t.refuse(value.Pos, key, "is empty").Fix("give it a value, or remove it")
		return nil
	}
	return value
}

// user reads a user's name or uid. Gym takes 1000.0 for the uid 1000.
func (t table) user() *syntax.Node {
	value := t.Get("user")
	if number, ok := laxNumber(value); ok && value.Is(syntax.Bool, syntax.Float) && isWhole(value, number) {
		return syntax.NewInt(int64(number)).From(value)
	}
	return t.typed("user", value, "text or an integer", `"agent" or 1000`, syntax.String, syntax.Int)
}
