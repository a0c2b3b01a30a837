package opensandbox

import (
	"cmp"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"time"

	sdk "github.com/alibaba/OpenSandbox/sdks/sandbox/go"

	"github.com/gym-prepare/gym/internal/deployment"
	"github.com/gym-prepare/gym/internal/episode"
	"github.com/gym-prepare/gym/internal/sandbox"
)

// request returns what Gym would send to create a sandbox, but for its mounts, its lifetime and its attempt label.
func (s *server) request(task string, spec sandbox.Spec) (sdk.CreateSandboxRequest, error) {
	settings := s.settings
	if err := s.checkSupport(spec); err != nil {
		return sdk.CreateSandboxRequest{}, err
	}
	request := sdk.CreateSandboxRequest{
		Image:          s.image(spec.Image),
		Entrypoint:     spec.Entrypoint,
		Env:            map[string]string{},
		Metadata:       s.labels(task, spec),
		ResourceLimits: quantities(limits(spec)),
		NetworkPolicy:  s.networkPolicy(spec.Egress),
		Extensions:     s.extensions(spec.PullPolicy),
	}
	maps.Copy(request.Env, settings.Setup.Env)
	maps.Copy(request.Env, envTable(spec.Env))

	options := settings.Options
	if options.RequestLimits {
		request.ResourceRequests = request.ResourceLimits
	} else if options.Requests != nil {
		request.ResourceRequests = quantities(capped(*options.Requests, limits(spec)))
	}
	if options.OS != "" {
		request.Platform = &sdk.PlatformSpec{OS: sdk.PlatformOS(options.OS), Arch: sdk.PlatformArch(options.Arch)}
	}
	for _, volume := range options.Volumes {
		request.Volumes = append(request.Volumes, configuredVolume(volume))
	}
	return request, nil
}

func (s *server) checkSupport(spec sandbox.Spec) error {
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
	image := &sdk.ImageSpec{URI: reference}
	if login := s.settings.Options.Login; login != nil {
		image.Auth = &sdk.ImageAuth{Username: login.Username, Password: login.Password}
		return image
	}
	longest := -1
	for prefix, login := range s.settings.Logins {
		if strings.HasPrefix(reference, prefix) && len(prefix) > longest {
			longest = len(prefix)
			image.Auth = &sdk.ImageAuth{Username: login.Username, Password: login.Password}
		}
	}
	return image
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

const maxLabelValue = 63

var notInLabel = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)

// labelValue makes text a valid value of a Kubernetes label, the same one that Gym makes of it.
func labelValue(text string) string {
	const notAtEnds = "._-"
	text = strings.Trim(notInLabel.ReplaceAllString(text, "_"), notAtEnds)
	text = strings.Trim(text[:min(len(text), maxLabelValue)], notAtEnds)
	return cmp.Or(text, "metadata")
}

func limits(spec sandbox.Spec) deployment.Resources {
	const mibPerGiB = 1024
	size := deployment.Resources{
		CPUs:      cmp.Or(spec.CPUs, episode.DefaultCPUs),
		MemoryMiB: int(cmp.Or(spec.MemoryMB, episode.DefaultMemoryMB)),
		DiskGiB:   int((spec.StorageMB + mibPerGiB - 1) / mibPerGiB),
		GPUs:      spec.GPUs,
	}
	if spec.GPUs > 0 && len(spec.GPUTypes) > 0 {
		size.GPUType = spec.GPUTypes[0]
	}
	return size
}

// capped holds requests within limits, since Kubernetes refuses a sandbox that reserves more than it may use.
func capped(requests, limits deployment.Resources) deployment.Resources {
	requests.CPUs = min(requests.CPUs, limits.CPUs)
	requests.MemoryMiB = min(requests.MemoryMiB, limits.MemoryMiB)
	requests.GPUs = min(requests.GPUs, limits.GPUs)
	if limits.DiskGiB > 0 {
		requests.DiskGiB = min(requests.DiskGiB, limits.DiskGiB)
	}
	return requests
}

func quantities(size deployment.Resources) sdk.ResourceLimits {
	values := sdk.ResourceLimits{}
	if size.CPUs > 0 {
		values["cpu"] = strconv.FormatFloat(size.CPUs, 'f', -1, 64)
	}
	if size.MemoryMiB > 0 {
		values["memory"] = strconv.Itoa(size.MemoryMiB) + "Mi"
	}
	if size.DiskGiB > 0 {
		values["ephemeral-storage"] = strconv.Itoa(size.DiskGiB) + "Gi"
	}
	if size.GPUs > 0 {
		values["gpu"] = strconv.Itoa(size.GPUs)
	}
	if size.GPUType != "" {
		values["gpu_type"] = size.GPUType
	}
	return values
}

func (s *server) networkPolicy(egress *sandbox.Egress) *sdk.NetworkPolicy {
	if egress != nil {
		policy := &sdk.NetworkPolicy{DefaultAction: "deny"}
		for _, host := range egress.AllowedHosts {
			policy.Egress = append(policy.Egress, sdk.NetworkRule{Action: "allow", Target: host})
		}
		return policy
	}
	configured := s.settings.Options.Network
	if configured == nil {
		return nil
	}
	policy := &sdk.NetworkPolicy{DefaultAction: configured.DefaultAction}
	for _, rule := range configured.Egress {
		policy.Egress = append(policy.Egress, sdk.NetworkRule{Action: rule.Action, Target: rule.Target})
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

func configuredVolume(volume deployment.Volume) sdk.Volume {
	mounted := sdk.Volume{Name: volume.Name, SubPath: volume.SubPath, MountPath: volume.MountPath, ReadOnly: volume.ReadOnly}
	if volume.Claim != "" {
		mounted.PVC = &sdk.PVC{ClaimName: volume.Claim}
	} else {
		mounted.Host = &sdk.Host{Path: volume.HostPath}
	}
	return mounted
}

// minLifetime is the shortest that the API takes.
const minLifetime = time.Minute

// lifetime returns after how long the server is to delete a sandbox that we have not.
func (s *server) lifetime(spec sandbox.Spec) time.Duration {
	create := s.settings.Create
	needed := cmp.Or(spec.Lifetime, create.DefaultLifetime)
	// The outer max keeps a lifetime that is all but endless from overflowing.
	return max(needed+create.LifetimeSlack, needed, minLifetime)
}

// envTable turns NAME=value entries into a table, in which the last entry of a name wins.
func envTable(entries []string) map[string]string {
	table := make(map[string]string, len(entries))
	for _, entry := range entries {
		name, value, _ := strings.Cut(entry, "=")
		table[name] = value
	}
	return table
}
