package cmd

import (
	"cmp"
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/shell"
	"github.com/gym-prepare/gym/internal/target/hub"
)

func newPullCommand(a *app) *cobra.Command {
	var f runFlags
	command := &cobra.Command{
		Use:   "pull TARGET",
		Short: "Fetch a dataset from Harbor's hub, and check nothing",
		Long: `Fetch a reference, or the source of an entry under environments/harbor/. The
folder and its manifest.toml are those of Gym's own fetch, so Gym downloads
nothing again.

harbor:ORG/NAME[@TAG] names a dataset of the package store, and
harbor:NAME[@VERSION] one of the registry. It lands in environments/harbor/, or
in $NEMO_GYM_DATASETS_DIR. A pull that was interrupted goes on where it stopped.
A task that is already there is checked, and never changed.

The exit status is 0 if the dataset is whole, and 2 if it is not.`,
		Example: a.named(`  gym dataset pull harbor:terminal-bench/terminal-bench@4.1.0
  gym dataset pull terminal_bench_4 --search-dir ~/Gym`),
		PreRunE: f.resolver(a),
		RunE: func(command *cobra.Command, words []string) error {
			if len(words) != 1 || len(f.Config.Overrides) > 0 {
				return errors.New("pull takes one reference, such as harbor:ORG/NAME@TAG, or the name of an entry, and no override")
			}
			pulled, err := hub.Pull(command.Context(), f.Target, f.Hub())
			if err != nil {
				return err
			}
			a.console.endProgress()
			return a.print(describePull(a, pulled, f.Config.SearchDirs))
		},
	}
	f.bindDeployment(command)
	f.bindChecks(command)
	// Of the flags that the other commands take, only these bear on a fetch.
	usages := map[string]string{
		"search-dir":    "further `folder` in which to look for entries; repeatable",
		"offline":       "fetch nothing, and only check that the dataset is whole",
		"registry-jobs": "downloads at once",
		"registry-wait": "how long one request may spend on retries",
	}
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		flag.Usage = usages[flag.Name]
		flag.Hidden = flag.Usage == ""
	})
	return command
}

func describePull(a *app, pulled hub.Pulled, searchDirs []string) string {
	change := "nothing has changed"
	if pulled.Downloaded > 0 {
		change = display.Sprintf("%d fetched now", pulled.Downloaded)
	}
	next := []string{a.name, "dataset", "validate", shell.Word(cmp.Or(pulled.Entry, pulled.Reference))}
	for _, dir := range searchDirs {
		next = append(next, "--search-dir", shell.Word(dir))
	}
	return strings.Join([]string{
		display.Sprintf("%s: %s, %s", pulled.Reference, display.Count(pulled.Tasks, "task"), change),
		display.Sprintf("  folder  %s", pulled.Dir),
		display.Sprintf("  digest  sha256:%s", pulled.Digest),
		display.Sprintf("  source  %s", pulled.Source),
		"To check it:",
		display.Sprintf("  %s", strings.Join(next, " ")),
	}, "\n") + "\n"
}
