package compose

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/types"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
)

// property runs the same cases each time, unless -rapid.seed asks for others.
func property(t *testing.T, holds func(*rapid.T)) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		must(t, flag.Set("rapid.seed", "1"))
	}
	must(t, flag.Set("rapid.nofailfile", "true"))
	rapid.Check(t, holds)
}

// dockerMain returns main as compose-go loads it from files, merged in order.
func dockerMain(env environ.Env, files ...string) (types.ServiceConfig, error) {
	details := types.ConfigDetails{WorkingDir: "/task", Environment: maps.Clone(types.Mapping(env))}
	for i, text := range files {
		details.ConfigFiles = append(details.ConfigFiles, types.ConfigFile{Filename: fmt.Sprint(i), Content: []byte(text)})
	}
	project, err := loader.LoadWithContext(context.Background(), details, func(o *loader.Options) {
		o.SetProjectName("p", true)
		o.SkipConsistencyCheck, o.SkipNormalization = true, true
	})
	if err != nil {
		return types.ServiceConfig{}, err
	}
	return project.Services[Main], nil
}

func oneOf(t *rapid.T, choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "choice") }

// template has no bare brace, on which the two differ by design. Its plain
// references are all set, as compose-go logs the others.
func template(t *rapid.T, depth int) string {
	var text strings.Builder
	for range rapid.IntRange(0, 3).Draw(t, "parts") {
		switch kind := rapid.IntRange(0, 3).Draw(t, "kind"); {
		case kind == 0 && depth < 3:
			fmt.Fprintf(&text, "${%s%s%s}", oneOf(t, "A", "EMPTY", "NO", "REF"), oneOf(t, "-", ":-", "+", ":+", "?", ":?"), template(t, depth+1))
		case kind == 1:
			text.WriteString(oneOf(t, "${A}", "$A.", "${EMPTY}", "$REF/"))
		case kind == 2:
			text.WriteString(oneOf(t, "$$", "$$A", "$ "))
		default:
			text.WriteString(oneOf(t, "x", " ", "é", "/", "=", "1"))
		}
	}
	return text.String()
}

func TestInterpolationAgreesWithComposeGo(t *testing.T) {
	env := environ.Env{"A": "a", "EMPTY": "", "REF": "${A}$$"}
	property(t, func(t *rapid.T) {
		text := template(t, 0)
		theirs, err := dockerMain(env, mainWith("working_dir: "+syntax.Quote("/"+text)))
		switch ours, findings := expandWith(env, "/"+text); {
		case err != nil && strings.Contains(err.Error(), "required variable"):
			if !ours.Unknown {
				t.Fatalf("%s gives %q, and compose-go %v", text, ours.Text.Value, err)
			}
		case err != nil || len(findings) > 0 || ours.Text.Value != theirs.WorkingDir:
			t.Fatalf("%s gives %q %s, and compose-go %q %v", text, ours.Text.Value, places(findings), theirs.WorkingDir, err)
		}
	})
}

// some returns a flow list or mapping of entries whose keys, drawn from keys, do not repeat.
func some(t *rapid.T, brackets string, entry func(key string) string, keys ...string) string {
	var entries []string
	for _, key := range rapid.SliceOfNDistinct(rapid.SampledFrom(keys), 1, len(keys), rapid.ID).Draw(t, "keys") {
		entries = append(entries, entry(key))
	}
	return brackets[:1] + strings.Join(entries, ", ") + brackets[1:]
}

// field draws the value of a field for the nth file. Values differ between files, but for
// extra_hosts: compose-go gives a host every file's address, and Gym the last.
func field(t *rapid.T, name string, n int) string {
	spelt := func(brackets, format string, keys ...string) string {
		return some(t, brackets, func(key string) string {
			return strings.NewReplacer("KEY", key, "NTH", fmt.Sprint(n)).Replace(oneOf(t, strings.Split(format, " | ")...))
		}, keys...)
	}
	either := func(list, mapping string) string {
		if rapid.Bool().Draw(t, "as a list") {
			return spelt("[]", list, "a", "b", "c")
		}
		return spelt("{}", mapping, "a", "b", "c")
	}
	switch name {
	case "environment", "labels":
		return either("KEY=NTH | KEY=", "KEY: 'NTH' | KEY: ''")
	case "extra_hosts":
		return either("'KEY:192.0.2.1' | KEY=192.0.2.1", "KEY: 192.0.2.1")
	case "depends_on":
		return either("KEY", "KEY: {condition: service_healthy} | KEY: {condition: service_started}")
	case "networks":
		return either("KEY", "KEY: {aliases: [KEYNTH]} | KEY: {} | KEY: null")
	case "volumes":
		return spelt("[]", "'volNTH:/KEY' | '/srvNTH:/KEY:ro' | {type: volume, source: volNTH, target: /KEY}", "a", "b", "c")
	case "ports":
		return spelt("[]", "'KEY' | '1:KEY' | KEY/udp | {target: KEY} | {target: KEY, published: '1', protocol: tcp}", "80", "81")
	case "expose", "cap_add", "command", "entrypoint":
		return spelt("[]", "'KEY'", "1", "2", "3")
	case "healthcheck":
		return oneOf(t, fmt.Sprintf("{test: [CMD, c%d]}", n), fmt.Sprintf("{retries: %d}", n+1), "{test: [NONE], interval: 1s}")
	}
	return fmt.Sprint("/", n)
}

// The merged document, loaded alone, must be what compose-go makes of the files.
func TestMergeAgreesWithComposeGo(t *testing.T) {
	task, dir := scene{}.task(t), t.TempDir()
	property(t, func(rt *rapid.T) {
		var files []string
		for n := range rapid.IntRange(2, 4).Draw(rt, "files") {
			files = append(files, "services: {main: "+some(rt, "{}", func(name string) string {
				tag := ""
				if n > 0 {
					tag = oneOf(rt, "", "", "", "", "!reset ", "!override ")
				}
				return name + ": " + tag + field(rt, name, n)
			}, "environment", "labels", "extra_hosts", "depends_on", "networks", "volumes", "ports", "expose", "cap_add", "command", "entrypoint", "healthcheck", "working_dir")+"}")
		}
		d, _ := scene{compose: files[0], overlays: files[1:]}.resolveIn(t, task, dir)
		want, err := dockerMain(nil, files...)
		got, mergedErr := dockerMain(nil, string(d.Root.JSON(true)))
		if err != nil || mergedErr != nil || d.Findings.Has(finding.Error) {
			rt.Fatalf("%s\ncompose-go: %v; on our merge: %v; ours: %v", strings.Join(files, "\n"), err, mergedErr, d.Findings)
		}
		for host, addresses := range want.ExtraHosts {
			want.ExtraHosts[host] = slices.Compact(addresses)
		}
		// A network with no settings is null or {}, as it was last written.
		settings := cmp.Transformer("settings", func(n *types.ServiceNetworkConfig) (value types.ServiceNetworkConfig) {
			if n != nil {
				value = *n
			}
			return value
		})
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), settings); diff != "" {
			rt.Fatalf("%s\n%s", strings.Join(files, "\n"), diff)
		}
	})
}
