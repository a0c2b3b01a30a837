package inventory

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/registry"
)

// maxExamples is how many names stand for a longer list.
const maxExamples = 3

// Problem is one cause for which images could not be measured or copied.
type Problem struct {
	// Missing is set if the images' own registry says that they cannot be pulled. Otherwise we could not tell.
	Missing bool
	// Message names the images and the cause.
	Message string
	Remedy  string
}

// Problems returns what went wrong, with one entry for all images that failed alike.
func (v *Inventory) Problems() []Problem {
	byCause := map[Problem][]string{}
	for _, image := range v.Images() {
		if image.Err != nil {
			cause := v.causeOf(image.Err)
			byCause[cause] = append(byCause[cause], image.Reference())
		}
	}
	var problems []Problem
	for problem, names := range byCause {
		problem.Message = display.Printable(examples(names) + " " + problem.Message)
		problems = append(problems, problem)
	}
	slices.SortFunc(problems, func(a, b Problem) int { return cmp.Compare(a.Message, b.Message) })
	return problems
}

func (v *Inventory) causeOf(err error) Problem {
	_, atDestination := errors.AsType[*DestinationError](err)
	problem := Problem{Remedy: registry.Remedy(err)}
	switch {
	case atDestination:
		problem.Message = "could not be pushed: " + err.Error()
		// GitLab denies a name that is nested too deeply, just as it does a wrong login.
		if v.nestsCopies && !errors.Is(err, registry.ErrUnreachable) {
			problem.Remedy = "if the registry limits how deeply names are nested, as GitLab does, add --copy-flat; otherwise, " + problem.Remedy
		}
	case errors.Is(err, registry.ErrNotFound), errors.Is(err, registry.ErrDenied), errors.Is(err, registry.ErrPlatform):
		problem.Missing = true
		problem.Message = "cannot be pulled: " + err.Error()
	default:
		problem.Message = "could not be read: " + err.Error()
	}
	return problem
}

// Gaps returns, a sentence each, why the list may not be all that the cluster will pull.
// For a copy, that includes the pins that may yet change.
func (v *Inventory) Gaps(forCopy bool) (gaps []string) {
	if len(v.unbuilt) > 0 {
		gaps = append(gaps, "Not listed: the images still to be built and pushed for "+someTasks(v.unbuilt)+".")
	}
	if len(v.unclear) > 0 {
		gaps = append(gaps, "Not listed: the images that faults hide in "+someTasks(v.unclear)+"; see `gym dataset audit --offline`.")
	}
	var unpinned []string
	for _, image := range v.pulled() {
		if image.Err == nil && image.lacksPin() {
			unpinned = append(unpinned, image.Reference())
		}
	}
	if forCopy && len(unpinned) > 0 {
		gaps = append(gaps, fmt.Sprintf("Not pinned yet: %s. Run `gym dataset validate` before a tag moves, or its pin will have no copy.",
			examples(unpinned)))
	}
	return gaps
}

func someTasks(ids map[string]bool) string {
	return fmt.Sprintf("%s (%s)", display.Count(len(ids), "task"), display.Printable(examples(slices.Collect(maps.Keys(ids)))))
}

func examples(names []string) string {
	slices.Sort(names)
	if len(names) <= maxExamples {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:maxExamples], ", "), len(names)-maxExamples)
}
