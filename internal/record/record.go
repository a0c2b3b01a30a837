// Package record reads and updates the JSON files that we share with Gym,
// under Gym's lock and in Gym's bytes. An update never loses an entry, be it
// another process's or one that we do not understand.
package record

import (
	"context"
	"encoding/json"
	"fmt"
)

// Object is a JSON object whose values stay as they were written.
type Object map[string]json.RawMessage

// Set stores value under key.
func (o Object) Set(key string, value any) (err error) {
	o[key], err = json.Marshal(value)
	return err
}

// Child returns the object under key, or an empty one if something else is there.
func (o Object) Child(key string) Object {
	var child Object
	if json.Unmarshal(o[key], &child) != nil || child == nil {
		return Object{}
	}
	return child
}

// ChangeChild stores under key what change makes of Child(key).
func (o Object) ChangeChild(key string, change func(child Object) error) error {
	child := o.Child(key)
	if err := change(child); err != nil {
		return err
	}
	return o.Set(key, child)
}

// SetFields stores each field of value, a struct, and keeps the other members of o.
// The members named in optional are removed if value leaves them out.
func (o Object) SetFields(value any, optional ...string) error {
	for _, key := range optional {
		delete(o, key)
	}
	raw, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return json.Unmarshal(raw, &o)
}

// Update takes the record's lock, rereads it, and writes it back if change
// reports a change. It calls waiting, if set, when another process holds the lock.
func Update(ctx context.Context, path string, waiting func(message string), change func(Object) (bool, error)) error {
	lock, err := Lock(ctx, path+".lock", waiting)
	if err != nil {
		return fmt.Errorf("cannot lock %s: %w", path, err)
	}
	defer lock.Close()
	entries, err := Read(path)
	if err != nil {
		return err
	}
	changed, err := change(entries)
	if err != nil || !changed {
		return err
	}
	data, err := Encode(entries)
	if err != nil {
		return err
	}
	if len(data) > MaxSize {
		return fmt.Errorf("%s would grow past the limit of 512 MiB, and was left as it is", path)
	}
	return writeBytes(path, data)
}
