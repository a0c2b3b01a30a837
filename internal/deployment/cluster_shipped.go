package deployment

import (
	"github.com/gym-prepare/gym/internal/syntax"
	"github.com/gym-prepare/gym/internal/syntax/source"
)

// shippedSettings stands in for the files that Gym ships, as far as a trial
// reads them. The sandbox block is a layer under --sandbox opensandbox. Its
// timeouts and retries also fill the gaps of any other block, but its server
// and key never do: a key must reach only the server that it was given for.
const shippedSettings = `
sandbox:
  default_metadata: {sandbox-api: opensandbox-sdk}
  opensandbox:
    connection:
      domain: ${oc.env:OPENSANDBOX_DOMAIN,opensandbox-server.opensandbox-system.svc.cluster.local}
      api_key: ${oc.env:OPENSANDBOX_API_KEY}
      protocol: http
      use_server_proxy: true
      tls_verify: false
      request_timeout_s: 300
      keepalive_expiry_s: 3
    create:
      retries: 10
      retry_delay_s: 5
      retry_max_delay_s: 90
      request_timeout_s: 1200
      timeout_s: 1500
      image_pull_policy: IfNotPresent
    probe:
      command: printf nemo-gym-sandbox-ready
      expected_stdout: nemo-gym-sandbox-ready
      stable_count: 2
      stable_delay_s: 1
      timeout_s: 60
      deadline_s: 180
    images: {rewrites: [], auth: {}}
    setup: {commands: [], timeout_s: 600}
    operations:
      retries: 5
      retry_delay_s: 1
      retry_max_delay_s: 45
      close_timeout_s: 30
      status_poll_timeout_s: 10
      # Gym begins at 0.5. An episode is mostly commands that take a few milliseconds, and would be mostly waiting.
      background_poll_initial_s: 0.025
      background_poll_interval_s: 30
    attribution: {enabled: true, key_prefix: nemo-gym.nvidia.com/}
`

// shippedHarbor holds the defaults of the Harbor server.
const shippedHarbor = `
sandbox_ready_timeout_s: 900
default_episode_timeout_seconds: 21600
sandbox_ttl_slack_s: 900
sandbox_metadata: {benchmark: harbor}
`

// parseShipped parses one of the constants above. A message names the flag, since the user has no file to open.
func parseShipped(text string) (*syntax.Node, error) {
	const name = "--sandbox " + OpenSandbox
	file, err := source.Decode(name, []byte(text))
	if err != nil {
		return nil, err
	}
	parsed, parseErr := syntax.ParseYAML(file, false)
	if parseErr != nil {
		return nil, parseErr
	}
	parsed.Root.Walk(func(node *syntax.Node) { node.Pos = source.In(name) })
	return parsed.Root, nil
}
