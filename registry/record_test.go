package registry_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gym-prepare/gym/registry"
)

func rootWith(t *testing.T, text string) (root string) {
	t.Helper()
	root = t.TempDir()
	if err := os.WriteFile(filepath.Join(root, registry.RecordFile), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return root
}

func recordText(t *testing.T, root string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, registry.RecordFile))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func readRecord(t *testing.T, root string) registry.Record {
	t.Helper()
	images, err := registry.ReadRecord(root)
	if err != nil {
		t.Fatal(err)
	}
	return images
}

func update(t *testing.T, root string, change registry.Update) {
	t.Helper()
	if err := registry.UpdateRecord(t.Context(), root, change); err != nil {
		t.Error(err)
	}
}

// entry returns a current entry's JSON; a field in more overrides one of the same name.
func entry(pinned, more string) string {
	return fmt.Sprintf(`{"image": %q, "os": "linux", "architecture": "amd64", "config": {}, "record_version": 2%s}`, pinned, more)
}

func pinnedTo(pinned string) registry.Image {
	return registry.Image{Pinned: pinned, OS: "linux", Architecture: "amd64", RecordVersion: 2}
}

func TestReadRecordLeavesOutPinsOfAnotherImage(t *testing.T) {
	redis := "library/redis@" + someDigest
	for _, test := range []struct {
		name, key, entry string
		kept             bool
	}{
		{"own pin", "redis:7", entry(redis, ""), true},
		{"key in another spelling", "docker.io/library/redis:7", entry(redis, ""), true},
		{"key is the pin", redis, entry(redis, ""), true},
		{"old version, whose pin is still wanted", "redis:7", `{"image": "` + redis + `"}`, true},
		{"built and not pushed", "hb__abc", entry("hb__abc", `, "inputs_digest": "abc"`), true},
		{"another repository", "redis:7", entry("acme/redis@"+someDigest, ""), false},
		{"another host", "redis:7", entry("r.test/"+redis, ""), false},
		{"another digest than the key's", "redis@" + otherDigest, entry(redis, ""), false},
		{"no digest", "redis:7", entry("library/redis:7", ""), false},
		{"another image that claims to be built", "redis:7", entry("acme/redis", `, "inputs_digest": "abc"`), false},
		// Go's decoder ignores the case of a field's name, and Gym's does not.
		{"another repository behind a decoy", "redis:7", entry("acme/redis@"+someDigest, `, "IMAGE": "`+redis+`"`), false},
		{"key is no reference", "not a reference", entry(redis, ""), false},
		{"field of the wrong type, for its pin", "redis:7", entry(redis, `, "config": {"Env": 1}`), true},
		{"null", "redis:7", "null", false},
		{"string", "redis:7", `"` + redis + `"`, false},
	} {
		t.Run(test.name, func(t *testing.T) {
			if _, kept := readRecord(t, rootWith(t, fmt.Sprintf("{%q: %s}", test.key, test.entry)))[test.key]; kept != test.kept {
				t.Errorf("kept = %t", kept)
			}
		})
	}
}

func TestReadRecordSeesOnlyTheFieldsThatGymSees(t *testing.T) {
	pinned := "library/redis@" + someDigest
	root := rootWith(t, `{"redis": `+entry(pinned, `, "config": {"user": "decoy"}, "Config": {"Cmd": ["decoy"]}, "OS": "decoy"`)+`}`)
	if diff := cmp.Diff(registry.Record{"redis": pinnedTo(pinned)}, readRecord(t, root)); diff != "" {
		t.Error(diff)
	}
}

func TestAMissingRecordIsEmpty(t *testing.T) {
	if images := readRecord(t, t.TempDir()); images == nil || len(images) != 0 {
		t.Errorf("record = %#v", images)
	}
}

func TestCurrentIsGymsTestForReuse(t *testing.T) {
	for image, want := range map[*registry.Image]bool{
		{RecordVersion: 2, OS: "linux", Architecture: "amd64"}:   true,
		{RecordVersion: 2, OS: "Linux", Architecture: "AMD64"}:   true,
		{RecordVersion: 2, OS: "linux", Architecture: "x86_64"}:  false,
		{RecordVersion: 2, OS: "windows", Architecture: "amd64"}: false,
		{RecordVersion: 1, OS: "linux", Architecture: "amd64"}:   false,
		{RecordVersion: 3, OS: "linux", Architecture: "amd64"}:   false,
	} {
		if image.Current(amd64) != want {
			t.Errorf("%+v: current = %t", *image, !want)
		}
	}
}

