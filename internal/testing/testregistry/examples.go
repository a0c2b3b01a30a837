package testregistry

import (
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// PushExamples stores stand-ins for the images that testdata/datasets names, but for the one that has vanished.
// Each holds the files of Linux, and its own programs.
func (r *Registry) PushExamples() {
	port := func(number string) map[string]struct{} { return map[string]struct{}{number + "/tcp": {}} }
	linux := Gzip(Tar(Linux()...))
	for _, image := range []struct {
		reference string
		programs  string
		config    v1.Config
	}{
		{"library/python:3.13", "python3 pip", v1.Config{Cmd: []string{"python3"}}},
		{"library/postgres:16", "docker-entrypoint.sh postgres pg_isready psql",
			v1.Config{Entrypoint: []string{"docker-entrypoint.sh"}, Cmd: []string{"postgres"}, ExposedPorts: port("5432")}},
		{"library/nginx:1.27", "nginx", v1.Config{Cmd: []string{"nginx", "-g", "daemon off;"}, ExposedPorts: port("80")}},
		{"sim/customer:2", "customer", v1.Config{Cmd: []string{"customer"}, User: "sim", ExposedPorts: port("8000")}},
		{"tools/memory:1", "memory", v1.Config{Cmd: []string{"memory", "serve"}, ExposedPorts: port("8000")}},
	} {
		var own []Entry
		for name := range strings.FieldsSeq(image.programs) {
			own = append(own, Program("/usr/local/bin/"+name))
		}
		if image.config.User != "" {
			own = append(own, File("/etc/passwd", image.config.User+":x:1000:1000::/:/bin/sh\n"))
		}
		r.Push(image.reference, Image{Config: image.config, Index: true, Layers: [][]byte{linux, Gzip(Tar(own...))}})
	}
}

// PushRuleExamples stores the images that the examples of the rules for --inspect name.
func (r *Registry) PushRuleExamples() {
	linux := Tar(Linux()...)
	numpy := Tar(Program("/usr/bin/python3"), File("/usr/lib/python3/dist-packages/numpy/__init__.py", ""))
	setBack := Tar(File("/app/.git/HEAD", strings.Repeat("1", 40)), File("/app/.git/refs/remotes/origin/main", strings.Repeat("2", 40)))
	for reference, image := range map[string]Image{
		"acme/set-back:1":     {Layers: [][]byte{linux, setBack}},
		"acme/with-bash:1":    {Layers: [][]byte{linux}},
		"acme/without-bash:1": {Layers: [][]byte{linux, Tar(Whiteout("/usr/bin/bash"))}},
		"acme/with-wget:1":    {Layers: [][]byte{linux}, Config: v1.Config{Cmd: []string{"serve"}}},
		"acme/with-numpy:1":   {Layers: [][]byte{linux, numpy}},
		"acme/runs-as-app:1":  {Layers: [][]byte{linux}, Config: v1.Config{User: "app"}},
		"acme/terabyte:1":     {Layers: [][]byte{linux, Claim(1 << 40)}},
	} {
		r.Push(reference, image)
	}
}
