package plan

import (
	"strconv"

	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/syntax/masked"
)

const mainImageName = "MAIN_IMAGE_NAME"

// infrastructure gives the variables that Gym defines for a Compose file in dir.
type infrastructure struct {
	task        *Loaded
	dir         string
	environment *dataset.Environment
	mainImage   string
	// buildPlatform is set only for a build, which has DOCKER_DEFAULT_PLATFORM and lacks PREBUILT_IMAGE_NAME.
	buildPlatform string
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
	case "DOCKER_DEFAULT_PLATFORM":
		text = i.buildPlatform
	case "TEST_DIR":
		text = episode.TestsDir
	case "COMPOSE_PROJECT_NAME":
		if digest := i.task.context(i.dir); digest != "" {
			text = "hb__" + digest
		}
	case "HOST_VERIFIER_LOGS_PATH", "ENV_VERIFIER_LOGS_PATH":
		text = episode.VerifierLogsDir
	case "HOST_AGENT_LOGS_PATH", "ENV_AGENT_LOGS_PATH":
		text = episode.AgentLogsDir
	case "HOST_ARTIFACTS_PATH", "ENV_ARTIFACTS_PATH":
		text = episode.ArtifactsDir
	case "PREBUILT_IMAGE_NAME", "CPUS", "MEMORY":
		text = i.declared(name)
	}
	return compose.Value{Text: masked.Plain(text), Set: text != ""}
}

func (i *infrastructure) declared(name string) string {
	switch e := i.environment; {
	case e == nil:
	case name == "PREBUILT_IMAGE_NAME" && i.buildPlatform == "":
		return e.Image.Value()
	case name == "CPUS" && e.Size.CPUs.Value != 0:
		return strconv.FormatInt(int64(e.Size.CPUs.Value), 10)
	case name == "MEMORY" && e.Size.MemoryMB.Value != 0:
		return strconv.FormatInt(int64(e.Size.MemoryMB.Value), 10) + "M"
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