func TestUpdateRecordWritesPythonsBytes(t *testing.T) {
	image, err := registry.NewImage("library/redis@"+someDigest, otherDigest, []byte(`{"os": "linux", "architecture": "amd64", "config": {
		"WorkingDir": "", "User": "redis", "Cmd": [], "Entrypoint": null, "Env": ["A=<é>&/\t\u007f😀"], "ExposedPorts": {"6379/tcp": {}},
		"Healthcheck": {"Test": ["NONE"], "Interval": 9007199254740993}}}`))
	if err != nil {
		t.Fatal(err)
	}
	root := t.TempDir()
	update(t, root, registry.Update{Add: registry.Record{"redis:7": image, "acme/api": pinnedTo("acme/api@" + someDigest)}})
	want := strings.NewReplacer("SOME", someDigest, "OTHER", otherDigest).Replace(`{
  "acme/api": {
    "architecture": "amd64",
    "config": {},
    "config_digest": "",
    "image": "acme/api@SOME",
    "os": "linux",
    "record_version": 2
  },
  "redis:7": {
    "architecture": "amd64",
    "config": {
      "Env": [
        "A=<\u00e9>&/\t\u007f\ud83d\ude00"
      ],
      "ExposedPorts": {
        "6379/tcp": {}
      },
      "Healthcheck": {
        "Interval": 9007199254740993,
        "Test": [
          "NONE"
        ]
      },
      "User": "redis"
    },
    "config_digest": "OTHER",
    "image": "library/redis@SOME",
    "os": "linux",
    "record_version": 2
  }
}
`)
	if diff := cmp.Diff(want, recordText(t, root)); diff != "" {
		t.Error(diff)
	}
}

func TestAddGivesWayOnlyToAReusableEntry(t *testing.T) {
	old, fresh := "library/redis@"+someDigest, "library/redis@"+otherDigest
	images := registry.Record{"redis": pinnedTo(fresh)}
	for _, test := range []struct {
		name, entry string
		change      registry.Update
		want        string
	}{
		{"current", entry(old, ""), registry.Update{Add: images}, old},
		{"old version", entry(old, `, "record_version": 1`), registry.Update{Add: images}, fresh},
		{"another platform", entry(old, `, "architecture": "arm64"`), registry.Update{Add: images}, fresh},
		{"foreign pin", entry("acme/redis@"+someDigest, ""), registry.Update{Add: images}, fresh},
		{"not an object", "[]", registry.Update{Add: images}, fresh},
		{"current, but replaced", entry(old, ""), registry.Update{Replace: images}, fresh},
	} {
		t.Run(test.name, func(t *testing.T) {
			root := rootWith(t, `{"redis": `+test.entry+`}`)
			update(t, root, test.change)
			if got := readRecord(t, root)["redis"].Pinned; got != test.want {
				t.Errorf("pinned %q, want %q", got, test.want)
			}
		})
	}
}

func TestUpdateRecordKeepsWhatItDoesNotKnow(t *testing.T) {
	root := rootWith(t, `{
		"note": [1.50, 12345678901234567890],
		"foreign": `+entry("acme/other@"+someDigest, "")+`,
		"untouched": `+entry("library/untouched@"+someDigest, `, "config": {"StopSignal": "SIGINT"}`)+`,
		"redis": `+entry("library/redis@"+someDigest, `, "signed_by": "acme", "inputs_digest": "stale", "config": {"User": "stale"}`)+`}`)
	update(t, root, registry.Update{Replace: registry.Record{"redis": pinnedTo("library/redis@" + otherDigest)}})
	text := recordText(t, root)
	for _, kept := range []string{"1.50", "12345678901234567890", "acme/other@", `"StopSignal": "SIGINT"`, `"signed_by": "acme"`} {
		if !strings.Contains(text, kept) {
			t.Errorf("lost %s:\n%s", kept, text)
		}
	}
	if strings.Contains(text, "stale") {
		t.Errorf("kept a known field of the old image:\n%s", text)
	}
}

func TestUpdateRecordWritesNothingIfNothingChanges(t *testing.T) {
	image := pinnedTo("library/redis@" + someDigest)
	image.Config = registry.Config{Cmd: []string{}, Healthcheck: map[string]json.RawMessage{"Test": []byte(`["NONE"]`)}}
	// Any rewrite would indent this.
	text := `{"redis": ` + entry(image.Pinned, `, "config": {"Healthcheck": {"Test": [ "NONE" ]}}`) + `}`
	root := rootWith(t, text)
	update(t, root, registry.Update{Replace: registry.Record{"redis": image}})
	if got := recordText(t, root); got != text {
		t.Errorf("the record was rewritten:\n%s", got)
	}
	empty := t.TempDir()
	update(t, empty, registry.Update{})
	if _, err := os.Stat(filepath.Join(empty, registry.RecordFile)); err == nil {
		t.Error("an empty record was created")
	}
}

func TestABrokenRecordIsAnErrorAndIsNeverOverwritten(t *testing.T) {
	const text = `{"redis": `
	root := rootWith(t, text)
	_, readErr := registry.ReadRecord(root)
	updateErr := registry.UpdateRecord(t.Context(), root, registry.Update{Add: registry.Record{"redis": pinnedTo("library/redis@" + someDigest)}})
	if got := recordText(t, root); readErr == nil || updateErr == nil || got != text {
		t.Errorf("errors %v and %v, and the record is now %q", readErr, updateErr, got)
	}
}

func TestConcurrentUpdatesLoseNoEntry(t *testing.T) {
	const writers = 8
	root := t.TempDir()
	var group sync.WaitGroup
	for i := range writers {
		key := fmt.Sprint("acme/api", i)
		group.Go(func() { update(t, root, registry.Update{Add: registry.Record{key: pinnedTo(key + "@" + someDigest)}}) })
	}
	group.Wait()
	if got := len(readRecord(t, root)); got != writers {
		t.Errorf("%d of %d entries are recorded", got, writers)
	}
}
