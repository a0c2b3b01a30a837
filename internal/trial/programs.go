package trial

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/episode"
)

// The programs that Gym runs in an image. Our scripts differ from Gym's, and
// would get by without some of them, so we look for each.
var (
	everySandboxNeeds = []string{"sleep", "mkdir", "chmod", "touch", "cat", "tail", "dirname"}
	verifierNeeds     = []string{"bash", "timeout", "tar", "gzip", "rm", "head"}
	archiveNeeds      = []string{"tar", "gzip"}
	volumeNeeds       = []string{"ls", "cp"}
	logLinkNeeds      = []string{"ln", "rmdir", "rm"}
)

// require queues a chore that fails if the sandbox lacks any of the programs.
func (b *box) require(programs ...string) {
	if len(programs) == 0 {
		return
	}
	b.queue(chore{
		script: inTurn(
			"lacking=",
			fmt.Sprintf(`for program in %s; do command -v "$program" >/dev/null || lacking="$lacking $program"; done`,
				quote(programs...)),
			fmt.Sprintf(`[ -z "$lacking" ] || { %s; exit 1; }`, report(factMissing, "$lacking")),
		),
		what: "find its programs",
	})
}

func (b *box) missingPrograms(programs []string) *fault {
	pronoun := "it"
	if len(programs) > 1 {
		pronoun = "them"
	}
	return b.fault(b.def.Image.Reference.Pos, "the image of %s lacks %s, which Gym needs", b.label(), strings.Join(programs, ", ")).
		withFix("install %s in the image, or start from a fuller one", pronoun)
}

// mainNeeds lists the programs that the steps need in main.
func mainNeeds(ep *episode.Episode) []string {
	programs := slices.Clone(verifierNeeds)
	for _, step := range ep.Steps {
		programs = append(programs, userNeeds(step.AgentUser.Value)...)
		if !episode.IsRoot(step.AgentUser.Value) {
			programs = append(programs, "chown")
		}
		if step.Verifier.Sandbox == nil {
			programs = append(append(programs, "find"), userNeeds(step.Verifier.User.Value)...)
		}
		if step.Solution == nil {
			continue
		}
		programs = append(programs, "env")
		if step.Solution.Script == "" {
			programs = append(programs, "base64")
		}
		if isNumeric(step.AgentUser.Value) {
			programs = append(programs, "id", "su")
		}
	}
	slices.Sort(programs)
	return slices.Compact(programs)
}

// userNeeds lists the programs that it takes to become one of the task's own users.
func userNeeds(user string) []string {
	switch {
	case isNamed(user):
		return []string{"su"}
	case isNumeric(user):
		return []string{"getent", "cut"}
	}
	return nil
}
