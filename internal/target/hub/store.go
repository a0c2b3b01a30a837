package hub

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/gym-prepare/gym/digest"
	"github.com/gym-prepare/gym/internal/dataset/taskfs"
	"github.com/gym-prepare/gym/internal/display"
	"github.com/gym-prepare/gym/internal/syntax/masked"
	"github.com/gym-prepare/gym/registry"
)

const (
	// The store's address, and the key for reading public packages that both Harbor and Gym publish.
	storeAddress   = "https://ofhuhcpkvzjlejydnvyd.supabase.co"
	publishableKey = "sb_publishable_Z-vuQbpvpG-PStjbh4yE0Q_e-d3MTIH"

	addressVariable = "HARBOR_SUPABASE_URL"
	keyVariable     = "HARBOR_SUPABASE_PUBLISHABLE_KEY"

	// pageSize is the most rows that the store gives at once.
	pageSize = 1000
	// maxTasks keeps the manifest within its size limit.
	maxTasks = 200_000
	// maxReply is about fifty times the size of a full page of rows.
	maxReply = 16 << 20
)

// store is one version of a dataset in Harbor's package store: a PostgREST API beside an object store.
type store struct {
	client       *registry.Client
	address, key string
	// redactor hides an address and a key that came from the environment.
	redactor *masked.Redactor
	ref      reference
	tasks    map[string]pin
}

// openStore asks for the version that a reference names, and for its tasks.
func openStore(ctx context.Context, ref reference, o Options) (*store, error) {
	s := &store{
		address: strings.TrimRight(cmp.Or(strings.TrimSpace(o.Env[addressVariable]), storeAddress), "/"),
		key:     cmp.Or(strings.TrimSpace(o.Env[keyVariable]), publishableKey),
		ref:     ref,
		tasks:   map[string]pin{},
	}
	address, err := url.Parse(s.address)
	if err != nil || address.Host == "" || address.Scheme != "https" && address.Scheme != "http" {
		return nil, fmt.Errorf("%s must be like https://store.example", addressVariable)
	}
	hidden := []masked.Text{masked.Hidden(keyVariable, o.Env[keyVariable])}
	if s.address != storeAddress {
		hidden = append(hidden, masked.Hidden(addressVariable, address.Host), masked.Hidden(addressVariable, address.Hostname()))
	}
	s.redactor = masked.NewRedactor(hidden...)
	s.client = o.client(func(message string) { o.Log(s.redactor.Redact(message)) })

	version, err := s.findVersion(ctx)
	if err != nil {
		return nil, err
	}
	if version.YankedAt != "" {
		o.Log(display.Sprintf("%s has been withdrawn by its publisher: %.300s", ref, cmp.Or(version.YankedReason, "no reason is given")))
	}
	return s, s.listTasks(ctx, string(version.ID))
}

// versionRow is a row of the table dataset_version.
type versionRow struct {
	ID           scalar `json:"id"`
	YankedAt     string `json:"yanked_at"`
	YankedReason string `json:"yanked_reason"`
}

func (s *store) findVersion(ctx context.Context) (versionRow, error) {
	const selectPackage = "package:package_id!inner(*,org:org_id!inner(name))"
	query := url.Values{
		"package.name": {"eq." + s.ref.name}, "package.type": {"eq.dataset"}, "package.org.name": {"eq." + s.ref.org}, "limit": {"1"},
	}
	table := "dataset_version"
	if s.ref.digest() != "" {
		query.Set("content_hash", "eq."+s.ref.digest())
		query.Set("select", "*,"+selectPackage)
	} else {
		table = "dataset_version_tag"
		query.Set("tag", "eq."+s.ref.version)
		query.Set("select", "dataset_version:dataset_version_id(*),"+selectPackage)
	}
	// A query by digest returns a version's row. A query by tag returns it nested in the tag's row.
	var rows []struct {
		versionRow
		Tagged versionRow `json:"dataset_version"`
	}
	if err := s.askJSON(ctx, "/rest/v1/"+table+"?"+query.Encode(), nil, &rows); err != nil {
		return versionRow{}, fmt.Errorf("%s: %w; --offline takes a dataset that has been fetched", s.ref, err)
	}
	for _, row := range rows {
		if version := cmp.Or(row.Tagged, row.versionRow); version.ID != "" {
			return version, nil
		}
	}
	return versionRow{}, fmt.Errorf("the package store has no public dataset %s; check its name and its tag", s.ref)
}

