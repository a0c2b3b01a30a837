package deployment

import (
	"time"

	"github.com/gym-prepare/gym/internal/syntax/masked"
)

// TrialSettings are the settings that shape an episode wherever it runs. A zero value stands for Gym's default.
type TrialSettings struct {
	// ReadyTimeout bounds the start of a group.
	ReadyTimeout time.Duration
	// Python runs the relay that stands in for network_mode.
	Python string
	// CPUs is what sandbox_resources_override gives main and a separate verifier, whatever the task asks for.
	CPUs float64
	// Secrets holds those of the server's secrets that have a value in this environment.
	Secrets map[string]masked.Text
}

// Trial reads the settings that only a trial needs.
func (d *Deployment) Trial() (TrialSettings, error) {
	top := d.Settings()
	harbor := top.Harbor()
	settings := TrialSettings{
		ReadyTimeout: harbor.At("sandbox_ready_timeout_s").AsTimeout(0),
		Python:       top.At(d.Sandbox.Name, OpenSandbox, "networking", "python_executable").AsText(),
		CPUs:         harbor.At("sandbox_resources_override", "cpu").AsAmount(0),
		Secrets:      map[string]masked.Text{},
	}
	for _, name := range d.SecretNames {
		// A secret that does not resolve matters only to a task that needs it.
		if secret, err := harbor.try("secrets", name); err == nil && secret.IsScalar() {
			settings.Secrets[name] = masked.Secret(name, secret.Value())
		}
	}
	return settings, top.Err()
}
