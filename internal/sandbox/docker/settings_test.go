package docker

import (
	"errors"
	"testing"

	"github.com/gym-prepare/gym/internal/sandbox"
	"github.com/gym-prepare/gym/registry"
)

func TestCheckSpec(t *testing.T) {
	for _, test := range []struct {
		spec            sandbox.Spec
		online, offline bool
	}{
		{sandbox.Spec{Env: []string{"A=", "b.c=d=e"}, Egress: &sandbox.Egress{}}, true, true},
		{sandbox.Spec{Capabilities: []string{"cap_sys_ptrace", "CHOWN"}}, true, true},
		{sandbox.Spec{Capabilities: []string{"NET_ADMIN"}}, true, false},
		{sandbox.Spec{Capabilities: []string{"SYS_ADMIN"}}, false, false},
		{sandbox.Spec{Capabilities: []string{"ALL"}}, false, false},
		{sandbox.Spec{Egress: &sandbox.Egress{AllowedHosts: []string{"example.com"}}}, false, true},
		{sandbox.Spec{GPUs: 1}, false, false},
		{sandbox.Spec{Mounts: []sandbox.Mount{{Volume: "corpus", External: true, Target: "/data"}}}, false, false},
		{sandbox.Spec{Mounts: []sandbox.Mount{{Volume: "data", Target: "/data:shared"}}}, false, false},
		{sandbox.Spec{Env: []string{"TOKEN"}}, false, false},
	} {
		for offline, allowed := range map[bool]bool{false: test.online, true: test.offline} {
			err := checkSpec(test.spec, offline)
			if allowed && err != nil || !allowed && !errors.Is(err, sandbox.ErrUnsupported) {
				t.Errorf("%+v, offline %t: got %v", test.spec, offline, err)
			}
		}
	}
}

func TestEngineName(t *testing.T) {
	for written, want := range map[string]string{
		"redis":                         "docker.io/library/redis:latest",
		"docker.io/my.org/api:1":        "docker.io/my.org/api:1",
		"localhost:5000/below/acme/api": "localhost:5000/below/acme/api:latest",
	} {
		ref, err := registry.ParseReference(written)
		if got := engineName(ref); got != want || err != nil {
			t.Errorf("%s: got %s, %v; want %s", written, got, err, want)
		}
	}
}
