package prepare

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// jsonStream reads a JSON document that is too large for memory, one part at a time.
type jsonStream struct{ *json.Decoder }

func newJSONStream(from io.Reader) jsonStream {
	return jsonStream{json.NewDecoder(transform.NewReader(from, unicode.BOMOverride(encoding.UTF8Validator)))}
}

// into returns a reader of one value.
func (s jsonStream) into(target any) func() error {
	return func() error { return s.Decode(target) }
}

// object reads each member of an object with the function for its key. It passes over the keys that a later release adds.
func (s jsonStream) object(members map[string]func() error) error {
	return s.between('{', func() error {
		token, err := s.Token()
		if err != nil {
			return err
		}
		key, _ := token.(string) // the decoder allows no other key
		read, known := members[key]
		if !known {
			return s.Decode(new(json.RawMessage))
		}
		err = read()
		if mistyped, is := errors.AsType[*json.UnmarshalTypeError](err); is {
			mistyped.Field = strings.TrimSuffix(key+"."+mistyped.Field, ".")
		}
		return err
	})
}

func (s jsonStream) list(item func() error) error { return s.between('[', item) }

// between reads the items between an opening bracket and its closing one.
func (s jsonStream) between(opening json.Delim, item func() error) error {
	token, err := s.Token()
	if err != nil {
		return err
	}
	if token != opening {
		return fmt.Errorf("%s is missing before byte %d", opening, s.InputOffset())
	}
	for s.More() {
		if err := item(); err != nil {
			return err
		}
	}
	_, err = s.Token()
	return err
}
