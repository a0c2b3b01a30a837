package prepare_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/gym-prepare/gym/internal/testing/testkit"
)

// The fake builder isolates nothing, so it runs only for a dataset that is trusted.
func TestTrustedFoldersTrustWhatLiesInThem(t *testing.T) {
	for _, c := range []struct {
		folder         string
		builds, status int
	}{
		{folder: "~", builds: 1},
		{folder: "~/my-dataset", builds: 1},
		{folder: "~/link", builds: 1},
		{folder: "~/my-data", status: 3},
		{folder: "~/absent", status: 3},
		{folder: "my-dataset", status: 2},
	} {
		s := testkit.New(t)
		s.FakeBuilder()
		delete(s.Env, "GYM_TRUST")
		s.Task("t", testkit.Built("RUN true"))
		s.Write("my-data/notes.txt", "")
		s.Must(os.Symlink(s.Dataset, filepath.Join(s.Dir, "link")))
		s.Env["XDG_CONFIG_HOME"] = s.Dir
		s.Write("gym/settings.yaml", "trusted-folders: ['"+c.folder+"']\n")
		result := s.Run(s.Args("dataset validate", s.Dataset, "--out", s.Out)...)
		if builds := len(s.Builds()); builds != c.builds || result.Status != c.status {
			t.Errorf("%s: exit %d after %d builds\n%s%s", c.folder, result.Status, builds, result.Stdout, result.Stderr)
		}
	}
}
