package report

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"fmt"
	"iter"
	"math"
	"net/url"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/prepare"
)

const (
	sarifSchema = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
	// maxSARIFResults is the most that GitHub takes. It refuses a file with more as a whole.
	maxSARIFResults = 25_000
)

// The parts of SARIF 2.1.0 that we use.
type (
	sarifLog struct {
		Schema  string     `json:"$schema"`
		Version string     `json:"version"`
		Runs    []sarifRun `json:"runs"`
	}
	sarifRun struct {
		Tool struct {
			Driver sarifDriver `json:"driver"`
		} `json:"tool"`
		ColumnKind  string            `json:"columnKind"`
		Results     []sarifResult     `json:"results"`
		Invocations []sarifInvocation `json:"invocations,omitempty"`
	}
	sarifInvocation struct {
		Successful    bool                `json:"executionSuccessful"`
		Notifications []sarifNotification `json:"toolExecutionNotifications"`
	}
	sarifNotification struct {
		Level   string    `json:"level"`
		Message sarifText `json:"message"`
	}
	sarifDriver struct {
		Name    string      `json:"name"`
		Version string      `json:"version"`
		Rules   []sarifRule `json:"rules"`
	}
	sarifRule struct {
		ID      string    `json:"id"`
		Short   sarifText `json:"shortDescription"`
		Full    sarifText `json:"fullDescription"`
		Help    sarifText `json:"help"`
		Default struct {
			Level string `json:"level"`
		} `json:"defaultConfiguration"`
	}
	sarifText struct {
		Text     string `json:"text"`
		Markdown string `json:"markdown,omitempty"`
	}
	sarifResult struct {
		RuleID        string            `json:"ruleId"`
		RuleIndex     int               `json:"ruleIndex"`
		Level         string            `json:"level"`
		Message       sarifText         `json:"message"`
		Locations     [1]sarifLocation  `json:"locations"`
		Fingerprints  map[string]string `json:"partialFingerprints"`
		BaselineState string            `json:"baselineState,omitempty"`
	}
	sarifLocation struct {
		Physical struct {
			Artifact struct {
				URI string `json:"uri"`
			} `json:"artifactLocation"`
			Region sarifRegion `json:"region"`
		} `json:"physicalLocation"`
	}
	sarifRegion struct {
		Line   int `json:"startLine"`
		Column int `json:"startColumn,omitempty"`
	}
)

func renderSARIF(out *bufio.Writer, v View) error {
	run := sarifRun{ColumnKind: "unicodeCodePoints", Results: []sarifResult{}}
	// Known findings stay, or code scanning would close their alerts.
	alerts, total := mostUrgent(v.alerts(v.tally().listed, math.MaxInt))
	if total > len(alerts) {
		run.Invocations = []sarifInvocation{sarifOverflow(total)}
	}

	driver := sarifDriver{Name: "gym", Version: v.Version, Rules: []sarifRule{}}
	ruleIndexes := map[string]int{}
	for _, a := range alerts {
		id := a.cause.rule
		if _, listed := ruleIndexes[id]; !listed {
			ruleIndexes[id] = len(driver.Rules)
			driver.Rules = append(driver.Rules, newSARIFRule(ruleOf(a.cause.kind)))
		}
	}
	run.Tool.Driver = driver
	document, err := newDocument(out, sarifLog{Schema: sarifSchema, Version: "2.1.0", Runs: []sarifRun{run}})
	if err != nil {
		return err
	}
	fillList(document, "      ", "results", func(yield func(sarifResult) bool) {
		for _, a := range alerts {
			if !yield(v.sarifResult(a, ruleIndexes[a.cause.rule])) {
				return
			}
		}
	})
	return document.end()
}

// mostUrgent returns as many alerts as GitHub takes, and the number of all.
func mostUrgent(all iter.Seq[alert]) (alerts []alert, total int) {
	cutOff := func() {
		sortByUrgency(alerts)
		alerts = alerts[:maxSARIFResults]
	}
	for a := range all {
		total++
		alerts = append(alerts, a)
		if len(alerts) == 2*maxSARIFResults {
			cutOff()
		}
	}
	if total > maxSARIFResults {
		cutOff()
	}
	return alerts, total
}

// sortByUrgency puts first what must not be cut off: one alert of each cause,
// then the new before the known, and the grave before the mild.
func sortByUrgency(alerts []alert) {
	tier := func(a alert) int {
		switch {
		case a.rank == 0:
			return 0
		case !a.known:
			return 1
		}
		return 2
	}
	slices.SortStableFunc(alerts, func(a, b alert) int {
		return cmp.Or(tier(a)-tier(b), severityRank(a.cause.severity)-severityRank(b.cause.severity), a.rank-b.rank)
	})
}

// sarifOverflow tells the reader that results were cut off.
func sarifOverflow(total int) sarifInvocation {
	text := fmt.Sprintf("Only %d of %d results are listed, which is GitHub's limit. %s has them all.",
		maxSARIFResults, total, prepare.ReportFile)
	return sarifInvocation{
		Successful:    true,
		Notifications: []sarifNotification{{Level: "warning", Message: sarifText{Text: text}}},
	}
}

func newSARIFRule(rule *finding.Rule) sarifRule {
	// In SARIF's plain text, {0} is a placeholder.
	braces := strings.NewReplacer("{", "{{", "}", "}}")
	described := sarifRule{
		ID:    rule.ID,
		Short: sarifText{Text: braces.Replace(firstSentence(rule.Why))},
		Full:  sarifText{Text: braces.Replace(rule.Why)},
		Help:  sarifText{Text: braces.Replace(RuleText(rule)), Markdown: braces.Replace(ruleMarkdown(rule))},
	}
	described.Default.Level = alertLevel(rule.Severity, "note")
	return described
}

// sarifEscapes keeps a task's text from becoming a link or a placeholder.
var sarifEscapes = strings.NewReplacer("[", `\[`, "]", `\]`, "{", "{{", "}", "}}")

func (v View) sarifResult(a alert, ruleIndex int) sarifResult {
	f := v.at(a.ref)
	at := f.Place()
	fingerprint := sha256.Sum256([]byte(at.File + "\x00" + f.Rule + "\x00" + f.Message))
	result := sarifResult{
		RuleID:       f.Rule,
		RuleIndex:    ruleIndex,
		Level:        alertLevel(f.Severity, "note"),
		Message:      sarifText{Text: sarifEscapes.Replace(f.Message + v.sharedBy(a) + "; " + f.Fix + quoted(f.Detail))},
		Fingerprints: map[string]string{"gym/v1": fmt.Sprintf("%.16x", fingerprint)},
	}
	place := &result.Locations[0].Physical
	place.Artifact.URI = (&url.URL{Path: v.path(f.Finding)}).String()
	place.Region = sarifRegion{Line: max(at.Line, 1), Column: at.Column}
	switch {
	case f.Known:
		result.BaselineState = "unchanged"
	case v.Changes != nil:
		result.BaselineState = "new"
	}
	return result
}
