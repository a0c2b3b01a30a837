package compose

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"
	"sync"

	"github.com/compose-spec/compose-go/v2/schema"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/syntax"
)

// Schema asks compose-go's schema about one field at a time. Many tasks come from one
// template, so it caches its verdict by the field's shape (see appendShape). It is safe for concurrent use.
//
// It does not call schema.Validate, which names one fault, and not the same one each time.
type Schema struct {
	mutex    sync.RWMutex
	verdicts map[string][]violation
}

// Bounds on what Schema remembers.
const maxVerdicts, maxShape = 4096, 2048

// violations returns what the schema says against value as a field of an entry of section, such as services.
func (s *Schema) violations(section, field string, value *syntax.Node) []violation {
	if value.Is(syntax.Map) && (field == "environment" || field == "labels") {
		value = withoutPlainEntries(value)
	}
	shape := append(make([]byte, 0, 256), `{"`+section+`":{"s":{`...)
	shape = append(appendJSONString(shape, field), ':')
	shape = append(appendShape(shape, field, value, limitsText(field), 0), "}}}"...)
	s.mutex.RLock()
	verdict, known := s.verdicts[string(shape)]
	s.mutex.RUnlock()
	if known {
		return verdict
	}
	var document any
	// Unmarshal's argument escapes to the heap. Giving it a copy keeps shape on the stack, so a cache hit allocates nothing for it.
	if json.Unmarshal(bytes.Clone(shape), &document) == nil {
		verdict = violationsOf(compiledSchema().Validate(document))
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.verdicts == nil {
		s.verdicts = map[string][]violation{}
	}
	if len(s.verdicts) < maxVerdicts && len(shape) < maxShape {
		s.verdicts[string(shape)] = verdict
	}
	return verdict
}

var compiledSchema = sync.OnceValue(compileSchema)

func compileSchema() *jsonschema.Schema {
	// The library validates a schema against the metaschema, which doubles the time, unless its URL is at json-schema.org.
	// The URL is only a name: nothing is fetched.
	const name = "https://json-schema.org/compose-spec.json"
	compiler := jsonschema.NewCompiler()
	// The text is embedded in compose-go, and MustCompile fails if it was not added.
	parsed, _ := jsonschema.UnmarshalJSON(strings.NewReader(schema.Schema))
	_ = compiler.AddResource(name, parsed)
	return compiler.MustCompile(name)
}

// limitsText reports whether the schema takes only certain texts under a key.
// Any other text is left out of the cache's key, so that more fields share one verdict.
func limitsText(key string) bool {
	switch key {
	case "action", "cgroup", "concurrency", "condition", "container_name", "gpus", "missed_fires", "order",
		"pull_policy", "recursive", "selinux", "type":
		return true
	}
	return false
}

// mayRepeat reports whether Docker Compose lets a list under a key hold the same text twice.
func mayRepeat(key string) bool {
	switch key {
	case "command", "entrypoint", "environment", "labels", "args", "test", "env_file", "volumes", "expose", "ports":
		return true
	}
	return false
}

// withoutPlainEntries leaves out the variables or labels of a mapping that the schema is sure to take.
func withoutPlainEntries(n *syntax.Node) *syntax.Node {
	rest := &syntax.Node{Kind: syntax.Map}
	for _, pair := range n.Pairs {
		if pair.Key == "" || pair.Value.Is(syntax.Map) || pair.Value.Is(syntax.List) {
			rest.Pairs = append(rest.Pairs, pair)
		}
	}
	return rest
}

// appendShape writes the value of a key as JSON, typed as Docker Compose's YAML 1.2 parser types it.
// Text that the schema does not look at is replaced by its index in the list, so that distinct entries stay distinct.
func appendShape(out []byte, key string, n *syntax.Node, textMatters bool, place int) []byte {
	_, finite := n.Number()
	switch {
	case n.IsNull():
		return append(out, "null"...)
	case n.Kind == syntax.List:
		out = append(out, '[')
		for i, item := range n.Items {
			if i > 0 {
				out = append(out, ',')
			}
			out = appendShape(out, key, item, !mayRepeat(key), i)
		}
		return append(out, ']')
	case n.Kind == syntax.Map:
		out = append(out, '{')
		for i, pair := range n.Pairs {
			if i > 0 {
				out = append(out, ',')
			}
			out = append(appendJSONString(out, pair.Key), ':')
			out = appendShape(out, pair.Key, pair.Value, textMatters || limitsText(pair.Key), place)
		}
		return append(out, '}')
	case finite, n.Kind == syntax.Bool && !isWordBoolean(n):
		return append(out, n.Text.Value...)
	case !textMatters:
		return append(strconv.AppendInt(append(out, '"'), int64(place), 10), '"')
	case n.Kind == syntax.Bool:
		return appendJSONString(out, n.Raw)
	}
	return appendJSONString(out, n.Text.Value)
}

func appendJSONString(out []byte, text string) []byte {
	if strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r == '"' || r == '\\' }) {
		return append(out, syntax.Quote(text)...)
	}
	return append(append(append(out, '"'), text...), '"')
}

// isWordBoolean reports whether n is an unquoted yes, no, on or off, which YAML 1.2 keeps as text.
func isWordBoolean(n *syntax.Node) bool {
	return n.Is(syntax.Bool) && n.Raw != "" && !strings.EqualFold(n.Raw, n.Text.Value)
}

var newerNumber = lazyregexp.New(`^[-+]?(0o[0-7]+|0[0-9]+|[0-9]+\.?[0-9]*[eE][-+]?[0-9]+)$`)

// isNewerNumber reports whether n is unquoted text such as 1e3, which YAML 1.2 reads as a number.
func isNewerNumber(n *syntax.Node) bool {
	return n.Is(syntax.String) && n.Style == syntax.Plain && n.Raw != "" && n.Raw[0] <= '9' && n.Raw[0] >= '+' && newerNumber.MatchString(n.Raw)
}
