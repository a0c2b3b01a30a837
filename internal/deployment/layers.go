// Package deployment reads NeMo Gym's layered configuration, and gives the
// settings that a prepare depends on as one typed Deployment.
//
// It does not use viper, which lower-cases keys and splits them on dots: here
// keys are image prefixes, paths and variable names.
package deployment

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/suggest"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// OpenSandbox is the one provider that starts groups.
const OpenSandbox = "opensandbox"

// Providers lists the names that --sandbox accepts.
func Providers() []string {
	return []string{"apptainer", "daytona", "docker", "e2b", "ecs_fargate", "enroot", OpenSandbox}
}

// Sources says where the configuration comes from.
type Sources struct {
	Sandbox    string
	Files      []string
	SearchDirs []string
	Overrides  []string
	Env        environ.Env
	// DatasetRoot is untrusted: an env.yaml below it is not read unasked.
	DatasetRoot string
	// SkipCredentials leaves images.auth unresolved, for a run that asks no registry.
	SkipCredentials bool
	// Offered reports whether --env-allow offers a process variable. If it is nil, none is.
	Offered func(name string) bool
	// Log, if it is set, is told of an env.yaml that is read although the user did not name it.
	Log func(message string)
}

// ArgumentError is a fault of the command line, and not of a file.
type ArgumentError struct{ error }

// layers collects the configuration, lowest priority first.
type layers struct {
	Sources
	merged *syntax.Node
	// own is what the user's own layers come to, without envFile.
	own *syntax.Node
	// envFile is nil unless a layer is an env.yaml that the user did not name.
	envFile *envFile
	names   []string
	listed  map[string]bool
}

func loadLayers(sources Sources) (*layers, error) {
	l := &layers{Sources: sources, merged: syntax.NewMap(), listed: map[string]bool{}}
	overrides, err := parseOverrides(sources.Overrides)
	if err != nil {
		return nil, ArgumentError{err}
	}
	if err := l.addProvider(); err != nil {
		return nil, err
	}
	files := slices.Concat(sources.Files, pathsOf(overrides))
	if err := l.addFiles(files, source.Pos{}); err != nil {
		return nil, err
	}
	below := l.merged
	// Gym turns --sandbox and --config into config_paths, which replaces that of env.yaml.
	if err := l.addEnvFile(len(files) == 0 && sources.Sandbox == ""); err != nil {
		return nil, err
	}
	for _, override := range sources.Overrides {
		key, _, _ := strings.Cut(override, "=")
		l.names = append(l.names, key+"=...")
	}
	if err := l.mergeLayer(overrides); err != nil {
		return nil, err
	}
	l.own = l.merged
	if l.envFile != nil {
		l.own = merge(below, overrides)
	}
	return l, nil
}

// tree returns a new reading of the merged configuration, with no fault noted yet.
func (l *layers) tree() *tree { return newTree(l.merged, l.Env, l.envFile) }

func pathsOf(root *syntax.Node) []string {
	var paths []string
	for _, item := range root.Get("config_paths").Elements() {
		paths = append(paths, item.Value())
	}
	return paths
}

func (l *layers) add(name string, layer *syntax.Node) error {
	l.names = append(l.names, name)
	if l.envFile != nil && layer.Pos.File != nil {
		l.envFile.files[layer.Pos.File] = true
	}
	return l.mergeLayer(layer)
}

func (l *layers) mergeLayer(layer *syntax.Node) error {
	m := merger{root: l.merged, env: l.Env, envFile: l.envFile}
	m.add(layer)
	l.merged = m.root
	return m.err
}

// addProvider stands in for the file that Gym ships for --sandbox.
func (l *layers) addProvider() error {
	if l.Sandbox == "" {
		return nil
	}
	if !slices.Contains(Providers(), l.Sandbox) {
		return ArgumentError{fmt.Errorf("--sandbox %q is not one of %s; a newer provider can be named in a --config file instead, "+
			"as sandbox: {NAME: {}}%s",
			l.Sandbox, strings.Join(Providers(), ", "), suggest.Hint(l.Sandbox, Providers()))}
	}
	shipped := "sandbox: {" + l.Sandbox + ": {}}"
	if l.Sandbox == OpenSandbox {
		shipped = shippedOpenSandbox
	}
	name := "--sandbox " + l.Sandbox
	parsed, err := syntax.ParseConfig(&source.File{Name: name, Text: shipped})
	if err != nil {
		return err
	}
	// A message names the flag and no line, since the user has no file to open.
	parsed.Root.Walk(func(node *syntax.Node) {
		node.Pos = source.In(name)
		for i := range node.Pairs {
			node.Pairs[i].Pos = node.Pos
		}
	})
	return l.add(name, parsed.Root)
}

