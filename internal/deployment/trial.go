package deployment

import (
	"strings"
	"time"

	"github.com/gym-prepare/gym/internal/syntax/masked"
)

// TrialSettings are the settings that shape an episode wherever it runs. A zero value stands for Gym's default.
type TrialSettings struct {
	// ReadyTimeout bounds the start of a group.
	ReadyTimeout time.Duration
	// Python runs the relay that stands in for network_mode.
	Python string
	// Secrets holds those of the server's secrets that have a value in this environment.
	Secrets map[string]masked.Text
}

// Trial reads the settings that only a trial needs.
func (d *Deployment) Trial() (TrialSettings, error) {
	t := d.config.tree()
	harbor := t.top().at(strings.Split(HarborPath, ".")...)
	settings := TrialSettings{
		ReadyTimeout: harbor.at("sandbox_ready_timeout_s").positiveSeconds(),
		Python:       t.top().at(d.Sandbox.Name, OpenSandbox, "networking", "python_executable").text(),
		Secrets:      map[string]masked.Text{},
	}
	for _, name := range d.SecretNames {
		// One that does not resolve matters only to a task that needs it.
		if secret, err := harbor.try("secrets", name); err == nil && secret.IsScalar() && !secret.IsNull() {
			settings.Secrets[name] = masked.Secret(name, secret.Value())
		}
	}
	return settings, t.err
}
