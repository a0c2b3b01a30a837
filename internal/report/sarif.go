package report

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"net/url"
	"strings"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/prepare"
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
		ColumnKind string        `json:"columnKind"`
		Results    []sarifResult `json:"results"`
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

func sarifLevel(severity prepare.Severity) string {
	return []string{"error", "warning", "warning", "note"}[gravity(severity)]
}

func renderSARIF(out *bufio.Writer, v View) error {
	run := sarifRun{ColumnKind: "unicodeCodePoints", Results: []sarifResult{}}
	driver, indexes := sarifDriver{"gym", v.Version, []sarifRule{}}, map[string]int{}
	// Known findings stay, or code scanning would close their alerts.
	for _, f := range v.distinct(func(f prepare.Finding) bool { return v.Verbose || f.Severity != prepare.SeverityNote }) {
		if _, listed := indexes[f.Rule]; !listed {
			indexes[f.Rule], driver.Rules = len(driver.Rules), append(driver.Rules, newSARIFRule(finding.Lookup(f.Rule)))
		}
		run.Results = append(run.Results, v.sarifResult(*f.Finding, indexes[f.Rule]))
	}
	run.Tool.Driver = driver
	return newEncoder(out, "").Encode(sarifLog{"https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json", "2.1.0", []sarifRun{run}})
}

func newSARIFRule(rule *finding.Rule) sarifRule {
	// In SARIF's plain text, {0} is a placeholder.
	braces := strings.NewReplacer("{", "{{", "}", "}}")
	described := sarifRule{
		ID: rule.ID, Short: sarifText{Text: braces.Replace(firstSentence(rule.Why))}, Full: sarifText{Text: braces.Replace(rule.Why)},
		Help: sarifText{braces.Replace(RuleText(rule)), braces.Replace(ruleMarkdown(rule))},
	}
	described.Default.Level = sarifLevel(prepare.Severity(rule.Severity))
	return described
}

func (v View) sarifResult(f prepare.Finding, ruleIndex int) sarifResult {
	// Brackets would let a task's text become a link.
	text := strings.NewReplacer("[", `\[`, "]", `\]`, "{", "{{", "}", "}}").Replace(f.Message + "; " + f.Fix)
	result := sarifResult{RuleID: f.Rule, RuleIndex: ruleIndex, Level: sarifLevel(f.Severity), Message: sarifText{Text: text}}
	place := &result.Locations[0].Physical
	place.Artifact.URI, place.Region = (&url.URL{Path: v.path(f.File)}).String(), sarifRegion{max(f.Line, 1), f.Column}
	result.Fingerprints = map[string]string{"gym/v1": fmt.Sprintf("%.16x", sha256.Sum256([]byte(f.File+"\x00"+f.Rule+"\x00"+f.Message)))}
	if v.Changes != nil {
		if result.BaselineState = "new"; f.Known {
			result.BaselineState = "unchanged"
		}
	}
	return result
}
