package report

import (
	"bufio"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/prepare"
)

// This file renders the page. All but its table of tasks is plain HTML, which a viewer that blocks scripts still shows.

var (
	//go:embed page/page.html
	pageTemplate string
	//go:embed page/page.css
	pageStyle string
	//go:embed page/page.js
	pageScript string
)

const (
	// chartedCauses is how many bars the chart shows before it is unfolded.
	chartedCauses = 8
	// listedFamilies is how many families the page lists, and openFamilies how many before that list is unfolded.
	listedFamilies = 200
	openFamilies   = 6
)

// page is what the template shows. Its strings are printable, and the template escapes them.
type page struct {
	Dataset, Version string
	Headline         string
	Summary          prepare.Summary
	Statuses         []statusBar
	// News compares the report with its baseline.
	News     string
	WholeRun []prepare.Finding
	// Causes are charted at once, and MoreCauses when the reader asks. AllCauses holds both.
	Causes, MoreCauses, AllCauses []causeBar
	Rewards                       []rewardChart
	Families, MoreFamilies        []familyRow
	UnlistedFamilies              int
	Coverage, Hints               []string
	// LeftOut is known only once the table's data is written.
	LeftOut leftOut

	Policy string
	Style  template.CSS
	Script template.JS
}

// bar is a count, with its place in a chart in per cent of the chart's width.
type bar struct {
	Label        string
	Count        int
	Start, Width float64
}

func barOf(label string, count, full int) bar {
	return bar{Label: label, Count: count, Width: min(100*float64(count)/float64(max(full, 1)), 100)}
}

type statusBar struct {
	bar
	Meaning string
}

type causeBar struct {
	bar
	// Key names the cause in the page's address. It is the rule, with a number if that has several causes.
	Key      string
	Severity finding.Severity
	// Example is its commonest message, and Why what the catalogue says.
	Example, Why, Remedy string
}

type rewardChart struct {
	Title string
	// Right is the label of the bar where all tasks should be.
	Right string
	Bars  []bar
}

type familyRow struct {
	bar
	Example, Outcome string
	Faulty           bool
}

