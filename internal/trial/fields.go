package trial

import (
	"fmt"
	"io"
	"reflect"

	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/syntax/masked"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// visitFields calls visit with every value in a part of an episode, and with
// the length of every list, but not with places in files. It uses reflection so
// that a field which is added to the episode cannot be forgotten, either among
// the secrets to mask or among the things that shape a trial.
func visitFields(v reflect.Value, visit func(value any)) {
	switch {
	case v.Type() == reflect.TypeFor[source.Pos]():
	case v.Type() == reflect.TypeFor[masked.Text]():
		visit(v.Interface())
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			visitFields(v.Field(i), visit)
		}
	case v.Kind() == reflect.Slice:
		visit(v.Len())
		for i := range v.Len() {
			visitFields(v.Index(i), visit)
		}
	case v.Kind() == reflect.Pointer:
		visit(v.IsNil())
		if !v.IsNil() {
			visitFields(v.Elem(), visit)
		}
	default:
		visit(v.Interface())
	}
}

// newCleaner returns a cleaner for all the texts of an episode that draw on our environment.
func newCleaner(ep *episode.Episode) cleaner {
	var texts []masked.Text
	visitFields(reflect.ValueOf(ep), func(value any) {
		if text, ok := value.(masked.Text); ok && text.HasHidden() {
			texts = append(texts, text)
		}
	})
	return cleaner{masked.NewRedactor(texts...)}
}

// fingerprint writes all the values in parts to a hash, hidden ones included.
func fingerprint(hash io.Writer, parts ...any) {
	for _, part := range parts {
		visitFields(reflect.ValueOf(part), func(value any) {
			if text, ok := value.(masked.Text); ok {
				value = text.Value
			}
			fmt.Fprintf(hash, "%#v\n", value)
		})
	}
}
