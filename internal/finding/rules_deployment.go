package finding

func deploymentRules() Family {
	return Family{"The deployment", []*Rule{
		ProviderUnknown, ProviderNoGroups, ProviderNetworking, ProviderLoopback, ProviderShmKey, ProviderCapabilityProbe,
		ProviderSharedStorage, ProviderStoragePath, ConfigPlaceholder, ConfigUnknownKey, VariableSource,
		OverlayConfig, OverlayFile, OverlayNameCollision, OverlayTemplate, OverlayTemplateVariable, OverlayMCPUngranted,
	}}
}

func joined() Example {
	return services(`main: {network_mode: "service:web"}`, `web: {image: "acme/web:1"}`)
}

func stored(hostPath string) Example {
	return spool("spool:/var/spool", "spool: {}").and(opensandbox("shared_storage: {host_path: " + hostPath + "}"))
}

// Rules on what the deployment provides.
var (
	ProviderUnknown = &Rule{
		ID: "provider-unknown", Severity: Warning, Owner: Deployment,
		LacksSetting: true,
		Why:          "With no provider named, the provider-* rules cannot run, and a ready task may still fail to start.",
		Bad:          api().and(given("There is no --sandbox and no --config.")),
		Good:         api().and(command("gym dataset validate my-dataset --sandbox opensandbox")),
	}
	ProviderNoGroups = &Rule{
		ID: "provider-no-groups", Severity: Error, Owner: Deployment, Stage: AtSeed, Needs: Provider,
		Why:  "Only OpenSandbox starts a group of services. Docker's provider does not.",
		Bad:  api().and(given("There is no --sandbox and no --config.")).and(command("gym dataset validate my-dataset --sandbox docker")),
		Good: api().and(command("gym dataset validate my-dataset --sandbox opensandbox")),
	}
	ProviderNetworking = &Rule{
		ID: "provider-networking", Severity: Error, Owner: Deployment, Stage: AtSeed, Needs: Provider,
		LacksSetting: true,
		Why:          "Every group needs networking.enabled, even main alone. It is off in the file that Gym ships.",
		Bad:          api().and(opensandbox("networking: {enabled: false}")),
		Good:         api().and(opensandbox("networking: {enabled: true}")),
	}
	ProviderLoopback = &Rule{
		ID: "provider-loopback", Severity: Error, Owner: Deployment, Stage: AtSeed, Needs: Provider,
		LacksSetting: true,
		Why:          "network_mode is a relay that runs in the background. It needs networking.loopback_forwarding and operations.background_exec.",
		Bad:          joined().and(opensandbox("networking: {loopback_forwarding: false}")),
		Good:         joined().and(opensandbox("networking: {loopback_forwarding: true}")),
	}
	ProviderShmKey = &Rule{
		ID: "provider-shm-key", Severity: Error, Owner: Deployment, Stage: AtSeed, Needs: Provider,
		LacksSetting: true,
		Why:          "shm_size reaches the cluster as a label, whose name only the deployment knows.",
		Bad:          api("shm_size: 1g").and(opensandbox("runtime_requirements: {shm_size_metadata_key: null}")),
		Good:         api("shm_size: 1g").and(opensandbox("runtime_requirements: {shm_size_metadata_key: example.com/shm}")),
	}
	ProviderCapabilityProbe = &Rule{
		ID: "provider-capability-probe", Severity: Error, Owner: Deployment, Stage: AtSeed, Needs: Provider,
		LacksSetting: true,
		Why:          "Gym cannot grant a capability. It runs the deployment's probe, found under the same spelling, to see that the sandbox has it.",
		Bad:          api("cap_add: [SYS_PTRACE]"),
		Good:         api("cap_add: [SYS_PTRACE]").and(opensandbox("runtime_requirements:", `  capability_probes: {SYS_PTRACE: "strace true"}`)),
	}
	ProviderSharedStorage = &Rule{
		ID: "provider-shared-storage", Severity: Error, Owner: Deployment, Needs: Provider,
		LacksSetting: true,
		Why:          "Named volumes, mapped sources and a sidecar's bind of /logs all live under shared_storage.host_path.",
		Bad:          stored("null"),
		Good:         stored("/mnt/shared"),
	}
	ProviderStoragePath = &Rule{
		ID: "provider-storage-path", Severity: Error, Owner: Deployment, Stage: AtSeed, Needs: Provider,
		Why:  "host_path is absolute, and each volume_sources value is a relative path that stays below it.",
		Bad:  stored("mnt/shared"),
		Good: stored("/mnt/shared"),
	}
	ConfigPlaceholder = &Rule{
		ID: "config-placeholder", Severity: Warning, Owner: Deployment,
		Why:  "A setting that the task needs still holds CHANGE-ME or <...>. In `gym eval run` this is an error.",
		Bad:  stored("/CHANGE-ME"),
		Good: stored("/mnt/shared"),
	}
	ConfigUnknownKey = &Rule{
		ID: "config-unknown-key", Severity: Warning, Owner: Deployment,
		Why:  "A key in Gym's configuration is a slip away from one that Gym reads. Gym ignores it, or refuses it only as the server starts.",
		Bad:  opensandbox("networking: {enable: true}"),
		Good: opensandbox("networking: {enabled: true}"),
	}
	VariableSource = &Rule{
		ID: "variable-source", Severity: Error, Owner: Deployment, Stage: AtSeed,
		Why:  "A compose_variables entry has exactly one of value, env and model_server; otherwise the run stops. An unset env only warns, except with --at seed or --runner.",
		Bad:  harbor("compose_variables: {JUDGE_MODEL: small}"),
		Good: harbor("compose_variables: {JUDGE_MODEL: {value: small}}"),
	}
)

