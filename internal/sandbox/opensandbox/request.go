package opensandbox

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	sdk "github.com/alibaba/OpenSandbox/sdks/sandbox/go"

	"github.com/gym-prepare/gym/internal/environ"
	"github.com/gym-prepare/gym/internal/lazyregexp"
	"github.com/gym-prepare/gym/internal/sandbox"
)

// request returns what Gym would send to create a sandbox, but for its mounts, its lifetime and its attempt label.
func (s *server) request(task string, spec sandbox.Spec) (sdk.CreateSandboxRequest, error) {
	settings := s.settings
	if err := s.checkSupport(spec); err != nil {
		return sdk.CreateSandboxRequest{}, err
	}
	options := settings.Options
	limits := options.limits(spec)
	request := sdk.CreateSandboxRequest{
		Image:          s.image(spec.Image),
		Entrypoint:     spec.Entrypoint,
		Env:            map[string]string{},
		Metadata:       s.labels(task, spec),
		ResourceLimits: limits.quantities(),
		Platform:       options.Platform,
		Volumes:        slices.Clone(options.Volumes),
		NetworkPolicy:  s.networkPolicy(spec.Egress),
		Extensions:     s.extensions(spec.PullPolicy),
	}
	maps.Copy(request.Env, settings.Setup.Env)
	maps.Copy(request.Env, environ.Parse(spec.Env))
	if options.RequestLimits {
		request.ResourceRequests = request.ResourceLimits
	} else if options.Requests != nil {
		request.ResourceRequests = options.Requests.cappedAt(limits).quantities()
	}
	return request, nil
}

func (s *server) checkSupport(spec sandbox.Spec) error {
	// Gym sends a service's labels under their own keys, and the server then refuses the sandbox.
	for _, key := range slices.Sorted(maps.Keys(spec.Labels)) {
		if !isLabelKey(key) {
			return s.fail(sandbox.ErrBadSpec, "OpenSandbox refuses the label %q; %s", key, labelKeyRule)
		}
	}
	requirements := s.settings.Block + ".opensandbox.runtime_requirements"
	for _, capability := range spec.Capabilities {
		if s.settings.CapabilityProbes[capability] == "" {
			return s.fail(sandbox.ErrUnsupported, "cap_add %s needs an entry in %s.capability_probes", capability, requirements)
		}
	}
	if spec.ShmBytes > 0 && s.settings.Labels.ShmKey == "" {
		return s.fail(sandbox.ErrUnsupported, "shm_size needs %s.shm_size_metadata_key", requirements)
	}
	return nil
}

// image applies the first rewrite that matches, and then the login with the longest prefix of the new name.
func (s *server) image(reference string) *sdk.ImageSpec {
	for _, rule := range s.settings.Rewrites {
		if rest, found := strings.CutPrefix(reference, rule.From); found {
			reference = rule.To + rest
			break
		}
	}
	image := &sdk.ImageSpec{URI: reference, Auth: s.settings.Options.Login}
	if image.Auth != nil {
		return image
	}
	longest := -1
	for prefix, login := range s.settings.Logins {
		// A login for reg.example is not for reg.example.net, which anyone may own.
		if strings.HasPrefix(reference, prefix) && len(prefix) >= len(registryName(reference)) && len(prefix) > longest {
			longest = len(prefix)
			image.Auth = login
		}
	}
	return image
}

// registryName returns the host with which a reference begins, without its port, or "" if it names none.
func registryName(reference string) string {
	host, _, found := strings.Cut(reference, "/")
	if !found || !strings.ContainsAny(host, ".:") {
		return ""
	}
	name, _, _ := strings.Cut(host, ":")
	return name
}

// The names of our labels, which follow the configured prefix.
const (
	// runLabel is Gym's label for one launch. Users may give several processes the same value.
	runLabel = "run"
	// ownerLabel has the provider's id. We delete no sandbox without it.
	ownerLabel = "trial-process"
	// attemptLabel finds the sandbox of a create request that got no answer.
	attemptLabel = "create-attempt"
)

