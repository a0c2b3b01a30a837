package group_test

import "testing"

func TestNeeds(t *testing.T) {
	needy := api("shm_size: 1m", "cap_add: [net_admin]", "network_mode: service:main", "volumes: ['vv:/a']") + "  main: {expose: [1]}\nvolumes: {vv: {}}"
	for config, want := range (texts{
		"":                           "",
		"sandbox: {docker: {}}":      "provider-no-groups:1",
		"sandbox: {opensandbox: {}}": "provider-networking:1 provider-shm-key:3 provider-capability-probe:4 provider-loopback:5 provider-loopback:5 provider-shared-storage:6",
	}) {
		setup{bare: true, config: config}.open(t).refusals(t, texts{needy: want})
	}
	setup{bare: true}.open(t).refusals(t, texts{api("cap_add: A", "tmpfs: /a", "volumes: ['/a:/a']"): "service-unsupported-option:4 volume-unmapped:5"})
	setup{}.open(t).each(t, "provider-capability-probe", "cap_add: [net_admin]", "cap_add: [$SECRET_WORD]", "cap_add: NET_ADMIN")
}

func TestStoragePaths(t *testing.T) {
	for _, mapped := range []string{"/a", ".", "a/../b", `a\b`} {
		setup{config: "sandbox: {volume_sources: {/srv/data: '" + mapped + "'}}"}.open(t).refusals(t, texts{api(): "", api("volumes: ['/srv/data:/a']"): "provider-storage-path:3"})
	}
	for root, want := range (texts{"mnt": "provider-storage-path:3", "/CHANGE-ME": "config-placeholder:3"}) {
		setup{config: "sandbox: {opensandbox: {shared_storage: {host_path: " + root + "}}}"}.open(t).refusals(t, texts{api(): "", api("volumes: ['/logs:/a']"): want})
	}
}

func TestGPUBlock(t *testing.T) {
	routed, gpus := harbor("gpu_sandbox_provider: pool"), reserving("gpus: 1")
	const pool = "pool: {opensandbox: {networking: {enabled: true}, shared_storage: {host_path: /p}}}\n"
	setup{config: pool + routed}.open(t).refusals(t, texts{
		api("shm_size: 1m"): "", api("shm_size: 1m", gpus): "provider-shm-key:3", group("main: {shm_size: 1m, " + gpus + "}"): "",
	})
	setup{config: pool + routed, files: texts{"task.toml": "[environment]\ndocker_image = 'acme/task'\ngpus = 1"}}.open(t).each(t, "provider-shm-key", "shm_size: 1m")
	setup{config: "pool: {opensandbox: {}}\n" + routed}.open(t).refusals(t, texts{api(): "", api(gpus): "provider-networking:2"})
	setup{bare: true, config: "sandbox: {opensandbox: {networking: {enabled: true}}}\n" + pool + routed}.open(t).
		refusals(t, texts{api("volumes: ['/logs:/a']", gpus): "provider-shared-storage:3"})
}
