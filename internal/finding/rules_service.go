package finding

func serviceRules() Family {
	return Family{"Services", []*Rule{
		ServiceUnknownKey, ServiceXSandbox, ServiceUnsupportedOption, ServiceName, ServiceCommand, ServiceUserGroup,
		ServiceLabels, ServiceSize, ServiceRestart, ServicePullPolicy, ServicePlatform, ServiceHook,
		SidecarUserIgnored, SidecarPeerUnresolvable,
		DependsUnknown, DependsOption, DependsCondition, DependsCycle, DependsNoHealthcheck,
		HealthType, HealthTest, HealthOption,
		DeployUnknownKey, DeployReplicas, DeploySize, DeployGPU, DeployUnsized,
	}}
}

// Rules on the fields of a service.
var (
	ServiceUnknownKey = &Rule{
		ID: "service-unknown-key", Severity: Error, Owner: Task,
		Why:    "A service becomes a sandbox, not a container. Gym refuses any key that it cannot honour, whatever its value.",
		Repair: "removes a container_name that equals the service's name",
		Bad:    api("privileged: true"),
		Good:   api("cap_add: [NET_ADMIN]"),
	}
	ServiceXSandbox = &Rule{
		ID: "service-x-sandbox", Severity: Error, Owner: Task,
		Why:  "Only Gym's planner writes x-sandbox.",
		Bad:  api("x-sandbox: {hosts: []}"),
		Good: api(),
	}
	ServiceUnsupportedOption = &Rule{
		ID: "service-unsupported-option", Severity: Error, Owner: Task,
		Why:  "OpenSandbox cannot apply tmpfs, ulimits, sysctls or security_opt.",
		Bad:  api("ulimits: {core: 0}"),
		Good: api(`command: [sh, -c, "ulimit -c 0 && exec serve"]`),
	}
	ServiceName = &Rule{
		ID: "service-name", Severity: Error, Owner: Task, Stage: AtSeed,
		Why:  "Service names, aliases and extra hosts go into hosts files, so they must be valid host names.",
		Bad:  services(`api_: {image: "acme/api:1"}`),
		Good: services(`api_v2: {image: "acme/api:1"}`),
	}
	ServiceCommand = &Rule{
		ID: "service-command", Severity: Error, Owner: Task, Stage: AtSeed,
		Why:    "Entrypoint and command together must be a non-empty list of text. Setting entrypoint drops the image's command.",
		Repair: "quotes items that are not text",
		Bad:    api("command: [sleep, 5]"),
		Good:   api(`command: [sleep, "5"]`),
	}
	ServiceUserGroup = &Rule{
		ID: "service-user-group", Severity: Error, Owner: Task, Stage: AtSeed,
		Why:  "Sandboxes switch user by name or uid, and cannot apply a group. This holds for the task's own users too.",
		Bad:  api(`user: "1000:1000"`),
		Good: api(`user: "1000"`),
	}
	ServiceLabels = &Rule{
		ID: "service-labels", Severity: Error, Owner: Task, Stage: AtSeed,
		Why:    "Gym reads labels only as a mapping.",
		Repair: "rewrites the list as a mapping",
		Bad:    api("labels: [team=books]"),
		Good:   api("labels: {team: books}"),
	}
	ServiceSize = &Rule{
		ID: "service-size", Severity: Error, Owner: Task, Stage: AtSeed,
		Why:  "mem_limit and shm_size are whole bytes, or text such as 512m or 1.5GiB. cpus is a number.",
		Bad:  api("mem_limit: plenty"),
		Good: api("mem_limit: 512m"),
	}
	ServiceRestart = &Rule{
		ID: "service-restart", Severity: Error, Owner: Task,
		Why:  "restart must be one of Compose's policies, although nothing is ever restarted.",
		Bad:  api("restart: always:2"),
		Good: api("restart: on-failure:2"),
	}
	ServicePullPolicy = &Rule{
		ID: "service-pull-policy", Severity: Error, Owner: Task,
		Why:  "pull_policy must be one of Compose's policies, and build only where there is a Dockerfile.",
		Bad:  api("pull_policy: build"),
		Good: api("pull_policy: missing"),
	}
	ServicePlatform = &Rule{
		ID: "service-platform", Severity: Error, Owner: Task,
		Why:  "Every sandbox runs on the deployment's platform, with no emulation.",
		Bad:  api("platform: linux/arm64"),
		Good: api("platform: linux/amd64"),
	}
	ServiceHook = &Rule{
		ID: "service-hook", Severity: Error, Owner: Task,
		Why:  "A post_start hook has a command, and optionally user (without a group), working_dir and environment.",
		Bad:  api("post_start: [{command: warm-cache, privileged: true}]"),
		Good: api("post_start: [{command: warm-cache, user: root}]"),
	}
	SidecarUserIgnored = &Rule{
		ID: "sidecar-user-ignored", Severity: Warning, Owner: Task, Needs: Images,
		Why:  "A sidecar whose image is not root's always runs as the image's user. Gym drops a written user.",
		Bad:  serviceOf("acme/nonroot:1", "user: root"),
		Good: serviceOf("acme/nonroot:1"),
	}
	SidecarPeerUnresolvable = &Rule{
		ID: "sidecar-peer-unresolvable", Severity: Warning, Owner: Task, Needs: Images,
		Why:  "A non-root sidecar gets no hosts file. Gym puts a peer's address only into environment values that are one whole URL.",
		Bad:  serviceOf("acme/nonroot:1", "environment: {AGENT_HOST: main}"),
		Good: serviceOf("acme/nonroot:1", `environment: {AGENT_URL: "http://main:8000/"}`),
	}
)

