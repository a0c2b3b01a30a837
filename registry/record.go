package registry

import (
	"cmp"
	"context"
	"encoding/json"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/gym-prepare/gym/internal/record"
)

// RecordFile is the record's name in a dataset's root.
const RecordFile = "compose-images.json"

// Record holds images by their reference as a task wrote it.
type Record map[string]Image

// ReadRecord returns the record of the dataset at root, which is empty if it
// has none. It leaves out the entries that have no pin, and those whose pin is
// not of the image that their key names, since a dataset may ship its record.
func ReadRecord(root string) (Record, error) {
	entries, err := record.Read(filepath.Join(root, RecordFile))
	if err != nil {
		return nil, err
	}
	images := make(Record, len(entries))
	for key, raw := range entries {
		if image, ok := decodeEntry(key, raw); ok {
			images[key] = image
		}
	}
	return images, nil
}

// decodeExactly fills the struct that into points to, from only those members
// of raw that are spelled as its fields are. Gym ignores an "IMAGE" beside the
// "image", and json.Unmarshal would let it win.
func decodeExactly(raw []byte, into any) error {
	var members record.Object
	if err := json.Unmarshal(raw, &members); err != nil {
		return err
	}
	for field, value := range reflect.ValueOf(into).Elem().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		member, present := members[cmp.Or(name, field.Name)]
		if !present {
			continue
		}
		decode := json.Unmarshal
		if value.Kind() == reflect.Struct {
			decode = decodeExactly
		}
		if err := decode(member, value.Addr().Interface()); err != nil {
			return err
		}
	}
	return nil
}

// decodeEntry reads the entry under key, and reports whether its pin may be used.
func decodeEntry(key string, raw json.RawMessage) (Image, bool) {
	var image Image
	if decodeExactly(raw, &image) != nil {
		// An entry of another shape is not current, but its pin still holds.
		var old struct {
			Pinned string `json:"image"`
		}
		_ = decodeExactly(raw, &old) // with no pin it is left out below
		image = Image{Pinned: old.Pinned}
	}
	// An image that was built and not pushed has no digest to pin.
	local := image.Pinned == key && image.InputsDigest != ""
	return image, local || isPinOf(key, image.Pinned)
}

// isPinOf reports whether pin has a digest, and is of the image that key names.
func isPinOf(key, pin string) bool {
	named, keyErr := ParseReference(key)
	pinned, pinErr := ParseReference(pin)
	if keyErr != nil || pinErr != nil || pinned.Digest == "" {
		return false
	}
	return pinned.Name() == named.Name() && (named.Digest == "" || named.Digest == pinned.Digest)
}

// Update is a change to a record.
type Update struct {
	// Add holds images that give way to a current entry of the same key, such
	// as one that another process recorded meanwhile.
	Add Record
	// Replace holds images that are recorded in any case.
	Replace Record
	// Waiting, if set, is told when another process holds the record's lock.
	Waiting func(message string)
}

// UpdateRecord merges update into the record at root, under Gym's lock and
// atomically. Entries and fields that it does not know are kept.
func UpdateRecord(ctx context.Context, root string, update Update) error {
	return record.Update(ctx, filepath.Join(root, RecordFile), update.Waiting, func(entries record.Object) (bool, error) {
		changes := Record{}
		for key, image := range update.Add {
			old, usable := decodeEntry(key, entries[key])
			if !usable || !old.Current(Platform{OS: image.OS, Arch: image.Architecture}) && !old.Equal(image) {
				changes[key] = image
			}
		}
		for key, image := range update.Replace {
			delete(changes, key)
			old, usable := decodeEntry(key, entries[key])
			if !usable || !old.Equal(image) {
				changes[key] = image
			}
		}
		for key, image := range changes {
			err := entries.ChangeChild(key, func(entry record.Object) error { return entry.SetFields(image, "inputs_digest") })
			if err != nil {
				return false, err
			}
		}
		return len(changes) > 0, nil
	})
}
