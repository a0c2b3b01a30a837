package environ

import (
	"maps"
	"testing"
)

func TestParse(t *testing.T) {
	if got := Parse([]string{"A=1", "B=x=y", "C=", "junk", "A=2"}); !maps.Equal(got, Env{"A": "2", "B": "x=y", "C": ""}) {
		t.Errorf("got %v", got)
	}
}

func TestExpandHome(t *testing.T) {
	for _, tt := range []struct {
		path, want string
		ok         bool
	}{
		{"~", "/home/zoë", true},
		{"~/my data", "/home/zoë/my data", true},
		{"a/~", "a/~", true},
		{"~no-such-user/a", "~no-such-user/a", false},
	} {
		if got, ok := (Env{"HOME": "/home/zoë"}).ExpandHome(tt.path); got != tt.want || ok != tt.ok {
			t.Errorf("ExpandHome(%q) = %q, %v", tt.path, got, ok)
		}
	}
}