// taskRow is a row of the table dataset_version_task.
type taskRow struct {
	// Version is nil for a task that the key may not read.
	Version *struct {
		ContentHash string `json:"content_hash"`
		Package     struct {
			Name string
			Org  struct{ Name string }
		}
	} `json:"task_version"`
}

func (s *store) listTasks(ctx context.Context, version string) error {
	query := url.Values{
		"dataset_version_id": {"eq." + version}, "order": {"task_version_id"}, "limit": {strconv.Itoa(pageSize)},
		"select": {"task_version_id,task_version:task_version_id(content_hash,package:package_id(name,org:org_id(name)))"},
	}
	for more := true; more; {
		query.Set("offset", strconv.Itoa(len(s.tasks)))
		var page []taskRow
		err := s.askJSON(ctx, "/rest/v1/dataset_version_task?"+query.Encode(), nil, &page)
		if err == nil {
			err = s.addTasks(page)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", s.ref, err)
		}
		more = len(page) >= pageSize
	}
	if len(s.tasks) == 0 {
		return fmt.Errorf("%s has no task", s.ref)
	}
	return nil
}

func (s *store) addTasks(page []taskRow) error {
	for _, row := range page {
		if row.Version == nil {
			return errors.New("one of its tasks is not public, and neither Gym nor we log in to the store")
		}
		name, hash := row.Version.Package.Name, strings.TrimPrefix(row.Version.ContentHash, "sha256:")
		if err := checkTaskName(name); err != nil {
			return err
		}
		switch _, repeated := s.tasks[name]; {
		case repeated:
			return fmt.Errorf("two of its tasks are called %q", name)
		case !bareDigest.MatchString(hash):
			return fmt.Errorf("its task %q has no content hash", name)
		case len(s.tasks) == maxTasks:
			return fmt.Errorf("it has more than %d tasks", maxTasks)
		}
		s.tasks[name] = pin{Package: row.Version.Package.Org.Name + "/" + name, ContentHash: "sha256:" + hash}
	}
	return nil
}

// pins implements service. Nothing is updated in place, so a tag that has moved is refused.
func (s *store) pins(_ context.Context, into *folder, old *manifest) (map[string]pin, error) {
	pins := maps.Clone(s.tasks)
	if old == nil {
		return pins, nil
	}
	if old.Source != storeSource {
		return nil, fmt.Errorf("%s holds a dataset that did not come from the package store; move the folder aside", into.dir)
	}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(old.Tasks)), slices.Sorted(maps.Keys(pins))) {
		before, now := old.Tasks[name], pins[name]
		switch {
		case before.Package != "" && now.Package != "" && before.Package != now.Package:
			return nil, fmt.Errorf("%s holds the package %s, where %s has %s; move the folder aside", into.dir, before.Package, s.ref, now.Package)
		case before.ContentHash != now.ContentHash:
			return nil, fmt.Errorf("%s holds other tasks than %s has now, such as %q; move the folder aside to fetch them, "+
				"or name it by its path to keep what it holds", into.dir, s.ref, name)
		}
		now.Digest = before.Digest
		pins[name] = now
	}
	return pins, nil
}

// download implements service.
func (s *store) download(ctx context.Context, missing map[string]pin, into *folder) error {
	return untilFailure(ctx, slices.Sorted(maps.Keys(missing)), into.options.Jobs, func(name string) error {
		if err := s.downloadTask(ctx, name, missing[name], into); err != nil {
			return fmt.Errorf("the task %s: %w", missing[name].Package, err)
		}
		return nil
	})
}

