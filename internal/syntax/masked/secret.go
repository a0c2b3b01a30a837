package masked

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/lazyregexp"
)

var (
	secretName = lazyregexp.New(`(?i)key|token|secret|passw|credential|bearer|(^|[^a-z])auth(orization)?($|[^a-z])`)
	loginInURL = lazyregexp.New(`://([^/@\s]+)@`)
)

// LooksSecret reports whether the name of a variable, a setting or a flag suggests a credential.
func LooksSecret(name string) bool { return secretName.MatchString(name) }

// Login returns the user and password of the first URL in a text that has them, or "".
func Login(text string) string {
	if match := loginInURL.FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}

// minRedacted spares values such as "1", which would garble a log and hide nothing.
const minRedacted = 4

// Redactor finds hidden values in what another program has printed, and puts ${NAME} in their place.
// It is safe for concurrent use. The zero value hides nothing.
type Redactor struct {
	// forms holds the longest first, since one may begin with another.
	forms  []form
	starts [256]bool
}

// form is one way in which a hidden value may be printed.
type form struct{ name, text string }

// NewRedactor returns a redactor for the hidden parts of the texts.
func NewRedactor(texts ...Text) *Redactor {
	r := &Redactor{}
	for _, text := range texts {
		for name, value := range text.HiddenParts {
			r.add(name, value)
			r.add(name, Login(value))
			r.add(name, inJSON(value))
			// A program may print a value of several lines indented, or in part.
			for line := range strings.Lines(value) {
				r.add(name, strings.TrimSpace(line))
			}
		}
	}
	slices.SortFunc(r.forms, func(a, b form) int {
		return cmp.Or(len(b.text)-len(a.text), cmp.Compare(a.text, b.text), cmp.Compare(a.name, b.name))
	})
	r.forms = slices.Compact(r.forms)
	return r
}

func (r *Redactor) add(name, text string) {
	if len(text) >= minRedacted {
		r.forms = append(r.forms, form{name, text})
		r.starts[text[0]] = true
	}
}

// inJSON returns a value as it stands between the quotes of a JSON string.
func inJSON(value string) string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // text always encodes
	return strings.TrimSuffix(quoted.String()[1:], "\"\n")
}

// Redact returns text with each hidden value replaced.
func (r *Redactor) Redact(text string) string {
	var redacted strings.Builder
	for text != "" {
		mask, size := r.Match(text)
		if size == 0 {
			mask, size = text[:1], 1
		}
		redacted.WriteString(mask)
		text = text[size:]
	}
	return redacted.String()
}

// Match returns the mask and the length of the hidden value with which text begins. The length is 0 if there is none.
func (r *Redactor) Match(text string) (mask string, size int) {
	if text == "" || !r.starts[text[0]] {
		return "", 0
	}
	for _, f := range r.forms {
		if strings.HasPrefix(text, f.text) {
			return "${" + f.name + "}", len(f.text)
		}
	}
	return "", 0
}

// MayStart reports whether a hidden value begins with that byte.
func (r *Redactor) MayStart(b byte) bool { return r.starts[b] }

// Longest returns how far a reader of a stream must look ahead for Match to see any hidden value whole.
func (r *Redactor) Longest() int {
	if len(r.forms) == 0 {
		return 0
	}
	return len(r.forms[0].text)
}
