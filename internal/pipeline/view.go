package pipeline

import (
	"slices"
	"strconv"

	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/compose/group"
	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax/masked"
)

const mainImageName = "MAIN_IMAGE_NAME"

// infrastructure gives the variables that Gym defines for a Compose file in dir.
type infrastructure struct {
	task        *Loaded
	dir         string
	environment *dataset.Environment
	mainImage   string
	// forBuild withholds PREBUILT_IMAGE_NAME, as Gym's builds do.
	forBuild bool
	// usesMainImage is set once MAIN_IMAGE_NAME is looked up.
	usesMainImage bool
}

func (i *infrastructure) lookup(name string) compose.Value {
	var text string
	switch name {
	case mainImageName:
		i.usesMainImage = true
		return compose.Value{Text: masked.Tracked(name, i.mainImage), Set: true, Unknown: i.mainImage == ""}
	case "CONTEXT_DIR":
		text = i.task.Folder.Abs(i.dir)
	case "TEST_DIR":
		text = "/tests"
	case "COMPOSE_PROJECT_NAME":
		if digest := i.task.context(i.dir); digest != "" {
			text = "hb__" + digest
		}
	case "HOST_VERIFIER_LOGS_PATH", "ENV_VERIFIER_LOGS_PATH":
		text = "/logs/verifier"
	case "HOST_AGENT_LOGS_PATH", "ENV_AGENT_LOGS_PATH":
		text = "/logs/agent"
	case "HOST_ARTIFACTS_PATH", "ENV_ARTIFACTS_PATH":
		text = "/logs/artifacts"
	case "PREBUILT_IMAGE_NAME", "CPUS", "MEMORY":
		text = i.declared(name)
	}
	return compose.Value{Text: masked.Plain(text), Set: text != ""}
}

func (i *infrastructure) declared(name string) string {
	switch e := i.environment; {
	case e == nil:
	case name == "PREBUILT_IMAGE_NAME" && !i.forBuild:
		return e.Image.Value()
	case name == "CPUS" && e.CPUs != 0:
		return strconv.FormatInt(e.CPUs, 10)
	case name == "MEMORY" && e.MemoryMB != 0:
		return strconv.FormatInt(e.MemoryMB, 10) + "M"
	}
	return ""
}

func (t *Loaded) infrastructure(mainImage string) *infrastructure {
	i := &infrastructure{task: t, dir: compose.Dir, mainImage: mainImage}
	if t.Settings != nil {
		i.environment = &t.Settings.Environment
	}
	return i
}

// view is a group as prepare resolves it, or as the server will.
type view struct {
	*infrastructure
	atSeed   bool
	document *compose.Document
	// group is nil if the document is not sound enough to have one.
	group    *group.Group
	findings finding.List
}

func (c *Checker) view(t *Loaded, built []string, mainImage string, atSeed bool) *view {
	v := &view{infrastructure: t.infrastructure(mainImage), atSeed: atSeed}
	variables := compose.View{Infrastructure: v.lookup, Server: c.server, AtSeed: atSeed, Final: c.options.AtSeed || c.options.ServerEnv, Unbound: c.options.ServerEnv}
	v.document = compose.Resolve(t.Task, t.File, c.overlays, compose.NewInterpolator(t.sources, variables))
	v.findings = v.document.Findings
	if v.document.Root != nil {
		v.group = group.Decode(v.document.Root, group.Input{Task: t.Task, Deployment: c.Deployment, Env: c.options.Config.Env, Built: built, RunsDockerfile: t.runsDockerfile()})
		v.findings = slices.Concat(v.findings, v.certain(v.group.Findings), v.certain(group.Unmet(v.group.Needs)))
	}
	return v
}

// certain drops what the server may not find, because it has a variable that is unset here.
// What Gym's prepare refuses stands: that runs in this environment.
func (v *view) certain(findings finding.List) finding.List {
	return slices.DeleteFunc(findings, func(f *finding.Finding) bool { return v.document.Doubtful[f.Pos] && (v.atSeed || f.Rule.AtSeed) })
}

// withNew returns known and those of more whose rule is not yet reported at their place.
func withNew(known, more finding.List) finding.List {
	if len(more) == 0 {
		return known
	}
	type place struct {
		rule         *finding.Rule
		file         string
		line, column int
	}
	placeOf := func(f *finding.Finding) place { return place{f.Rule, f.Pos.String(), f.Pos.Line, f.Pos.Column} }
	reported := make(map[place]bool, len(known))
	for _, f := range known {
		reported[placeOf(f)] = true
	}
	known = slices.Clip(known)
	for _, f := range more {
		if !reported[placeOf(f)] {
			known = append(known, f)
		}
	}
	return known
}
