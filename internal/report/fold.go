package report

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/prepare"
)

// This file folds a report's findings, so that a fault which a thousand tasks share is read once.
// To save memory a fold holds only indexes into the report, from which the few findings that are shown are read again.

const (
	// maxEntries is about what a person reads before running again with a filter.
	maxEntries = 30
	// maxNames is how many tasks are named as examples of a longer list.
	maxNames = 3
	// maxWordings bounds the memory of a cause whose every finding has a message of its own.
	maxWordings = 5_000
)

// ref points to a finding of the report.
type ref struct {
	// task is the index of its task, or wholeRun.
	task, finding int32
	known         bool
}

const wholeRun = -1

// located is a finding with its task.
type located struct {
	prepare.Finding
	task prepare.StoredTask
}

func (v View) task(index int32) prepare.StoredTask {
	if index == wholeRun {
		return v.WholeRun()
	}
	return v.TaskAt(int(index))
}

// at returns the finding that a ref points to.
func (v View) at(r ref) located {
	task := v.task(r.task)
	if int(r.finding) >= len(task.Findings) { // the report could not be read, which Render says
		return located{}
	}
	return located{Finding: task.Findings[r.finding], task: task}
}

// kind is what the findings of a cause have in common.
type kind struct {
	rule     string
	owner    string
	severity finding.Severity
	// whyUnchecked is the Cause of the findings.
	whyUnchecked string
	needsTrust   bool
}

func kindOf(f prepare.Finding) kind {
	return kind{rule: f.Rule, owner: f.Owner, severity: f.Severity, whyUnchecked: f.Cause, needsTrust: f.NeedsTrust}
}

// isPassedOver reports whether findings only say that the command or its flags ruled something out.
// A lack of --env-allow or --trust is more than that, since it fails the run.
func (k kind) isPassedOver() bool {
	return k.whyUnchecked == string(finding.NotAsked) && !k.needsTrust || k.whyUnchecked == string(finding.NotSampled)
}

// ruleOf returns the rule of a kind. A saved report may have one that this version lacks.
func ruleOf(k kind) *finding.Rule {
	if rule := finding.Lookup(k.rule); rule != nil {
		return rule
	}
	return &finding.Rule{ID: k.rule, Severity: k.severity, Owner: finding.Owner(k.owner), Why: "This is a rule of another release."}
}

// cause is all the findings of one kind.
type cause struct {
	kind
	tasks taskCount
	// entries are ordered by how many tasks share them.
	entries []*entry
	// unfolded holds the findings that got no entry, because the cause already had maxWordings of them.
	unfolded []ref
}

// entry is the findings of a cause that say the same.
type entry struct {
	places []ref
	tasks  taskCount
}

// taskCount counts distinct tasks, which must come in order.
type taskCount struct {
	count int
	last  int32
}

func (c *taskCount) add(task int32) {
	if task != wholeRun && (c.count == 0 || task != c.last) {
		c.count++
		c.last = task
	}
}

// fold sorts findings into causes.
type fold struct {
	causes    []*cause
	byKind    map[kind]*cause
	byWording map[wording]*entry
	seed      maphash.Seed
	// byTemplate folds the findings that one line of a template gives in its rows, whose values make their messages differ.
	byTemplate bool
}

type wording struct {
	cause *cause
	// hash covers the detail too, which keeps apart the builds or trials that failed for different reasons.
	hash uint64
	// repeat keeps apart the faults that one row has at one line of its template.
	repeat int
}

func newFold(byTemplate bool) *fold {
	return &fold{byKind: map[kind]*cause{}, byWording: map[wording]*entry{}, seed: maphash.MakeSeed(), byTemplate: byTemplate}
}

// add takes the findings in the order of their tasks.
func (d *fold) add(at ref, f prepare.Finding) {
	c := d.byKind[kindOf(f)]
	if c == nil {
		c = &cause{kind: kindOf(f)}
		d.byKind[c.kind] = c
		d.causes = append(d.causes, c)
	}
	c.tasks.add(at.task)

	words := d.wordingOf(c, at, f)
	e := d.byWording[words]
	if e == nil && len(c.entries) == maxWordings {
		c.unfolded = append(c.unfolded, at)
		return
	}
	if e == nil {
		e = &entry{}
		d.byWording[words] = e
		c.entries = append(c.entries, e)
	}
	e.add(at)
}

func (d *fold) wordingOf(c *cause, at ref, f prepare.Finding) wording {
	if !d.byTemplate || f.Template == nil || f.Template.Line == 0 {
		return wording{cause: c, hash: maphash.Comparable(d.seed, [2]string{f.Message, f.Detail})}
	}
	words := wording{cause: c, hash: maphash.Comparable(d.seed, *f.Template)}
	for e := d.byWording[words]; e != nil && e.places[len(e.places)-1].task == at.task; e = d.byWording[words] {
		words.repeat++
	}
	return words
}

// sorted returns the causes, gravest and commonest first.
func (d *fold) sorted() []*cause {
	for _, c := range d.causes {
		slices.SortStableFunc(c.entries, func(a, b *entry) int { return b.tasks.count - a.tasks.count })
	}
	slices.SortStableFunc(d.causes, func(a, b *cause) int {
		return cmp.Or(severityRank(a.severity)-severityRank(b.severity), b.tasks.count-a.tasks.count)
	})
	return d.causes
}

func (e *entry) add(at ref) {
	e.places = append(e.places, at)
	e.tasks.add(at.task)
}

// size is the number of entries that eachEntry yields.
func (c *cause) size() int { return len(c.entries) + len(c.unfolded) }

// eachEntry yields the entries, and then each unfolded finding as one.
func (c *cause) eachEntry(yield func(*entry) bool) {
	for _, e := range c.entries {
		if !yield(e) {
			return
		}
	}
	for _, at := range c.unfolded {
		var alone entry
		alone.add(at)
		if !yield(&alone) {
			return
		}
	}
}

// severityRank ranks the severities, from 0 for an error.
func severityRank(severity finding.Severity) int {
	switch severity {
	case finding.Error:
		return 0
	case finding.Unchecked:
		return 1
	case finding.Warning:
		return 2
	}
	return 3
}

// entriesPerCause returns how many entries each cause may show within a budget for all.
func entriesPerCause(causes []*cause, budget int) int {
	total := 0
	for _, c := range causes {
		total += c.size()
	}
	if total <= budget {
		return budget
	}
	return max(min(budget/len(causes), maxNames), 1)
}

// names lists the first few of ids, and counts the rest.
func names(ids []string, limit int) string {
	listed := display.Printable(strings.Join(ids[:min(len(ids), limit)], ", "))
	if len(ids) > limit {
		listed += fmt.Sprintf(" and %d more", len(ids)-limit)
	}
	return listed
}

// inTasks returns a phrase such as "in 5 tasks: a, b, c and 2 more" for the tasks of some findings.
func (v View) inTasks(places []ref, limit int) string {
	var tasks []int32
	for _, at := range places {
		if at.task != wholeRun {
			tasks = append(tasks, at.task)
		}
	}
	slices.Sort(tasks)
	tasks = slices.Compact(tasks)
	ids := make([]string, len(tasks))
	for i, task := range tasks {
		ids[i] = v.IDAt(int(task))
	}
	return "in " + display.Count(len(ids), "task") + ": " + names(ids, limit)
}
