package finding

// ConfigUnknownKey is a mistyped key in Gym's configuration.
var ConfigUnknownKey = &Rule{
	ID: "config-unknown-key", Severity: Warning, Owner: Deployment,
	Why:  "A key in Gym's configuration is a slip away from one that Gym reads. Gym ignores it, or refuses it only as the server starts.",
	Bad:  opensandbox("networking: {enable: true}"),
	Good: opensandbox("networking: {enabled: true}"),
}
