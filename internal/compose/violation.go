package compose

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
)

// violation is one fault that the schema finds in a field. It quotes no value.
type violation struct {
	// path leads to it from the service, network or volume.
	path []string
	what string
	// wantedTypes is set if the value has the wrong type, and keys if those are missing or not allowed.
	wantedTypes []string
	keys        []string
}

// maxViolations bounds the faults that are reported for one field.
const maxViolations = 20

// violationsOf lists the faults in the schema's tree of errors, in an order that does not vary.
func violationsOf(err error) []violation {
	top, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return nil
	}
	all := collect(top, nil)
	slices.SortFunc(all, func(a, b violation) int { return cmp.Or(slices.Compare(a.path, b.path), cmp.Compare(a.what, b.what)) })
	return slices.Clone(all[:min(len(all), maxViolations)])
}

func collect(err *jsonschema.ValidationError, all []violation) []violation {
	path := err.InstanceLocation[min(2, len(err.InstanceLocation)):]
	switch fault := err.ErrorKind.(type) {
	case *kind.UniqueItems: // Docker Compose drops a list's repeats before it asks the schema
		return all
	case *kind.FalseSchema: // follows any other fault of a service's field; Gym refuses unknown fields itself
		return all
	case *kind.Type:
		return append(all, wrongType(path, fault.Want))
	case *kind.Required:
		return append(all, violation{path: path, what: "lacks '" + strings.Join(fault.Missing, "', '") + "'", keys: fault.Missing})
	case *kind.AdditionalProperties:
		key := slices.Min(fault.Properties)
		return append(all, violation{path: path, what: "may not have '" + key + "'", keys: []string{key}})
	case *kind.OneOf, *kind.AnyOf:
		// Of the alternatives, the author meant the one whose type matches the value's.
		var wanted []string
		for _, cause := range err.Causes {
			types := typesWanted(cause, len(err.InstanceLocation))
			if types == nil {
				return collect(cause, all)
			}
			wanted = append(wanted, types...)
		}
		if wanted != nil {
			return append(all, wrongType(path, wanted))
		}
	}
	if len(err.Causes) == 0 {
		return append(all, violation{path: path, what: "has a value that it does not allow"})
	}
	for _, cause := range err.Causes {
		all = collect(cause, all)
	}
	return all
}

// typesWanted returns the types that the schema allows, if err says only that the value at depth has the wrong type.
func typesWanted(err *jsonschema.ValidationError, depth int) (wanted []string) {
	if fault, ok := err.ErrorKind.(*kind.Type); ok && len(err.InstanceLocation) == depth {
		return fault.Want
	}
	for _, cause := range err.Causes {
		types := typesWanted(cause, depth)
		if types == nil {
			return nil
		}
		wanted = append(wanted, types...)
	}
	return wanted
}

func wrongType(path, wanted []string) violation {
	wanted = slices.Compact(slices.Sorted(slices.Values(wanted)))
	spelt := map[string]string{"array": "a list", "object": "a mapping", "integer": "an integer", "null": "null"}
	var names []string
	for _, name := range wanted {
		names = append(names, cmp.Or(spelt[name], "a "+name))
	}
	return violation{path: path, what: "must be " + strings.Join(names, " or "), wantedTypes: wanted}
}
