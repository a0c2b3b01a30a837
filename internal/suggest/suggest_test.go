package suggest

import (
	"slices"
	"strings"
	"testing"
)

func TestNearest(t *testing.T) {
	known := []string{"memory_mb", "storage_mb", "healthcheck", "enabled", "cpus", "gpus", "os", "validate", "fix"}
	reversed := slices.Clone(known)
	slices.Reverse(reversed)
	for word, want := range map[string]string{
		"memroy_mb":    "memory_mb",
		"MEMORY-MB":    "memory_mb",
		"memoryMb":     "memory_mb",
		"health_check": "healthcheck",
		"helthchek":    "healthcheck",
		"enable":       "enabled",
		"cpu":          "cpus",
		"cups":         "cpus",
		"xpus":         "cpus",
		"fxi":          "fix",
		"OS":           "os",

		"cpus":                     "",
		"on":                       "",
		"":                         "",
		"disk":                     "",
		"timeout":                  "",
		strings.Repeat("x", 1<<20): "",
	} {
		for _, words := range [][]string{known, reversed} {
			if got := Nearest(word, words); got != want {
				t.Errorf("Nearest(%.20q) = %q, want %q", word, got, want)
			}
		}
	}
}

func TestWithin(t *testing.T) {
	known := []string{"skip-unloadable"}
	if got := Within(1, "skip-unlaodable", known); got != known[0] {
		t.Errorf("one slip gives %q", got)
	}
	if got := Within(1, "skp-unlodable", known); got != "" {
		t.Errorf("two slips give %q", got)
	}
}

func TestHint(t *testing.T) {
	if got := Hint("adit", []string{"audit"}); got != `; did you mean "audit"?` {
		t.Errorf("got %q", got)
	}
	if got := Hint("plan", []string{"audit"}); got != "" {
		t.Errorf("got %q", got)
	}
}
