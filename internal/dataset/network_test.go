package dataset

import "testing"

func TestOnlyASeparateVerifierMayRestrictTheNetwork(t *testing.T) {
	const separate = `verifier = {environment_mode = "separate", `
	expectLines(t, "task-network", `
		environment.network_mode = "no-network"
		agent.allowed_hosts = ["a"]
		steps = [{name = "a", verifier = {environment_mode = "separate", network_mode = "no-network"}}]
		verifier.network_mode = "no-network"
		`+separate+`allowed_hosts = ["a"]}
		`+separate+`network_mode = "allowlist", allowed_hosts = ["https://a"]}
		`+separate+`network_mode = "allowlist", allowed_hosts = ["a:443"]}
		`+separate+`network_mode = "allowlist", allowed_hosts = ["10.0.0.0/8"]}`)
	for text, want := range map[string]string{
		separate + `network_mode = "allowlist", allowed_hosts = ["a.example", "*.b.example", "192.0.2.1", "2001:db8::1"]}`: "",
		"verifier.network_mode = 'no-network'\nsteps = [{name = 'a', verifier.environment_mode = 'separate'}]":             "",
		separate + "network_mode = 'no-network'}\nsteps = [{name = 'a', verifier.environment_mode = 'shared'}]":            "task-network task.toml:1",
	} {
		task := withLine(t, text)
		expect(t, task, want, text)
		if (task.Verifiers.Network != nil) != (want == "") {
			t.Errorf("%s: the restriction is %v", text, task.Verifiers.Network)
		}
	}
}
