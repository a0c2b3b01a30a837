package syntax

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/gym-prepare/gym/internal/lazyregexp"
)

// The implicit types of YAML 1.1, which PyYAML follows and Go's libraries do not.
var (
	yamlInt    = lazyregexp.New(`^[-+]?(0b[01_]+|0[0-7_]+|0|[1-9][0-9_]*|0x[0-9a-fA-F_]+)$`)
	yamlFloat  = lazyregexp.New(`^([-+]?[0-9][0-9_]*\.[0-9_]*|\.[0-9][0-9_]*)([eE][-+][0-9]+)?$`)
	yamlBase60 = lazyregexp.New(`^[-+]?([1-9][0-9_]*(:[0-5]?[0-9])+|[0-9][0-9_]*(:[0-5]?[0-9])+\.[0-9_]*)$`)
	yamlDate   = lazyregexp.New(`^[0-9]{4}-[0-9]{2}-[0-9]{2}$`)
	yamlTime   = lazyregexp.New(`^([0-9]{4}-[0-9]{1,2}-[0-9]{1,2})(?:[Tt]| +)([0-9]{1,2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?)\.?(?: *(Z|([-+][0-9]{1,2})(?::([0-9]{2}))?))?$`)
)

// maxDigits is where Python refuses to convert an integer.
const maxDigits = 4300

// resolve types a plain scalar as PyYAML does, and returns Python's text for it.
func resolve(raw string) (Kind, string, error) {
	switch raw {
	case "", "~", "null", "Null", "NULL":
		return Null, "", nil
	case "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON":
		return Bool, "true", nil
	case "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF":
		return Bool, "false", nil
	case ".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF":
		return Float, "inf", nil
	case "-.inf", "-.Inf", "-.INF":
		return Float, "-inf", nil
	case ".nan", ".NaN", ".NAN":
		return Float, "nan", nil
	case "=", "<<":
		return Unknown, "", fmt.Errorf("an unquoted %s is not a value in YAML 1.1", raw)
	}
	if !mayBeNumeric(raw) {
		return String, raw, nil
	}
	return resolveNumeric(raw)
}

// mayBeNumeric reports whether a scalar starts and ends as a number, a date or a time can. Sizes and durations, such as 2g and 30s, do not.
func mayBeNumeric(raw string) bool {
	startsRight := strings.IndexByte("0123456789+-.", raw[0]) >= 0
	endsRight := strings.IndexByte("0123456789abcdefABCDEF._Z", raw[len(raw)-1]) >= 0
	return startsRight && endsRight
}

func resolveNumeric(raw string) (Kind, string, error) {
	digits := strings.ReplaceAll(raw, "_", "")
	switch {
	case yamlInt.MatchString(raw):
		if len(digits) <= maxDigits {
			if value, ok := new(big.Int).SetString(digits, 0); ok {
				return Int, value.String(), nil
			}
		}
		return Unknown, "", errors.New("an unquoted value looks like an integer but is not a valid one")
	case yamlFloat.MatchString(raw):
		value, _ := strconv.ParseFloat(digits, 64) // out of range gives infinity, as in Python
		return Float, FormatFloat(value), nil
	case yamlBase60.MatchString(raw):
		kind, text := base60(digits)
		return kind, text, nil
	case yamlDate.MatchString(raw):
		_, err := time.Parse(time.DateOnly, raw)
		return Date, raw, badDate(raw, err)
	}
	if match := yamlTime.FindStringSubmatch(raw); match != nil {
		text, err := pythonTime(match)
		return Date, text, badDate(raw, err)
	}
	return String, raw, nil
}

func badDate(raw string, err error) error {
	if err != nil || strings.HasPrefix(raw, "0000") { // Python has no year 0
		return errors.New("an unquoted value looks like a date but is not a valid one")
	}
	return nil
}

func base60(digits string) (Kind, string) {
	value := 0.0
	for part := range strings.SplitSeq(strings.TrimLeft(digits, "+-"), ":") {
		place, _ := strconv.ParseFloat(part, 64) // the pattern admits only digits
		value = value*60 + place
	}
	if digits[0] == '-' {
		value = -value
	}
	if strings.Contains(digits, ".") {
		return Float, FormatFloat(value)
	}
	return Int, strconv.FormatFloat(value, 'f', 0, 64)
}

func pythonTime(match []string) (string, error) {
	moment, err := time.Parse("2006-1-2 15:04:05", match[1]+" "+match[2])
	text := moment.Format(time.DateTime)
	if micro := moment.Nanosecond() / 1000; micro > 0 {
		text += fmt.Sprintf(".%06d", micro)
	}
	switch {
	case match[3] == "Z":
		text += "+00:00"
	case match[3] != "":
		text += fmt.Sprintf("%s%02s:%02s", match[4][:1], match[4][1:], match[5])
	}
	return text, err
}

// IsBase60 reports whether n is an unquoted value such as 22:22, which YAML 1.1 reads as a number.
func (n *Node) IsBase60() bool {
	return n.Is(Int, Float) && n.Style == Plain && strings.Contains(n.Raw, ":")
}

var decimal = lazyregexp.New(`^[-+]?([0-9]+(_[0-9]+)*\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$`)

// ParseNumber is Python's float() for finite numbers.
func ParseNumber(text string) (float64, bool) {
	text = strings.TrimSpace(text)
	if !IsDigits(text) && !decimal.MatchString(text) {
		return 0, false
	}
	value, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	return value, err == nil && !math.IsInf(value, 0)
}

// IsDigits reports whether text is one or more decimal digits.
func IsDigits(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool { return r < '0' || r > '9' })
}
