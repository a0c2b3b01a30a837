package docker

import (
	"errors"
	"testing"

	"github.com/gym-prepare/gym/internal/sandbox"
)

func TestReadMemoryCounters(t *testing.T) {
	for text, want := range map[string]error{
		"":                                 nil,
		"low 0\nmax 12\noom 0\noom_kill 0": nil,
		"max 12\noom 1\noom_kill 1":        sandbox.ErrOutOfMemory,
		"max 0\noom 0\noom_kill 1":         errEngineMemory,
		"oom_kill 1\nlimit_in_bytes 1000\nmax_usage_in_bytes 1000": sandbox.ErrOutOfMemory,
		"oom_kill 1\nlimit_in_bytes 1000\nmax_usage_in_bytes 500":  errEngineMemory,
	} {
		if got := readMemoryCounters(text); !errors.Is(got, want) {
			t.Errorf("%q: got %v, want %v", text, got, want)
		}
	}
}

func TestWhoFillsTheDisk(t *testing.T) {
	use := func(askedMB, writtenMB int64) diskUse {
		return diskUse{sandbox: &container{spec: sandbox.Spec{StorageMB: askedMB}}, bytes: writtenMB << 20}
	}
	const reserve = 100 << 20
	for name, test := range map[string]struct {
		uses []diskUse
		want []error
	}{
		"one outgrew its own":      {[]diskUse{use(10, 1), use(10, 300)}, []error{sandbox.ErrOutOfStorage}},
		"one is within its own":    {[]diskUse{use(10, 1), use(500, 300)}, []error{errDiskFull}},
		"one asked for no size":    {[]diskUse{use(0, 300)}, []error{errDiskFull}},
		"none accounts for enough": {[]diskUse{use(10, 1), use(10, 2)}, []error{errDiskFull, errDiskFull}},
	} {
		ended := toEnd(test.uses, reserve)
		if len(ended) != len(test.want) {
			t.Fatalf("%s: %d are ended", name, len(ended))
		}
		for i, use := range ended {
			if !errors.Is(use.reason(), test.want[i]) {
				t.Errorf("%s: got %v, want %v", name, use.reason(), test.want[i])
			}
		}
	}
}
