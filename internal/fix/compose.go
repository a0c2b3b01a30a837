package fix

import (
	"slices"

	"github.com/gym-prepare/gym/internal/compose"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/plan"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// Each attempt at a repair checks the whole task again, and a file may have thousands of faults.
// So the number of attempts is maxAttemptBytes divided by the file's size, within these bounds.
const (
	minAttempts     = 4
	maxAttempts     = 200
	maxAttemptBytes = 4 << 20
)

// hasOwnCompose reports whether the task has a Compose file that is a regular file, and is not reached through a link.
func hasOwnCompose(t *plan.Checked) bool {
	return t.Own() != nil && t.Folder.Kind(t.File.Path) == taskfs.File
}

// version is a state of the Compose file, with the task's findings in that state.
type version struct {
	raw      []byte
	task     *plan.Checked
	findings finding.List
	// counts has every finding, and also the warnings that an error hides.
	counts map[identity]int
}

// identity is a finding less its position, which an edit moves.
type identity struct {
	rule             *finding.Rule
	service, message string
}

func identify(f *finding.Finding) identity { return identity{f.Rule, f.Service, f.Message} }

func examine(planned *plan.Planned, raw []byte) *version {
	v := &version{raw: raw, task: planned.Checked, findings: planned.Findings.Sorted(), counts: map[identity]int{}}
	if hasOwnCompose(v.task) {
		for _, f := range slices.Concat(v.findings, v.task.Portability()).Sorted() {
			v.counts[identify(f)]++
		}
	}
	return v
}

// repairCompose returns the task's Compose file with its repairs, and the findings that those fix.
func repairCompose(planned *plan.Planned) (raw []byte, repaired finding.List) {
	if !hasOwnCompose(planned.Checked) {
		return nil, nil
	}
	original, _ := planned.Folder.Bytes(planned.File.Path) // it was just parsed
	current := examine(planned, original)
	rejected := map[identity]bool{}
	// All at once is the usual case. If that fails, one at a time finds the repair at fault.
	together := true
	for range min(max(maxAttemptBytes/(len(original)+1), minAttempts), maxAttempts) {
		targets, edits := choose(current, rejected, together)
		if len(targets) == 0 {
			break
		}
		next := current.edited(edits)
		switch {
		case next != nil && next.improves(current, targets) && keepsTheRest(current.task.File.Root, next.task.File.Root, targets):
			current = next
			repaired = append(repaired, targets...)
		case together:
			together = false
		default:
			rejected[identify(targets[0])] = true
		}
	}
	return current.raw, repaired
}

// choose returns findings whose repairs can be made together, and their edits. Unless together is set, it takes one repair.
func choose(v *version, rejected map[identity]bool, together bool) (targets finding.List, edits []edit) {
	repairs := findRepairs(v.task)
	chosen := map[*repair]bool{}
	touched := map[source.Pos]bool{}
	for _, f := range v.findings {
		r := repairs[placeOf(f)]
		switch {
		case r == nil || rejected[identify(f)]:
		case chosen[r]:
			targets = append(targets, f)
		case !touched[r.within] && (together || len(targets) == 0):
			chosen[r] = true
			touched[r.within] = true
			targets = append(targets, f)
			edits = append(edits, r.edits...)
		}
	}
	return targets, edits
}

// edited returns the version that the edits make, or nil if they break the file.
func (v *version) edited(edits []edit) *version {
	raw, ok := apply(v.raw, edits)
	if !ok {
		return nil
	}
	text, _ := source.Decode(v.task.File.File.Name, raw) // text is nil on an error, which Parse accepts
	loaded := *v.task.Loaded
	loaded.File = compose.Parse(text, loaded.File.Path, new(finding.List))
	if loaded.File.YAML == nil {
		return nil
	}
	checked := plan.Check(&loaded)
	return examine(plan.Plan(checked, plan.RecordedImages(checked)), raw)
}

// improves reports whether the targets are gone, and nothing new has come.
func (v *version) improves(before *version, targets finding.List) bool {
	removed := map[identity]int{}
	for _, f := range targets {
		removed[identify(f)]++
	}
	for key, count := range v.counts {
		if count > before.counts[key]-removed[key] {
			return false
		}
	}
	return true
}
