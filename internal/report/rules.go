package report

import (
	"fmt"
	"path"
	"strings"

	"github.com/gym-prepare/gym/internal/finding"
)

// This file renders the catalogue, for `gym rules`, docs/rules.md and SARIF's help.

func firstSentence(text string) string {
	sentence, _, _ := strings.Cut(text, ". ")
	return strings.TrimSuffix(sentence, ".") + "."
}

func ruleFacts(rule *finding.Rule) string {
	facts := fmt.Sprintf("%s; the %s must change", rule.Severity, rule.Owner)
	if rule.Stage == finding.AtSeed {
		facts += "; Gym finds it only when an episode starts"
	}
	return facts
}

// RuleList returns every rule, each with the first sentence of its reason on the line below.
func RuleList() string {
	idWidth := 0
	for _, rule := range finding.Rules() {
		idWidth = max(idWidth, len(rule.ID))
	}
	var out strings.Builder
	for _, family := range finding.Catalogue() {
		fmt.Fprintf(&out, "%s\n", family.Title)
		for _, rule := range family.Rules {
			fmt.Fprintf(&out, "  %-*s %-9s %s\n", idWidth, rule.ID, rule.Severity, rule.Owner)
			fmt.Fprintf(&out, "      %s\n", firstSentence(rule.Why))
		}
		out.WriteString("\n")
	}
	return out.String() + "`gym rules ID` shows one rule with a bad and a good example.\n"
}

// RuleText explains a rule for a terminal.
func RuleText(rule *finding.Rule) string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s (%s)\n\n%s\n", rule.ID, ruleFacts(rule), rule.Why)
	if rule.Repair != "" {
		fmt.Fprintf(&out, "`gym dataset fix` %s.\n", rule.Repair)
	}
	for _, example := range examples(rule) {
		fmt.Fprintf(&out, "\n%s:\n", example.title)
		for _, part := range example.parts {
			for line := range strings.Lines(partText(part)) {
				out.WriteString("  " + line)
			}
		}
	}
	return out.String()
}

type titledExample struct {
	title string
	parts finding.Example
}

func examples(rule *finding.Rule) []titledExample {
	return []titledExample{{"Bad", rule.Bad}, {"Good", rule.Good}}
}

func partText(part finding.Part) string {
	switch part.Name {
	case finding.PartGiven:
		return part.Text + "\n"
	case finding.PartCommand:
		return "$ " + part.Text + "\n"
	}
	return "# " + part.Name + "\n" + part.Text
}

func ruleMarkdown(rule *finding.Rule) string {
	prose := strings.NewReplacer("<", "&lt;", "*", `\*`, "$", `\$`)
	var out strings.Builder
	fmt.Fprintf(&out, "*%s*\n\n%s\n", ruleFacts(rule), prose.Replace(rule.Why))
	if rule.Repair != "" {
		fmt.Fprintf(&out, "`gym dataset fix` %s.\n", rule.Repair)
	}
	for _, example := range examples(rule) {
		fmt.Fprintf(&out, "\n%s:\n", example.title)
		for _, part := range example.parts {
			language := map[string]string{".yaml": "yaml", ".toml": "toml"}[path.Ext(part.Name)]
			if part.Name == finding.PartGiven {
				out.WriteString("\n" + partText(part))
			} else {
				out.WriteString("\n" + codeBlock(language, partText(part)))
			}
		}
	}
	return out.String()
}
