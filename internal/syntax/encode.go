package syntax

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/gym-prepare/gym/internal/lazyregexp"
)

var (
	plainWord = lazyregexp.New(`^[A-Za-z_/][A-Za-z0-9_./-]*$`)
	// bareExponent matches a JSON number that YAML 1.1 would take for text.
	bareExponent = lazyregexp.New(`^(-?[0-9]+)(e[-+][0-9]+)$`)
	// unprintable matches what JSON leaves bare but YAML or a terminal would act on.
	unprintable = lazyregexp.New(`[\x7f-\x{9f}\x{202a}-\x{202e}\x{2066}-\x{2069}\x{feff}\x{fffe}\x{ffff}]`)
)

// JSON encodes n with its keys in order. Unless reveal is set, a value with
// hidden parts is written as its masked text, whatever its type.
func (n *Node) JSON(reveal bool) json.RawMessage {
	var out bytes.Buffer
	n.writeJSON(&out, reveal)
	return out.Bytes()
}

func (n *Node) writeJSON(out *bytes.Buffer, reveal bool) {
	_, finite := n.Number()
	switch {
	case n.IsNull():
		out.WriteString("null")
	case n.Kind == List:
		out.WriteByte('[')
		for i, item := range n.Items {
			if i > 0 {
				out.WriteByte(',')
			}
			item.writeJSON(out, reveal)
		}
		out.WriteByte(']')
	case n.Kind == Map:
		out.WriteByte('{')
		for i, pair := range n.Pairs {
			if i > 0 {
				out.WriteByte(',')
			}
			if !reveal {
				pair.Key = pair.Name()
			}
			out.WriteString(Quote(pair.Key) + ":")
			pair.Value.writeJSON(out, reveal)
		}
		out.WriteByte('}')
	case !reveal && n.Text.HasHidden():
		out.WriteString(Quote(n.Text.String()))
	case finite, n.Kind == Bool:
		out.WriteString(n.Text.Value)
	default:
		out.WriteString(Quote(n.Text.Value))
	}
}

// Quote returns text in double quotes, valid as both JSON and YAML.
func Quote(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		return `"` + text + `"`
	}
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always encodes
	quoted := strings.TrimSuffix(out.String(), "\n")
	return unprintable.Compiled().ReplaceAllStringFunc(quoted, func(r string) string { return fmt.Sprintf(`\u%04x`, []rune(r)[0]) })
}

// Scalar returns text as a YAML scalar that every YAML version reads as that text.
func Scalar(text string) string {
	if plainWord.MatchString(text) && readsAsText(text) {
		return text
	}
	return Quote(text)
}

func readsAsText(plain string) bool {
	kind, _, _ := resolve(plain)
	return kind == String
}

// JSONToYAML rewrites a JSON document as block YAML, keys in order.
func JSONToYAML(document []byte) ([]byte, error) {
	var top yaml.Node
	if err := yaml.Unmarshal(document, &top); err != nil {
		return nil, err
	}
	var restyle func(n *yaml.Node)
	restyle = func(n *yaml.Node) {
		// The encoder would leave "no" and "22:22" bare, which YAML 1.1 misreads.
		// It would also start block text with a tab, which it cannot read back.
		switch {
		case n.Kind == yaml.ScalarNode && n.Style == 0:
			n.Value = bareExponent.ReplaceAllString(n.Value, "${1}.0${2}")
		case n.Kind != yaml.ScalarNode || readsAsText(n.Value) && !unprintable.MatchString(n.Value) && !strings.ContainsAny(n.Value, "\t\u2028\u2029"):
			n.Style = 0
		}
		for _, child := range n.Content {
			restyle(child)
		}
	}
	restyle(&top)
	return yaml.Dump(&top, yaml.WithIndent(2), yaml.WithCompactSeqIndent(false), yaml.WithLineWidth(-1), yaml.WithQuotePreference(yaml.QuoteDouble))
}