func (s *server) labelKey(name string) string { return s.settings.Labels.Prefix + name }

// runID returns the value of the run's label.
func (s *server) runID() string { return labelValue(cmp.Or(s.settings.Labels.Run, s.owner)) }

// labels lays the deployment's labels over the task's, so that a task cannot disown its sandbox.
func (s *server) labels(task string, spec sandbox.Spec) map[string]string {
	configured := s.settings.Labels
	labels := map[string]string{}
	maps.Copy(labels, spec.Labels)
	maps.Copy(labels, configured.All)
	if len(spec.Mounts) > 0 {
		maps.Copy(labels, configured.Storage)
	}
	for _, capability := range spec.Capabilities {
		maps.Copy(labels, configured.Capabilities[capability])
	}
	if spec.ShmBytes > 0 {
		labels[configured.ShmKey] = strconv.FormatInt(spec.ShmBytes, 10)
	}
	labels["harbor_task"] = task
	labels["harbor_role"] = spec.Role
	labels[s.labelKey(runLabel)] = s.runID()
	labels[s.labelKey(ownerLabel)] = s.owner
	for key, value := range labels {
		labels[key] = labelValue(value)
	}
	return labels
}

const (
	maxLabelValue  = 63
	maxLabelDomain = 253
	reservedLabels = "opensandbox.io/"
	labelKeyRule   = "a key is like name or example.com/name, has at most 63 letters, digits and -_. in its name, " +
		"and does not begin with " + reservedLabels
)

var (
	notInLabel      = lazyregexp.New(`[^A-Za-z0-9_.-]+`)
	labelKeyPattern = lazyregexp.New(`^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?$`)
)

func isLabelKey(key string) bool {
	return labelKeyPattern.MatchString(key) && strings.Index(key, "/") <= maxLabelDomain && !strings.HasPrefix(key, reservedLabels)
}

// labelValue makes text a valid value of a Kubernetes label, the same one that Gym makes of it.
func labelValue(text string) string {
	const notAtEnds = "._-"
	text = strings.Trim(notInLabel.ReplaceAllString(text, "_"), notAtEnds)
	text = strings.Trim(text[:min(len(text), maxLabelValue)], notAtEnds)
	return cmp.Or(text, "metadata")
}

func (s *server) networkPolicy(egress *sandbox.Egress) *sdk.NetworkPolicy {
	if egress == nil {
		return s.settings.Options.Network
	}
	policy := &sdk.NetworkPolicy{DefaultAction: "deny"}
	for _, host := range egress.AllowedHosts {
		policy.Egress = append(policy.Egress, sdk.NetworkRule{Action: "allow", Target: host})
	}
	return policy
}

// extensions gives the pull policy under both of the keys that servers read.
func (s *server) extensions(pullPolicy string) map[string]string {
	const key, annotation = "imagePullPolicy", "opensandbox.extensions.image-pull-policy"
	extensions := map[string]string{}
	maps.Copy(extensions, s.settings.Options.Extensions)
	ofService := map[string]string{"always": "Always", "never": "Never", "missing": "IfNotPresent"}[pullPolicy]
	policy := cmp.Or(ofService, extensions[key], extensions[annotation], s.settings.Create.PullPolicy)
	extensions[key] = policy
	extensions[annotation] = policy
	return extensions
}

const (
	// minLifetime is the shortest that the API takes.
	minLifetime = time.Minute
	// usualLifetimeCap is the longest that OpenSandbox's example configs allow.
	usualLifetimeCap = 24 * time.Hour
)

// lifetime returns how long the server is to keep a sandbox that we fail to delete. It is above
// usualLifetimeCap only if the deployment's own episode timeout, with its slack, is.
func (s *server) lifetime(spec sandbox.Spec) time.Duration {
	create := s.settings.Create
	longest := max(usualLifetimeCap, create.DefaultLifetime+create.LifetimeSlack)
	needed := min(cmp.Or(spec.Lifetime, create.DefaultLifetime), longest)
	return max(min(needed+create.LifetimeSlack, longest), minLifetime)
}
