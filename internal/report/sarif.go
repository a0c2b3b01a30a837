package report

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/finding"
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

func sarifLevel(severity finding.Severity) string {
	switch severity {
	case finding.Error:
		return "error"
	case finding.Note:
		return "note"
	}
	return "warning"
}

func renderSARIF(out *bufio.Writer, v View) error {
	run := sarifRun{ColumnKind: "unicodeCodePoints", Results: []sarifResult{}}
	// Known findings stay, or code scanning would close their alerts.
	alerts := v.alerts(v.lists, math.MaxInt)
	if len(alerts) > maxSARIFResults {
		run.Invocations = []sarifInvocation{sarifOverflow(len(alerts))}
		sortByUrgency(alerts)
		alerts = alerts[:maxSARIFResults]
	}

	driver := sarifDriver{Name: "gym", Version: v.Version, Rules: []sarifRule{}}
	ruleIndexes := map[string]int{}
	for _, a := range alerts {
		if _, listed := ruleIndexes[a.Rule]; !listed {
			ruleIndexes[a.Rule] = len(driver.Rules)
			driver.Rules = append(driver.Rules, newSARIFRule(finding.Lookup(a.Rule)))
		}
	}
	run.Tool.Driver = driver
	frame := sarifLog{Schema: sarifSchema, Version: "2.1.0", Runs: []sarifRun{run}}
	return writeWithList(out, frame, "      ", "results", len(alerts), func(i int) any {
		return v.sarifResult(alerts[i], ruleIndexes[alerts[i].Rule])
	})
}

// sortByUrgency puts first what must not be cut off: one alert of each cause,
// then the new before the known, and the grave before the mild.
func sortByUrgency(alerts []alert) {
	tier := func(a alert) int {
		switch {
		case a.rank == 0:
			return 0
		case !a.Known:
			return 1
		}
		return 2
	}
	slices.SortStableFunc(alerts, func(a, b alert) int {
		return cmp.Or(tier(a)-tier(b), gravity(a.Severity)-gravity(b.Severity), a.rank-b.rank)
	})
}

// sarifOverflow tells the reader that results were cut off.
func sarifOverflow(total int) sarifInvocation {
	text := fmt.Sprintf("Only %d of %d results are listed, which is GitHub's limit. %s has them all.",
		maxSARIFResults, total, JSONFile)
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
	described.Default.Level = sarifLevel(finding.Severity(rule.Severity))
	return described
}

// sarifEscapes keeps a task's text from becoming a link or a placeholder.
var sarifEscapes = strings.NewReplacer("[", `\[`, "]", `\]`, "{", "{{", "}", "}}")

func (v View) sarifResult(a alert, ruleIndex int) sarifResult {
	fingerprint := sha256.Sum256([]byte(a.File + "\x00" + a.Rule + "\x00" + a.Message))
	result := sarifResult{
		RuleID:       a.Rule,
		RuleIndex:    ruleIndex,
		Level:        sarifLevel(a.Severity),
		Message:      sarifText{Text: sarifEscapes.Replace(a.message() + "; " + a.Fix + quoted(a.Detail))},
		Fingerprints: map[string]string{"gym/v1": fmt.Sprintf("%.16x", fingerprint)},
	}
	place := &result.Locations[0].Physical
	place.Artifact.URI = (&url.URL{Path: v.path(a.File)}).String()
	place.Region = sarifRegion{Line: max(a.Line, 1), Column: a.Column}
	switch {
	case a.Known:
		result.BaselineState = "unchanged"
	case v.Changes != nil:
		result.BaselineState = "new"
	}
	return result
}
