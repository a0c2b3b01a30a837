package finding

func networkRules() Family {
	return Family{"Ports and networks", []*Rule{
		PortPublished, PortProtocol, PortInvalid, PortExpose, PortForwardCollision,
		NetworkOption, NetworkUndeclared, NetworkAliasAmbiguous, NetworkMode, NetworkModeConflict, NetworkModeNoPorts,
		NetworkURLUnreachable, NetworkURLInvalid, NetworkExtraHosts, NetworkHostsNonRoot,
	}}
}

// Rules on how services reach each other.
var (
	PortPublished = &Rule{
		ID: "port-published", Severity: Error, Owner: Task,
		Why:    "A group has no host to publish on. Its services reach each other by name and container port.",
		Repair: "keeps the container port alone",
		Bad:    api(`ports: ["8080:80"]`),
		Good:   api(`ports: ["80"]`),
	}
	PortProtocol = &Rule{
		ID: "port-protocol", Severity: Error, Owner: Task,
		Why:  "Only TCP ports, in ingress mode, are carried between sandboxes.",
		Bad:  api(`ports: ["514/udp"]`),
		Good: api(`ports: ["514/tcp"]`),
	}
	PortInvalid = &Rule{
		ID: "port-invalid", Severity: Error, Owner: Task,
		Why:  "ports is a list, and each entry is one port from 1 to 65535.",
		Bad:  api(`ports: ["7100-7101"]`),
		Good: api(`ports: ["7100", "7101"]`),
	}
	PortExpose = &Rule{
		ID: "port-expose", Severity: Error, Owner: Task, Stage: AtSeed,
		Why:  "Each exposed port is one TCP port. The ports that the image exposes count too.",
		Bad:  api(`expose: ["53/udp"]`),
		Good: api(`expose: ["53"]`),
	}
	PortForwardCollision = &Rule{
		ID: "port-forward-collision", Severity: Warning, Owner: Task, Stage: AtSeed,
		Why:  "With network_mode, a relay binds the target's ports on this service's loopback first, so the service cannot listen on them.",
		Bad:  services(`main: {network_mode: "service:api", expose: ["7100"]}`, `api: {image: "acme/api:1", expose: ["7100"]}`),
		Good: services(`main: {network_mode: "service:api", expose: ["7200"]}`, `api: {image: "acme/api:1", expose: ["7100"]}`),
	}
	NetworkOption = &Rule{
		ID: "network-option", Severity: Error, Owner: Task,
		Why:  "Networks only scope names on the group's one network. They cannot isolate traffic or assign addresses.",
		Bad:  api("networks: [vault]").top("networks:", "  vault: {internal: true}"),
		Good: api("networks: [vault]").top("networks:", "  vault: {}"),
	}
	NetworkUndeclared = &Rule{
		ID: "network-undeclared", Severity: Error, Owner: Task,
		Why:  "Every network but default must be declared at the top level.",
		Bad:  api("networks: [vault]"),
		Good: api("networks: [vault]").top("networks:", "  vault: {}"),
	}
	NetworkAliasAmbiguous = &Rule{
		ID: "network-alias-ambiguous", Severity: Error, Owner: Task, Stage: AtSeed,
		Why:  "Names become lines of a hosts file, so each service must see one address for each name.",
		Bad:  api("networks: {default: {aliases: [main]}}"),
		Good: api("networks: {default: {aliases: [shop]}}"),
	}
	NetworkMode = &Rule{
		ID: "network-mode", Severity: Error, Owner: Task, Stage: AtSeed,
		Why:    "The only network_mode is service:NAME, for another service of the group.",
		Repair: "removes a network_mode that resolves to bridge on a lone main",
		Bad:    services("main:", "  network_mode: ${NETWORK_MODE:-bridge}"),
		Good:   services("main: {}"),
	}
	NetworkModeConflict = &Rule{
		ID: "network-mode-conflict", Severity: Error, Owner: Task, Stage: AtSeed,
		Why:  "A service with network_mode takes its networks and ports from its target.",
		Bad:  services(`main: {network_mode: "service:web", ports: ["7100"]}`, `web: {image: "acme/web:1"}`),
		Good: services(`main: {network_mode: "service:web", expose: ["7100"]}`, `web: {image: "acme/web:1"}`),
	}
	NetworkModeNoPorts = &Rule{
		ID: "network-mode-no-ports", Severity: Error, Owner: Task, Stage: AtSeed,
		Why:  "network_mode relays the target's declared ports to this service's loopback, so the target must declare some.",
		Bad:  services(`main: {network_mode: "service:api"}`, `api: {image: "acme/api:1"}`),
		Good: services(`main: {network_mode: "service:api"}`, `api: {image: "acme/api:1", expose: ["7100"]}`),
	}
	NetworkURLInvalid = &Rule{
		ID: "network-url-invalid", Severity: Error, Owner: Task, Stage: AtSeed,
		Why:  "Gym parses each value of a non-root sidecar as a URL, to find its peers. Brackets that do not enclose an IPv6 host make that fail.",
		Bad:  serviceOf("acme/nonroot:1", `environment: {DB: "postgres://app:p[w@main/shop"}`),
		Good: serviceOf("acme/nonroot:1", `environment: {DB: "postgres://app:p%5Bw@main/shop"}`),
	}
	NetworkURLUnreachable = &Rule{
		ID: "network-url-unreachable", Severity: Error, Owner: Task, Stage: AtSeed,
		Why:  "A non-root sidecar's URL is rewritten to its peer's address, which it may know only on a shared network.",
		Bad:  serviceOf("acme/nonroot:1", `environment: {AGENT: "http://main/"}`, "networks: [cellar]").top("networks:", "  cellar: {}"),
		Good: serviceOf("acme/nonroot:1", `environment: {AGENT: "http://main/"}`, "networks: [cellar, default]").top("networks:", "  cellar: {}"),
	}
	NetworkExtraHosts = &Rule{
		ID: "network-extra-hosts", Severity: Error, Owner: Task,
		Why:  "An extra host maps a valid name to one IP address. A sandbox has no host gateway.",
		Bad:  api(`extra_hosts: ["mirror.test:host-gateway"]`),
		Good: api(`extra_hosts: ["mirror.test:192.0.2.8"]`),
	}
	NetworkHostsNonRoot = &Rule{
		ID: "network-hosts-non-root", Severity: Error, Owner: Task, Needs: Images,
		Why:  "A sidecar whose image is not root's cannot edit /etc/hosts.",
		Bad:  serviceOf("acme/nonroot:1", `extra_hosts: ["mirror.test:192.0.2.8"]`),
		Good: serviceOf("acme/nonroot:1", `environment: {MIRROR: "http://192.0.2.8/"}`),
	}
)
