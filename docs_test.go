package main

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/testing/testkit"
)

func pages(t *testing.T) map[string]string {
	paths, _ := filepath.Glob("docs/*.md")
	texts := map[string]string{}
	for _, path := range append(paths, "README.md") {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		texts[path] = string(text)
	}
	return texts
}

func codeBlocks(page, language string) (blocks []string) {
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(page, -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

// session is a console block of a page: a command, and the parts of its output between lines of three dots.
type session struct {
	command  string
	excerpts []string
}

func sessions(page string) (all []session) {
	for _, block := range codeBlocks(page, "console") {
		command, output, _ := strings.Cut(strings.TrimPrefix(block, "$ "), "\n")
		all = append(all, session{command, strings.Split(output, "...\n")})
	}
	return all
}

// runOnExamples runs a command on a copy of the example datasets, as `make demo` does, and returns what it printed.
func runOnExamples(t *testing.T, command string) string {
	s := testkit.New(t)
	s.Registry.PushExamples()
	s.Env["GYM_REGISTRY_MIRROR"] = "*=" + s.Registry.URL()
	s.Must(os.CopyFS(s.Dir, os.DirFS("testdata/datasets")))
	t.Chdir(s.Dir)
	return s.Run(strings.Fields(command)[1:]...).Stdout
}

func TestDocsShowRealOutput(t *testing.T) {
	texts := pages(t)
	for _, shown := range sessions(texts["README.md"] + texts["docs/images.md"]) {
		t.Run(shown.command, func(t *testing.T) {
			var output string
			if strings.HasPrefix(shown.command, "gym task run") {
				// A trial needs an engine, so test/real holds the trials page to a run, and we hold this to that page.
				output = strings.Join(codeBlocks(texts["docs/trials.md"], "console"), "")
			} else {
				output = runOnExamples(t, shown.command)
			}
			for _, excerpt := range shown.excerpts {
				if !strings.Contains(output, excerpt) {
					t.Errorf("the docs show:\n%s\nbut the output is:\n%s", excerpt, output)
				}
			}
		})
	}
}

// anchors returns what a link may name after its "#": each heading of a page, spelt as GitHub does.
func anchors(page string) (all []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
		words := punctuation.ReplaceAllString(strings.ToLower(heading[1]), "")
		all = append(all, strings.ReplaceAll(words, " ", "-"))
	}
	return all
}

func TestDocsLinkToWhatExists(t *testing.T) {
	texts := pages(t)
	for path, page := range texts {
		for _, link := range regexp.MustCompile(`\]\(([^):]+)\)`).FindAllStringSubmatch(page, -1) {
			file, anchor, _ := strings.Cut(link[1], "#")
			target := filepath.Join(filepath.Dir(path), cmp.Or(file, filepath.Base(path)))
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", path, err)
			} else if anchor != "" && !slices.Contains(anchors(texts[target]), anchor) {
				t.Errorf("%s: %s has no heading for #%s", path, target, anchor)
			}
		}
		if path != "README.md" && !strings.Contains(texts["README.md"], "("+path+")") {
			t.Errorf("README.md has no link to %s", path)
		}
	}
}

func TestDocsNameWhatExists(t *testing.T) {
	s, families := testkit.New(t), map[string]bool{}
	for _, rule := range finding.Rules() {
		families[strings.Split(rule.ID, "-")[0]] = true
	}
	for path, page := range pages(t) {
		for _, id := range regexp.MustCompile("`(([a-z]+)(-[a-z]+)+)`").FindAllStringSubmatch(page, -1) {
			if families[id[2]] && finding.Lookup(id[1]) == nil {
				t.Errorf("%s: there is no rule %s", path, id[1])
			}
		}
		for _, line := range regexp.MustCompile("gym(?:-prepare)? ((?:dataset|task|eval) [a-z]+)([^`\n]*)").FindAllStringSubmatch(page, -1) {
			help := s.Run(append(strings.Fields(line[1]), "--help")...).Stdout
			for _, word := range append(regexp.MustCompile(`--[a-z-]+`).FindAllString(line[2], -1), "gym "+line[1]) {
				if !strings.Contains(help, word+" ") {
					t.Errorf("%s: the help of %s does not have %s", path, line[1], word)
				}
			}
		}
	}
}

func TestTheOperatorsExamplesLoad(t *testing.T) {
	blocks := codeBlocks(pages(t)["docs/operating.md"], "yaml")
	s := testkit.New(t)
	s.Configs = []string{s.Write("deployment.yaml", blocks[0])}
	s.Write("config/gym/settings.yaml", strings.ReplaceAll(blocks[1], "https://mirror.example", s.Registry.URL()))
	s.Env["XDG_CONFIG_HOME"], s.Env["REGISTRY_PASSWORD"] = filepath.Join(s.Dir, "config"), "example"
	files := testkit.Sidecar("acme/api:1", "shm_size: 1g", "cap_add: [NET_ADMIN]", "environment: {MODEL: $JUDGE_MODEL}", "volumes: ['corpus:/corpus']")
	files[testkit.Compose] += "volumes: {corpus: {external: true}}\n"
	s.Task("t", files)
	if report := s.Validate("--strict"); report.Status != 0 {
		t.Error(report.Stdout)
	}
}

func TestTheSetsPageLeadsToACleanDataset(t *testing.T) {
	script := strings.Join(codeBlocks(pages(t)["docs/sets.md"], "sh"), "")
	s := testkit.New(t)
	onImage := func(name string) testkit.Files {
		return testkit.Files{"task.toml": "[environment]\ndocker_image = \"" + name + "\"\n"}
	}
	s.Task("broken", onImage("acme/without-bash:1"))
	s.Task("sound", onImage("acme/with-bash:1"))
	s.Task("twin", onImage("acme/with-bash:1"))

	// Status 1 says that a task is skipped, as some are on purpose.
	shell := exec.Command("sh", "-ec", `gym() { command gym "$@" || [ $? = 1 ]; }`+"\n"+script)
	shell.Dir = s.Dir
	shell.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.Dir, "GYM_REGISTRY_MIRROR=*=" + s.Registry.URL()}
	output, err := shell.CombinedOutput()
	if err != nil || !strings.Contains(string(output), "Exported 1 of 3 tasks to clean.\n1 task: 1 ready") {
		t.Fatalf("%v\n%s", err, output)
	}
	for _, rule := range []string{"image-tool-missing", "dataset-duplicate"} {
		if ledger := s.Read("ledger/skipped.json"); !strings.Contains(ledger, rule) {
			t.Errorf("no task is left out for %s:\n%s", rule, ledger)
		}
	}
}
