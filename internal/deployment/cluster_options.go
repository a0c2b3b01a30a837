package deployment

import (
	"cmp"
	"fmt"
	"strings"
)

// readOptions reads sandbox_provider_options, which go into the request that creates a sandbox.
func (r clusterReader) readOptions() {
	settings := r.harbor.at("sandbox_provider_options").mapping()
	known := []string{"platform", "extensions", "resource_requests", "image_auth", "network_policy", "volumes", "skip_health_check"}
	for _, pair := range settings.Others(known...) {
		settings.tree.fail(fmt.Errorf("%s: a trial cannot honour %s.%s; the keys are %s",
			pair.Pos, settings.name(), pair.Key, strings.Join(known, ", ")))
	}
	options := &r.cluster.Options
	options.Extensions = settings.at("extensions").table()
	if platform := settings.at("platform"); len(platform.Entries()) > 0 {
		options.OS = strings.ToLower(cmp.Or(platform.at("os").text(), "linux"))
		options.Arch = strings.ToLower(cmp.Or(platform.at("arch").text(), "amd64"))
	}
	if requests := settings.at("resource_requests"); requests.Value() == "limits" {
		options.RequestLimits = true
	} else if !requests.IsNull() {
		options.Requests = readResources(requests.mapping())
	}
	if auth := settings.at("image_auth").mapping(); !auth.IsNull() {
		options.Login = new(r.login(auth))
	}
	if policy := settings.at("network_policy").mapping(); !policy.IsNull() {
		options.Network = readNetworkPolicy(policy)
	}
	for _, volume := range settings.at("volumes").items() {
		options.Volumes = append(options.Volumes, readVolume(volume.mapping()))
	}
}

func readResources(s setting) *Resources {
	return &Resources{
		CPUs:      s.at("cpu").amount(),
		MemoryMiB: s.at("memory_mib").count(),
		DiskGiB:   s.at("disk_gib").count(),
		GPUs:      s.at("gpu").count(),
		GPUType:   s.at("gpu_type").text(),
	}
}

func readNetworkPolicy(s setting) *NetworkPolicy {
	policy := &NetworkPolicy{DefaultAction: cmp.Or(s.either("defaultAction", "default_action").text(), "deny")}
	for _, rule := range s.at("egress").items() {
		rule = rule.mapping()
		policy.Egress = append(policy.Egress, NetworkRule{Action: rule.at("action").text(), Target: rule.at("target").text()})
	}
	return policy
}

func readVolume(s setting) Volume {
	volume := Volume{
		Name:      s.at("name").text(),
		HostPath:  s.at("host", "path").text(),
		Claim:     s.at("pvc").either("claimName", "claim_name").text(),
		SubPath:   s.either("subPath", "sub_path").text(),
		MountPath: s.either("mountPath", "mount_path").text(),
		ReadOnly:  s.either("readOnly", "read_only").switchedOn(),
	}
	if !s.IsNull() && (volume.HostPath == "") == (volume.Claim == "") {
		s.refuse("needs either host.path or pvc.claimName; a trial mounts no other kind of volume")
	}
	return volume
}
