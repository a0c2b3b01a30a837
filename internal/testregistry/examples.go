package testregistry

import v1 "github.com/google/go-containerregistry/pkg/v1"

// PushExamples stores stand-ins for the images that testdata/datasets names, but for the one that has vanished.
func (r *Registry) PushExamples() {
	port := func(number string) map[string]struct{} { return map[string]struct{}{number + "/tcp": {}} }
	for reference, config := range map[string]v1.Config{
		"library/python:3.13": {Cmd: []string{"python3"}},
		"library/postgres:16": {Entrypoint: []string{"docker-entrypoint.sh"}, Cmd: []string{"postgres"}, ExposedPorts: port("5432")},
		"library/nginx:1.27":  {Cmd: []string{"nginx", "-g", "daemon off;"}, ExposedPorts: port("80")},
		"sim/customer:2":      {Cmd: []string{"customer"}, User: "sim", ExposedPorts: port("8000")},
		"tools/memory:1":      {Cmd: []string{"memory", "serve"}, ExposedPorts: port("8000")},
	} {
		r.Push(reference, Image{Config: config, Index: true})
	}
}
