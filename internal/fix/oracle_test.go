package fix_test

import (
	"flag"
	"slices"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/types"
	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/gym-prepare/gym/internal/finding"
)

// spelling is a field as an author might write it, and what it should mean to Docker Compose once repaired.
type spelling struct{ written, meant string }

// spellings has the alternatives for each field. Where meant is empty, the field must stay as it is.
func spellings() [][]spelling {
	return [][]spelling{
		{{"container_name: main", "# gone"}},
		{{"network_mode: ${MODE:-bridge}", "# gone"}, {"network_mode: >-\n  bridge", "# gone"}, {"network_mode:\n  'bridge'", "# gone"}},
		{{"restart: false", "restart: 'no'"}, {"restart: true", "restart: always"}, {"restart: on-failure", ""}},
		{{"user: 70", "user: '70'"}, {"user: $WORD", ""}},
		{{"command: [sleep, 5]", "command: sleep 5"}, {"command:\n- at\n- 1:05", "command: at 1:05"}, {"command: |\n  a #b\n  c", ""}},
		{{"labels: [a=1, 'b=$WORD', c]", ""}, {"labels:\n- é=x=\"y\"\n\n- no=1e3", ""}, {"labels:\n    -   a=b #c", ""}, {"labels: {a: b}", ""}},
		{
			{`healthcheck: {test: "a \"b\" $$C"}`, ""}, {"healthcheck:\n  test: |\n    a\n    b\n  retries: 2", ""}, {"healthcheck:\n  test: a, [b] \\ 'c'", ""},
			{"healthcheck:\n  interval: 5\n  test: [CMD, a, 1]", "healthcheck: {interval: 5s, test: [CMD, a, '1']}"},
		},
		{
			{"ports: ['1:80', '2:80', 81]", "ports: [80, 81]"}, {"ports:\n- 22:22\n- 127.0.0.1:$PORT:${PORT}/tcp", "ports: [22, 4321]"},
			{"ports:\n  - host_ip: 0.0.0.0\n    target: 80\n    published: 1", "ports: [80]"},
		},
		{{"volumes:\n- source: vv\n  target: /a", "volumes: ['vv:/a']"}, {"volumes: [{target: /a, source: vv}]", "volumes: ['vv:/a']"}},
		{{"environment:\n  A: $WORD\n  AT: 12:30", ""}, {"environment: [A=version]", ""}},
	}
}

// drawFile returns a file with faults that all have a repair, and one that means what it should then.
func drawFile(t *rapid.T) (written, meant string) {
	oneOf := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "choice") }
	fields := rapid.Permutation(spellings()).Draw(t, "order")
	lines, meantLines := []string{}, []string{"image: a"}
	for _, alternatives := range fields[:rapid.IntRange(0, len(fields)).Draw(t, "fields")] {
		field := rapid.SampledFrom(alternatives).Draw(t, "field")
		lines = append(lines, oneOf("", "", "# note\n")+field.written)
		if field.meant == "" {
			field.meant = field.written
		}
		meantLines = append(meantLines, field.meant)
	}
	lines = slices.Insert(lines, rapid.IntRange(0, len(lines)).Draw(t, "image at"), "image: a")
	const volumes = "volumes: {vv: {}}\n"
	sections := []string{inMain(strings.Join(lines, "\n")), volumes, oneOf("", "version: '3'\n"), oneOf("", "x-a: {b: c}\n", "x-a:\n- b\n\n- c: &d e\n")}
	written = strings.Join(rapid.Permutation(sections).Draw(t, "sections"), "")
	return oneOf("", "\uFEFF", "---\n") + strings.ReplaceAll(written, "\n", oneOf("\n", "\r\n")), inMain(strings.Join(meantLines, "\n")) + volumes
}

func dockerModel(t *rapid.T, text string) *types.Project {
	details := types.ConfigDetails{
		WorkingDir: "/task", Environment: types.Mapping{"WORD": secret, "PORT": "4321"}, ConfigFiles: []types.ConfigFile{{Filename: "f", Content: []byte(text)}},
	}
	project, err := loader.LoadWithContext(t.Context(), details, func(o *loader.Options) { o.SetProjectName("p", true) })
	if err != nil {
		t.Fatalf("%s\ndoes not load: %v", text, err)
	}
	for i := range project.Services["main"].Volumes {
		project.Services["main"].Volumes[i].Volume = nil // only the short form has an empty one
	}
	return project
}

func TestRepairsKeepComposeGosModel(t *testing.T) {
	// The cases are the same each time, unless -rapid.seed asks for others.
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		_ = flag.Set("rapid.seed", "1")
	}
	_ = flag.Set("rapid.nofailfile", "true")
	b := newBench(t)
	rapid.Check(t, func(rt *rapid.T) {
		before, meant := drawFile(rt)
		after, result := b.fix(t, before)
		if result.Remaining.Has(finding.Error) || strings.Contains(after, secret) || strings.Count(after, "# note") != strings.Count(before, "# note") {
			rt.Fatalf("%s\nbecame\n%s\nwith %v", before, after, result.Remaining)
		}
		if diff := cmp.Diff(dockerModel(rt, meant), dockerModel(rt, after)); diff != "" {
			rt.Fatalf("%s\nbecame\n%s\n%s", before, after, diff)
		}
		if again, _ := b.fix(t, after); again != after {
			rt.Fatalf("%s\nbecame\n%s\nand then\n%s", before, after, again)
		}
	})
}
