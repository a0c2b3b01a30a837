package hub

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/record"
	"github.com/gym-prepare/gym/internal/suggest"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// Harbor's registry is one JSON file that lists datasets, each as folders of git repositories.
const (
	registryURL = "https://raw.githubusercontent.com/harbor-framework/harbor/main/registry.json"
	// Gym keeps its copy here, in the datasets folder, until the user deletes it.
	registryFolder = ".harbor"
	registryFile   = "registry.json"
)

// listedDataset is one version of a dataset in the registry.
type listedDataset struct {
	Name    string
	Version scalar
	Tasks   []listedTask
}

type listedTask struct {
	Name   string
	GitURL string `json:"git_url"`
	// Revision is a commit, a branch or HEAD.
	Revision string `json:"git_commit_id"`
	Path     string
}

// findInRegistry returns the version of a dataset that a reference names, or else its highest.
func findInRegistry(ctx context.Context, datasets string, ref reference, o Options) (listedDataset, error) {
	dir := filepath.Join(datasets, registryFolder)
	all, err := loadRegistry(ctx, dir, o)
	if err != nil {
		return listedDataset{}, fmt.Errorf("%s: %w", ref, err)
	}
	listed, err := chooseVersion(all, ref)
	if err != nil {
		return listed, fmt.Errorf("%w (as of the copy %s, which is fetched anew if you delete it)", err, filepath.Join(dir, registryFile))
	}
	return listed, nil
}

func loadRegistry(ctx context.Context, dir string, o Options) ([]listedDataset, error) {
	text, err := readFile(dir, registryFile)
	switch {
	case err != nil:
		return nil, err
	case text != nil:
		all, err := parseRegistry(text)
		if err != nil {
			return nil, fmt.Errorf("%s %w; delete it to have it fetched anew", filepath.Join(dir, registryFile), err)
		}
		return all, nil
	case o.Offline:
		return nil, errors.New("Harbor's registry has not been fetched, so --offline needs the version, as harbor:NAME@VERSION")
	}
	if text, err = downloadRegistry(ctx, o); err != nil {
		return nil, fmt.Errorf("Harbor's registry cannot be read: %w", err)
	}
	all, err := parseRegistry(text)
	if err != nil {
		return nil, fmt.Errorf("%s %w; try again later", registryURL, err)
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, record.CannotWrite(dir, err)
	}
	return all, writeFile(dir, registryFile, text)
}

func downloadRegistry(ctx context.Context, o Options) (text []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, registryURL, nil)
	if err != nil {
		return nil, err
	}
	err = o.client(o.Log).Do(request, func(response *http.Response) (err error) {
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("%s answered %d", registryURL, response.StatusCode)
		}
		text, err = io.ReadAll(io.LimitReader(response.Body, maxFileSize))
		return err
	})
	return text, err
}

// remoteRepository matches the addresses that Gym lets git fetch. A path, or ext::, would read or run what is on this machine.
var remoteRepository = lazyregexp.New(`^((?i:https|ssh|git)://[A-Za-z0-9].*|[A-Za-z0-9][\w.-]*@[A-Za-z0-9][A-Za-z0-9.-]*:([^:-][^:]*)?)$`)

// parseRegistry refuses the whole file for one bad entry, as Gym does. Its error is worded to follow the file's name.
func parseRegistry(text []byte) ([]listedDataset, error) {
	var all []listedDataset
	// Python's JSON reader passes over a BOM too.
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte(source.BOM)), &all); err != nil {
		return nil, fmt.Errorf("is not a JSON list of datasets in UTF-8 (%w)", err)
	}
	for _, listed := range all {
		if listed.Name == "" {
			return nil, errors.New("lists a dataset that has no name")
		}
		for _, task := range listed.Tasks {
			if task.Name == "" || task.Revision == "" || !remoteRepository.MatchString(task.GitURL) {
				return nil, fmt.Errorf("lists a task of %q without a name, a git_commit_id, "+
					"or a git_url like https://, ssh://, git:// or user@host:path", listed.Name)
			}
		}
	}
	return all, nil
}

var numericVersion = lazyregexp.New(`^\d+(\.\d+)*$`)

func chooseVersion(all []listedDataset, ref reference) (listedDataset, error) {
	var matches []listedDataset
	var names, versions []string
	for _, listed := range all {
		names = append(names, listed.Name)
		if listed.Name == ref.name {
			matches = append(matches, listed)
			versions = append(versions, string(listed.Version))
		}
	}
	switch {
	case len(matches) == 0:
		return listedDataset{}, fmt.Errorf("Harbor's registry has no dataset %q; one of the package store is written harbor:ORG/NAME%s",
			ref.name, suggest.Hint(ref.name, names))
	case ref.version != "" && slices.Contains(versions, ref.version):
		return matches[slices.Index(versions, ref.version)], nil
	case ref.version != "":
		return listedDataset{}, fmt.Errorf("Harbor's registry has no %s; its versions are %s", ref, strings.Join(versions, ", "))
	case len(matches) > 1 && slices.ContainsFunc(versions, func(version string) bool { return !numericVersion.MatchString(version) }):
		return listedDataset{}, fmt.Errorf("the versions of %s have no order; name one of %s, as %[1]s@VERSION", ref, strings.Join(versions, ", "))
	}
	return matches[slices.Index(versions, slices.MaxFunc(versions, compareVersions))], nil
}

// compareVersions compares numbers of any length that are separated by dots.
func compareVersions(a, b string) int {
	return slices.CompareFunc(strings.Split(a, "."), strings.Split(b, "."), func(x, y string) int {
		x, y = strings.TrimLeft(x, "0"), strings.TrimLeft(y, "0")
		if len(x) != len(y) {
			return len(x) - len(y)
		}
		return strings.Compare(x, y)
	})
}
