package prepare

import (
	"github.com/gym-prepare/gym/internal/progress"
	"github.com/gym-prepare/gym/internal/target/hub"
)

// Hub returns how the run finds entries and fetches references.
func (o *Options) Hub() hub.Options {
	return hub.Options{
		Env:        o.Config.Env,
		SearchDirs: o.Config.SearchDirs,
		Offline:    !o.Fetch,
		Jobs:       o.Registry.Jobs,
		Wait:       o.Registry.Wait,
		Transport:  o.Registry.Transport,
		Log:        o.Log,
		Progress:   func(done, total int) { o.Progress(progress.At(progress.Fetch, done, total)) },
	}
}
