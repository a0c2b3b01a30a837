package inspect_test

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/testing/testkit"
	tr "github.com/gym-prepare/gym/internal/testing/testregistry"
)

type (
	layer = []tr.Entry
	files = testkit.Files
)

// otherMain starts a task.toml whose main has a plain image, and not that of the example.
const otherMain = "[environment]\ndocker_image = \"acme/with-bash:1\"\n"

// example is a task whose every image is tr.Linux with one more layer. IMAGE in any text stands for that image.
type example struct {
	layer  layer
	config v1.Config
	// toml follows the image in task.toml's [environment].
	toml string
	// api holds the settings of a sidecar as the inside of a flow mapping, and more the Compose file's further lines.
	api, more string
	// dockerfile holds the lines after FROM.
	dockerfile string
	// test, solve and python are test.sh, solve.sh and a grade.py that the default test.sh runs.
	test, solve, python string
	files               files

	// want lists the findings of this package's rules, each as "severity rule: a part of the message or fix".
	want string
}

func (e example) taskFiles() files {
	all := files{"task.toml": "[environment]\ndocker_image = \"IMAGE\"\n" + e.toml + "\n", "tests/test.sh": e.test + "\n"}
	if e.dockerfile != "" {
		all["task.toml"] = "[environment]\n" + e.toml + "\n"
		all["environment/Dockerfile"] = "FROM IMAGE\n" + e.dockerfile + "\n"
	}
	if e.api != "" {
		all[testkit.Compose] = "services:\n  api: {image: IMAGE, " + e.api + "}\n" + e.more + "\n"
	}
	if e.solve != "" {
		all["solution/solve.sh"] = e.solve + "\n"
	}
	if e.python != "" {
		all["tests/grade.py"] = e.python + "\n"
		if e.test == "" {
			all["tests/test.sh"] = "python3 /tests/grade.py\n"
		}
	}
	maps.Copy(all, e.files)
	return all
}

// run validates all examples as one dataset, and checks each one's findings.
func run(t *testing.T, examples map[string]example) {
	t.Parallel()
	s := testkit.New(t)
	s.Env["SECRET_TOKEN"] = "made-up-value"
	linux := tr.Tar(tr.Linux()...)
	names := slices.Sorted(maps.Keys(examples))
	for i, name := range names {
		e := examples[name]
		image := fmt.Sprint("case/n", i)
		if e.config.Cmd == nil && e.config.Entrypoint == nil {
			e.config.Cmd = []string{"serve"}
		}
		s.Registry.Push(image, tr.Image{Layers: [][]byte{linux, tr.Tar(e.layer...)}, Config: e.config})
		all := e.taskFiles()
		for file, text := range all {
			all[file] = strings.ReplaceAll(text, "IMAGE", image)
		}
		dir := s.Task(fmt.Sprint("t", i), all)
		if _, ok := all["tests/verifier.py"]; ok {
			s.Must(os.Remove(dir + "/tests/test.sh"))
		}
	}

	report := s.Validate("--inspect")
	if strings.Contains(report.Stdout, "made-up-value") {
		t.Error("the report shows a secret")
	}
	for i, name := range names {
		var got []string
		for _, f := range report.Task(fmt.Sprint("t", i)).Findings {
			rule := finding.Lookup(f.Rule)
			isAlsoOurs := rule == finding.ScriptFileMissing || rule == finding.AnswerExposed
			if rule.Stage == finding.InImages || isAlsoOurs || f.Severity == "error" || f.Severity == "unchecked" {
				got = append(got, fmt.Sprintf("%s %s: %s; %s", f.Severity, f.Rule, f.Message, f.Fix))
			}
		}
		want := slices.Collect(strings.Lines(examples[name].want))
		if !slices.EqualFunc(got, want, matches) {
			t.Errorf("%s:\n got %q\nwant %q", name, got, want)
		}
	}
}

func matches(got, want string) bool {
	kind, part, _ := strings.Cut(strings.TrimSpace(want), ": ")
	return strings.HasPrefix(got, kind+": ") && strings.Contains(got, part)
}

// without deletes programs.
func without(programs ...string) layer {
	var whiteouts layer
	for _, program := range programs {
		whiteouts = append(whiteouts, tr.Whiteout("/usr/bin/"+program))
	}
	return whiteouts
}
