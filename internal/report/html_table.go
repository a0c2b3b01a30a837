package report

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"slices"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/trial"
	"github.com/gym-prepare/gym/prepare"
)

// This file writes the data from which page.js makes the table of tasks.

// About how many bytes the page spends on the tasks' rows and on the texts of their findings. A browser reads that in a second.
const (
	rowBudget  = 9 << 20
	textBudget = 6 << 20
)

// tableRow is a task. The keys are short, since each is written once for every task.
type tableRow struct {
	ID string `json:"i"`
	// Status is an index of prepare.Statuses.
	Status     int      `json:"s"`
	Family     textRef  `json:"y,omitempty"`
	Sampled    bool     `json:"p,omitempty"`
	Reward     *float64 `json:"r,omitempty"`
	Untouched  *float64 `json:"u,omitempty"`
	Remembered bool     `json:"m,omitempty"`
	// Logs is the address of the folder of its trial's logs.
	Logs string `json:"l,omitempty"`
	// Causes holds the index of each cause that it has, also of those whose findings are left out.
	Causes   []int          `json:"c,omitempty"`
	Findings []tableFinding `json:"f,omitempty"`
	// Omitted counts its findings that are left out.
	Omitted int `json:"o,omitempty"`
}

// tableFinding is a finding of a tableRow.
type tableFinding struct {
	Cause   int     `json:"c"`
	Place   string  `json:"p,omitempty"`
	Message textRef `json:"m"`
	Fix     textRef `json:"x"`
	Quote   textRef `json:"q,omitempty"`
	Detail  textRef `json:"d,omitempty"`
	Log     string  `json:"l,omitempty"`
	Known   bool    `json:"k,omitempty"`
}

// About how many bytes a tableRow, one of its Causes and a tableFinding take, besides their strings.
const (
	rowBytes     = 30
	causeBytes   = 3
	findingBytes = 45
)

// textRef is an index of table.texts, where 0 is the empty text.
type textRef int

// leftOut counts what the table lacks.
type leftOut struct{ Tasks, Findings int }

// table chooses what the page holds. Each status and each cause has a budget
// of its own, so that the commonest cannot crowd out the others.
type table struct {
	view     View
	causes   map[kind]int
	rowRoom  map[prepare.Status]int
	textRoom []int
	// texts holds each distinct text once, as tasks from one template share most of theirs.
	texts   []string
	indexes map[string]textRef
	leftOut leftOut
}

// writeTable writes JSON that is safe inside a script element.
func writeTable(out *bufio.Writer, v View, causes []*cause) (leftOut, error) {
	t := newTable(v, causes)
	var err error
	// Unlike our reports' encoder, json.Marshal escapes "<". A write's error stays with the buffer until it is flushed.
	write := func(separator string, value any) {
		encoded, failure := json.Marshal(value)
		err = cmp.Or(err, failure)
		_, _ = out.WriteString(separator)
		_, _ = out.Write(encoded)
	}
	write(`{"statuses":`, prepare.Statuses())
	_, _ = out.WriteString(`,"tasks":[`)
	separator := "\n"
	for i := range v.Summary.Found {
		if row, listed := t.row(v.TaskAt(i)); listed {
			write(separator, row)
			separator = ",\n"
		}
	}
	write("],\n\"texts\":", t.texts)
	_ = out.WriteByte('}')
	return t.leftOut, err
}

func newTable(v View, causes []*cause) *table {
	s := v.Summary
	t := &table{
		view:    v,
		causes:  map[kind]int{},
		texts:   []string{""},
		indexes: map[string]textRef{"": 0},
		rowRoom: map[prepare.Status]int{},
	}
	for i, room := range share(rowBudget, []int{s.Ready, s.Skipped, s.Unchecked}) {
		t.rowRoom[prepare.Statuses()[i]] = room
	}
	sizes := make([]int, len(causes))
	for i, c := range causes {
		t.causes[c.kind] = i
		sizes[i] = c.tasks.count
	}
	t.textRoom = share(textBudget, sizes)
	return t
}

// share divides a budget among the groups that are not empty: a quarter of it equally, and the rest by their sizes.
func share(budget int, sizes []int) []int {
	var groups, total int
	for _, size := range sizes {
		groups += min(size, 1)
		total += size
	}
	shares := make([]int, len(sizes))
	for i, size := range sizes {
		if size > 0 {
			shares[i] = budget/4/groups + budget*3/4*size/total
		}
	}
	return shares
}

// row returns a task's row, and whether there is room for it. A task with a finding that the page shows is always listed.
func (t *table) row(task prepare.StoredTask) (row tableRow, listed bool) {
	row = tableRow{ID: prepare.ListedID(task.ID), Status: slices.Index(prepare.Statuses(), task.Status), Sampled: task.Sampled}
	for _, f := range task.Findings {
		index := t.causes[kindOf(f)]
		if !slices.Contains(row.Causes, index) {
			row.Causes = append(row.Causes, index)
		}
		if t.textRoom[index] > 0 {
			row.Findings = append(row.Findings, t.finding(index, located{Finding: f, task: task}))
		} else {
			row.Omitted++
		}
	}
	if t.rowRoom[task.Status] <= 0 && len(row.Findings) == 0 {
		t.leftOut.Tasks++
		return row, false
	}
	t.leftOut.Findings += row.Omitted
	if task.Trial != nil {
		row.Reward, row.Untouched = task.Trial.Reward, task.Trial.Untouched
	}
	if record, found := t.view.trialOf(task.ID); found {
		row.Remembered = record.Remembered
		if slices.ContainsFunc(record.Episodes, func(e trial.EpisodeRecord) bool { return e.Logs != "" }) {
			row.Logs = t.link(task, path.Join(trial.LogsDir, task.ID))
		}
	}
	cost := rowBytes + len(row.ID) + len(row.Logs) + causeBytes*len(row.Causes)
	row.Family = t.text(display.Printable(task.Family), &cost)
	t.rowRoom[task.Status] -= cost
	return row, true
}

func (t *table) finding(cause int, f located) tableFinding {
	place := f.Place()
	shown := tableFinding{Cause: cause, Place: display.Printable(place.File), Log: t.link(f.task, f.Log), Known: f.Known}
	if place.Line > 0 {
		shown.Place += fmt.Sprint(":", place.Line)
	}
	cost := findingBytes + len(shown.Place) + len(shown.Log)
	shown.Message = t.text(f.Message, &cost)
	shown.Fix = t.text(f.Fix, &cost)
	shown.Quote = t.text(sourceText(f.task.Quotes.Of(f.Finding)), &cost)
	shown.Detail = t.text(f.Detail, &cost)
	t.textRoom[cause] -= cost
	return shown
}

// text keeps a text, and adds its length to cost if it is new.
func (t *table) text(text string, cost *int) textRef {
	index, known := t.indexes[text]
	if !known {
		index = textRef(len(t.texts))
		t.indexes[text] = index
		t.texts = append(t.texts, text)
		*cost += len(text)
	}
	return index
}

// link returns the address of a task's log as seen from the page, or "". It is always a path, and never names a scheme or a host.
func (t *table) link(task prepare.StoredTask, log string) string {
	file := t.view.logPath(task, log)
	if file == "" {
		return ""
	}
	if t.view.inOut {
		file = log
	}
	if !filepath.IsAbs(file) {
		file = "./" + file
	}
	return (&url.URL{Path: file}).EscapedPath()
}
