package compose

import (
	"testing"

	"github.com/gym-prepare/gym/internal/syntax"
)

func TestParseSize(t *testing.T) {
	const none = -1
	for text, want := range map[string]int64{
		"0": 0, "12": 12, "12b": 12, "1.9": 1, "1k": 1 << 10, "1.5 KiB": 1536, "2Mb": 2 << 20, "0.5g": 1 << 29, "1T": 1 << 40, "0.0001k": 0,
		"": none, "m": none, "-1": none, "1e3": none, "1p": none, "1ki": none, "1,5g": none, "99999999999t": none,
	} {
		if got, ok := ParseSize(syntax.NewText(text)); ok != (want != none) || ok && got != want {
			t.Errorf("%q is %d, %v; want %d", text, got, ok, want)
		}
	}
	for _, n := range []*syntax.Node{nil, syntax.NewFloat(1), syntax.NewBool(true), syntax.NewInt(-1), syntax.NewList()} {
		if _, ok := ParseSize(n); ok {
			t.Errorf("%s is a size", n)
		}
	}
}