// Rules on start order and health.
var (
	DependsUnknown = &Rule{
		ID: "depends-unknown", Severity: Error, Owner: Task, Stage: AtSeed,
		Why:  "depends_on must name services of the group. main always is one.",
		Bad:  api("depends_on: [db]"),
		Good: api("depends_on: [main]"),
	}
	DependsOption = &Rule{
		ID: "depends-option", Severity: Error, Owner: Task, Stage: AtSeed,
		Why:  "Every dependency is required, and none restarts its dependants.",
		Bad:  api("depends_on: {main: {condition: service_started, required: false}}"),
		Good: api("depends_on: {main: {condition: service_started}}"),
	}
	DependsCondition = &Rule{
		ID: "depends-condition", Severity: Error, Owner: Task, Stage: AtSeed,
		Why:  "A dependency's condition is service_started, service_healthy or service_completed_successfully.",
		Bad:  api("depends_on: {main: {condition: service_ready}}"),
		Good: api("depends_on: {main: {condition: service_started}}"),
	}
	DependsCycle = &Rule{
		ID: "depends-cycle", Severity: Error, Owner: Task, Stage: AtSeed,
		Why:  "Services that wait for each other, through depends_on or network_mode, never start.",
		Bad:  services("main: {depends_on: [api]}", `api: {image: "acme/api:1", depends_on: [main]}`),
		Good: services("main: {depends_on: [api]}", `api: {image: "acme/api:1"}`),
	}
	DependsNoHealthcheck = &Rule{
		ID: "depends-no-healthcheck", Severity: Error, Owner: Task, Stage: AtSeed,
		Why: "service_healthy needs a health check on its target. The image's counts, unless the service writes a healthcheck block, which inherits nothing.",
		Bad: services("main: {depends_on: {api: {condition: service_healthy}}}", `api: {image: "acme/api:1"}`),
		Good: services("main: {depends_on: {api: {condition: service_healthy}}}",
			`api: {image: "acme/api:1", healthcheck: {test: [CMD, probe]}}`),
	}
	HealthType = &Rule{
		ID: "health-type", Severity: Error, Owner: Task,
		Why:  "As text, disable must read true or false, and retries must be digits.",
		Bad:  api(`healthcheck: {test: [CMD, probe], retries: "${TRIES:-many}"}`),
		Good: api(`healthcheck: {test: [CMD, probe], retries: "${TRIES:-5}"}`),
	}
	HealthTest = &Rule{
		ID: "health-test", Severity: Error, Owner: Task, Stage: AtSeed,
		Why:    "Gym runs a health test only in list form: CMD with arguments, CMD-SHELL with one line, or NONE.",
		Repair: "wraps a plain string in CMD-SHELL",
		Bad:    api("healthcheck:", "  test: curl -f localhost"),
		Good:   api("healthcheck:", "  test: [CMD-SHELL, curl -f localhost]"),
	}
	HealthOption = &Rule{
		ID: "health-option", Severity: Error, Owner: Task, Stage: AtSeed,
		Why:  "Durations are positive and have a unit, retries is at least 1, and other keys are refused, even in a disabled check.",
		Bad:  api(`healthcheck: {test: [CMD, probe], interval: "30"}`),
		Good: api("healthcheck: {test: [CMD, probe], interval: 30s}"),
	}
)

// Rules on resources.
var (
	DeployUnknownKey = &Rule{
		ID: "deploy-unknown-key", Severity: Error, Owner: Task,
		Why:  "Under deploy, Gym takes replicas, restart_policy, and cpus, memory and GPUs under resources.",
		Bad:  api("deploy: {resources: {limits: {pids: 40}}}"),
		Good: api("deploy: {resources: {limits: {cpus: 1}}}"),
	}
	DeployReplicas = &Rule{
		ID: "deploy-replicas", Severity: Error, Owner: Task,
		Why:  "Each service is exactly one sandbox.",
		Bad:  api("deploy: {replicas: 2}"),
		Good: api("deploy: {replicas: 1}"),
	}
	DeploySize = &Rule{
		ID: "deploy-size", Severity: Error, Owner: Task,
		Why:  "cpus is a positive number, and memory is whole bytes or text with a unit.",
		Bad:  api("deploy: {resources: {limits: {memory: 2.5}}}"),
		Good: api("deploy: {resources: {limits: {memory: 2.5g}}}"),
	}
	DeployGPU = &Rule{
		ID: "deploy-gpu", Severity: Error, Owner: Task,
		Why:  "A sandbox reserves a definite number of NVIDIA GPUs.",
		Bad:  api("deploy: {resources: {reservations: {devices: [{capabilities: [gpu], count: all}]}}}"),
		Good: api("deploy: {resources: {reservations: {devices: [{capabilities: [gpu], count: 1}]}}}"),
	}
	DeployUnsized = &Rule{
		ID: "deploy-unsized", Severity: Note, Owner: Task,
		Why:  "A sidecar that sets neither CPU nor memory gets the provider's default, which differs between clusters.",
		Bad:  api(),
		Good: api("mem_limit: 256m"),
	}
)