func (s *store) downloadTask(ctx context.Context, name string, task pin, into *folder) error {
	hash := strings.TrimPrefix(task.ContentHash, "sha256:")
	var located struct {
		ArchivePath string `json:"archive_path"`
		ContentHash string `json:"content_hash"`
	}
	payload := map[string]string{"p_org": strings.TrimSuffix(task.Package, "/"+name), "p_name": name, "p_ref": task.ContentHash}
	if err := s.askJSON(ctx, "/rest/v1/rpc/resolve_task_version", payload, &located); err != nil {
		return err
	}
	if strings.TrimPrefix(located.ContentHash, "sha256:") != hash || located.ArchivePath == "" {
		return errors.New("the package store has no archive with the hash that the dataset lists")
	}

	var dir string
	defer func() { _ = os.RemoveAll(dir) }()
	archive := url.URL{Path: "/storage/v1/object/packages/" + located.ArchivePath}
	err := s.ask(ctx, archive.EscapedPath(), nil, func(body io.Reader) (err error) {
		// A download that broke off is begun again in an empty folder.
		_ = os.RemoveAll(dir)
		if dir, err = into.newStagingDir(); err != nil {
			return err
		}
		if err := taskfs.Unpack(ctx, body, dir, into.options.limits); err != nil {
			return fmt.Errorf("its archive %w", err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if digest.HashPackage(taskfs.Open(ctx, dir)).Hash != hash {
		return errors.New("its archive does not have the content hash that the store publishes, and was thrown away")
	}
	staged, err := hashStaged(ctx, name, dir)
	if err != nil {
		return fmt.Errorf("its archive %w", err)
	}
	return into.moveIn(ctx, staged)
}

// askJSON sends a GET, or a POST if there is a payload, and decodes the reply.
func (s *store) askJSON(ctx context.Context, path string, payload, reply any) error {
	return s.ask(ctx, path, payload, func(body io.Reader) error {
		text, err := io.ReadAll(io.LimitReader(body, maxReply))
		if err == nil && json.Unmarshal(text, reply) != nil {
			return fmt.Errorf("the package store's reply is not the JSON that was expected: %s", s.excerpt(text))
		}
		return err
	})
}

// ask sends a request, with retries, and passes the body of a successful reply to read.
func (s *store) ask(ctx context.Context, path string, payload any, read func(io.Reader) error) error {
	method, body := http.MethodGet, io.Reader(nil)
	if payload != nil {
		text, _ := json.Marshal(payload) // text always encodes
		method, body = http.MethodPost, bytes.NewReader(text)
	}
	request, err := http.NewRequestWithContext(ctx, method, s.address+path, body)
	if err != nil {
		return fmt.Errorf("%s must be like https://store.example", addressVariable)
	}
	request.Header.Set("apikey", s.key)
	if payload != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	err = s.client.Do(request, func(response *http.Response) error {
		if response.StatusCode == http.StatusOK {
			return read(response.Body)
		}
		text, _ := io.ReadAll(io.LimitReader(response.Body, maxReply))
		place, _, _ := strings.Cut(path, "?")
		return fmt.Errorf("the package store answered %d to %s %s: %s", response.StatusCode, method, place, s.excerpt(text))
	})
	if errors.Is(err, registry.ErrUnreachable) {
		return fmt.Errorf("the package store cannot be read: %s", s.redactor.Redact(err.Error()))
	}
	return err
}

// excerpt returns the start of a reply, on one line. Secrets are masked first, so that the cut cannot leave half of one.
func (s *store) excerpt(reply []byte) string {
	return fmt.Sprintf("%.300s", strings.Join(strings.Fields(s.redactor.Redact(string(reply))), " "))
}

// scalar is a JSON value that Gym turns into text, whether it is a string or a number.
type scalar string

func (s *scalar) UnmarshalJSON(raw []byte) error {
	if json.Unmarshal(raw, (*string)(s)) != nil {
		*s = scalar(raw)
	}
	return nil
}