// shippedOpenSandbox holds the settings of Gym's file that apply only under --sandbox opensandbox. That file's
// timeouts and retries are the provider's defaults for any block. The API key is not, since it must reach only its own server.
const shippedOpenSandbox = `
sandbox:
  default_metadata: {sandbox-api: opensandbox-sdk}
  opensandbox:
    connection:
      domain: ${oc.env:OPENSANDBOX_DOMAIN,opensandbox-server.opensandbox-system.svc.cluster.local}
      api_key: ${oc.env:OPENSANDBOX_API_KEY}
      use_server_proxy: true
    operations: {background_exec: true}
`

// locate returns the first hit for a path among Gym's search roots.
func (l *layers) locate(name string) (string, bool) {
	name, _ = l.Env.ExpandHome(name)
	roots := []string{""}
	if !filepath.IsAbs(name) {
		roots = slices.Concat(l.SearchDirs, filepath.SplitList(l.Env["NEMO_GYM_EXTRA_ROOTS"]), roots)
	}
	for _, root := range roots {
		root, _ = l.Env.ExpandHome(root)
		if _, err := os.Stat(filepath.Join(root, name)); err == nil {
			return filepath.Join(root, name), true
		}
	}
	return name, false
}

// realPath resolves the links in a path, so that two paths of one file compare equal.
func realPath(path string) string {
	resolved, _ := taskfs.Real(path) // the file was just seen, and reading it reports any trouble
	return resolved
}

// addEnvFile adds env.yaml if there is one, and with includes, the files that it lists.
func (l *layers) addEnvFile(includes bool) error {
	path, found := l.locate("env.yaml")
	if !found {
		return nil
	}
	if !l.listed[realPath(path)] {
		if _, inside := taskfs.Rel(l.DatasetRoot, realPath(filepath.Dir(path))); inside && l.DatasetRoot != "" {
			return fmt.Errorf("%s lies inside the dataset, and would outrank your --config files and read your environment; "+
				"if you trust it, name it with --config %[1]s, else run from another folder", path)
		}
		l.envFile = &envFile{path: path, files: map[*source.File]bool{}, offered: l.Offered}
		if l.Log != nil {
			l.Log(display.Sprintf("reading %s, as Gym does; no --config names it, so it offers no variable and opens no address", path))
		}
	}
	root, err := readFile(path)
	if err != nil {
		return err
	}
	if included := root.Get("config_paths"); includes && included != nil {
		if err := l.addFiles(pathsOf(root), included.Pos); err != nil {
			return err
		}
	}
	return l.add(path, root)
}

// addFiles adds files in order, each above those that it lists itself.
func (l *layers) addFiles(names []string, listedAt source.Pos) error {
	var paths []string
	for _, name := range names {
		path, found := l.locate(name)
		if !found {
			missing := fmt.Sprintf("config file %s does not exist in --search-dir, NEMO_GYM_EXTRA_ROOTS or the working directory", name)
			if listedAt.File == nil {
				return ArgumentError{errors.New(missing)}
			}
			return fmt.Errorf("%s: %s", listedAt, missing)
		}
		if l.envFile != nil {
			if err := l.envFile.checkFile(path); err != nil {
				return fmt.Errorf("%s: %w", listedAt, err)
			}
		}
		// A file may be named twice on the command line, but is included only once.
		id := realPath(path)
		if !l.listed[id] || listedAt.File == nil {
			l.listed[id] = true
			paths = append(paths, path)
		}
	}
	for _, path := range paths {
		root, err := readFile(path)
		if err != nil {
			return err
		}
		included := root.Get("config_paths")
		if !included.IsNull() {
			if !included.Is(syntax.List) {
				return fmt.Errorf("%s: config_paths must be a list of files", included.Pos)
			}
			if err := l.addFiles(pathsOf(root), included.Pos); err != nil {
				return err
			}
		}
		if err := l.add(path, root); err != nil {
			return err
		}
	}
	return nil
}

func readFile(path string) (*syntax.Node, error) {
	file, err := source.Read(path, path)
	if errors.Is(err, source.ErrNotText) {
		return nil, fmt.Errorf("%s %w; save it as UTF-8", path, err)
	}
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	file.Deployment = true
	parsed, parseErr := syntax.ParseConfig(file)
	switch {
	case parseErr != nil:
		return nil, parseErr
	case len(parsed.Repeated) > 0:
		return nil, fmt.Errorf("%s: the key %q is written twice, which Gym refuses; merge the two", parsed.Repeated[0].Pos, parsed.Repeated[0].Key)
	case parsed.Root.IsNull():
		return syntax.NewMap(), nil
	case !parsed.Root.Is(syntax.Map):
		return nil, fmt.Errorf("%s: a config file must be a mapping, not %s", parsed.Root.Pos, parsed.Root.Type())
	}
	return parsed.Root, nil
}