func renderHTML(out *bufio.Writer, v View) error {
	layout, err := template.New("").Funcs(template.FuncMap{
		"number":  grouped,
		"count":   groupedCount,
		"percent": func(share float64) string { return fmt.Sprintf("%.2f%%", share) },
		"spans":   func(text string) []string { return strings.Split(text, "`") },
		"odd":     func(index int) bool { return index%2 == 1 },
	}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	causes := slices.DeleteFunc(slices.Clone(v.tally().causes), func(c *cause) bool { return c.tasks.count == 0 })
	p := v.newPage(causes)
	if err := layout.ExecuteTemplate(out, "top", p); err != nil {
		return err
	}
	_, _ = out.WriteString(`<script type="application/json" id="data">`) // errors stay with the buffer until it is flushed
	if p.LeftOut, err = writeTable(out, v, causes); err != nil {
		return err
	}
	_, _ = out.WriteString("</script>")
	return layout.ExecuteTemplate(out, "bottom", p)
}

func (v View) newPage(causes []*cause) *page {
	t := v.tally()
	p := &page{
		Dataset:  display.Printable(v.Dataset),
		Version:  v.Version,
		Headline: v.headline(),
		Summary:  v.Summary,
		Statuses: v.statusBars(t, causes),
		WholeRun: slices.DeleteFunc(slices.Clone(v.Findings), func(f prepare.Finding) bool { return !v.lists(kindOf(f)) }),
		Rewards:  t.rewardCharts(),
		Hints:    v.hints(causes, t),
		// The browser runs and loads nothing else, whatever a task's text holds.
		Policy: fmt.Sprintf("default-src 'none'; img-src data:; style-src %s; script-src %s", cspHash(pageStyle), cspHash(pageScript)),
		Style:  template.CSS(pageStyle), //nolint:gosec // our own file
		Script: template.JS(pageScript), //nolint:gosec // our own file
	}
	if v.Changes != nil {
		p.News = v.sinceBaseline(t) + "."
	}
	v.Verbose = true // the page has no -v to point to
	p.Coverage = v.coverage(t)
	p.chart(v, causes)
	p.listFamilies(t.sortedFamilies())
	return p
}

func cspHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// headline answers "how bad is it?".
func (v View) headline() string {
	s := v.Summary
	ofAll := func(count int) string { return grouped(count) + " of " + groupedCount(s.Found, "task") }
	switch {
	case slices.ContainsFunc(v.Findings, func(f prepare.Finding) bool { return f.Severity == finding.Error }):
		return "The dataset as a whole has an error"
	case s.Found == 0:
		return "There are no tasks in this report"
	case s.Skipped == 1:
		return ofAll(1) + " has an error"
	case s.Skipped > 1:
		return ofAll(s.Skipped) + " have errors"
	case s.Unchecked > 0:
		return "No errors, but " + ofAll(s.Unchecked) + " could not be checked in full"
	case s.Found == 1:
		return "The task is ready"
	}
	return "All " + groupedCount(s.Found, "task") + " are ready"
}

func (v View) statusBars(t *tally, causes []*cause) []statusBar {
	s := v.Summary
	bars := []statusBar{
		{barOf(string(prepare.Skipped), s.Skipped, s.Found), "left out for an error"},
		{barOf(string(prepare.Unchecked), s.Unchecked, s.Found), "no error, but not fully checked"},
		{barOf(string(prepare.Ready), s.Ready, s.Found), "passed every check that ran"},
	}
	if i := slices.IndexFunc(causes, func(c *cause) bool { return c.severity == finding.Unchecked }); i >= 0 && s.Unchecked > 0 {
		bars[1].Meaning = "most often " + causes[i].rule
	}
	if t.readyWithWarnings > 0 {
		bars[2].Meaning = grouped(t.readyWithWarnings) + " of them with warnings"
	}
	for i := 1; i < len(bars); i++ {
		bars[i].Start = bars[i-1].Start + bars[i-1].Width
	}
	return bars
}

// chart gives each cause a bar. Notes, and what the run was told not to look at, start folded, or they would dwarf the faults.
func (p *page) chart(v View, causes []*cause) {
	isMinor := func(c *cause) bool { return c.severity == finding.Note || c.isPassedOver() }
	charted := topCauses(slices.DeleteFunc(slices.Clone(causes), isMinor), chartedCauses)
	full := 0
	for _, c := range charted {
		full = max(full, c.tasks.count)
	}
	if full == 0 {
		full = p.Summary.Found
	}
	ofRule := map[string]int{}
	for _, c := range causes {
		each := causeBar{
			bar:      barOf(c.rule, c.tasks.count, full),
			Key:      c.rule,
			Severity: c.severity,
			Example:  v.at(c.entries[0].places[0]).Message,
			Why:      ruleOf(c.kind).Why,
		}
		if c.size() > 1 {
			each.Example = "such as: " + each.Example
		}
		if ofRule[c.rule]++; ofRule[c.rule] > 1 {
			each.Key += fmt.Sprint(".", ofRule[c.rule])
		}
		if !isMinor(c) && (c.owner != string(finding.Task) || c.severity == finding.Unchecked) {
			each.Remedy = c.remedy()
		}
		p.AllCauses = append(p.AllCauses, each)
		if slices.Contains(charted, c) {
			p.Causes = append(p.Causes, each)
		} else {
			p.MoreCauses = append(p.MoreCauses, each)
		}
	}
}

func (p *page) listFamilies(families []*family) {
	listed := families[:min(len(families), listedFamilies)]
	p.UnlistedFamilies = len(families) - len(listed)
	full := 0
	for _, f := range listed {
		full = max(full, f.tasks)
	}
	var rows []familyRow
	for _, f := range listed {
		rows = append(rows, familyRow{
			bar:     barOf(display.Printable(f.name), f.tasks, full),
			Example: display.Printable(f.example),
			Outcome: f.outcome(),
			Faulty:  f.faulty > 0,
		})
	}
	open := min(len(rows), openFamilies)
	p.Families, p.MoreFamilies = rows[:open], rows[open:]
}

// rewardCharts shows the spread of the solutions' rewards, and of those for doing nothing.
func (t *tally) rewardCharts() (charts []rewardChart) {
	add := func(title string, right rewardRange, counts map[rewardRange]int) {
		if len(counts) == 0 {
			return
		}
		chart := rewardChart{Title: title, Right: string(right)}
		full := slices.Max(slices.Collect(maps.Values(counts)))
		for _, each := range rewardRanges {
			if counts[each] > 0 || each == zeroReward || each == fullReward {
				chart.Bars = append(chart.Bars, barOf(string(each), counts[each], full))
			}
		}
		charts = append(charts, chart)
	}
	add("The solution", fullReward, t.solutionRewards)
	add("Doing nothing", zeroReward, t.untouchedRewards)
	return charts
}

// grouped writes a count with commas between its thousands.
func grouped(count int) string {
	if count < 1000 {
		return strconv.Itoa(count)
	}
	return fmt.Sprintf("%s,%03d", grouped(count/1000), count%1000)
}

func groupedCount(count int, noun string) string {
	return strings.Replace(display.Count(count, noun), strconv.Itoa(count), grouped(count), 1)
}
