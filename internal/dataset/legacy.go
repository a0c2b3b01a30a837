package dataset

import (
	"strconv"
	"strings"

	"github.com/gym-prepare/gym/internal/syntax"
)

// modernized returns an environment table with its legacy spellings converted.
func (t table) modernized() table {
	if t.Get("memory") == nil && t.Get("storage") == nil && t.Get("allow_internet") == nil {
		return t
	}
	modern := t.Without("memory", "storage", "allow_internet")
	for _, key := range []string{"memory", "storage"} {
		if size := t.legacySize(key); size != nil {
			modern = modern.With(syntax.Pair{Key: key + "_mb", Pos: size.Pos, Value: size})
		}
	}
	if allow := t.Pair("allow_internet"); allow.Value != nil && t.Get("network_mode") == nil && t.Get("allowed_hosts") == nil {
		mode := syntax.NewText("no-network")
		if allow.Value.Truthy() {
			mode = syntax.NewText("public")
		}
		mode.Pos, mode.Raw = allow.Pos, allow.Key
		modern = modern.With(syntax.Pair{Key: "network_mode", Pos: allow.Pos, Value: mode})
	}
	t.Node = modern
	return t
}

// legacySize converts text such as "2G" to megabytes, or returns nil if there is nothing to add.
func (t table) legacySize(key string) *syntax.Node {
	written := t.Get(key)
	if !written.Is(syntax.String) {
		return nil
	}
	text := strings.ToUpper(strings.TrimSpace(written.Value()))
	digits := strings.TrimRight(text, "GMK")
	factor := map[string]float64{"G": 1024, "M": 1, "K": 1.0 / 1024}[text[len(digits):]]
	number, ok := syntax.ParseNumber(digits)
	if !ok || factor == 0 {
		t.refuse(written.Pos, key, "%q is not a number followed by G, M or K", written).
			Fix(`write %s_mb as a whole number, or a size such as "2G"`, key)
		return nil
	}
	megabytes := int64(number * factor)
	if modern := t.Get(key + "_mb"); modern != nil {
		// Gym compares the two before it reads text as a number.
		if other, ok := laxNumber(modern); ok && (other != float64(megabytes) || modern.Is(syntax.String)) {
			t.refuse(written.Pos, key, "%q is %s MB, but %s_mb is %s", written, strconv.FormatInt(megabytes, 10), key, string(modern.JSON(false))).
				Fix("keep only %s_mb", key)
		}
		return nil
	}
	return syntax.NewInt(megabytes).From(written)
}
