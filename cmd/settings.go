package cmd

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/spf13/viper"

	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/finding"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// settingNames lists the flags that GYM_<FLAG> and settings.yaml may set. It lacks Gym's own
// flags, because the program of --runner reads no settings, and flags that choose an action, such as --write.
func settingNames() []string {
	return []string{
		"at", "baseline", "build-jobs", "builder", "cache-dir", "changed-since", "deny", "env-allow", "format", "ignore", "inspect",
		"jobs", "no-build", "node", "offline", "out", "probe", "refresh", "registry-jobs", "registry-mirror", "registry-wait",
		"runner", "sample", "shard", "strict", "trial", "trial-jobs", "trial-repeats", "trust", "trusted-folders", "verdicts",
	}
}

const flagOnly = "flag-only"

// ignoreSettings marks flags that only the command line may set, although a setting has the same name.
func ignoreSettings(command *cobra.Command, names ...string) {
	for _, name := range names {
		_ = command.Flags().SetAnnotation(name, flagOnly, []string{}) // it fails only for an undefined flag
	}
}

func settingsFile(env environ.Env) string {
	return userPath(env, "XDG_CONFIG_HOME", ".config", "Library/Application Support", "gym/settings.yaml")
}

func defaultCacheDir(env environ.Env) string {
	return userPath(env, "XDG_CACHE_HOME", ".cache", "Library/Caches", "gym")
}

// userPath returns a path in one of the user's standard folders, or "" if there is no home.
// The os package has these too, but reads the real environment and not the one that we were given.
func userPath(env environ.Env, variable, onLinux, onMacOS, name string) string {
	home := env["HOME"]
	switch {
	case filepath.IsAbs(env[variable]):
		return filepath.Join(env[variable], name)
	case home == "":
		return ""
	case runtime.GOOS == "darwin":
		return filepath.Join(home, onMacOS, name)
	}
	return filepath.Join(home, onLinux, name)
}

func readSettings(env environ.Env) (*viper.Viper, error) {
	// The default delimiter would split a mirror's host name.
	settings, path := viper.NewWithOptions(viper.KeyDelimiter("\x00")), settingsFile(env)
	settings.SetConfigType("yaml")
	if file, err := source.Read(path, path); err == nil {
		// YAML would read a no-break space as part of the key or the value.
		if line := file.MisplacedSpace(); line > 0 {
			return nil, fmt.Errorf("%s: line %d has a no-break space, which must be a plain one", path, line)
		}
		if err := settings.ReadConfig(strings.NewReader(file.Text)); err != nil {
			return nil, fmt.Errorf("%s: %w", path, errors.Unwrap(err))
		}
	} else if path != "" && !taskfs.IsMissing(err) {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	for _, key := range slices.Sorted(maps.Keys(settings.AllSettings())) {
		if !slices.Contains(settingNames(), key) {
			return nil, fmt.Errorf("%s: %q is not a setting; they are %s", path, key, strings.Join(settingNames(), ", "))
		}
	}
	// Viper's own binding would read the real environment, not the one that we were given.
	for _, name := range settingNames() {
		if value := env[variableOf(name)]; value != "" {
			settings.Set(name, value)
		}
	}
	return settings, nil
}

func variableOf(setting string) string {
	return "GYM_" + strings.ToUpper(strings.ReplaceAll(setting, "-", "_"))
}

// applySettings gives each flag that was not typed its value from the environment or the settings file.
func applySettings(env environ.Env, flags *pflag.FlagSet) error {
	settings, err := readSettings(env)
	if err != nil {
		return err
	}
	for _, name := range settingNames() {
		flag := flags.Lookup(name)
		if flag == nil || flag.Changed || flag.Annotations[flagOnly] != nil || !settings.IsSet(name) {
			continue
		}
		values := []string{settings.GetString(name)}
		if flag.Value.Type() == "stringArray" {
			values = listSetting(settings, name)
		} else if answer := strings.ToLower(values[0]); flag.Value.Type() == "bool" && slices.Contains([]string{"yes", "on", "no", "off"}, answer) {
			values[0] = fmt.Sprint(answer == "yes" || answer == "on")
		}
		for _, value := range values {
			if flag.Value.Set(value) != nil {
				return fmt.Errorf("%s, or %s in %s, is not a valid %s", variableOf(name), name, settingsFile(env), flag.Value.Type())
			}
		}
	}
	return nil
}

// listSetting reads a list, a mapping as KEY=value, or text with commas or blanks between the items.
// Paths in a text have colons between them, as in PATH.
func listSetting(settings *viper.Viper, name string) (values []string) {
	if name == "trusted-folders" || name == "verdicts" { // a path may hold commas and blanks
		if text, isText := settings.Get(name).(string); isText {
			return filepath.SplitList(text)
		}
		return settings.GetStringSlice(name)
	}
	for key, value := range settings.GetStringMapString(name) {
		values = append(values, key+"="+value)
	}
	for _, item := range settings.GetStringSlice(name) {
		values = append(values, strings.FieldsFunc(item, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })...)
	}
	if name == "ignore" || name == "deny" {
		return rejoinGlobs(values)
	}
	return values
}

// rejoinGlobs puts RULE:GLOB,GLOB together again after it was split at its commas.
func rejoinGlobs(pieces []string) (values []string) {
	for _, piece := range pieces {
		last := len(values) - 1
		startsItem := strings.Contains(piece, ":") || finding.Lookup(piece) != nil
		if startsItem || last < 0 || !strings.Contains(values[last], ":") {
			values = append(values, piece)
		} else {
			values[last] += "," + piece
		}
	}
	return values
}
