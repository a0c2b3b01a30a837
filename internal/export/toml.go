package export

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// keySet holds paths into a TOML document. An element of an array is named by its index.
type keySet map[string]bool

func keyOf(path []string) string { return strings.Join(path, "\x00") }

func (s keySet) add(path ...string) { s[keyOf(path)] = true }

// covering returns the member that equals path or is a prefix of it, and whether there is one.
func (s keySet) covering(path []string) (string, bool) {
	for i := range path {
		if key := keyOf(path[:i+1]); s[key] {
			return key, true
		}
	}
	return "", false
}

// withoutKeys removes values from a document. It takes out their lines and the comments directly above
// them, and keeps all other bytes. Only if one is part of an inline table is the document written anew.
func withoutKeys(document []byte, unwanted keySet) ([]byte, error) {
	if len(unwanted) == 0 {
		return document, nil
	}
	statements, err := statementsOf(document)
	if err != nil {
		return nil, err
	}
	var kept [][]byte
	removed := keySet{}
	end, dropping := len(document), false
	for _, each := range slices.Backward(statements) {
		text := document[each.start:end]
		end = each.start
		if each.path == nil {
			dropping = dropping && bytes.Count(text, []byte("\n")) == 1
		} else {
			var key string
			if key, dropping = unwanted.covering(each.path); dropping {
				removed[key] = true
			}
		}
		if !dropping {
			kept = append(kept, text)
		}
	}
	if len(removed) == len(unwanted) {
		kept = append(kept, document[:end])
		slices.Reverse(kept)
		return bytes.Join(kept, nil), nil
	}
	var tree map[string]any
	if err := toml.Unmarshal(document, &tree); err != nil {
		return nil, err
	}
	return toml.Marshal(pruned(tree, nil, unwanted))
}

// statement is a header, an assignment, or a comment on a line of its own, which has no path.
type statement struct {
	// start is the offset of its first line.
	start int
	path  []string
}

func statementsOf(document []byte) (all []statement, err error) {
	parser := unstable.Parser{KeepComments: true}
	parser.Reset(document)
	var table []string
	// lengths counts the elements so far of each array of tables.
	lengths := map[string]int{}
	for parser.NextExpression() {
		expression := parser.Expression()
		var path []string
		offset := expression.Raw.Offset
		if expression.Kind == unstable.KeyValue {
			path = slices.Clone(table)
		}
		if expression.Kind != unstable.Comment {
			for keys := expression.Key(); keys.Next(); {
				offset, path = keys.Node().Raw.Offset, append(path, string(keys.Node().Data))
				if expression.Kind == unstable.ArrayTable && keys.IsLast() {
					lengths[keyOf(path)]++
				}
				if length := lengths[keyOf(path)]; length > 0 {
					path = append(path, strconv.Itoa(length-1))
				}
			}
		}
		if expression.Kind == unstable.Table || expression.Kind == unstable.ArrayTable {
			table = path
		}
		all = append(all, statement{bytes.LastIndexByte(document[:offset], '\n') + 1, path})
	}
	return all, parser.Error()
}

func pruned(value any, path []string, unwanted keySet) any {
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			below := append(slices.Clip(path), key)
			if value[key] = pruned(child, below, unwanted); unwanted[keyOf(below)] {
				delete(value, key)
			}
		}
	case []any:
		kept := []any{}
		for i, child := range value {
			if !unwanted[keyOf(append(slices.Clip(path), strconv.Itoa(i)))] {
				kept = append(kept, child)
			}
		}
		return kept
	}
	return value
}
