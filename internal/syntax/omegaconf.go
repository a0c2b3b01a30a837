package syntax

import (
	"strconv"
	"strings"

	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// ParseConfig reads file as OmegaConf does. That is PyYAML, but with no dates and with more forms of float.
func ParseConfig(file *source.File) (*YAML, *Error) {
	return parseYAML(file, converter{typeOf: resolveInConfig})
}

// exponentFloat matches such floats as 1e3, which PyYAML takes for text.
var exponentFloat = lazyregexp.New(`^[-+]?[0-9]+(_[0-9]+)*(\.[0-9_]*)?[eE][-+]?[0-9]+$`)

func resolveInConfig(raw string) (Kind, string, error) {
	if exponentFloat.MatchString(raw) {
		value, _ := strconv.ParseFloat(strings.ReplaceAll(raw, "_", ""), 64) // out of range gives infinity, as in Python
		return Float, FormatFloat(value), nil
	}
	kind, text, err := resolve(raw)
	if kind == Date {
		return String, raw, nil
	}
	return kind, text, err
}

// Nested spells a setting's dotted path as a config must have it: a.b gives "a: {b: value}".
func Nested(path, value string) string {
	return strings.ReplaceAll(path, ".", ": {") + ": " + value + strings.Repeat("}", strings.Count(path, "."))
}
