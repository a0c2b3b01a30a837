package compose

import (
	"strings"

	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// envEntry is a KEY=value of an env file.
type envEntry struct {
	key, value string
	// template is the text to interpolate if the file is .env. It is empty for a value that is taken literally.
	template string
	pos      source.Pos
}

// maxEnvFindings keeps a file of another format from giving a finding for each line.
const maxEnvFindings = 5

// parseEnv reads an env file by Gym's grammar. No finding shows a line.
func parseEnv(file *source.File, findings *finding.List) []envEntry {
	var entries []envEntry
	text, faults := strings.TrimLeft(file.Text, source.BOM), 0
	for line := 1; text != "" && faults < maxEnvFindings; line++ {
		first, after, _ := strings.Cut(text, "\n")
		statement := syntax.TrimSpace(first)
		if statement == "" || statement[0] == '#' {
			text = after
			continue
		}
		entry := envEntry{pos: source.Pos{File: file, Line: line, Column: 1}}
		key, value, assigns := strings.Cut(first, "=")
		entry.key = syntax.TrimSpace(strings.TrimPrefix(syntax.TrimSpace(key), "export "))
		switch trimmed := strings.TrimLeftFunc(value, syntax.IsSpace); {
		case !assigns || entry.key == "" || nameAt(entry.key) != entry.key:
			faults++
			findings.Add(finding.EnvFileSyntax, entry.pos, "a line of the env file is not KEY=value").
				Fix("write KEY=value, with a key of letters, digits and underscores, or start the line with #")
			text = after
			continue
		case strings.HasPrefix(trimmed, `"`), strings.HasPrefix(trimmed, "'"):
			quoted := text[len(first)-len(trimmed):]
			length := entry.readQuoted(quoted)
			if length < 0 {
				findings.Add(finding.EnvFileSyntax, entry.pos, "a quote in the env file is never closed").Fix("close the quote")
				return entries
			}
			line += strings.Count(quoted[:length], "\n")
			_, after, _ = strings.Cut(quoted[length:], "\n")
		default:
			entry.value = withoutComment(value)
			entry.template = entry.value
		}
		entries, text = append(entries, entry), after
	}
	return entries
}

// withoutComment returns an unquoted value, which ends before a # that follows a blank.
func withoutComment(value string) string {
	value = syntax.TrimSpace(value)
	afterBlank := false
	for i, r := range value {
		if r == '#' && afterBlank {
			return syntax.TrimSpace(value[:i])
		}
		afterBlank = syntax.IsSpace(r)
	}
	return value
}

// readQuoted decodes the value whose quote starts text, and returns its length, or -1 if it never ends.
func (e *envEntry) readQuoted(text string) int {
	quote, escapes, decoded := text[0], `'`, `'`
	if quote == '"' {
		escapes, decoded = `nrt\"$`, "\n\r\t\\\"$"
	}
	var value, template strings.Builder
	for i := 1; i < len(text); i++ {
		c := text[i]
		if c == quote {
			e.value = value.String()
			if quote == '"' {
				e.template = template.String()
			}
			return i + 1
		}
		if c == '\\' && i+1 < len(text) && strings.IndexByte(escapes, text[i+1]) >= 0 {
			i++
			c = decoded[strings.IndexByte(escapes, text[i])]
			if c == '$' {
				template.WriteByte('$')
			}
		}
		value.WriteByte(c)
		template.WriteByte(c)
	}
	return -1
}
