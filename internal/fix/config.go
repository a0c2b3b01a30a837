package fix

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gym-prepare/gym/internal/dataset"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// configFile is the dataset's dataset.toml.
type configFile struct {
	// raw is nil if there is none.
	raw []byte
	// whyUnwritable says why it can take no override, or is empty.
	whyUnwritable string
}

func readConfigFile(d *dataset.Dataset) configFile {
	if d.ReadOnly != nil {
		return configFile{whyUnwritable: d.ReadOnly.Error()}
	}
	switch kind := d.Folder.Kind(dataset.ConfigFile); {
	case d.Folder.Kind(".gym-layer.json") != taskfs.Missing:
		return configFile{whyUnwritable: "its dataset.toml is a copy, which Gym refuses once it is edited; write the override in the entry's own"}
	case kind != taskfs.File && kind != taskfs.Missing:
		return configFile{whyUnwritable: "its dataset.toml is a link, or no regular file"}
	case d.IsBroken():
		return configFile{whyUnwritable: "its dataset.toml has errors; correct those first"}
	}
	raw, _ := d.Folder.Bytes(dataset.ConfigFile) // it is absent, or has been parsed
	return configFile{raw: raw}
}

// refusal says why a task can have no override, or returns "".
func (c configFile) refusal(id string) string {
	if !utf8.ValidString(id) {
		return "its name is not UTF-8, so dataset.toml cannot hold it"
	}
	return c.whyUnwritable
}

// Config returns the change of dataset.toml that holds the results' overrides, or nil if they have none.
func (x *Fixer) Config(results []Result) (*Change, error) {
	var settings []setting
	for _, result := range results {
		for _, each := range result.Overrides {
			table := append([]string{"gym", "tasks", result.ID}, strings.Split(each.Table, ".")...)
			settings = append(settings, setting{table, each.Key, each.ValueText()})
		}
	}
	if len(settings) == 0 {
		return nil, nil
	}
	after, err := withSettings(x.config.raw, settings)
	if err != nil {
		return nil, fmt.Errorf("%s cannot take the overrides, and was left as it is: %w", dataset.ConfigFile, err)
	}
	return &Change{Path: dataset.ConfigFile, Before: x.config.raw, After: after, scratch: "."}, nil
}

// withSettings returns a TOML file with the settings, once it has read them back from it.
func withSettings(raw []byte, settings []setting) ([]byte, error) {
	before, err := source.Decode(dataset.ConfigFile, raw)
	if err != nil {
		return nil, err
	}
	// If edits overlap, the result is empty, and the check below fails.
	edited, _ := apply(raw, outlineTOML(before.Text).edits(settings))
	if len(edited) > source.MaxSize {
		return nil, source.ErrTooLarge
	}
	after, err := source.Decode(dataset.ConfigFile, edited)
	if err != nil {
		return nil, err
	}
	root, parseErr := syntax.ParseTOML(after)
	if parseErr != nil {
		return nil, parseErr
	}
	// A lookup by Get would be linear in the tasks.
	tasks := syntax.Keyed{Pairs: root.Get("gym", "tasks").Entries()}
	for _, s := range settings {
		value := tasks.Get(s.table[2]).Get(append(slices.Clone(s.table[3:]), s.key)...)
		if value == nil || string(value.JSON(false)) != s.value {
			return nil, fmt.Errorf("%s.%s would not be set", dottedKey(s.table), s.key)
		}
	}
	return edited, nil
}