// Rules on the job-level overlay.
var (
	OverlayConfig = &Rule{
		ID: "overlay-config", Severity: Error, Owner: Deployment,
		Why:  "compose_overlay takes files that exist, complete mcp_servers entries and a prompt_template. Anything else stops the run.",
		Bad:  harbor("compose_overlay:", "  mcp_servers: [{name: memory, transport: http}]"),
		Good: harbor("task_mcp_grants: required", "compose_overlay:", `  mcp_servers: [{name: memory, transport: http, url: "http://memory:8000/mcp"}]`),
	}
	OverlayFile = &Rule{
		ID: "overlay-file", Severity: Error, Owner: Deployment, StopsReading: true,
		Why:  "An overlay file is a YAML mapping that merges into every task's Compose file, and must leave services in it.",
		Bad:  file(PartOverlay, "- memory"),
		Good: file(PartOverlay, "services:", `  memory: {image: "acme/api:1"}`),
	}
	OverlayNameCollision = &Rule{
		ID: "overlay-name-collision", Severity: Warning, Owner: Deployment,
		Why:  "An overlay's service merges into a task's sidecar of the same name, and the result is neither's.",
		Bad:  api().and(file(PartOverlay, "services:", `  api: {image: "acme/web:1"}`)),
		Good: api().and(file(PartOverlay, "services:", `  api: !override {image: "acme/web:1"}`)),
	}
	OverlayTemplate = &Rule{
		ID: "overlay-template", Severity: Error, Owner: Deployment,
		Why:  "The prompt template must be valid Jinja that uses instruction and loads no other file. Otherwise the run stops. A template that we cannot render, and that Jinja2 may, only warns.",
		Bad:  file(PartTemplate, "Use your memory."),
		Good: file(PartTemplate, "Use your memory.", "{{ instruction }}"),
	}
	OverlayTemplateVariable = &Rule{
		ID: "overlay-template-variable", Severity: Error, Owner: Deployment, Stage: AtSeed,
		Why:  "instruction is the template's only variable. Any other would fail every episode, so the run stops.",
		Bad:  file(PartTemplate, "{{ persona }}", "{{ instruction }}"),
		Good: file(PartTemplate, `{{ persona | default("") }}`, "{{ instruction }}"),
	}
	OverlayMCPUngranted = &Rule{
		ID: "overlay-mcp-ungranted", Severity: Warning, Owner: Deployment, Stage: AtSeed,
		Why:  "A harness that starts no task tool servers can only be granted streamable HTTP ones, with task_mcp_grants: required. We cannot tell which harness will run.",
		Bad:  harbor("compose_overlay:", "  mcp_servers: [{name: memory, transport: stdio, command: recall}]"),
		Good: harbor("task_mcp_grants: required", "compose_overlay:", `  mcp_servers: [{name: memory, transport: http, url: "http://memory:8000/mcp"}]`),
	}
)
